//! The sandbox around one command of an attempt.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Halt, Site, excerpt, problem};
use crate::fs::{Context, Dir, FileType};
use crate::journal::{Cause, Event};
use crate::manifest::Reach;
use crate::process::{Ending, Limits, Stream, Streams};
use crate::sandbox::{
    Attempt, Backend, Job, Network, Operation, Plan, Policy, Proxy, SandboxError, is_system,
};
use crate::workspace::Part;

/// 4 GiB and 1,024 processes, for this long.
pub(crate) fn default_limits(time: Duration) -> Limits {
    Limits { time: Some(time), memory: Some(4 << 30), processes: Some(1024) }
}

/// The sandbox for one command.
pub(crate) struct Enclosure<'s, 'a> {
    site: &'s Site<'a>,
    workspace: PathBuf,
    pub attempt: Attempt,
    pub reach: Reach,
    pub limits: Limits,
    /// The workspace and the home folder, as the command sees them.
    pub inside: (PathBuf, PathBuf),
}

impl<'a> Site<'a> {
    /// A sandbox around the attempt's own folders.
    pub fn enclose(&self) -> Result<Enclosure<'_, 'a>, Halt> {
        let layers = self.lower.iter().cloned().collect();
        self.enclose_copy(&self.record.workspace_dir, &self.record.session_dir, layers)
    }

    /// A sandbox in which copies stand in for the attempt's folders. Where it can, it shows them at the
    /// originals' paths, which a virtualenv or a build cache has recorded.
    pub fn enclose_copy(
        &self,
        workspace: &Path,
        home: &Path,
        layers: Vec<PathBuf>,
    ) -> Result<Enclosure<'_, 'a>, Halt> {
        let (task, arena) = (&self.stock.task, self.arena);
        if task.needs_mounts() && arena.backend != Backend::Bwrap {
            let message = "the task expects its files at fixed paths, which only bubblewrap can provide; see `testbay doctor`";
            return Err(Halt::fault(Cause::Unsupported, message));
        }
        let mut attempt = Attempt::new(home, self.new_folder()?.path());
        attempt.hide.clone_from(&arena.hidden);
        attempt.staging.account = self.uid;
        if !layers.is_empty() {
            attempt.view.overlay = Some((layers, self.new_folder()?.path().to_owned()));
        }
        let mut enclosure = Enclosure {
            site: self,
            workspace: workspace.to_owned(),
            attempt,
            reach: Reach::None,
            limits: Limits::default(),
            inside: Default::default(),
        };
        let workdir = task.workdir.as_ref().map_or(&*self.record.workspace_dir, |at| at.as_path());
        let inside =
            (enclosure.show(workspace, workdir), enclosure.show(home, &self.record.session_dir));
        enclosure.set("TESTBAY_WORKSPACE", &inside.0);
        enclosure.set("HOME", &inside.1);
        enclosure.inside = inside;
        for (index, mount) in task.mounts.iter().enumerate() {
            let folder = self.new_folder()?;
            if let Some(bundle) = self.stock.part(Part::Mount(index)) {
                bundle.copy(&folder, false, self.monitor)?;
            }
            enclosure.merge(&folder, mount.at.as_path())?;
        }
        let usual_path = arena.host.variables.get(OsStr::new("PATH")).cloned().unwrap_or_default();
        for (name, value) in &task.variables {
            let expanded =
                (name == "PATH").then(|| value.replace("$PATH", &usual_path.to_string_lossy()));
            enclosure.set(name, expanded.as_ref().unwrap_or(value));
        }
        Ok(enclosure)
    }
}

impl Enclosure<'_, '_> {
    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.attempt.variables.push((name.into(), value.as_ref().to_owned()));
    }

    /// Lets the command use one of our own files or folders, and says where it will find it.
    pub fn provide(&mut self, path: &Path, at: Option<&Path>, is_writable: bool) -> PathBuf {
        self.attempt.provided.push((path.to_owned(), is_writable));
        self.show(path, at.unwrap_or(path))
    }

    /// Shows a folder's entries in `at`, beside what the sandbox has there already.
    fn merge(&mut self, folder: &Dir, at: &Path) -> Result<(), Halt> {
        for (name, file_type) in folder.entries()? {
            let target = at.join(&name);
            let is_shared = (is_system(&target) && target.is_dir())
                || target == Path::new("/tmp")
                || [&self.inside.0, &self.inside.1].iter().any(|own| own.starts_with(&target));
            match file_type {
                FileType::Directory if is_shared => self.merge(&folder.child(&name)?, &target)?,
                // Mounting one would follow it, out of the sandbox.
                FileType::Symlink => {}
                _ => drop(self.provide(&folder.path().join(&name), Some(&target), false)),
            }
        }
        Ok(())
    }

    fn show(&mut self, path: &Path, at: &Path) -> PathBuf {
        if self.site.arena.backend != Backend::Bwrap || path == at {
            return path.to_owned();
        }
        self.attempt.view.moved.insert(path.to_owned(), at.to_owned());
        at.to_owned()
    }

    pub fn is_confined(&self) -> bool {
        self.site.arena.backend != Backend::None
    }

    /// The command's private temp folder, as it sees it.
    pub fn temp_folder(&self) -> PathBuf {
        if self.site.arena.backend == Backend::Bwrap {
            "/tmp".into()
        } else {
            self.attempt.temp.clone()
        }
    }

    fn plan(&self) -> Result<Plan, SandboxError> {
        let (arena, mut attempt) = (self.site.arena, self.attempt.clone());
        let is_open = self.reach == Reach::All || !arena.enforces(&self.reach)?;
        if !is_open && self.reach != Reach::None {
            attempt
                .variables
                .extend(Proxy::variables().map(|(name, value)| (name.into(), value.into())));
        }
        let network = if is_open { Network::All } else { Network::None };
        Policy::attempt(&self.workspace, attempt)
            .network(network)
            .resolve(&arena.host, arena.backend)
    }

    /// Whether the command could start this program.
    pub fn has_program(&self, program: &Path) -> Result<bool, Halt> {
        Ok(self.plan()?.find_program(&Job::new([program])).is_ok())
    }

    /// Whether the command is sure to find no file at this path. A relative one starts at the workspace.
    pub fn lacks_file(&self, path: &Path) -> Result<bool, Halt> {
        if path.is_absolute() {
            return Ok(!path.exists()
                || (self.is_confined() && !self.plan()?.check(Operation::Read, path).allowed));
        }
        // A symlink or a mount may lead elsewhere in the sandbox than it does here.
        let may_have = |top: &PathBuf| {
            top.join(path).exists() || path.ancestors().any(|part| top.join(part).is_symlink())
        };
        let mut layers = self.site.lower.iter().chain([&self.workspace]);
        Ok(self.site.stock.task.mounts.is_empty() && !layers.any(may_have))
    }

    /// Runs one of the task's own commands, whose output goes to a log. Its failure is a fault of this
    /// `cause`, which names the command as `what`.
    pub fn perform(&self, command: &str, log: &str, what: &str, cause: Cause) -> Result<(), Halt> {
        let (ending, output) = self.logged(command, log, &mut |_, _| {})?;
        problem(ending).map_or(Ok(()), |problem| {
            Err(Halt::fault(cause, format!("{what} {problem}\n{}", excerpt(&output))))
        })
    }

    /// Runs a shell command whose output goes to a log, and to `watch`. Also gives the end of that.
    pub fn logged(
        &self,
        command: &str,
        log: &str,
        watch: &mut dyn FnMut(Stream, &[u8]),
    ) -> Result<(Ending, String), Halt> {
        let mut log = self.site.log(log)?;
        let sink = &mut |stream, bytes: &[u8]| {
            self.site.relay(&mut log, bytes);
            watch(stream, bytes);
        };
        let job = Job::new(["/bin/sh", "-c", command]);
        let ending = self.run(job, Streams::Capture { stdin: None, sink });
        let output = log.finish()?;
        Ok((ending.map_err(|halt| halt.with_output(&output))?, output))
    }

    /// Runs a job to its end, and that of everything that it started.
    pub fn run(&self, mut job: Job, streams: Streams<'_>) -> Result<Ending, Halt> {
        let (site, plan) = (self.site, self.plan()?);
        job.limits = self.limits;
        // Root's attempt folders are private, so without mounts no other uid could ever reach them.
        job.best_effort = site.arena.best_effort || plan.gaps().iter().all(|gap| gap.keeps_root);
        let mut proxy = None;
        if !site.arena.enforces(&self.reach)? {
            site.gaps
                .borrow_mut()
                .insert("the network was open, as its allow-list could not be enforced".to_owned());
        } else if let Reach::Hosts(allowed) = &self.reach {
            let (started, doorway) =
                Proxy::start(allowed).context("start a proxy for", site.root.path())?;
            (proxy, job.doorway) = (Some(started), Some(doorway));
        }
        let finished = plan.run(&job, streams, site.monitor)?;
        for (host, port) in proxy.iter().flat_map(Proxy::refused) {
            site.note(&Event::NetworkRefused { host, port })?;
        }
        site.gaps.borrow_mut().extend(finished.gaps.iter().map(|gap| gap.summary().to_owned()));
        site.monitor.check()?;
        Ok(finished.ending)
    }
}
