//! The project that a command is run in.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use testbay_base::fs::IoError;
use testbay_tasks::manifest::Project;
use testbay_tasks::manifest::hints::misnamed_manifest;
use testbay_tasks::pack::Store;

use super::Ui;
use crate::exit::Error;

/// Where a project without a manifest keeps its runs.
pub(crate) const RUNS_FOLDER: &str = ".testbay";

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

    /// For commands that work on stored runs. Without a manifest, `run` keeps those in the folder
    /// where it was started, which may be above this one.
    pub fn project_with_runs(&self) -> Result<Project, Error> {
        if let Some(project) = self.project_if_any()? {
            return Ok(project);
        }
        let here = current_dir()?;
        let top = top_folder(&here);
        let root = nearest_with_runs(&here).filter(|root| root.starts_with(top));
        accept(Project::empty(root.unwrap_or(&here))?)
    }
}

/// The top of the git checkout, or else of the folder in the home folder, that holds `folder`.
/// Runs above it may belong to other work, which `clean` must not remove.
pub(crate) fn top_folder(folder: &Path) -> &Path {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let is_top = |above: &&Path| above.join(".git").exists() || above.parent() == home.as_deref();
    folder.ancestors().find(is_top).unwrap_or(Path::new("/"))
}

/// Another user's runs do not count, because anyone can leave some in a folder such as /tmp.
pub(crate) fn nearest_with_runs(folder: &Path) -> Option<&Path> {
    let (root, runs) = folder
        .ancestors()
        .find_map(|above| Some((above, above.join(RUNS_FOLDER).symlink_metadata().ok()?)))?;
    (runs.uid() == rustix::process::geteuid().as_raw()).then_some(root)
}

/// Refuses a project that is in the pack store, and finishes the clean-up of a command that was killed.
pub(crate) fn accept(project: Project) -> Result<Project, Error> {
    Store::from_env().iter().try_for_each(|store| store.refuse_as_project(&project))?;
    testbay_tasks::workspace::recover(&project);
    Ok(project)
}

pub(crate) fn current_dir() -> Result<PathBuf, Error> {
    Ok(std::env::current_dir()
        .map_err(|error| IoError::new("open", "the current folder", error))?)
}
