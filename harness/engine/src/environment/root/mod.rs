//! Root file systems: the programs and libraries that a task's commands find outside their workspace.

mod host;
mod image;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use testbay_base::fs::Dir;
use testbay_base::progress::Monitor;
use testbay_runs::result::Fault;
use testbay_sandbox::image::Image;
use testbay_tasks::workspace::ResolvedTask;

use super::SandboxContext;
use crate::attempt::{AttemptError, SetUpRecord};

pub(super) use image::{ImageRoot, ONE_UID_GAP, SET_ID_GAP, SHARED_ROOT_GAP};

pub(super) trait RootFileSystem {
    /// The `PATH` that commands start with.
    fn search_path(&self) -> OsString;

    /// Whether commands find a folder at this absolute path. A task's `mount` adds to such a folder
    /// instead of replacing it.
    fn has_folder(&self, path: &Path) -> bool;

    /// Whether anything is at this absolute path, before the sandbox hides some of it.
    fn exists(&self, path: &Path) -> bool;
}

/// What a task's commands run on, on this machine.
#[derive(Clone)]
pub(crate) enum Root {
    Host,
    Image(Arc<Image>),
    /// The host with the task's `fallback`, because its image cannot be had for this reason.
    Fallback(String),
    Unavailable(Fault),
}

impl Root {
    /// Pulls, builds and unpacks the task's image if it has one. `staging` is a private folder of the output root.
    pub fn for_task(
        task: &ResolvedTask,
        sandbox: &SandboxContext,
        staging: &Dir,
        monitor: &Monitor,
    ) -> Result<Self, AttemptError> {
        if !task.config.has_image() {
            return Ok(Self::Host);
        }
        Ok(match image::obtain(task, sandbox, staging, monitor) {
            Ok(image) => Self::Image(image.into()),
            Err(AttemptError::Fault(fault))
                if task.config.fallback.is_some()
                    && sandbox.backend.capabilities().remaps_paths =>
            {
                Self::Fallback(fault.message)
            }
            Err(AttemptError::Fault(fault)) => Self::Unavailable(fault),
            Err(other) => return Err(other),
        })
    }

    /// What an attempt was set up on, if that can still be used.
    pub fn recorded(
        record: &SetUpRecord,
        sandbox: &SandboxContext,
        monitor: &Monitor,
    ) -> Option<Self> {
        match (record.image, &record.fallback) {
            (Some(id), _) => {
                image::cached(id, sandbox, monitor).map(|image| Self::Image(image.into()))
            }
            (None, reason) => reason.clone().map(Self::Fallback),
        }
    }

    pub fn image(&self) -> Option<&Image> {
        if let Self::Image(image) = self { Some(image) } else { None }
    }

    pub fn fallback_reason(&self) -> Option<&str> {
        if let Self::Fallback(reason) = self { Some(reason) } else { None }
    }

    pub fn require_available(&self) -> Result<(), AttemptError> {
        if let Self::Unavailable(fault) = self {
            Err(AttemptError::Fault(fault.clone()))
        } else {
            Ok(())
        }
    }

    /// What the task needs and does not get on this root.
    pub fn needs(&self, task: &ResolvedTask) -> Vec<String> {
        let mut needs = task.config.needs.clone();
        if let Some((reason, fallback)) = self.fallback_reason().zip(task.config.fallback.as_ref())
        {
            needs.extend(fallback.needs.iter().cloned());
            needs.push(format!("its image ({})", reason.replace('\n', " ")));
        }
        needs
    }

    pub(super) fn file_system<'a>(
        &'a self,
        sandbox: &'a SandboxContext,
    ) -> Box<dyn RootFileSystem + 'a> {
        match self {
            Self::Image(image) => Box::new(ImageRoot(image)),
            _ => Box::new(host::HostRoot(&sandbox.host)),
        }
    }
}
