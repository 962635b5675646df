//! Finding out which back ends work here, by really launching them.

use std::path::PathBuf;

use serde::Serialize;
use testbay_base::fs::{Dir, IoError};
use testbay_base::process::Ending;
use testbay_base::progress::Monitor;

use super::{Attempt, Backend, Host, Job, Policy, SandboxError};

/// Whether one back end works on this machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Diagnosis {
    pub backend: Backend,
    /// What went wrong; `None` when it works.
    pub problem: Option<String>,
    pub remedy: Option<&'static str>,
}

/// Launches each of this platform's back ends, the best first.
pub fn diagnose(host: &Host) -> Vec<Diagnosis> {
    Backend::candidates().iter().map(|backend| backend.diagnose(host)).collect()
}

impl Backend {
    /// The best back end that works here. It never answers [`Backend::None`].
    pub fn detect(host: &Host) -> Result<Self, SandboxError> {
        let mut problems = Vec::new();
        for backend in Self::candidates() {
            match backend.diagnose(host).problem {
                None => return Ok(*backend),
                // A resource limit is temporary, so do not fall back to a weaker back end.
                Some(reason) if super::resource_limit_remedy(&reason).is_some() => {
                    return Err(SandboxError::Unavailable { backend: *backend, reason });
                }
                Some(problem) => problems.push(format!("{backend}: {problem}")),
            }
        }
        Err(SandboxError::NoneWorks(problems.join("; ")))
    }

    /// Launches this back end once.
    pub fn diagnose(self, host: &Host) -> Diagnosis {
        let problem = match self.probe(host) {
            Ok(()) => None,
            Err(
                SandboxError::Unavailable { reason: said, .. } | SandboxError::Launch { said, .. },
            ) => Some(said),
            Err(other) => Some(other.to_string()),
        };
        Diagnosis {
            backend: self,
            remedy: problem.as_deref().map(|problem| self.remedy(problem)),
            problem,
        }
    }

    /// Runs the strictest profile, and checks that only the workspace is writable.
    fn probe(self, host: &Host) -> Result<(), SandboxError> {
        let scratch = testbay_base::scratch::private_folder("probe")?;
        let top = Dir::open(scratch.path())?;
        let attempt = Attempt::new(subfolder(&top, "session")?, subfolder(&top, "temp")?);
        let workspace = subfolder(&top, "workspace")?;
        let plan = Policy::attempt(&workspace, attempt).resolve(host, self)?;
        let mut job =
            Job::new(["/bin/sh", "-c", "echo > inside; (echo > ../outside) 2>/dev/null; exit 0"]);
        job.best_effort = true;
        job.limits.time = Some(std::time::Duration::from_secs(20));
        let (finished, [_, said]) = plan.output(&job, 4096, &Monitor::default())?;
        let reason = if finished.ending != Ending::Exited(0) || !workspace.join("inside").exists() {
            format!("a shell failed inside it: {}", said.trim())
        } else if top.path().join("outside").exists() {
            "it did not stop a write outside the workspace".to_owned()
        } else {
            return Ok(());
        };
        Err(SandboxError::Unavailable { backend: self, reason })
    }

    /// Checks that this back end can mount a workspace as an overlay.
    pub fn probe_overlay(self, host: &Host, dir: &Dir) -> Result<(), SandboxError> {
        let unavailable = |said: &str| {
            let reason = format!(
                "an overlay needs bubblewrap 0.11 and Linux 5.11 or later, and a local disk{said}"
            );
            SandboxError::Unavailable { backend: self, reason }
        };
        if !self.capabilities().remaps_paths {
            return Err(unavailable(""));
        }
        let folder = |name| subfolder(dir, name);
        let mut attempt = Attempt::new(folder("session")?, folder("temp")?);
        attempt.view.overlay = Some((vec![folder("lower")?], folder("work")?));
        let plan = Policy::attempt(folder("workspace")?, attempt).resolve(host, self)?;
        match plan.output(&Job::new(["/bin/sh", "-c", ":"]), 4096, &Monitor::default()) {
            Err(SandboxError::Launch { said, .. }) => Err(unavailable(&format!(" ({said})"))),
            other => other.map(drop),
        }
    }

    fn remedy(self, problem: &str) -> &'static str {
        let says = |words: &[&str]| words.iter().any(|word| problem.contains(word));
        let restricted_by_apparmor = || {
            std::fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
                .is_ok_and(|value| value.starts_with(b"1"))
        };
        match self {
            Self::Bwrap if says(&["setpriv"]) => {
                "install util-linux, whose setpriv drops root's uid, or run as an ordinary user"
            }
            Self::Bwrap if says(&["not installed", "Unknown option"]) => {
                "install bubblewrap 0.6 or later, for example with `apt-get install bubblewrap`"
            }
            Self::Bwrap if says(&["mount proc"]) => {
                "this container masks /proc; start it with `--security-opt systempaths=unconfined`, or use Landlock"
            }
            Self::Bwrap if restricted_by_apparmor() => {
                "AppArmor restricts user namespaces; load the bwrap-userns-restrict profile, or set kernel.apparmor_restrict_unprivileged_userns=0"
            }
            Self::Bwrap => {
                "allow user namespaces (sysctl user.max_user_namespaces, or the container's seccomp profile), or use Landlock"
            }
            Self::Landlock => {
                "use Linux 5.13 or later, with `landlock` in the kernel's `lsm=` list and allowed by any container's seccomp profile"
            }
            _ => "run testbay outside any other sandbox: Seatbelt profiles do not nest",
        }
    }
}

fn subfolder(parent: &Dir, name: &str) -> Result<PathBuf, IoError> {
    Ok(parent.subfolder(name)?.path().to_owned())
}
