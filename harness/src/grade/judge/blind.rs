//! Keeping from the judge which arm it is grading, and what the skill says.

use std::collections::HashSet;
use std::path::Path;

use crate::agent::SkillCall;
use crate::grade::GradeContext;
use crate::grade::transcript::ToolCall;
use crate::journal::tools::{self, ToolKind};
use crate::workspace::{SKILL_FILE, SkillSet};

/// A shorter line of a skill, such as `## Usage`, could be anyone's.
const MIN_QUOTED_BYTES: usize = 16;
const WITHHELD: &str = "[withheld]";
/// Claude Code and `cat -n` put a number before each line, and grep a path too.
const MAX_PREFIX_WORDS: usize = 3;

pub(super) struct Blinder<'a> {
    skills: &'a SkillSet,
    skill_lines: HashSet<&'a str>,
    /// Texts that name the agent, each with its neutral stand-in.
    replacements: Vec<(String, &'static str)>,
    /// Whether an assertion is about the skill, and so cannot be decided without seeing it loaded.
    shows_loading: bool,
    context: GradeContext<'a>,
}

impl<'a> Blinder<'a> {
    pub fn new(skills: &'a SkillSet, assertions: &[String], context: GradeContext<'a>) -> Self {
        let lines =
            skills.all().filter(|skill| !skill.is_sibling).flat_map(|skill| skill.text.lines());
        let skill_lines =
            lines.map(str::trim).filter(|line| line.len() >= MIN_QUOTED_BYTES).collect();
        // An attempt's path holds its cell's name, which is made of the task's and the agent's.
        let folders = context.folders;
        let cell =
            folders.root.path().ancestors().nth(2).and_then(Path::file_name).unwrap_or_default();
        let mut replacements = vec![
            (folders.workspace_path().display().to_string(), "/workspace"),
            (folders.home_path().display().to_string(), "~"),
            (folders.root.path().display().to_string(), "/attempt"),
        ];
        let cell = cell.to_string_lossy();
        if cell.contains("--") {
            replacements.push((cell.into_owned(), "attempt"));
        }
        let shows_loading = assertions.iter().any(|assertion| {
            let assertion = assertion.to_lowercase();
            assertion.contains("skill") || assertion.contains("references/")
        });
        Self { skills, skill_lines, replacements, shows_loading, context }
    }

    /// For what the agent wrote itself. It may quote its skill, and that is part of its work.
    pub fn text(&self, text: &str) -> String {
        let text = self.context.recorder.redact(text);
        self.replacements
            .iter()
            .fold(text, |text, (private, neutral)| text.replace(private, neutral))
    }

    /// `None` for a call that only loads a skill, unless an assertion asks about that.
    pub fn call(&self, call: &ToolCall) -> Option<ToolCall> {
        let skill_call = SkillCall::new(&call.name, &call.input);
        let touches_skill = self.skills.all().any(|skill| skill_call.uses(skill));
        // Running one of a skill's scripts is work, and what that prints is evidence.
        let only_reads = || {
            let commands = tools::commands(&call.input);
            let is_reader = |words: &Vec<String>| {
                tools::READERS.contains(&tools::program(words)) || tools::program(words) == "cd"
            };
            tools::kind_of(&call.name) != Some(ToolKind::Shell) || commands.iter().all(is_reader)
        };
        let loads_skill =
            tools::kind_of(&call.name) == Some(ToolKind::Skill) || (touches_skill && only_reads());
        if loads_skill && !self.shows_loading {
            return None;
        }
        let input = self.text(&call.input.to_string());
        let prints_skill = loads_skill || (touches_skill && input.contains(SKILL_FILE));
        Some(ToolCall {
            name: call.name.clone(),
            input: serde_json::from_str(&input).unwrap_or(input.into()),
            output: if prints_skill {
                WITHHELD.to_owned()
            } else {
                self.text(&self.without_skill_lines(&call.output))
            },
            is_error: call.is_error,
        })
    }

    /// A search or a glob can print a skill's text without naming its file.
    fn without_skill_lines(&self, output: &str) -> String {
        let is_quoted = |line: &str| {
            let after_prefix = line
                .match_indices(['\t', ':', '→'])
                .take(MAX_PREFIX_WORDS)
                .map(|(at, mark)| &line[at + mark.len()..]);
            after_prefix.chain([line]).any(|rest| self.skill_lines.contains(rest.trim()))
        };
        let lines: Vec<&str> =
            output.lines().map(|line| if is_quoted(line) { WITHHELD } else { line }).collect();
        lines.join("\n")
    }
}
