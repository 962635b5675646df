//! Finding what looks like evals beneath a path. `survey` then decides which of it runs.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use super::evals_json::{case_list, has_any};
use super::{SuiteFormat, fields, spellings as keys, trigger_set};
use crate::model::Note;
use crate::repository::{Repository, is_plugin, is_skill};
use crate::skill::{PluginManifest, SKILL_FILE};

const EVALS_FILE: &str = "evals.json";
/// Either of these makes a folder a plugin's case.
pub(crate) const CASE_FILES: [&str; 2] = ["case.yaml", "prompt.md"];
/// What skill-creator writes for each trial. These repeat a case, with its answers.
pub(crate) const RESULT_FILES: [&str; 3] = ["eval_metadata.json", "grading.json", "benchmark.json"];
const MAX_DEPTH: usize = 40;
/// A file that does not show what it is in this many bytes is not evals.
const SNIFFED_BYTES: u64 = 64 << 10;

pub(crate) struct Candidate {
    /// It is a real path, except for a link inside a skill.
    pub location: PathBuf,
    pub format: SuiteFormat,
    /// The content of a JSON suite, or why it cannot be read.
    pub json: Result<Value, Note>,
}

#[derive(Default)]
pub(crate) struct Walked {
    pub suites: Vec<Candidate>,
    /// Evals in a format that testbay does not read.
    pub unread: Vec<PathBuf>,
    pub skills: Vec<PathBuf>,
}

/// Folders that hold other people's files, or earlier runs.
pub(crate) fn is_skipped(name: &OsStr) -> bool {
    [".git", ".testbay", "node_modules", "__pycache__", "site-packages"]
        .iter()
        .any(|skipped| name == *skipped)
}

/// Whether a folder's name says that it holds evals.
pub(crate) fn is_eval_folder(name: &OsStr) -> bool {
    ["evals", "eval", "evaluations", "evaluation", ".evals"]
        .iter()
        .any(|known| name.eq_ignore_ascii_case(known))
}

/// skill-creator keeps its results, and old copies of a skill, in `<skill>-workspace`.
pub(crate) fn is_workspace(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().ends_with(b"-workspace"))
        && !is_skill(folder)
        && !is_plugin(folder)
        && !folder.join("skills").is_dir()
}

/// What is at or beneath a path, in order. A link is followed only inside the repository.
pub(crate) fn walk(path: &Path, repository: &Repository) -> Walked {
    let mut walk = Walk { repository, visited: HashSet::new(), found: Walked::default() };
    // The path may itself be inside a folder of cases.
    let owner = path
        .ancestors()
        .skip(1)
        .find_map(|folder| case_folder_of(folder).filter(|cases| path.starts_with(cases)));
    if path.is_dir() {
        walk.folder(path, owner.as_deref(), 0);
    } else if let Some(case) =
        path.parent().filter(|_| CASE_FILES.iter().any(|name| path.ends_with(name)))
    {
        walk.add_unparsed(case, SuiteFormat::PluginEval);
    } else {
        walk.file(path, Naming::ByUser);
    }
    walk.found
}

/// The suite that a walk would find in this file, or in the case that it belongs to.
#[cfg(feature = "lint")]
pub(crate) fn of_file(file: &Path, repository: &Repository) -> Option<Candidate> {
    let folder = file.parent()?;
    let is_data = |folder: &Path| {
        ["files", "fixtures"].iter().any(|data| folder.ends_with(data))
            && folder.with_file_name(EVALS_FILE).exists()
    };
    if folder.ancestors().any(is_data) {
        return None;
    } else if CASE_FILES.iter().any(|name| file.ends_with(name)) {
        return walk(folder, repository).suites.into_iter().find(|found| found.location == folder);
    }
    let mut walk = Walk { repository, visited: HashSet::new(), found: Walked::default() };
    walk.file(file, Naming::Found);
    walk.found.suites.pop()
}

/// The folder in which a plugin or a skill keeps `claude plugin eval` cases.
fn case_folder_of(owner: &Path) -> Option<PathBuf> {
    match PluginManifest::read(owner) {
        Some(manifest) => Some(owner.join(manifest.eval_dir)),
        None if is_skill(owner) => Some(owner.join("evals")),
        None => None,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Naming {
    ByUser,
    Found,
}

struct Walk<'a> {
    repository: &'a Repository,
    visited: HashSet<PathBuf>,
    found: Walked,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, case_folder: Option<&Path>, depth: usize) {
        if !self.visited.insert(folder.to_owned()) {
            return;
        }
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let mut entries: Vec<_> = entries
            .filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?)))
            .collect();
        entries.sort_by(|(a, _), (b, _)| a.cmp(b));
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        let is_among_cases = case_folder.is_some_and(|cases| folder.starts_with(cases));
        let has_case_file = CASE_FILES.iter().any(|name| has(name));
        // Outside a plugin, other tools use `prompt.md` too. Only `graders/` or `case.yaml` settles it.
        let is_in_evals = folder.ancestors().skip(1).any(|above| above.ends_with("evals"));
        let is_plainly_a_case =
            is_in_evals && (has("case.yaml") || (has_case_file && has("graders")));
        let has_json_suite = has(EVALS_FILE) || has("eval.json");
        if is_plainly_a_case
            || (has_case_file
                && is_among_cases
                && !has_json_suite
                && folder.ancestors().any(is_plugin))
        {
            return self.add_unparsed(folder, SuiteFormat::PluginEval);
        }
        if has(SKILL_FILE) {
            self.found.skills.push(folder.to_owned());
        }
        let may_own_cases = !is_among_cases
            && [".claude-plugin", "plugin.json", SKILL_FILE].iter().any(|name| has(name));
        let own_cases = if may_own_cases { case_folder_of(folder) } else { None };
        for (name, file_type) in &entries {
            let mut path = folder.join(name);
            if !(file_type.is_dir() || (file_type.is_symlink() && path.is_dir())) {
                self.file(&path, Naming::Found);
                continue;
            }
            if file_type.is_symlink() {
                match self.repository.resolve(&path) {
                    Ok(real) if folder.canonicalize().is_ok_and(|own| own.starts_with(&real)) => {
                        continue;
                    }
                    Ok(_) if has(SKILL_FILE) && (is_eval_folder(name) || name == "tests") => {}
                    Ok(real) if !folder.ancestors().any(is_skill) => path = real,
                    Err(_) if has(SKILL_FILE) && is_eval_folder(name) => {
                        self.add_unparsed(&path, SuiteFormat::EvalsJson);
                        continue;
                    }
                    _ => continue,
                }
            }
            let is_output = is_among_cases
                && (name == "results" || name == ".claude" || name == crate::mocks::FOLDER);
            if depth < MAX_DEPTH
                && !is_skipped(name)
                && !is_output
                && path != self.repository.output_root
            {
                self.folder(&path, own_cases.as_deref().or(case_folder), depth + 1);
            }
        }
    }

    fn add_unparsed(&mut self, path: &Path, format: SuiteFormat) {
        self.found.suites.push(Candidate {
            location: path.to_owned(),
            format,
            json: Ok(Value::Null),
        });
    }

    fn file(&mut self, path: &Path, naming: Naming) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let extension = name.rsplit('.').next().unwrap_or_default();
        if naming == Naming::Found
            && (!["json", "jsonl", "yaml", "yml", "md", "ts"].contains(&extension)
                || RESULT_FILES.contains(&&*name))
        {
            return;
        }
        let folders = || self.repository.relative(path).iter().rev().skip(1);
        let is_in_evals = folders().take(3).any(is_eval_folder);
        let has_word = |words: &[&str]| {
            name.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word))
        };
        let has_telling_name = has_word(&["eval", "evals", "trigger", "triggers", "queries"]);
        if extension != "json" && naming == Naming::Found {
            let is_other_tools = [
                "eval.yaml",
                "eval.yml",
                "evals.yaml",
                "evals.yml",
                "eval.ts",
                "promptfooconfig.yaml",
            ]
            .iter()
            .any(|known| name == *known || name.ends_with(&format!(".{known}")));
            let is_workflow = folders().any(|folder| folder == "workflows");
            let is_markdown_suite = ["evals.md", "eval.md"].contains(&&*name)
                && (is_in_evals || path.parent().is_some_and(is_skill));
            if !is_workflow
                && (is_other_tools
                    || is_markdown_suite
                    || (extension != "md"
                        && extension != "ts"
                        && (is_in_evals || has_telling_name)
                        && mentions_prompt(path)))
            {
                self.found.unread.push(path.to_owned());
            }
            return;
        }
        let is_certain = name == EVALS_FILE || (naming == Naming::ByUser && extension == "json");
        if !(is_certain
            || naming == Naming::ByUser
            || (has_telling_name && is_in_evals)
            || mentions_prompt(path))
        {
            return;
        }
        let json = fields::read_json(path);
        let format = match &json {
            _ if name == EVALS_FILE => SuiteFormat::EvalsJson,
            Ok(json) if !is_certain && holds_results(json) => return,
            Ok(json) if trigger_set::has_shape(json) => SuiteFormat::TriggerSet,
            _ if is_certain => SuiteFormat::EvalsJson,
            Ok(json) if has_cases(json, is_in_evals || has_telling_name) => SuiteFormat::EvalsJson,
            // A suite that an edit broke must not drop out of the run unseen.
            Err(_) if is_in_evals || (has_telling_name && path.parent().is_some_and(is_skill)) => {
                if has_word(&["trigger", "triggers", "queries"]) {
                    SuiteFormat::TriggerSet
                } else {
                    SuiteFormat::EvalsJson
                }
            }
            Ok(json) if is_in_evals && has_unknown_list(json, has_telling_name) => {
                return self.found.unread.push(path.to_owned());
            }
            _ => return,
        };
        self.found.suites.push(Candidate { location: path.to_owned(), format, json });
    }
}

/// A quick look, which saves parsing every JSON file of a repository. Zero bytes are allowed for, as in UTF-16.
fn mentions_prompt(path: &Path) -> bool {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let names =
            [keys::PROMPT, keys::TRIGGERING_QUERIES, keys::OTHER_QUERIES, &["turns", "stimuli"]]
                .concat()
                .join("|");
        Regex::new(&format!(r#"\b({names})"?\s*:"#)).expect("the pattern is valid")
    });
    let mut start = Vec::new();
    // Opening a FIFO would never end.
    if !path.is_file()
        || std::fs::File::open(path)
            .and_then(|file| file.take(SNIFFED_BYTES).read_to_end(&mut start))
            .is_err()
    {
        return false;
    }
    start.retain(|byte| *byte != 0);
    KEY.is_match(&start)
}

fn holds_results(json: &Value) -> bool {
    json.get("results").is_some()
        || case_list(json).is_some_and(|(cases, _)| {
            cases.iter().any(|case| has_any(case, keys::RESULTS) || case["triggers"].is_number())
        })
}

/// Far from any evals, a prompt is not enough: the cases must have assertions, or the file must name a skill.
fn has_cases(json: &Value, is_near_evals: bool) -> bool {
    let Some((cases, lists)) = case_list(json) else { return false };
    let is_list = !lists.is_empty() || json.is_array();
    let is_for_skill = is_near_evals || has_any(json, keys::SKILL);
    let reference = if is_for_skill { keys::REFERENCE } else { &keys::REFERENCE[..1] };
    let graded_by = [&keys::check_lists(), reference].concat();
    cases.iter().any(|case| {
        (has_any(case, keys::PROMPT) || has_any(case, &["turns"]))
            && (has_any(case, &graded_by) || (is_list && is_for_skill))
    })
}

/// With `has_telling_name`, a list of plain texts counts too.
fn has_unknown_list(json: &Value, has_telling_name: bool) -> bool {
    let lists =
        json.as_object().into_iter().flat_map(|object| object.values()).filter_map(Value::as_array);
    lists
        .flatten()
        .any(|case| has_any(case, keys::PROMPT) || (has_telling_name && case.is_string()))
}
