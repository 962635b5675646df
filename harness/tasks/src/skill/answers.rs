//! The files that would give a case's answer away.

use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use serde_json::Value;
use testbay_base::text::Decoded;

use super::{PluginManifest, SKILL_FILE};
use crate::repository::{Repository, children, folder_name, is_plugin, is_skill};
use crate::source::suite::discover::{self, CASE_FILES, RESULT_FILES};
use crate::source::suite::{SuiteFormat, evals_json, fields};

const MAX_SCANNED_BYTES: u64 = 1 << 20;
/// A skill may work from a sample of evals that it keeps in one of these.
const MATERIAL_FOLDERS: [&str; 5] = ["assets", "examples", "references", "scripts", "templates"];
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

/// The paths beneath `folder` that give answers away. `running` is a suite elsewhere, whose copies count too.
pub(crate) fn answer_key(
    folder: &Path,
    withhold: Withhold,
    running: Option<&Path>,
    repository: &Repository,
) -> Vec<PathBuf> {
    if !folder.is_dir() {
        return Vec::new();
    }
    let is_sample = |path: &Path| {
        let mut above = path.ancestors().skip(1).take_while(|above| above.starts_with(folder));
        match withhold {
            Withhold::Graders => above.any(is_skill),
            Withhold::Evals => above
                .take_while(|above| *above != folder && !is_skill(above))
                .any(|above| MATERIAL_FOLDERS.iter().any(|name| above.ends_with(name))),
        }
    };
    let walked = discover::walk(folder, repository);
    let (samples, suites): (Vec<_>, Vec<_>) = walked
        .suites
        .into_iter()
        .partition(|suite| suite.format != SuiteFormat::PluginEval && is_sample(&suite.location));
    let running = running.and_then(|suite| fields::read_json(suite).ok());
    let cases = CaseTexts::new(suites.iter().flat_map(|suite| &suite.json).chain(&running));
    let mut paths: Vec<PathBuf> = samples
        .into_iter()
        .map(|sample| sample.location)
        .filter(|path| cases.are_in(path))
        .collect();
    for suite in suites {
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
    if withhold == Withhold::Graders {
        return paths;
    }
    paths.extend(walked.unread.into_iter().filter(|path| !is_sample(path)));
    paths.extend(PluginManifest::read(folder).map(|manifest| folder.join(manifest.eval_dir)));
    let mut walk = entries_of(folder);
    while let Some(path) = walk.pop() {
        let is_own_evals = path.file_name().is_some_and(is_answer_key)
            && path.parent().is_some_and(|owner| is_skill(owner) || is_plugin(owner));
        let holds_results = || {
            !is_skill(&path)
                && !is_sample(&path.join(SKILL_FILE))
                && RESULT_FILES.iter().any(|name| path.join(name).is_file())
        };
        let is_folder = path.is_dir() && !path.is_symlink();
        if is_own_evals
            || (is_folder && (discover::is_workspace(&path) || holds_results()))
            || (!is_folder && cases.are_in(&path) && !is_named_by_its_skill(&path))
        {
            paths.push(path);
        } else if is_folder && path != repository.output_root {
            walk.extend(entries_of(&path));
        }
    }
    paths
}

fn entries_of(folder: &Path) -> Vec<PathBuf> {
    children(folder).filter(|path| !path.file_name().is_some_and(discover::is_skipped)).collect()
}

/// A page that the skill sends its reader to is part of what is tested, even if a case repeats its example.
fn is_named_by_its_skill(file: &Path) -> bool {
    let page = file.ancestors().map(|folder| folder.join(SKILL_FILE)).find(|page| page.is_file());
    page.is_some_and(|page| {
        page == file || fields::read_text(&page).is_ok_and(|text| text.contains(&folder_name(file)))
    })
}

/// Recognises a copy of the answers in any format: a file with a case's prompt and one of the texts that grade that case.
struct CaseTexts {
    prompts: Option<AhoCorasick>,
    /// The grading texts of each prompt, by its index.
    answers: Vec<Vec<String>>,
}

impl CaseTexts {
    fn new<'a>(suites: impl Iterator<Item = &'a Value>) -> Self {
        // A format may escape what follows a line break or a quote, so only the longest plain stretch is looked for.
        let plain = |text: &str| {
            text.split(['\n', '"', '\\'])
                .map(str::trim)
                .max_by_key(|part| part.len())
                .unwrap_or_default()
                .to_owned()
        };
        let cases = suites.flat_map(evals_json::prompts_and_answers).map(|(prompt, answers)| {
            let answers = answers
                .into_iter()
                .map(plain)
                .filter(|answer| answer.len() >= 4 && !prompt.contains(answer));
            (plain(prompt), answers.collect::<Vec<_>>())
        });
        let (prompts, answers): (Vec<_>, Vec<_>) =
            cases.filter(|(prompt, answers)| prompt.len() >= 10 && !answers.is_empty()).unzip();
        Self { prompts: AhoCorasick::new(prompts).ok().filter(|_| !answers.is_empty()), answers }
    }

    fn are_in(&self, file: &Path) -> bool {
        let Some(prompts) = self.prompts.as_ref().filter(|_| file.is_file()) else { return false };
        let bytes = testbay_base::fs::read_limited(file, MAX_SCANNED_BYTES).unwrap_or_default();
        let text = Decoded::new(&bytes).text;
        let cases: std::collections::HashSet<usize> =
            prompts.find_overlapping_iter(&*text).map(|found| found.pattern().as_usize()).collect();
        cases.into_iter().flat_map(|case| &self.answers[case]).any(|answer| text.contains(answer))
    }
}

/// Whether this name, at the top of a skill or a plugin, says that it holds evals and their answers.
pub fn is_answer_key(name: &std::ffi::OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    let name = name.trim_start_matches('.');
    let stem = [".md", ".json", ".jsonl", ".yaml", ".yml"]
        .iter()
        .find_map(|end| name.strip_suffix(end))
        .unwrap_or(name);
    ["eval", "evals", "evaluation", "evaluations"].contains(&stem) || stem.ends_with(".eval")
}
