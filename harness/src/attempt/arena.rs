//! The sandbox around each command of an attempt.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Halt, Site};
use crate::fs::{Context, Dir, FileType};
use crate::journal::{Cause, Event};
use crate::manifest::{Project, Reach};
use crate::process::{Ending, Limits, Streams};
use crate::sandbox::{
    Attempt, Backend, Gap, Host, Job, Network, Plan, Policy, Proxy, SandboxError, is_system,
};
use crate::workspace::{Part, TaskSet};

/// Which sandbox to use. The default is the best that works here.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Confinement {
    /// This back end, whether or not it is the best.
    pub backend: Option<Backend>,
    /// Run even where it cannot enforce every rule. Results record what it did not.
    pub best_effort: bool,
}

/// 4 GiB and 1,024 processes, for this long.
pub(crate) fn default_limits(time: Duration) -> Limits {
    Limits { time: Some(time), memory: Some(4 << 30), processes: Some(1024) }
}

/// What all of a run's sandboxes have in common.
pub(crate) struct Arena {
    pub host: Host,
    pub backend: Backend,
    best_effort: bool,
    hidden: Vec<PathBuf>,
}

impl Arena {
    pub fn new(
        project: &Project,
        tasks: &TaskSet,
        chosen: Confinement,
    ) -> Result<Self, SandboxError> {
        let host = Host::from_env();
        let backend = match chosen.backend {
            None => Backend::detect(&host)?,
            Some(Backend::None) => Backend::None,
            Some(backend) => match backend.diagnose(&host).problem {
                Some(reason) => return Err(SandboxError::Unavailable { backend, reason }),
                None => backend,
            },
        };
        let mut hidden: Vec<_> =
            tasks.roots().chain([project.root()]).map(Path::to_owned).collect();
        // The checkout around a project has its answers too, in git's history.
        let checkout = project.root().ancestors().skip(1).find(|top| top.join(".git").exists());
        hidden.extend(checkout.map(|top| top.join(".git")));
        hidden.sort();
        hidden.dedup();
        Ok(Self { host, backend, best_effort: chosen.best_effort, hidden })
    }

    /// Whether an allow-list is enforced here. Where it is not, only the user's say lets a command run.
    pub fn enforces(&self, reach: &Reach) -> Result<bool, SandboxError> {
        match (reach, self.backend) {
            (Reach::None | Reach::All, _) | (_, Backend::Bwrap) => Ok(true),
            (_, backend) if self.best_effort || backend == Backend::None => Ok(false),
            (_, backend) => {
                let message = format!(
                    "the network cannot be limited to {reach}, which takes a network namespace; or set `network = \"all\"`"
                );
                Err(SandboxError::Unenforceable {
                    backend,
                    gaps: vec![Gap { path: None, message, keeps_root: false }],
                })
            }
        }
    }

    /// Fails unless a workspace can be a layer over a shared copy here.
    pub fn require_overlays(&self) -> Result<(), SandboxError> {
        self.backend.probe_overlay(&self.host)
    }

    /// The caller's variables with these names, where they are set.
    pub fn passed_on<'n>(
        &self,
        names: impl IntoIterator<Item = &'n str>,
    ) -> Vec<(OsString, OsString)> {
        let found =
            names.into_iter().filter_map(|n| self.host.variables.get_key_value(OsStr::new(n)));
        found.map(|(name, value)| (name.clone(), value.clone())).collect()
    }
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
    pub fn has_program(&self, program: &str) -> Result<bool, Halt> {
        Ok(self.plan()?.find_program(&Job::new([program])).is_ok())
    }

    /// Runs a shell command to its end.
    pub fn shell(&self, command: &str, streams: Streams<'_>) -> Result<Ending, Halt> {
        self.run(Job::new(["/bin/sh", "-c", command]), streams)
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
