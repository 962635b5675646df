//! Telling from an agent's events which skills it used.

use std::collections::HashMap;

use serde_json::Value;
use testbay_base::text::split_front_matter;
use testbay_runs::journal::Event;
use testbay_runs::journal::tools::{self, ToolKind};
use testbay_runs::result::SkillUse;
use testbay_tasks::skill::{SKILL_FILE, Skill, SkillSet};

use super::invocation::Invocation;
use super::stream::MAX_OPEN_CALLS;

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
    has_failed_call: bool,
}

/// How a call reaches for a skill.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Invocation,
    /// The call names only `SKILL.md`. Gemini CLI's tool for reading reports no output.
    Page {
        by_read_tool: bool,
    },
    OtherFile,
    /// The call names some `SKILL.md` through a variable or a search, so only its output can tell.
    Unknown,
}

#[derive(Default)]
pub(super) struct SkillTracker<'a> {
    /// The skills under test come first.
    tracked: Vec<Tracked<'a>>,
    tested: usize,
    /// The calls that may use skills, each with the indices of those.
    open_calls: HashMap<String, Vec<(usize, Access)>>,
}

impl<'a> SkillTracker<'a> {
    pub fn new(installed: &'a SkillSet) -> Self {
        let tracked = installed.all().map(|skill| Tracked {
            skill,
            is_listed: None,
            is_used: false,
            has_failed_call: false,
        });
        Self {
            tracked: tracked.collect(),
            tested: installed.tested().count(),
            open_calls: HashMap::new(),
        }
    }

    pub fn add_prompt(&mut self, prompt: &str, invocation: Invocation) {
        for Tracked { skill, is_used, .. } in &mut self.tracked {
            *is_used |= invocation.is_in(prompt, skill);
        }
    }

    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Session { skills: Some(listed), .. } => {
                for tracked in self.tracked.iter_mut().take(self.tested) {
                    tracked.is_listed =
                        Some(listed.iter().any(|name| tracked.skill.is_named(name)));
                }
            }
            Event::ToolStarted { id, name, input } if !self.tracked.is_empty() => {
                let call = SkillCall::new(name, input);
                let accesses = self
                    .tracked
                    .iter()
                    .enumerate()
                    .filter_map(|(index, tracked)| Some((index, call.access(tracked.skill)?)));
                let mut accesses: Vec<_> = accesses.collect();
                if accesses.is_empty()
                    && tools::strings(input).iter().any(|text| text.contains(SKILL_FILE))
                {
                    accesses.extend((0..self.tracked.len()).map(|index| (index, Access::Unknown)));
                }
                if !accesses.is_empty() && self.open_calls.len() < MAX_OPEN_CALLS {
                    self.open_calls.entry(format!("{id:.200}")).or_default().extend(accesses);
                }
            }
            Event::ToolFinished { id, output, is_error } => {
                for (index, access) in
                    self.open_calls.remove(&format!("{id:.200}")).unwrap_or_default()
                {
                    let tracked = &mut self.tracked[index];
                    tracked.has_failed_call |= access == Access::Invocation && *is_error;
                    // In `cat SKILL.md && other`, the skill was read even if the second command failed.
                    let is_shown = shows_instructions(output, tracked.skill);
                    tracked.is_used |= match access {
                        Access::Invocation => is_shown || !is_error,
                        Access::Page { by_read_tool } => {
                            is_shown || (by_read_tool && !is_error && output.trim().is_empty())
                        }
                        // A script that fails has still been run.
                        Access::OtherFile => {
                            is_shown
                                || !(output.contains("No such file")
                                    || output.contains("does not exist"))
                        }
                        Access::Unknown => {
                            is_shown && output.contains(&tracked.skill.declared_name)
                        }
                    };
                }
            }
            _ => {}
        }
    }

    /// Whether the skill with this name is known to have been used. A call that is still open may yet fail.
    pub fn has_used(&self, name: &str) -> bool {
        self.tracked.iter().any(|tracked| tracked.is_used && tracked.skill.is_named(name))
    }

    pub fn has_failed_call(&self, name: &str) -> bool {
        self.tracked.iter().any(|tracked| tracked.has_failed_call && tracked.skill.is_named(name))
    }

    /// A skill that is not under test is listed only if the agent reached for it.
    pub fn uses(&self) -> Vec<SkillUse> {
        let mut uses = Vec::new();
        for (index, tracked) in self.tracked.iter().enumerate() {
            // An agent need not report a call's result, so a call that never failed counts.
            let used = tracked.is_used
                || self
                    .open_calls
                    .values()
                    .flatten()
                    .any(|(open, access)| *open == index && *access != Access::Unknown);
            if used || tracked.has_failed_call || index < self.tested {
                uses.push(SkillUse {
                    name: tracked.skill.name.clone(),
                    loaded: tracked.is_listed,
                    used,
                    call_failed: tracked.has_failed_call && !used,
                });
            }
        }
        uses
    }
}

/// Whether the output has most of the first lines after the front matter. A list of descriptions has none.
fn shows_instructions(output: &str, skill: &Skill) -> bool {
    let body = split_front_matter(&skill.text)
        .map(|(_, body)| body)
        .filter(|body| !body.trim().is_empty());
    let lines = body
        .unwrap_or(&skill.text)
        .lines()
        .map(str::trim)
        .filter(|line| line.contains(char::is_alphanumeric));
    let shown: Vec<bool> = lines.take(10).map(|line| output.contains(line)).collect();
    2 * shown.iter().filter(|is_shown| **is_shown).count() > shown.len()
}

/// The parts of a tool call that can show a skill being used. A name or a path anywhere else in its
/// input, such as in a file's content or in another skill's arguments, shows nothing.
pub(crate) struct SkillCall {
    invoked: Option<String>,
    /// The paths that it reads or runs.
    paths: Vec<String>,
    is_read_tool: bool,
}

impl SkillCall {
    pub fn new(tool: &str, input: &Value) -> Self {
        let mut call = Self {
            invoked: None,
            paths: Vec::new(),
            is_read_tool: tools::kind_of(tool) == Some(ToolKind::Read),
        };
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
        self.access(skill).is_some()
    }

    fn access(&self, skill: &Skill) -> Option<Access> {
        if self.invoked.as_ref().is_some_and(|name| skill.is_named(name)) {
            return Some(Access::Invocation);
        }
        let mut own = self.paths.iter().filter(|path| is_inside(path, skill)).peekable();
        own.peek()?;
        Some(if own.all(|path| path.ends_with(SKILL_FILE)) {
            Access::Page { by_read_tool: self.is_read_tool }
        } else {
            Access::OtherFile
        })
    }
}

fn paths_in_script(input: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    let mut folder = String::new();
    for words in tools::commands(input) {
        match tools::program(&words) {
            "cd" => {
                let to = words.get(1).map_or("~", |to| to.trim_end_matches('/'));
                folder = if to.starts_with(['/', '~', '$']) {
                    format!("{to}/")
                } else {
                    format!("{folder}{to}/")
                };
            }
            _ if words.iter().any(|word| word == "--files") => {}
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
            && (rest == [SKILL_FILE]
                || (is_skills_dir && !is_input && has_path(skill, &rest.join("/"))))
    })
}

/// Whether this is a file or a folder of the skill, or a pattern that could be.
fn has_path(skill: &Skill, path: &str) -> bool {
    let is_at_or_under = |own: &str| {
        own.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    path.contains(['*', '$', '{']) || skill.files.tree().iter().any(|(own, _)| is_at_or_under(own))
}
