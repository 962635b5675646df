//! Root file systems: the programs and libraries that a task's commands find outside their workspace.

mod host;

use std::ffi::OsString;
use std::path::Path;

use crate::manifest::Task;
use crate::sandbox::Host;

pub(super) trait RootFileSystem {
    /// The `PATH` that commands start with.
    fn search_path(&self) -> OsString;

    /// Whether commands find a folder at this absolute path. A task's `mount` adds to such a folder
    /// instead of replacing it.
    fn has_folder(&self, path: &Path) -> bool;

    /// Whether anything is at this absolute path, before the sandbox hides some of it.
    fn exists(&self, path: &Path) -> bool;
}

/// The root file system that a task asks for. No key of a task chooses another than the host's.
pub(super) fn for_task<'a>(_task: &Task, host: &'a Host) -> Box<dyn RootFileSystem + 'a> {
    Box::new(host::HostRoot(host))
}
