//! The ways of enforcing a plan. Each turns the same rules into its own terms.

mod bwrap;
mod bwrap_image;
mod bwrap_mounts;
mod capabilities;
mod landlock;
#[cfg(target_os = "linux")]
mod landlock_kernel;
#[cfg(target_os = "linux")]
mod loopback_sockets;
mod seatbelt;
mod seatbelt_members;
#[cfg(target_os = "linux")]
mod seccomp;
mod ssh_includes;
mod tracked_stubs;

use std::any::Any;
use std::fmt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};
use testbay_base::process::{StatusChannel, reaper};
use testbay_base::text::printable;

use super::account::{is_root, untraversable_ancestor};
use super::{Job, Origin, Plan, SandboxError};

/// What enforces a plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// bubblewrap, on Linux.
    Bwrap,
    /// Landlock, on Linux; it needs no namespaces and no other program.
    Landlock,
    Seatbelt,
    /// No sandbox. Only `--no-sandbox` chooses it.
    None,
}

impl Backend {
    /// This platform's back ends, the best first.
    pub fn candidates() -> &'static [Self] {
        if cfg!(target_os = "macos") { &[Self::Seatbelt] } else { &[Self::Bwrap, Self::Landlock] }
    }

    /// As `--backend` and results spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bwrap => "bwrap",
            Self::Landlock => "landlock",
            Self::Seatbelt => "seatbelt",
            Self::None => "none",
        }
    }

    /// The best one for this platform, whether or not it works here.
    pub fn preferred() -> Self {
        Self::candidates()[0]
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bwrap => "bubblewrap",
            Self::Landlock => "Landlock",
            Self::Seatbelt => "Seatbelt",
            Self::None => "no sandbox",
        })
    }
}

/// A part of a plan that a back end cannot enforce.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Gap {
    /// The path that it is about, if it is about one.
    #[serde(skip)]
    pub path: Option<PathBuf>,
    /// What is not enforced, and why.
    pub message: String,
    /// For a gap that an attempt accepts even without `--best-effort`: the warning in the attempt's result.
    #[serde(skip)]
    accepted_as: Option<&'static str>,
}

impl Gap {
    pub fn new(message: impl Into<String>) -> Self {
        Self { path: None, message: message.into(), accepted_as: None }
    }

    fn accepted(message: impl Into<String>, summary: &'static str) -> Self {
        Self { accepted_as: Some(summary), ..Self::new(message) }
    }

    pub fn is_accepted(&self) -> bool {
        self.accepted_as.is_some()
    }

    /// The message, without the paths of one attempt.
    pub fn summary(&self) -> &str {
        self.accepted_as.unwrap_or(&self.message)
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.message))
    }
}

/// A plan translated for a back end.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Description {
    /// Its arguments, rules or profile, a line at a time.
    pub lines: Vec<String>,
    /// What it cannot enforce. It refuses to run with these, unless asked for its best effort.
    pub gaps: Vec<Gap>,
    /// Where it is stricter than the plan.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub(super) changes_user: bool,
}

/// A command that is ready to spawn.
pub(super) struct Launch {
    pub command: Command,
    pub channel: StatusChannel,
    /// Placeholders and pipes that must be kept until the command has ended.
    pub resources: Box<dyn Any>,
}

impl Plan {
    /// What this plan's back end would be given. Nothing is created or started.
    pub fn describe(&self) -> Result<Description, SandboxError> {
        let mut description = self.describe_for(false);
        description.lines = match self.backend {
            Backend::Bwrap => bwrap_mounts::lines(self, description.changes_user)?,
            Backend::Landlock => landlock::Ruleset::new(self).lines(),
            Backend::Seatbelt => seatbelt::Profile::new(self).lines(),
            Backend::None => Vec::new(),
        };
        Ok(description)
    }

    /// What a run with `best_effort` would leave unenforced.
    pub fn gaps(&self) -> Vec<Gap> {
        self.describe_for(true).gaps
    }

    pub(super) fn describe_for(&self, best_effort: bool) -> Description {
        let changes_user = self.isolation.is_some() && is_root() && self.backend != Backend::None;
        let mut description = Description { changes_user, ..Description::default() };
        if self.backend == Backend::Landlock {
            landlock::Ruleset::new(self).describe(&mut description);
        }
        if changes_user && self.backend != Backend::Bwrap {
            self.describe_unreachable_paths(best_effort, &mut description);
        }
        description
    }

    /// Without mounts, another uid must reach each path through the real folders above it.
    fn describe_unreachable_paths(&self, best_effort: bool, description: &mut Description) {
        for rule in self.access_changes().filter(|rule| rule.access.can_read()) {
            let Some(closed) = untraversable_ancestor(&rule.path) else { continue };
            let problem = format!(
                "an unprivileged uid cannot reach {} through {}",
                rule.path.display(),
                closed.display()
            );
            if rule.origin == Origin::Toolchain && !best_effort {
                description.notes.push(format!("{problem}, so that toolchain is unusable"));
            } else {
                description.changes_user = false;
                // Root's private attempt folders are always out of another uid's reach.
                description.gaps.push(Gap::accepted(
                    format!("{problem}, so the command stays uid 0, without capabilities"),
                    "commands stayed uid 0, without capabilities",
                ));
                return;
            }
        }
    }

    pub(super) fn command(
        &self,
        job: &Job,
        uid: Option<u32>,
        has_terminal: bool,
    ) -> Result<Launch, SandboxError> {
        let unavailable = |reason: &str| SandboxError::Unavailable {
            backend: self.backend,
            reason: reason.to_owned(),
        };
        if self.backend != Backend::None && !Backend::candidates().contains(&self.backend) {
            return Err(unavailable("it belongs to another operating system"));
        }
        let members = (self.backend == Backend::Seatbelt).then(seatbelt_members::Members::new);
        let words = match (self.backend, &members) {
            (Backend::Bwrap, _) => return bwrap::launch(self, job, uid, has_terminal),
            (_, Some(members)) => seatbelt::Profile::new(self).wrap(&job.command, members),
            _ => job.command.clone(),
        };
        let channel =
            StatusChannel::for_reaper().map_err(|error| unavailable(&error.to_string()))?;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env_clear().envs(self.variables());
        reaper::install(&mut command, channel.status_fd(), has_terminal);
        self.drop_privileges(&mut command, job, uid);
        #[cfg(target_os = "linux")]
        if self.backend == Backend::Landlock {
            landlock_kernel::install(&landlock::Ruleset::new(self), &mut command)
                .map_err(|reason| unavailable(&reason))?;
        }
        Ok(Launch { command, channel, resources: Box::new(members) })
    }

    fn drop_privileges(&self, command: &mut Command, job: &Job, uid: Option<u32>) {
        let (is_confined, is_isolated, processes) =
            (self.backend != Backend::None, self.isolation.is_some(), job.limits.processes);
        let hook = move || {
            if is_isolated {
                close_inherited_on_exec();
            }
            #[cfg(target_os = "linux")]
            if is_confined {
                landlock_kernel::empty_bounding_set();
            }
            if let Some(uid) = uid {
                // No other command has this uid, so the per-user process limit applies to this
                // command alone.
                if let Some(max) = processes.map(|max| max.saturating_mul(2)) {
                    let limit = rustix::process::Rlimit { current: Some(max), maximum: Some(max) };
                    let _ = rustix::process::setrlimit(rustix::process::Resource::Nproc, limit);
                }
                // SAFETY: plain system calls, in a process that has one thread.
                if unsafe {
                    libc::setgroups(0, std::ptr::null()) != 0
                        || libc::setgid(uid) != 0
                        || libc::setuid(uid) != 0
                } {
                    return Err(std::io::Error::last_os_error());
                }
            }
            #[cfg(target_os = "linux")]
            if is_confined {
                landlock_kernel::drop_capabilities()?;
            }
            let _ = is_confined;
            Ok(())
        };
        // SAFETY: the hook makes only async-signal-safe calls.
        unsafe { command.pre_exec(hook) };
    }
}

/// Marks inherited descriptors close-on-exec, because an open one would bypass every rule.
fn close_inherited_on_exec() {
    // SAFETY: only sets a flag on whatever descriptors there are.
    unsafe {
        #[cfg(target_os = "linux")]
        if libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC)
            == 0
        {
            return;
        }
        for fd in 3..1024 {
            libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
        }
    }
}
