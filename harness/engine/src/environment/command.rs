//! One command of an attempt, and the sandbox around it.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use testbay_base::fs::{Context, Dir, IoError};
use testbay_base::process::{Ending, Limits, Stream, Streams};
use testbay_runs::journal::{Cause, Event};
use testbay_sandbox as sandbox;
use testbay_sandbox::{Gap, Gateway, Job, Network, Operation, Plan, Policy, Proxy, SandboxError};
use testbay_tasks::model::Reach;

use super::Environment;
use super::task_view::Outside;
use crate::attempt::{AttemptError, describe_failure, last_lines};
use crate::stand_in::StandIns;

/// Stands for the attempt's folder, whose real path names the agent.
const NEUTRAL_FOLDER: &str = "/testbay";

/// The given time, 4 GiB of memory and 1,024 processes.
pub(crate) fn default_limits(time: Duration) -> Limits {
    Limits { time: Some(time), memory: Some(4 << 30), processes: Some(1024) }
}

/// A builder for one sandboxed command. It starts with no network and no limits.
pub(crate) struct SandboxCommand<'a> {
    pub(super) environment: &'a Environment<'a>,
    workspace: PathBuf,
    pub(super) profile: sandbox::Attempt,
    /// The machine's programs that it can start inside an image.
    pub(super) launchers: Vec<String>,
    /// Whether it is one of the task's own commands, with `keep_servers`.
    pub(super) shares_servers: bool,
    pub(super) gateway: Option<Arc<Gateway>>,
    last_end: Cell<Instant>,
    /// Whether its two folders are copies, which are renamed to the attempt's own paths while it runs.
    takes_attempts_place: bool,
    /// The mocked programs, servers and user that answer its calls while it runs.
    pub stand_ins: Option<&'a StandIns<'a>>,
    pub network: Reach,
    pub limits: Limits,
    /// The workspace, as the command sees it.
    pub workspace_inside: PathBuf,
    /// The home folder, as the command sees it.
    pub home_inside: PathBuf,
}

/// How a command ended, and the end of what it printed.
pub(crate) struct LoggedOutput {
    pub ending: Ending,
    pub tail: String,
}

impl<'a> SandboxCommand<'a> {
    /// With `lower_layers`, `workspace` is the upper layer of an overlay.
    pub(super) fn new(
        environment: &'a Environment<'a>,
        workspace: &Path,
        home: &Path,
        lower_layers: Vec<PathBuf>,
        outside: Outside<'_>,
    ) -> Result<Self, AttemptError> {
        let Environment { sandbox, task, folders, .. } = environment;
        environment.chosen_root.require_available()?;
        if task.config.needs_mounts() && !sandbox.backend.capabilities().remaps_paths {
            let message = "the task expects its files at fixed paths, which only bubblewrap can provide; see `testbay doctor`";
            return Err(AttemptError::fault(Cause::Unsupported, message));
        }
        let mut command = Self::without_task(environment, workspace, home)?;
        if !lower_layers.is_empty() {
            command.profile.view.overlay =
                Some((lower_layers, folders.temp_dir()?.path().to_owned()));
        }
        command.takes_attempts_place =
            !command.remaps_paths() && workspace != folders.workspace_path();
        let (workspace, home) = match command.takes_attempts_place {
            true => (&*folders.workspace_path(), &*folders.home_path()),
            false => (workspace, home),
        };
        let workdir =
            environment.workdir().unwrap_or_else(|| command.shown_path(folders.workspace_path()));
        let shown_home =
            environment.image_home().unwrap_or_else(|| command.shown_path(folders.home_path()));
        command.workspace_inside = command.remap(workspace, &workdir);
        command.home_inside = command.remap(home, &shown_home);
        command.shares_servers = task.config.keep_servers;
        command.env("TESTBAY_WORKSPACE", command.workspace_inside.clone());
        command.env("HOME", command.home_inside.clone());
        command.add_task(outside)?;
        Ok(command)
    }

    /// A command that sees both folders at their real paths, and nothing of the task.
    pub(super) fn without_task(
        environment: &'a Environment<'a>,
        workspace: &Path,
        home: &Path,
    ) -> Result<Self, AttemptError> {
        let mut profile = sandbox::Attempt::new(home, environment.folders.temp_dir()?.path());
        profile.hide.clone_from(&environment.sandbox.hidden);
        profile.shared = Some(Arc::clone(&environment.sandbox.shared_rules));
        if environment.sandbox.backend.capabilities().remaps_paths {
            // It would otherwise be at its real path too, and each mount slows the launch.
            profile.view.moved.insert(profile.temp.clone(), "/tmp".into());
        }
        profile.overrides.account = environment.uid;
        Ok(Self {
            environment,
            workspace: workspace.to_owned(),
            profile,
            launchers: Vec::new(),
            shares_servers: false,
            gateway: None,
            last_end: Cell::new(Instant::now()),
            takes_attempts_place: false,
            stand_ins: None,
            network: Reach::None,
            limits: Limits::default(),
            workspace_inside: workspace.to_owned(),
            home_inside: home.to_owned(),
        })
    }

    /// Where the command should find one of the attempt's own files or folders.
    fn shown_path(&self, real: PathBuf) -> PathBuf {
        match real.file_name() {
            Some(name) if self.environment.has_neutral_paths => {
                Path::new(NEUTRAL_FOLDER).join(name)
            }
            _ => real,
        }
    }

    /// Lets the command read one of the attempt's own files. Returns where the command finds it.
    pub fn mount_record(&mut self, name: &str) -> Result<PathBuf, AttemptError> {
        let folders = self.environment.folders;
        let mut real = folders.root.path().join(name);
        if self.environment.has_neutral_paths && !self.remaps_paths() {
            let copy = folders.temp_dir()?.path().join(name);
            std::fs::copy(&real, &copy).context("copy", &real)?;
            real = copy;
        }
        Ok(self.mount_read_only(&real, &self.shown_path(real.clone())))
    }

    /// The `PATH` that the command has so far.
    pub(super) fn search_path(&self) -> OsString {
        let own = self.profile.variables.iter().rfind(|(name, _)| name == "PATH");
        own.map_or_else(|| self.environment.root.search_path(), |(_, path)| path.clone())
    }

    pub fn is_on_image(&self) -> bool {
        self.profile.view.image.is_some()
    }

    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.profile.variables.push((name.into(), value.as_ref().to_owned()));
    }

    pub fn envs(&mut self, variables: impl IntoIterator<Item = (OsString, OsString)>) {
        self.profile.variables.extend(variables);
    }

    /// Gives the command the caller's variables with these names.
    pub fn pass_caller_variables(&mut self, names: &[String]) {
        self.envs(self.environment.sandbox.caller_variables(names.iter().map(String::as_str)));
    }

    /// Lets the command read these paths of the machine.
    pub fn allow_read(&mut self, paths: &[PathBuf]) {
        self.profile.read.extend_from_slice(paths);
    }

    /// Hides these paths, even inside one that [`Self::allow_read`] names.
    pub fn deny_read(&mut self, paths: &[PathBuf]) {
        self.profile.withheld.extend_from_slice(paths);
    }

    /// Lets the command read one of our own files or folders, at `at` if the back end can remap
    /// paths. Returns where the command finds it.
    pub fn mount_read_only(&mut self, path: &Path, at: &Path) -> PathBuf {
        self.profile.provided.push((path.to_owned(), false));
        self.remap(path, at)
    }

    /// Like [`Self::mount_read_only`], but the command may also write there.
    pub fn mount_writable(&mut self, path: &Path, at: &Path) -> PathBuf {
        self.profile.provided.push((path.to_owned(), true));
        self.remap(path, at)
    }

    /// Like [`Self::mount_writable`], for a folder that any user of an image may write in.
    pub fn mount_for_output(&mut self, folder: &Dir, at: &Path) -> Result<PathBuf, IoError> {
        if self.profile.view.image.as_ref().is_some_and(|view| view.namespace.is_some()) {
            folder.set_mode(".", 0o777)?;
        }
        Ok(self.mount_writable(folder.path(), at))
    }

    /// Shows `path` at `at` if the back end can. Returns where the command finds it.
    pub(super) fn remap(&mut self, path: &Path, at: &Path) -> PathBuf {
        if !self.remaps_paths() || path == at {
            return path.to_owned();
        }
        self.profile.view.moved.insert(path.to_owned(), at.to_owned());
        at.to_owned()
    }

    pub fn remaps_paths(&self) -> bool {
        self.environment.sandbox.backend.capabilities().remaps_paths
    }

    pub fn is_confined(&self) -> bool {
        self.environment.sandbox.backend.capabilities().confines
    }

    /// The command's private temp folder, as it sees it.
    pub fn temp_inside(&self) -> PathBuf {
        if self.remaps_paths() { "/tmp".into() } else { self.profile.temp.clone() }
    }

    /// Its temp folder and the attempt's home folder, each as it sees it and as it really is.
    pub fn own_folders(&self) -> [(PathBuf, PathBuf); 2] {
        [
            (self.temp_inside(), self.profile.temp.clone()),
            (self.home_inside.clone(), self.environment.folders.home_path()),
        ]
    }

    /// The sandbox's plan without the network, for asking which files the command can see.
    fn plan(&self) -> Result<Plan, SandboxError> {
        self.resolve(&self.workspace, self.profile.clone(), Network::None)
    }

    fn resolve(
        &self,
        workspace: &Path,
        profile: sandbox::Attempt,
        network: Network,
    ) -> Result<Plan, SandboxError> {
        let sandbox = self.environment.sandbox;
        Policy::attempt(workspace, profile).network(network).resolve(&sandbox.host, sandbox.backend)
    }

    /// The usual limits, with the task's own memory.
    pub fn limit_time(&mut self, time: Duration) {
        self.limits = default_limits(time);
        self.limits.memory = self.environment.task.config.memory.or(self.limits.memory);
    }

    /// Whether any layer of the image has something at this absolute path.
    fn is_in_layers(&self, path: &Path) -> bool {
        let Some((view, image)) =
            self.profile.view.image.as_ref().zip(self.environment.chosen_root.image())
        else {
            return false;
        };
        let mut layers =
            view.lower.iter().cloned().chain([view.top.join(sandbox::ImageView::UPPER)]);
        let is_own =
            [&self.workspace_inside, &self.home_inside].iter().any(|own| path.starts_with(own));
        is_own
            || image.resolve(path).is_some_and(|inside| {
                layers.any(|layer| layer.join(&inside).symlink_metadata().is_ok())
            })
    }

    /// Whether the command could start this program.
    pub fn has_program(&self, program: &Path) -> Result<bool, AttemptError> {
        if self.is_on_image() {
            let is_on_path = std::env::split_paths(&self.search_path())
                .any(|folder| self.is_in_layers(&folder.join(program)));
            if is_on_path || self.launchers.iter().any(|name| program == Path::new(name)) {
                return Ok(true);
            }
        }
        Ok(self.plan()?.find_program(&Job::new([program])).is_ok())
    }

    /// Whether the command is sure to find no file at this path. A relative path starts at the workspace.
    pub fn lacks_file(&self, path: &Path) -> Result<bool, AttemptError> {
        let Environment { root, folders, task, .. } = self.environment;
        if path.is_absolute() && self.is_on_image() {
            let is_shown = path.exists() && self.plan()?.check(Operation::Read, path).allowed;
            return Ok(!is_shown && !self.is_in_layers(path));
        } else if path.is_absolute() {
            return Ok(!root.exists(path)
                || (self.is_confined() && !self.plan()?.check(Operation::Read, path).allowed));
        }
        // A symlink or a mount may lead elsewhere in the sandbox than it does here.
        let may_have = |top: &PathBuf| {
            top.join(path).exists() || path.ancestors().any(|part| top.join(part).is_symlink())
        };
        let mut layers = folders.lower_layer.get().into_iter().chain([&self.workspace]);
        Ok(task.config.mounts.is_empty() && !layers.any(may_have))
    }

    /// Whether a file of the machine is closed to the user that the command runs as.
    pub fn cannot_read(&self, path: &Path) -> bool {
        let lacks_bits = |bits: u32| path.metadata().is_ok_and(|file| file.mode() & bits == 0);
        match self.environment.uid {
            _ if !path.is_absolute() => false,
            Some(_) => lacks_bits(0o004),
            // In a sandbox root has no capabilities, so only the owner's permission counts.
            None if rustix::process::geteuid().is_root() => self.is_confined() && lacks_bits(0o400),
            None => std::fs::File::open(path)
                .is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied),
        }
    }

    /// Runs a shell command that must succeed. If it does not, the error has this `cause`, and calls
    /// the command `description`.
    pub fn run_shell_or_fail(
        &self,
        script: &str,
        log_name: &str,
        description: &str,
        cause: Cause,
    ) -> Result<(), AttemptError> {
        let output = self.run_shell(script, log_name, &mut |_, _| {})?;
        let Some(failure) = describe_failure(output.ending) else { return Ok(()) };
        let message = format!("{description} {failure}\n{}", last_lines(&output.tail));
        Err(AttemptError::fault(cause, message))
    }

    /// Runs a shell command. Its output goes to `logs/<log_name>` and to `on_output`.
    pub fn run_shell(
        &self,
        script: &str,
        log_name: &str,
        on_output: &mut dyn FnMut(Stream, &[u8]),
    ) -> Result<LoggedOutput, AttemptError> {
        let recorder = self.environment.recorder;
        let mut log = recorder.log(log_name)?;
        let sink = &mut |stream, bytes: &[u8]| {
            recorder.output(&mut log, bytes);
            on_output(stream, bytes);
        };
        let job = Job::new(["/bin/sh", "-c", script]);
        let run = || self.run(job, Streams::Capture { stdin: None, sink });
        // Trials outnumber the processors, and a check that had to share one could run out of time.
        let ending = match self.network {
            Reach::None => self.environment.sandbox.processors.with_permit(run),
            _ => run(),
        };
        let tail = log.finish()?;
        Ok(LoggedOutput { ending: ending.map_err(|error| error.with_output(&tail))?, tail })
    }

    /// Runs a job, and waits until it and everything that it started have ended.
    pub fn run(&self, job: Job, streams: Streams<'_>) -> Result<Ending, AttemptError> {
        let (folders, mut profile) = (self.environment.folders, self.profile.clone());
        if !self.takes_attempts_place {
            return self.run_in(&self.workspace, profile, job, streams);
        }
        folders.with_copies_in_place(&self.workspace, &self.profile.session, || {
            profile.session = folders.home_path();
            self.run_in(&folders.workspace_path(), profile, job, streams)
        })
    }

    /// Its time limit, and when its last job ended.
    pub fn last_run(&self) -> (Option<Duration>, Instant) {
        (self.limits.time, self.last_end.get())
    }

    fn run_in(
        &self,
        workspace: &Path,
        mut profile: sandbox::Attempt,
        mut job: Job,
        streams: Streams<'_>,
    ) -> Result<Ending, AttemptError> {
        let Environment { recorder, gaps, monitor, sandbox, .. } = self.environment;
        let (network, proxy) = self.start_network()?;
        if let Some(proxy) = &proxy {
            proxy.attach(&mut profile, &mut job);
        }
        if let Some(view) = &mut profile.view.image {
            self.add_system_layer(view, network == Network::All)?;
        }
        self.restore_owners(&mut profile, &mut job)?;
        if self.shares_servers {
            job.joins_network = self.environment.servers.init();
            job.leaves_servers = Some(Arc::clone(&self.environment.servers))
                .filter(|_| self.environment.is_agents_turn.get());
        }
        let mut plan = self.resolve(workspace, profile.clone(), network)?;
        if self.network != Reach::None && self.add_hidden_trust_stores(&plan, &mut profile)? {
            plan = self.resolve(workspace, profile.clone(), network)?;
        }
        job.limits = self.limits;
        job.best_effort = sandbox.best_effort || plan.gaps().iter().all(Gap::is_accepted);
        let run = |streams: Streams<'_>| plan.run(&job, streams, monitor);
        let finished = match self.stand_ins {
            Some(stand_ins) => stand_ins.serve(job.stop.as_deref(), streams, run)?,
            None => run(streams),
        };
        self.last_end.set(Instant::now());
        let refused: Vec<_> = proxy.iter().flat_map(Proxy::refused).collect();
        if let Some(proxy) = proxy.filter(|_| monitor.check().is_ok()) {
            proxy.finish();
        }
        if let Some(view) = &profile.view.image {
            // The kernel leaves a folder here that nobody may open, at which `rm -r` would stop.
            let work = Dir::open(&view.top.join(sandbox::ImageView::WORK));
            let _ = work.and_then(|work| work.set_mode("work", 0o700));
        }
        self.record_owners(workspace, &profile)?;
        let finished = finished?;
        for (host, port) in refused {
            recorder.event(&Event::NetworkRefused { host, port })?;
        }
        gaps.borrow_mut().extend(finished.gaps.iter().map(|gap| gap.summary().to_owned()));
        monitor.check()?;
        Ok(finished.ending)
    }
}
