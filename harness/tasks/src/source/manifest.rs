//! Tasks that a `testbay.toml` declares: the project's own, or another project's.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use testbay_base::error::Error;
use testbay_base::fs::Dir;
use testbay_base::progress::Monitor;
use testbay_base::scratch::private_folder;

use super::pick::picked_ids;
use super::{Catalog, Found, Opened, Pick, TaskSource};
use crate::manifest::Project;
use crate::workspace::TaskSet;

pub(super) struct OwnProject;

impl TaskSource for OwnProject {
    fn key(&self) -> String {
        "project".to_owned()
    }

    fn open(
        &self,
        picks: &[Pick],
        catalog: &Catalog<'_>,
        monitor: &Monitor,
    ) -> Result<Opened, Error> {
        let ids = picked_ids(&catalog.project.tasks, picks, "the project")?;
        let mut set = TaskSet::open(catalog.project, &ids, monitor)?;
        // The manifest is the user's own, so what it asks for is granted.
        for task in &mut set.tasks {
            task.grant_network(&task.config.network.clone().unwrap_or_default());
        }
        Ok(set.into())
    }
}

/// A project in another folder. If it has a lock it is held to that, and otherwise taken as it is now.
struct OtherProject(PathBuf);

impl TaskSource for OtherProject {
    fn key(&self) -> String {
        format!("project {}", self.0.display())
    }

    fn open(&self, picks: &[Pick], _: &Catalog<'_>, monitor: &Monitor) -> Result<Opened, Error> {
        let project = Project::load(&self.0)?;
        let ids = picked_ids(&project.tasks, picks, &self.0.to_string_lossy())?;
        let open = if project.lock_path().exists() { TaskSet::open } else { TaskSet::unlocked };
        let mut tasks = open(&project, &ids, monitor)?;
        tasks.set_origin(&self.0);
        Ok(tasks.into())
    }
}

/// The project at or above `path`, if any of its tasks has files there.
pub(super) fn find(path: &Path, catalog: &Catalog<'_>) -> Result<Option<Found>, Error> {
    let Some(project) = Project::discover_if_any(path)? else { return Ok(None) };
    if let Some(store) = &catalog.store {
        store.refuse_as_project(&project)?;
    }
    let inner = path.strip_prefix(project.root()).unwrap_or(path);
    let is_whole = inner.as_os_str().is_empty() || path == project.manifest_path();
    let pick = if is_whole { Pick::All } else { Pick::Beneath(inner.to_owned()) };
    if !project.tasks.iter().any(|task| pick.matches(task)) {
        return Ok(None);
    }
    if project.root() == catalog.project.root() {
        return Ok(Some(Found::new(OwnProject, pick)));
    }
    Ok(Some(Found::new(OtherProject(project.root().to_owned()), pick)))
}

/// The picked tasks of a project that `write` generates in a private folder.
pub(super) fn open_generated(
    picks: &[Pick],
    owner: &str,
    monitor: &Monitor,
    write: impl FnOnce(&Dir) -> Result<(), Error>,
) -> Result<TaskSet, Error> {
    let folder = private_folder("tasks")?;
    write(&Dir::open(folder.path())?)?;
    let project = Project::load(folder.path())?;
    let ids = picked_ids(&project.tasks, picks, owner)?;
    let mut tasks = TaskSet::unlocked(&project, &ids, monitor)?;
    tasks.private_folders.push(Arc::new(folder));
    Ok(tasks)
}
