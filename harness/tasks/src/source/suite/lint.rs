//! What `testbay lint` reports of suites: files that do not parse, and inputs that are missing.

use std::path::Path;

use testbay_lint::SuiteFault;

use super::{SuiteFormat, SuiteProblem, discover, read};
use crate::manifest::Project;
use crate::model::NoteKind;
use crate::repository::Repository;

/// For the lint's `Options::suite_faults`.
pub fn suite_faults(file: &Path) -> Vec<SuiteFault> {
    let project = std::env::current_dir().ok().and_then(|here| Project::empty(here).ok());
    let project =
        Project::discover_if_any(file.parent().unwrap_or(file)).ok().flatten().or(project);
    let Some(project) = project else { return Vec::new() };
    let repository = Repository::around(file, &project);
    let Some(found) = discover::of_file(file, &repository) else { return Vec::new() };
    // A case with both files is reported once.
    if found.format == SuiteFormat::PluginEval
        && file.ends_with("prompt.md")
        && file.with_file_name("case.yaml").exists()
    {
        return Vec::new();
    }
    read(found, &project, &repository).problems.into_iter().filter_map(fault).collect()
}

/// Other problems, such as a kind of assertion that testbay lacks, are no fault of the skill's.
fn fault(SuiteProblem { case, message }: SuiteProblem) -> Option<SuiteFault> {
    if !matches!(message.kind, NoteKind::Unreadable | NoteKind::MissingFile) {
        return None;
    }
    let subject = message.subject.clone();
    let message = match case {
        Some(case) => format!("case `{case:.80}` cannot run: {message}"),
        None => format!("these evals cannot be read: {message}"),
    };
    Some(SuiteFault { message, subject })
}
