//! The project that a command is run in.

use testbay_harness::fs::IoError;
use testbay_harness::manifest::{ManifestError, Project};
use testbay_harness::pack::Store;

use super::Ui;
use crate::exit::Error;

impl Ui {
    pub fn project(&self) -> Result<Project, Error> {
        match self.project_if_any()? {
            Some(project) => Ok(project),
            None => Err(ManifestError::NotFound(current_dir()?).into()),
        }
    }

    /// For commands that work without a manifest. One that exists must still be valid.
    pub fn project_if_any(&self) -> Result<Option<Project>, Error> {
        let project = match &self.globals.manifest {
            Some(path) => Some(Project::load(path)?),
            None => Project::discover_if_any(current_dir()?)?,
        };
        if let Some((project, store)) = project.as_ref().zip(Store::from_env().ok()) {
            store.refuse_as_project(project)?;
        }
        Ok(project)
    }

    pub fn project_or_empty(&self) -> Result<Project, Error> {
        self.project_if_any()?.map_or_else(|| Ok(Project::empty(current_dir()?)?), Ok)
    }
}

pub(crate) fn current_dir() -> Result<std::path::PathBuf, Error> {
    Ok(std::env::current_dir()
        .map_err(|error| IoError::new("open", "the current folder", error))?)
}
