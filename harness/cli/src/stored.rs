//! Finding a stored run or attempt, and the project and the tasks that it was made from.

use std::path::Path;

use testbay_runs::index::RunIndex;
use testbay_runs::record::RunRecord;
use testbay_runs::stored::StoredRun;
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::{Prepared, RunId, TaskSet};

use crate::exit::Error;
use crate::options::selection::{Consent, Selection};
use crate::ui::Ui;
use crate::ui::project::{RUNS_FOLDER, accept, nearest_with_runs, top_folder};

/// The project whose runs are meant by a run's id, or by `latest`.
pub(crate) fn project(ui: &Ui) -> Result<Project, Error> {
    let project = ui.project_with_runs()?;
    if ui.globals.manifest.is_some() || project.output_root().exists() {
        return Ok(project);
    }
    outer_project(&project).map_or(Ok(project), accept)
}

/// `testbay run repo/skills/pdf` keeps its run beside `repo`. Such a folder's runs count only if the
/// latest tested something in `repo`, so that a gate never judges a run of other work.
fn outer_project(inner: &Project) -> Option<Project> {
    let top = if inner.manifest_path().exists() { inner.root() } else { top_folder(inner.root()) };
    let root = nearest_with_runs(top.parent()?)?;
    let outer = Project::discover_if_any(root).ok()?.or_else(|| Project::empty(root).ok())?;
    let latest = RunIndex::open(&outer).ok()?.latest().ok()?;
    let is_inside = |task: &String| Path::new(task).starts_with(top);
    task_references(&latest, &outer).iter().any(is_inside).then_some(outer)
}

pub(crate) fn index(ui: &Ui) -> Result<RunIndex, Error> {
    Ok(RunIndex::open(&project(ui)?)?)
}

/// A run by its folder, its id, or as `latest`. Only the last two need a project.
pub(crate) fn find_run(name: &Path, ui: &Ui) -> Result<StoredRun, Error> {
    Ok(match name.to_str() {
        Some("latest") => index(ui)?.latest(),
        _ if name.is_dir() => StoredRun::open(name),
        _ => index(ui)?.find(name),
    }?)
}

pub(crate) fn names_a_run(name: &Path) -> bool {
    name.to_str().is_some_and(|name| name == "latest" || name.parse::<RunId>().is_ok())
        || ["run.json", "cells"].iter().any(|part| name.join(part).exists())
}

pub(crate) fn is_attempt(path: &Path) -> bool {
    ["result.json", "prepared.json"].iter().any(|name| path.join(name).is_file())
}

pub(crate) fn open_attempt(
    path: &Path,
    consent: Consent,
    ui: &Ui,
) -> Result<(Project, TaskSet, Prepared), Error> {
    let attempt = Prepared::open(path)?;
    let project = project_above(&attempt.attempt_root, ui)?;
    let reference = attempt.task_reference.clone().unwrap_or_else(|| attempt.task.to_string());
    let tasks = Selection { tasks: vec![absolute_reference(&reference, &project)], consent }
        .open(&project, ui)?;
    Ok((project, tasks, attempt))
}

/// The search starts above the folder, because a workspace may hold a manifest that an agent wrote.
pub(crate) fn project_above(folder: &Path, ui: &Ui) -> Result<Project, Error> {
    let above = folder.parent().filter(|_| ui.globals.manifest.is_none());
    let with_manifest = above.map(Project::discover_if_any).transpose()?.flatten();
    let beside_runs = above
        .and_then(|above| above.ancestors().find(|folder| folder.ends_with(RUNS_FOLDER))?.parent());
    let found = match (with_manifest, beside_runs) {
        (Some(found), _) => found,
        (None, Some(root)) if ui.project_if_any()?.is_none() => Project::empty(root)?,
        (None, _) => project(ui)?,
    };
    let record = folder.ancestors().take(5).find_map(|run| StoredRun::open(run).ok()?.record);
    Ok(as_recorded(found, record.as_ref()))
}

/// The project with the `--ignore-key`, `--allow` and `--unlocked` that a run was started with.
pub(crate) fn as_recorded(project: Project, record: Option<&RunRecord>) -> Project {
    let Some(record) = record else { return project };
    let mut project = project.ignoring_keys(&record.ignored_keys);
    project.grants = record.grants.clone();
    if record.unlocked { project.unlocked() } else { project }
}

/// What `--task` would need in order to choose a run's tasks again.
pub(crate) fn task_references(run: &StoredRun, project: &Project) -> Vec<String> {
    let tasks = run.record.iter().flat_map(|record| &record.tasks);
    tasks.map(|task| absolute_reference(&task.reference, project)).collect()
}

/// A run refers to a suite from the project root, and not from the current folder.
fn absolute_reference(reference: &str, project: &Project) -> String {
    match reference.strip_prefix("./") {
        Some(inside) => project.root().join(inside).to_string_lossy().into_owned(),
        None => reference.to_owned(),
    }
}
