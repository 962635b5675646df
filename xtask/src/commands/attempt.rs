//! Finding an attempt, its project and its task, for `exec` and `grade`.

use std::path::Path;

use testbay_harness::manifest::Project;
use testbay_harness::workspace::{Prepared, TaskSet};

use super::selection::Selection;
use crate::exit::Error;
use crate::ui::Ui;

pub(super) fn open(path: &Path, ui: &Ui) -> Result<(Project, TaskSet, Prepared), Error> {
    let attempt = Prepared::open(path)?;
    // From above the run: the workspace may hold a manifest that the agent wrote.
    let above = attempt.attempt_root.ancestors().nth(5).filter(|_| ui.globals.manifest.is_none());
    let project = above
        .map(Project::discover_if_any)
        .transpose()?
        .flatten()
        .map_or_else(|| ui.project(), Ok)?;
    let mut selection = Selection::default();
    selection
        .tasks
        .push(attempt.task_reference.clone().unwrap_or_else(|| attempt.task.to_string()));
    let tasks = selection.open(&project, ui)?;
    Ok((project, tasks, attempt))
}
