//! Finding suites beneath a path.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{SuiteFormat, evals_json, fields, trigger_set};
use crate::model::Note;
use crate::skill::PluginManifest;

const EVALS_FILE: &str = "evals.json";
/// Either of these makes a folder a plugin's case.
pub(crate) const CASE_FILES: [&str; 2] = ["case.yaml", "prompt.md"];
const MAX_DEPTH: usize = 40;

pub(crate) struct Candidate {
    pub location: PathBuf,
    pub format: SuiteFormat,
    /// The content of a JSON suite, or why it cannot be read.
    pub json: Result<Value, Note>,
}

/// Folders that hold other people's files, or earlier runs.
pub(crate) fn is_skipped(name: &OsStr) -> bool {
    [".git", ".testbay", "node_modules", "__pycache__", "site-packages"]
        .iter()
        .any(|skipped| name == *skipped)
}

/// Whether a folder's name says that it holds evals.
pub(crate) fn is_eval_folder(name: &OsStr) -> bool {
    ["evals", "eval", "evaluations"].iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// The suites at or beneath a real path, in order. No symlink to a folder is followed, so a skill that
/// is linked into `.claude/skills` is found once.
pub(crate) fn find(path: &Path, output_root: &Path) -> Vec<Candidate> {
    let mut walk = Walk { output_root, found: Vec::new() };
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
        walk.add_case(case);
    } else {
        walk.file(path, true);
    }
    walk.found
}

/// The suite that a walk would find in this file, or in the case that it belongs to.
#[cfg(feature = "lint")]
pub(crate) fn of_file(file: &Path) -> Option<Candidate> {
    let mut walk = Walk { output_root: Path::new(""), found: Vec::new() };
    let folder = file.parent()?;
    let is_data = |folder: &Path| {
        ["files", "fixtures"].iter().any(|data| folder.ends_with(data))
            && folder.with_file_name(EVALS_FILE).exists()
    };
    if folder.ancestors().any(is_data) {
        return None;
    } else if CASE_FILES.iter().any(|name| file.ends_with(name)) {
        return find(folder, walk.output_root).into_iter().find(|found| found.location == folder);
    }
    walk.file(file, false);
    walk.found.pop()
}

/// The folder in which a plugin or a skill keeps `claude plugin eval` cases.
fn case_folder_of(owner: &Path) -> Option<PathBuf> {
    match PluginManifest::read(owner) {
        Some(manifest) => Some(owner.join(manifest.eval_dir)),
        None if crate::repository::is_skill(owner) => Some(owner.join("evals")),
        None => None,
    }
}

struct Walk<'a> {
    output_root: &'a Path,
    found: Vec<Candidate>,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, case_folder: Option<&Path>, depth: usize) {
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
        let is_in_plugin = || folder.ancestors().any(crate::repository::is_plugin);
        if is_plainly_a_case
            || (has_case_file && is_among_cases && !has(EVALS_FILE) && is_in_plugin())
        {
            return self.add_case(folder);
        }
        let may_own_cases = !is_among_cases
            && [".claude-plugin", "plugin.json", crate::skill::SKILL_FILE]
                .iter()
                .any(|name| has(name));
        let own_cases = if may_own_cases { case_folder_of(folder) } else { None };
        let has_suite_file = has(EVALS_FILE);
        for (name, file_type) in &entries {
            let path = folder.join(name);
            if !file_type.is_dir() {
                self.file(&path, false);
                continue;
            }
            // These hold a suite's inputs and old results, in which a file may look like a suite.
            let is_data = (has_suite_file && ["files", "fixtures"].iter().any(|data| name == data))
                || (is_among_cases && (name == "results" || name == ".claude"));
            if depth < MAX_DEPTH && !is_skipped(name) && !is_data && path != self.output_root {
                self.folder(&path, own_cases.as_deref().or(case_folder), depth + 1);
            }
        }
    }

    fn add_case(&mut self, folder: &Path) {
        self.found.push(Candidate {
            location: folder.to_owned(),
            format: SuiteFormat::PluginEval,
            json: Ok(Value::Null),
        });
    }

    /// A trigger set has no standard name, so any JSON file near evals is judged by its shape.
    fn file(&mut self, path: &Path, is_named: bool) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if !is_named && !name.ends_with(".json") {
            return;
        }
        let is_near_evals =
            || path.ancestors().skip(1).take(2).filter_map(Path::file_name).any(is_eval_folder);
        let is_in_skill = || path.parent().is_some_and(crate::repository::is_skill);
        let sounds_like_one =
            name.contains("trigger") || name.contains("eval") || name.contains("queries");
        if !(is_named || sounds_like_one || is_near_evals() || is_in_skill()) {
            return;
        }
        let json = fields::read_json(path);
        let format = match &json {
            _ if name == EVALS_FILE => SuiteFormat::EvalsJson,
            Ok(json) if trigger_set::has_shape(json) => SuiteFormat::TriggerSet,
            Ok(json)
                if name.contains("trigger")
                    && is_near_evals()
                    && json.get("results").is_none()
                    && evals_json::has_shape(json) =>
            {
                SuiteFormat::EvalsJson
            }
            // A trigger set that was broken by an edit must not drop out of the run unseen.
            Err(_) if name.contains("trigger") && is_near_evals() => SuiteFormat::TriggerSet,
            _ if is_named && name.ends_with(".json") => SuiteFormat::EvalsJson,
            _ => return,
        };
        self.found.push(Candidate { location: path.to_owned(), format, json });
    }
}
