//! Finding an attempt, its project and its task, for `exec`, `grade` and `verify`.

use std::path::Path;

use testbay_harness::manifest::Project;
use testbay_harness::workspace::{Prepared, TaskSet};

use super::selection::{Consent, Selection};
use crate::exit::Error;
use crate::ui::Ui;

pub(crate) fn open(
    path: &Path,
    consent: Consent,
    ui: &Ui,
) -> Result<(Project, TaskSet, Prepared), Error> {
    let attempt = Prepared::open(path)?;
    // From above the attempt: its workspace may hold a manifest that the agent wrote.
    let above = attempt.attempt_root.parent().filter(|_| ui.globals.manifest.is_none());
    let project = above.map(Project::discover_if_any).transpose()?.flatten();
    let project = project.map_or_else(|| ui.project_or_empty(), Ok)?;
    let reference = attempt.task_reference.clone().unwrap_or_else(|| attempt.task.to_string());
    let selection = Selection { tasks: vec![reference], consent };
    let tasks = selection.open(&project, ui)?;
    Ok((project, tasks, attempt))
}
