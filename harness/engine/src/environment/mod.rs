//! What a task's commands run on: a root file system, a sandbox around it, and the task's `setup`.

mod certificates;
mod command;
mod host_programs;
mod image_users;
mod network;
mod root;
mod sandbox_context;
mod setup;
mod task_view;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use testbay_base::process::Servers;
use testbay_base::progress::Monitor;
use testbay_runs::result::SandboxUsed;
use testbay_sandbox::Account;
use testbay_sandbox::image::OWNER_UNDER_ROOT;
use testbay_tasks::model::Fallback;
use testbay_tasks::workspace::{Prepared, ResolvedTask};

use self::root::{ImageRoot, ONE_UID_GAP, SET_ID_GAP, SHARED_ROOT_GAP};
use self::task_view::Outside;
use crate::attempt::{AttemptError, AttemptFolders, Recorder};
use crate::models::{Caller, Meter};

pub(crate) use command::{SandboxCommand, default_limits};
pub(crate) use host_programs::HostProgram;
pub(crate) use network::ModelService;
pub(crate) use root::Root;
pub use sandbox_context::AttemptOptions;
pub(crate) use sandbox_context::SandboxContext;
pub(crate) use setup::{WorkspaceState, move_missing};

/// Where one attempt's commands run. Agents and graders get their sandboxes from it, and cannot see
/// how those are made.
pub(crate) struct Environment<'a> {
    sandbox: &'a SandboxContext,
    task: &'a ResolvedTask,
    pub chosen_root: &'a Root,
    root: Box<dyn root::RootFileSystem + 'a>,
    folders: &'a AttemptFolders<'a>,
    recorder: &'a Recorder<'a>,
    /// The unprivileged uid that commands run under, when root runs testbay.
    uid: Option<u32>,
    /// Whether commands must not see a path that names the agent.
    has_neutral_paths: bool,
    /// The rules that the sandbox did not enforce, for any command so far.
    gaps: RefCell<BTreeSet<String>>,
    /// The home and temp folders that the agent has had, each as it saw it and as it really is.
    pub agent_folders: RefCell<Vec<(PathBuf, PathBuf)>>,
    /// With `keep_servers`, what the agent left running.
    servers: Arc<Servers>,
    is_agents_turn: Cell<bool>,
    image_users: image_users::ImageUsers,
    monitor: &'a Monitor,
}

impl<'a> Environment<'a> {
    pub fn new(
        sandbox: &'a SandboxContext,
        (task, chosen_root): (&'a ResolvedTask, &'a Root),
        prepared: &Prepared,
        folders: &'a AttemptFolders<'a>,
        recorder: &'a Recorder<'a>,
        uid: Option<u32>,
        monitor: &'a Monitor,
    ) -> Self {
        let gaps = match chosen_root {
            Root::Image(image) if image.users.is_some() => vec![SET_ID_GAP, SHARED_ROOT_GAP],
            Root::Image(_) => vec![ONE_UID_GAP, SHARED_ROOT_GAP],
            Root::Fallback(_) => {
                vec!["a task ran on this machine's own tools, as its image could not be had"]
            }
            _ => Vec::new(),
        };
        let vouched = Some(SandboxUsed::VOUCHED_NEEDS)
            .filter(|_| prepared.needs_met && !chosen_root.needs(task).is_empty());
        Self {
            sandbox,
            task,
            chosen_root,
            root: chosen_root.file_system(sandbox),
            folders,
            recorder,
            uid: uid.map(|own| if chosen_root.image().is_some() { OWNER_UNDER_ROOT } else { own }),
            has_neutral_paths: prepared.neutral_paths,
            gaps: RefCell::new(gaps.into_iter().chain(vouched).map(String::from).collect()),
            servers: Arc::default(),
            agent_folders: RefCell::default(),
            is_agents_turn: Cell::new(false),
            image_users: image_users::ImageUsers::default(),
            monitor,
        }
    }

    /// A command that works in the attempt's own workspace and home folder.
    pub fn command(&self) -> Result<SandboxCommand<'_>, AttemptError> {
        let lower_layers = self.folders.lower_layer.get().into_iter().cloned().collect();
        let (workspace, home) = (self.folders.workspace_path(), self.folders.home_path());
        SandboxCommand::new(self, &workspace, &home, lower_layers, Outside::Attempt)
    }

    /// A check's command, which works in copies of those two folders. It finds the copies at
    /// the originals' paths, because a virtualenv or a build cache has recorded those.
    ///
    /// With `--overlay`, `workspace` is a new upper layer over the attempt's own.
    pub fn command_in_copy(
        &self,
        workspace: &Path,
        home: &Path,
    ) -> Result<SandboxCommand<'_>, AttemptError> {
        let mut lower_layers = Vec::new();
        if self.folders.is_overlay() {
            let own = self.folders.workspace_path();
            // A replay or the oracle has written as root, and only a file's owner can change it through a layer.
            self.give_to_commands(&own)?;
            lower_layers.extend(self.folders.lower_layer.get().cloned().into_iter().chain([own]));
        }
        SandboxCommand::new(self, workspace, home, lower_layers, Outside::Check)
    }

    /// Gives a folder to the uid that commands run under, when root runs testbay.
    fn give_to_commands(&self, folder: &Path) -> Result<(), AttemptError> {
        self.uid.map(|uid| Account::borrowed(uid).chown_tree(folder)).transpose()?;
        Ok(())
    }

    /// Calls `work`, in which the agent runs. Also returns whether the agent left servers running. They last until
    /// [`Self::stop_servers`].
    pub fn agents_turn(
        &self,
        work: impl FnOnce() -> Result<(), AttemptError>,
    ) -> (Result<(), AttemptError>, bool) {
        self.is_agents_turn.set(true);
        let result = work().and_then(|()| Ok(self.detach_from_servers()?));
        self.is_agents_turn.set(false);
        (result, self.servers.init().is_some())
    }

    pub fn stop_servers(&self) {
        self.servers.stop();
        self.image_users.servers_have_ended();
    }

    fn fallback(&self) -> Option<&'a Fallback> {
        self.chosen_root.fallback_reason().and(self.task.config.fallback.as_ref())
    }

    /// Where the task or its image wants the workspace.
    fn workdir(&self) -> Option<PathBuf> {
        let of_fallback = self.fallback().and_then(|fallback| fallback.workdir.as_ref());
        let declared = self.task.config.workdir.as_ref().or(of_fallback);
        declared
            .map(|path| path.as_path().to_owned())
            .or_else(|| Some(ImageRoot(self.chosen_root.image()?).workdir()))
    }

    /// Where the image has its home folder, unless the workspace takes that place.
    fn image_home(&self) -> Option<PathBuf> {
        let home = ImageRoot(self.chosen_root.image()?).home();
        Some(home).filter(|home| self.workdir().is_none_or(|workdir| !home.starts_with(workdir)))
    }

    /// A command that works in other folders, and is shown nothing of the attempt, not even its path.
    pub fn command_apart(
        &self,
        workspace: &Path,
        home: &Path,
    ) -> Result<SandboxCommand<'_>, AttemptError> {
        SandboxCommand::without_task(self, workspace, home)
    }

    pub fn host(&self) -> &testbay_sandbox::Host {
        &self.sandbox.host
    }

    /// A meter that charges this attempt.
    pub fn new_meter(&self, caller: Caller) -> Arc<Meter> {
        Meter::new(&self.sandbox.services, &self.recorder.bill, caller)
    }

    /// How long the model services have asked us to wait.
    pub fn retry_after(&self) -> std::time::Duration {
        self.sandbox.services.pressure().wait()
    }

    /// Whether a command without the network can still talk to a server that it started itself.
    pub fn has_loopback(&self) -> bool {
        let capabilities = self.sandbox.backend.capabilities();
        capabilities.has_own_loopback || !capabilities.confines
    }

    /// The back end and its gaps, for the result.
    pub fn sandbox_used(&self) -> SandboxUsed {
        let gaps = self.gaps.borrow().iter().cloned().collect();
        SandboxUsed {
            backend: self.sandbox.backend.name().to_owned(),
            gaps,
            image: self.chosen_root.image().map(|image| image.id),
        }
    }
}
