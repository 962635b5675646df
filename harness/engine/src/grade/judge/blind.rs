//! Keeping from the judge which arm it is grading, and what the skill says.

use std::collections::HashSet;
use std::path::Path;

use testbay_runs::journal::tools::{self, ToolKind};
use testbay_tasks::skill::{Skill, SkillSet};

use crate::agent::SkillCall;
use crate::grade::GradeContext;
use testbay_runs::transcript::ToolCall;

/// A shorter line of a skill, such as `## Usage`, could be anyone's.
const MIN_QUOTED_BYTES: usize = 16;
const WITHHELD: &str = "[withheld]";
/// The folders of a workspace that skills are installed in, unless an agent names another.
const SKILL_HOMES: [&str; 2] = [".agents", ".claude"];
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
        // A page that is also one of the task's inputs is in both arms, and so says nothing of the arm.
        let inputs: HashSet<_> =
            context.task.visible_files().map(|(_, file)| file.digest).collect();
        let pages = skills.tested().flat_map(Skill::pages);
        let skill_lines = pages
            .filter(|page| !inputs.contains(&page.digest))
            .flat_map(|page| page.text.lines())
            .map(str::trim)
            .collect();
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
        let touches = |call: SkillCall| self.skills.all().any(|skill| call.uses(skill));
        let touches_skill = touches(SkillCall::new(&call.name, &call.input));
        // Running one of a skill's scripts is work, and so is any other command beside the reading.
        let only_reads_skill = || {
            let is_loading = |words: &Vec<String>| match tools::program(words) {
                "cd" => true,
                program => {
                    tools::READERS.contains(&program)
                        && touches(SkillCall::new("shell", &words.join(" ").into()))
                }
            };
            tools::kind_of(&call.name) != Some(ToolKind::Shell)
                || tools::commands(&call.input).iter().all(is_loading)
        };
        let loads_skill = tools::kind_of(&call.name) == Some(ToolKind::Skill)
            || (touches_skill && only_reads_skill());
        if loads_skill && !self.shows_loading {
            return None;
        }
        let input = self.text(&call.input.to_string());
        let least_bytes = if touches_skill { 1 } else { MIN_QUOTED_BYTES };
        Some(ToolCall {
            name: call.name.clone(),
            input: serde_json::from_str(&input).unwrap_or(input.into()),
            output: if loads_skill {
                WITHHELD.to_owned()
            } else {
                self.text(&self.without_skill_lines(&call.output, least_bytes))
            },
            is_error: call.is_error,
        })
    }

    /// A search can print a skill's text without naming its file, and a listing shows that it is installed.
    /// Such lines are dropped without a mark, which would tell the arm as well.
    fn without_skill_lines(&self, output: &str, least_bytes: usize) -> String {
        let is_quoted = |line: &str| {
            let after_prefix = line
                .match_indices(['\t', ':', '→'])
                .take(MAX_PREFIX_WORDS)
                .map(|(at, mark)| &line[at + mark.len()..]);
            after_prefix
                .chain([line])
                .map(str::trim)
                .any(|rest| rest.len() >= least_bytes && self.skill_lines.contains(rest))
        };
        let lists_skills = |line: &str| {
            let last_name =
                line.trim_end_matches(['/', ':']).rsplit(['/', ' ']).next().unwrap_or(line);
            !self.shows_loading
                && SKILL_HOMES
                    .iter()
                    .any(|home| last_name == *home || line.contains(&format!("{home}/skills")))
        };
        output
            .lines()
            .filter(|line| !is_quoted(line) && !lists_skills(line))
            .collect::<Vec<_>>()
            .join("\n")
    }
}
