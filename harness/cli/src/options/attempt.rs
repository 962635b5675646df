//! Finding the project and the tasks of a stored attempt or run.

use std::path::Path;

use testbay_runs::stored::StoredRun;
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::{Prepared, TaskSet};

use super::selection::{Consent, Selection};
use crate::exit::Error;
use crate::ui::Ui;

pub(crate) fn is_attempt(path: &Path) -> bool {
    ["result.json", "prepared.json"].iter().any(|name| path.join(name).is_file())
}

pub(crate) fn open(
    path: &Path,
    consent: Consent,
    ui: &Ui,
) -> Result<(Project, TaskSet, Prepared), Error> {
    let attempt = Prepared::open(path)?;
    let project = project_above(&attempt.attempt_root, ui)?;
    let reference = attempt.task_reference.clone().unwrap_or_else(|| attempt.task.to_string());
    let tasks = Selection { tasks: vec![stored_reference(&reference, &project)], consent }
        .open(&project, ui)?;
    Ok((project, tasks, attempt))
}

/// The search starts above the folder, because a workspace may hold a manifest that an agent wrote.
pub(crate) fn project_above(folder: &Path, ui: &Ui) -> Result<Project, Error> {
    let project = nearest_project(folder, ui)?;
    let record = folder.ancestors().take(5).find_map(|run| StoredRun::open(run).ok()?.record);
    let mut project =
        project.ignoring_keys(record.as_ref().map_or(&[], |record| &record.ignored_keys));
    project.grants = record.as_ref().map(|record| record.grants.clone()).unwrap_or_default();
    Ok(if record.is_some_and(|record| record.unlocked) { project.unlocked() } else { project })
}

fn nearest_project(folder: &Path, ui: &Ui) -> Result<Project, Error> {
    let above = folder.parent().filter(|_| ui.globals.manifest.is_none());
    let project = above.map(Project::discover_if_any).transpose()?.flatten();
    let beside_runs = above
        .and_then(|above| above.ancestors().find(|folder| folder.ends_with(".testbay"))?.parent());
    match (project, beside_runs) {
        (Some(project), _) => Ok(project),
        (None, Some(root)) if ui.project_if_any()?.is_none() => Ok(Project::empty(root)?),
        (None, _) => ui.project_or_empty(),
    }
}

/// A run refers to a suite from the project root, and not from the current folder.
pub(crate) fn stored_reference(reference: &str, project: &Project) -> String {
    match reference.strip_prefix("./") {
        Some(inside) => project.root().join(inside).to_string_lossy().into_owned(),
        None => reference.to_owned(),
    }
}
