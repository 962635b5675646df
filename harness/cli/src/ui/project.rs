//! The project that a command is run in.

use testbay_base::fs::IoError;
use testbay_tasks::manifest::Project;
use testbay_tasks::manifest::hints::misnamed_manifest;
use testbay_tasks::pack::Store;

use super::Ui;
use crate::exit::Error;

impl Ui {
    pub fn project(&self) -> Result<Project, Error> {
        let project = match &self.globals.manifest {
            Some(path) => Project::load(path)?,
            None => Project::discover(current_dir()?)?,
        };
        accept(project)
    }

    /// For commands that work without a manifest. One that exists must still be valid.
    pub fn project_if_any(&self) -> Result<Option<Project>, Error> {
        if self.globals.manifest.is_some() {
            return self.project().map(Some);
        }
        let here = current_dir()?;
        let project = Project::discover_if_any(&here)?;
        if project.is_none()
            && let Some(hint) = misnamed_manifest(&here)
        {
            self.warn(&hint);
        }
        project.map(accept).transpose()
    }

    pub fn project_or_empty(&self) -> Result<Project, Error> {
        self.project_if_any()?.map_or_else(|| accept(Project::empty(current_dir()?)?), Ok)
    }
}

/// Refuses a project in the pack store, and cleans up after a command that was killed in any other.
fn accept(project: Project) -> Result<Project, Error> {
    Store::from_env().iter().try_for_each(|store| store.refuse_as_project(&project))?;
    testbay_tasks::workspace::recover(&project);
    Ok(project)
}

pub(crate) fn current_dir() -> Result<std::path::PathBuf, Error> {
    Ok(std::env::current_dir()
        .map_err(|error| IoError::new("open", "the current folder", error))?)
}
