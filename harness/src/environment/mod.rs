//! What a task's commands run on: a root file system, a sandbox around it, and the task's `setup`.

mod certificates;
mod command;
mod root;
mod sandbox_context;
mod setup;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub(crate) use command::{SandboxCommand, default_limits};
pub use sandbox_context::Confinement;
pub(crate) use sandbox_context::SandboxContext;
pub(crate) use setup::{SCAFFOLD_VARIABLE, WorkspaceState};

use crate::attempt::{AttemptError, AttemptFolders, Recorder, SandboxUsed};
use crate::progress::Monitor;
use crate::workspace::ResolvedTask;

/// Where one attempt's commands run. Agents and graders get their sandboxes from it, and cannot see
/// how those are made.
pub(crate) struct Environment<'a> {
    sandbox: &'a SandboxContext,
    task: &'a ResolvedTask,
    root: Box<dyn root::RootFileSystem + 'a>,
    folders: &'a AttemptFolders<'a>,
    recorder: &'a Recorder<'a>,
    /// The unprivileged uid that commands run under, when root runs testbay.
    uid: Option<u32>,
    /// Whether commands must not see a path that names the agent.
    has_neutral_paths: bool,
    /// The rules that the sandbox did not enforce, for any command so far.
    gaps: RefCell<BTreeSet<String>>,
    monitor: &'a Monitor,
}

impl<'a> Environment<'a> {
    pub fn new(
        sandbox: &'a SandboxContext,
        task: &'a ResolvedTask,
        folders: &'a AttemptFolders<'a>,
        recorder: &'a Recorder<'a>,
        uid: Option<u32>,
        has_neutral_paths: bool,
        monitor: &'a Monitor,
    ) -> Self {
        let root = root::for_task(&task.config, &sandbox.host);
        Self {
            sandbox,
            task,
            root,
            folders,
            recorder,
            uid,
            has_neutral_paths,
            gaps: RefCell::default(),
            monitor,
        }
    }

    /// A command that works in the attempt's own workspace and home folder.
    pub fn command(&self) -> Result<SandboxCommand<'_>, AttemptError> {
        let lower_layers = self.folders.lower_layer.iter().cloned().collect();
        let (workspace, home) = (self.folders.workspace_path(), self.folders.home_path());
        SandboxCommand::new(self, &workspace, &home, lower_layers)
    }

    /// A command that works in copies of those two folders. It finds the copies at
    /// the originals' paths, because a virtualenv or a build cache has recorded those.
    ///
    /// With `--overlay`, `workspace` is a new upper layer over the attempt's own layers.
    pub fn command_in_copy(
        &self,
        workspace: &Path,
        home: &Path,
    ) -> Result<SandboxCommand<'_>, AttemptError> {
        let lower_layers: Vec<PathBuf> = match &self.folders.lower_layer {
            Some(lower) => vec![lower.clone(), self.folders.workspace_path()],
            None => Vec::new(),
        };
        SandboxCommand::new(self, workspace, home, lower_layers)
    }

    /// A command that works in other folders, and is shown nothing of the attempt, not even its path.
    pub fn command_apart(
        &self,
        workspace: &Path,
        home: &Path,
    ) -> Result<SandboxCommand<'_>, AttemptError> {
        SandboxCommand::without_task(self, workspace, home)
    }

    /// Whether a command without the network can still talk to a server that it started itself.
    pub fn has_loopback(&self) -> bool {
        let capabilities = self.sandbox.backend.capabilities();
        capabilities.has_own_loopback || !capabilities.confines
    }

    /// The back end and its gaps, for the result.
    pub fn sandbox_used(&self) -> SandboxUsed {
        let gaps = self.gaps.borrow().iter().cloned().collect();
        SandboxUsed { backend: self.sandbox.backend, gaps }
    }
}
