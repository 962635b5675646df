//! Telling from an agent's events which skills it used.

use std::collections::HashMap;

use serde_json::Value;
use testbay_runs::journal::Event;
use testbay_runs::journal::tools::{self, ToolKind};
use testbay_runs::result::SkillUse;
use testbay_tasks::skill::{SKILL_FILE, Skill, SkillSet, front_matter_value};

use super::stream::{MAX_OPEN_CALLS, PromptInvocation};

/// The keys under which a tool that invokes skills takes the skill's name.
const NAME_KEYS: [&str; 4] = ["skill", "name", "skill_name", "command"];
/// Programs that are given a path without reading or running the file.
const NON_READERS: [&str; 20] = [
    "echo", "printf", "ls", "tree", "find", "fd", "stat", "test", "[", "[[", "file", "du", "wc",
    "rm", "mkdir", "touch", "git", "basename", "dirname", "realpath",
];

struct Tracked<'a> {
    skill: &'a Skill,
    is_listed: Option<bool>,
    is_used: bool,
}

pub(super) struct SkillTracker<'a> {
    tracked: Vec<Tracked<'a>>,
    /// The calls that use a skill unless they fail, each with the indices of those skills.
    open_calls: HashMap<String, Vec<usize>>,
}

impl<'a> SkillTracker<'a> {
    pub fn new(installed: &'a SkillSet) -> Self {
        let tracked =
            installed.all().map(|skill| Tracked { skill, is_listed: None, is_used: false });
        Self { tracked: tracked.collect(), open_calls: HashMap::new() }
    }

    /// An agent expands a skill that the prompt names before its model sees it, and reports no event.
    pub fn add_prompt(&mut self, prompt: &str, invocation: PromptInvocation) {
        for Tracked { skill, is_used, .. } in &mut self.tracked {
            *is_used |= match invocation {
                PromptInvocation::None => false,
                PromptInvocation::LeadingSlash => {
                    let command =
                        prompt.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
                    command.is_some_and(|command| is_slash_command_of(command, skill))
                }
                PromptInvocation::SkillCommand => {
                    let first_word = prompt.split_whitespace().next();
                    first_word.and_then(|word| word.strip_prefix("/skill:"))
                        == Some(&skill.declared_name)
                }
                PromptInvocation::Dollar => prompt.split('$').skip(1).any(|rest| {
                    let is_name = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
                    rest.strip_prefix(&skill.declared_name)
                        .is_some_and(|after| !after.starts_with(is_name))
                }),
            };
        }
    }

    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Session { skills: Some(listed), .. } => {
                for tracked in &mut self.tracked {
                    tracked.is_listed =
                        Some(listed.iter().any(|name| tracked.skill.is_named(name)));
                }
            }
            Event::ToolStarted { id, name, input } if !self.tracked.is_empty() => {
                let call = SkillCall::new(name, input);
                let skills: Vec<usize> = (0..self.tracked.len())
                    .filter(|index| call.uses(self.tracked[*index].skill))
                    .collect();
                if !skills.is_empty() && self.open_calls.len() < MAX_OPEN_CALLS {
                    self.open_calls.entry(format!("{id:.200}")).or_default().extend(skills);
                }
            }
            Event::ToolFinished { id, output, is_error } => {
                for index in self.open_calls.remove(&format!("{id:.200}")).unwrap_or_default() {
                    let tracked = &mut self.tracked[index];
                    // In `cat SKILL.md && other`, the skill was read even if the second command failed.
                    let description = front_matter_value(&tracked.skill.text, "description");
                    let was_shown = description.is_some_and(|text| {
                        output.contains("description:") && output.contains(text)
                    });
                    tracked.is_used |= !is_error || was_shown;
                }
            }
            _ => {}
        }
    }

    /// Whether the skill with this name is known to have been used. A call that is still open may yet fail.
    pub fn has_used(&self, name: &str) -> bool {
        self.tracked.iter().any(|tracked| tracked.is_used && tracked.skill.is_named(name))
    }

    /// Siblings are listed only if they were used.
    pub fn uses(&self) -> Vec<SkillUse> {
        let mut uses = Vec::new();
        for (index, Tracked { skill, is_listed, is_used }) in self.tracked.iter().enumerate() {
            // An agent need not report a call's result, so a call that never failed counts.
            let used = *is_used || self.open_calls.values().any(|skills| skills.contains(&index));
            if used || !skill.is_sibling {
                uses.push(SkillUse { name: skill.name.clone(), loaded: *is_listed, used });
            }
        }
        uses
    }
}

/// A plugin's skill is not known by its bare folder name.
fn is_slash_command_of(command: &str, skill: &Skill) -> bool {
    match (&skill.plugin, command.contains(':')) {
        (Some(_), true) => skill.is_named(command),
        (Some(_), false) => command == skill.declared_name,
        (None, _) => command == skill.name || command == skill.declared_name,
    }
}

/// The parts of a tool call that can show a skill being used. A name or a path anywhere else in its
/// input, such as in a file's content or in another skill's arguments, shows nothing.
pub(crate) struct SkillCall {
    invoked: Option<String>,
    /// The paths that it reads or runs.
    paths: Vec<String>,
}

impl SkillCall {
    pub fn new(tool: &str, input: &Value) -> Self {
        let mut call = Self { invoked: None, paths: Vec::new() };
        match tools::kind_of(tool) {
            _ if tool.to_ascii_lowercase().ends_with("skill") => {
                let name =
                    input.as_str().or_else(|| NAME_KEYS.iter().find_map(|key| input[key].as_str()));
                call.invoked =
                    name.and_then(|name| name.split_whitespace().next()).map(str::to_owned);
            }
            Some(ToolKind::Shell) => call.paths = paths_in_script(input),
            Some(ToolKind::Read) => {
                call.paths = tools::strings(input).into_iter().map(str::to_owned).collect()
            }
            Some(_) => {}
            // A tool that we do not know: any argument that is nothing but a path, and any command.
            None => {
                let paths = tools::strings(input)
                    .into_iter()
                    .filter(|text| !text.contains(char::is_whitespace));
                call.paths = paths.map(str::to_owned).chain(paths_in_script(input)).collect();
            }
        }
        call
    }

    pub fn uses(&self, skill: &Skill) -> bool {
        self.invokes(skill) || self.paths.iter().any(|path| is_inside(path, skill))
    }

    fn invokes(&self, skill: &Skill) -> bool {
        self.invoked.as_ref().is_some_and(|name| skill.is_named(name))
    }
}

fn paths_in_script(input: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    let mut folder = String::new();
    for words in tools::commands(input) {
        match tools::program(&words) {
            "cd" => {
                folder = words
                    .get(1)
                    .map(|to| format!("{}/", to.trim_end_matches('/')))
                    .unwrap_or_default()
            }
            program if NON_READERS.contains(&program) => {}
            _ => paths.extend(without_exclusions(&words).map(|word| {
                if word.starts_with(['/', '~', '$']) {
                    word.clone()
                } else {
                    format!("{folder}{word}")
                }
            })),
        }
    }
    paths
}

/// Leaves out what an option such as `--exclude-dir` names.
fn without_exclusions(words: &[String]) -> impl Iterator<Item = &String> {
    let is_option = |word: &str| word.starts_with("--exclude") || word.starts_with("--ignore");
    let follows_option = move |index: usize| {
        index > 0 && is_option(&words[index - 1]) && !words[index - 1].contains('=')
    };
    let kept = words.iter().enumerate().filter(move |(index, word)| {
        !is_option(word) && !word.starts_with('!') && !follows_option(*index)
    });
    kept.map(|(_, word)| word)
}

/// Whether a path names one of the skill's own files, where skills are installed.
fn is_inside(path: &str, skill: &Skill) -> bool {
    let names: Vec<&str> = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    (0..names.len()).any(|index| {
        let parent = index.checked_sub(1).map_or("", |parent| names[parent]);
        let is_skills_dir = parent == "skills" || parent.contains("TESTBAY_SKILLS_DIR");
        let rest = &names[index + 1..];
        if names[index] == "*" {
            return is_skills_dir && rest == [SKILL_FILE];
        }
        // An input file can have the skill's own path in the repository, such as `skills/pdf/a.md`.
        let is_input = index == 1 && parent == "skills" && !path.starts_with('/');
        let is_fixture = ["evals", "files", "fixtures"].contains(&parent)
            || names[..index].windows(2).any(|pair| pair == ["evals", "files"]);
        names[index] == skill.name
            && !is_fixture
            && (rest == [SKILL_FILE] || (is_skills_dir && !rest.is_empty() && !is_input))
    })
}
