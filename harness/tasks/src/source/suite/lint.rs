//! What `testbay lint` reports of suites: files that do not parse, and inputs that are missing.

use std::path::Path;

use testbay_lint::{Options, Scope, SuiteFault};

use super::fields::{NOT_JSON, NOT_YAML};
use super::inputs::MISSING;
use super::{SuiteFormat, SuiteProblem, discover, read};
use crate::manifest::Project;

/// Turns on every rule of `testbay lint`, with the one for evals, which the lint cannot run by itself.
pub fn with_all_lint_rules(mut options: Options) -> Options {
    options.scope = Scope::All;
    options.suite_faults = Some(faults_of);
    options
}

fn faults_of(file: &Path) -> Vec<SuiteFault> {
    let project = std::env::current_dir().ok().and_then(|here| Project::empty(here).ok());
    let Some((project, found)) = project.zip(discover::of_file(file)) else { return Vec::new() };
    // A case with both files is reported once.
    if found.format == SuiteFormat::PluginEval
        && file.ends_with("prompt.md")
        && file.with_file_name("case.yaml").exists()
    {
        return Vec::new();
    }
    read(found, &project).problems.into_iter().filter_map(fault).collect()
}

/// Other problems, such as a kind of assertion that testbay lacks, are no fault of the skill's.
fn fault(SuiteProblem { case, message }: SuiteProblem) -> Option<SuiteFault> {
    let subject = match message.split_once(MISSING) {
        Some((before, _)) => Some(before.split('`').nth(1)?.to_owned()),
        None if message.contains(NOT_JSON) || message.contains(NOT_YAML) => None,
        None => return None,
    };
    let message = match case {
        Some(case) => format!("case `{case:.80}` cannot run: {message}"),
        None => format!("these evals cannot be read: {message}"),
    };
    Some(SuiteFault { message, subject })
}
