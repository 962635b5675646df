//! Keeping from the judge which arm it is grading, and what the skill says.

use std::collections::HashSet;
use std::path::Path;

use regex::Regex;
use testbay_base::text::shell_word;
use testbay_runs::journal::tools::{self, ToolKind};
use testbay_runs::transcript::ToolCall;
use testbay_tasks::skill::{Skill, SkillSet};

use super::record::Item;
use crate::agent::SkillCall;
use crate::grade::GradeContext;

const REMOVED: &str = "[removed]";
/// The folders of a workspace that skills are installed in, unless an agent names another.
const SKILL_HOMES: [&str; 2] = [".agents", ".claude"];
const LISTERS: [&str; 3] = ["ls", "find", "tree"];
/// Claude Code and `cat -n` put a number before each line, and grep a path too.
const MAX_PREFIX_WORDS: usize = 3;

pub(super) struct Blinder<'a> {
    skills: &'a SkillSet,
    skill_lines: HashSet<&'a str>,
    /// Texts that name the agent, each with its neutral stand-in.
    replacements: Vec<(String, &'static str)>,
    /// Matches the folder that a skill is installed in.
    skill_folder: Option<Regex>,
    /// Whether the assertions are about the skill, and so cannot be decided blind. They are not compared.
    shows_skill: bool,
    assertions: &'a [String],
    context: GradeContext<'a>,
}

impl<'a> Blinder<'a> {
    pub fn new(
        skills: &'a SkillSet,
        shows_skill: bool,
        assertions: &'a [String],
        context: GradeContext<'a>,
    ) -> Self {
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
        let names: Vec<String> = skills.all().map(|skill| regex::escape(&skill.name)).collect();
        let mut folders = vec![format!(
            r"(?:[\w.~/${{}}-]*/)?(?:skills|\$\{{?TESTBAY_SKILLS_DIR\}}?)/(?:{})",
            names.join("|")
        )];
        folders.extend(
            skills
                .all_plugins()
                .map(|plugin| format!(r"[\w.~/-]*/plugins/{}", regex::escape(&plugin.name))),
        );
        let skill_folder =
            Regex::new(&format!(r#"(?:{})(/|$|[\s"'`\\;)])"#, folders.join("|"))).ok();
        // An input may have such a path too, and both arms have that.
        let skill_folder = skill_folder.filter(|folder| {
            !shows_skill
                && !names.is_empty()
                && !context.task.visible_files().any(|(path, _)| folder.is_match(path))
        });
        Self { skills, skill_lines, replacements, skill_folder, shows_skill, assertions, context }
    }

    /// For what the agent wrote itself. It may quote its skill, and that is part of its work.
    pub fn text(&self, text: &str) -> String {
        let text = self.context.recorder.redact(text);
        self.replacements
            .iter()
            .fold(text, |text, (private, neutral)| text.replace(private, neutral))
    }

    fn without_skill_paths(&self, text: &str) -> String {
        let text = self.text(text);
        self.skill_folder
            .as_ref()
            .map(|folder| folder.replace_all(&text, "[tools]$1").into_owned())
            .unwrap_or(text)
    }

    /// `None` for the start and the end of a skill that runs as a sub-agent, which has the skill's name.
    pub fn sub_agent(&self, state: &str, description: &str) -> Option<Item> {
        let name = description.strip_prefix('/').filter(|_| !self.shows_skill);
        let is_skill = name.is_some_and(|name| self.skills.all().any(|skill| skill.is_named(name)));
        (!is_skill).then(|| Item::SubAgent { text: self.text(&format!("{state}: {description}")) })
    }

    /// `None` for a call that only loads a skill, unless an assertion names the file that it reads.
    pub fn call(&self, call: &ToolCall) -> Option<Item> {
        let touches = |call: SkillCall| self.skills.all().any(|skill| call.uses(skill));
        let commands = tools::commands(&call.input);
        let reads_skill = |words: &Vec<String>| {
            tools::READERS.contains(&tools::program(words))
                && touches(SkillCall::new("shell", &words.join(" ").into()))
        };
        // The operands of `sed -n 1,80p FILE` and `head -n 9 FILE` are not all files.
        let is_file = |word: &&String| {
            !word.starts_with(['-', '>', '&'])
                && !word.starts_with(|c: char| c.is_ascii_digit())
                && *word != "/dev/null"
        };
        let is_only_about_skill = |words: &Vec<String>| {
            let mut files = words.iter().skip(1).filter(is_file).peekable();
            if LISTERS.contains(&tools::program(words)) {
                let is_skill_home = |word: &String| {
                    SKILL_HOMES.iter().any(|home| {
                        word.trim_end_matches('/').ends_with(home)
                            || word.contains(&format!("{home}/skills"))
                    })
                };
                return files.peek().is_some() && files.all(is_skill_home);
            }
            reads_skill(words)
                && files.all(|file| {
                    touches(SkillCall::new("shell", &format!("cat {}", shell_word(file)).into()))
                })
        };
        let has_several_paths =
            call.input.as_object().into_iter().flatten().any(|(_, value)| value.get(1).is_some());
        // Running one of a skill's scripts is work, and so is any other command or file beside the reading.
        let only_loads = match tools::kind_of(&call.name) {
            Some(ToolKind::Skill) => true,
            Some(ToolKind::Shell) => {
                commands.iter().any(is_only_about_skill)
                    && commands
                        .iter()
                        .all(|words| is_only_about_skill(words) || tools::program(words) == "cd")
            }
            _ => !has_several_paths && touches(SkillCall::new(&call.name, &call.input)),
        };
        let input = call.input.to_string();
        let is_asked_about = || {
            let mut names = input
                .split(|c: char| !(c.is_alphanumeric() || "._-".contains(c)))
                .filter(|name| name.trim_matches('.').contains('.'));
            names.any(|name| self.assertions.iter().any(|assertion| assertion.contains(name)))
        };
        let output = match only_loads {
            _ if self.shows_skill => call.output.clone(),
            true if is_asked_about() => REMOVED.to_owned(),
            true => return None,
            false => {
                let has_searched = tools::is_call_of("search", &call.name, &call.input);
                self.without_skill_lines(
                    &call.output,
                    commands.iter().any(reads_skill)
                        || (commands.is_empty()
                            && touches(SkillCall::new(&call.name, &call.input))),
                    has_searched,
                )
            }
        };
        let input = self.without_skill_paths(&input);
        Some(Item::ToolCall {
            name: call.name.clone(),
            input: serde_json::from_str(&input).unwrap_or(input.into()),
            output: self.without_skill_paths(&output),
            is_error: call.is_error,
        })
    }

    /// Whether a line that a search printed bare is the skill's. A short one could be any file's.
    fn is_from_skill(&self, line: &str) -> bool {
        const LEAST_WORDS: usize = 5;
        let is_asked_about =
            self.assertions.iter().any(|assertion| assertion.contains(line.trim()));
        line.split_whitespace().count() >= LEAST_WORDS
            && self.skill_lines.contains(line.trim())
            && !is_asked_about
    }

    /// Removes a skill's text from the output of a command that read it, or of a search that found it, and what shows that
    /// it is installed from a listing. A script's or a file's own line stays, even if the skill has that line too.
    fn without_skill_lines(
        &self,
        output: &str,
        has_read_skill: bool,
        has_searched: bool,
    ) -> String {
        let is_quoted = |line: &str| {
            let after_prefix = line
                .match_indices(['\t', ':', '→'])
                .take(MAX_PREFIX_WORDS)
                .map(|(at, mark)| &line[at + mark.len()..]);
            after_prefix.chain([line]).map(str::trim).any(|rest| self.skill_lines.contains(rest))
        };
        let lists_skills = |line: &str| {
            let last_name =
                line.trim_end_matches(['/', ':']).rsplit(['/', ' ']).next().unwrap_or(line);
            let first_word = line.split([' ', ':']).next().unwrap_or(line);
            SKILL_HOMES.iter().any(|home| {
                last_name == *home
                    || (first_word.contains(&format!("{home}/skills"))
                        && (first_word == line.trim_end_matches(':') || is_quoted(line)))
            })
        };
        // Each line of the skill is removed only once. If it appears again, another command printed it.
        let pages = self.skills.tested().flat_map(Skill::pages).filter(|_| has_read_skill);
        let mut unread: Vec<&str> =
            pages.flat_map(|page| page.text.lines()).map(str::trim).collect();
        let mut kept: Vec<&str> = Vec::new();
        for line in output.lines() {
            let is_read = has_read_skill
                && is_quoted(line)
                && unread
                    .iter()
                    .position(|own| {
                        line.trim_end().ends_with(own) && own.is_empty() == line.trim().is_empty()
                    })
                    .map(|at| unread.remove(at))
                    .is_some();
            if is_read && !line.trim().is_empty() {
                kept.extend((kept.last() != Some(&REMOVED)).then_some(REMOVED));
            } else if !(is_read || lists_skills(line) || (has_searched && self.is_from_skill(line)))
            {
                kept.push(line);
            }
        }
        kept.join("\n")
    }
}
