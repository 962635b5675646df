//! The files that would give a case's answer away.

use std::path::{Path, PathBuf};

use super::PluginManifest;
use crate::repository::{Repository, is_plugin, is_skill};
use crate::source::suite::discover::{self, CASE_FILES};
use crate::source::suite::{SuiteFormat, evals_json, fields};

/// Folders that hold nothing but evals, if they hold any.
const TEST_FOLDERS: [&str; 5] = ["benchmark", "benchmarks", "test", "tests", "testing"];

/// What a copy of a folder leaves out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Withhold {
    /// The files that say how a case is graded. The input files beside them stay.
    Graders,
    /// The suites' whole folders. This is for a skill or a plugin.
    Evals,
}

/// The paths at or beneath `folder` that give answers away, whichever suite is being run.
pub(crate) fn answer_key(
    folder: &Path,
    withhold: Withhold,
    repository: &Repository,
) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for suite in discover::find(folder, &repository.output_root) {
        let parent = suite.location.parent().unwrap_or(folder);
        match (suite.format, withhold) {
            (SuiteFormat::PluginEval, Withhold::Graders) => {
                paths.extend(
                    CASE_FILES.iter().chain(&["graders"]).map(|name| suite.location.join(name)),
                );
            }
            (_, Withhold::Evals)
                if parent != folder && TEST_FOLDERS.iter().any(|name| parent.ends_with(name)) =>
            {
                paths.push(parent.to_owned())
            }
            _ => paths.push(suite.location),
        }
    }
    if withhold == Withhold::Evals {
        paths.extend(PluginManifest::read(folder).map(|manifest| folder.join(manifest.eval_dir)));
        let holds_cases = |path: &Path| {
            path.extension().is_some_and(|end| end == "json")
                && fields::read_json(path).is_ok_and(|json| evals_json::has_shape(&json))
        };
        let entries = folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(|_| is_skill(folder) || is_plugin(folder));
        paths.extend(
            entries
                .filter(|entry| is_answer_key(&entry.file_name()) || holds_cases(&entry.path()))
                .map(|entry| entry.path()),
        );
    }
    paths
}

/// Whether this name, at the top of a skill or a plugin, says that it holds evals and their answers.
pub(crate) fn is_answer_key(name: &std::ffi::OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    let name = name.trim_start_matches('.');
    let stem = [".md", ".json", ".jsonl", ".yaml", ".yml"]
        .iter()
        .find_map(|end| name.strip_suffix(end))
        .unwrap_or(name);
    ["eval", "evals", "evaluation", "evaluations"].contains(&stem) || stem.ends_with(".eval")
}
