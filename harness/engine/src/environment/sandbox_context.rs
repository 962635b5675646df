//! What all of a run's sandboxes have in common.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use testbay_base::fs::{Dir, PrivateFolder};
use testbay_base::sync::{self, Semaphore};
use testbay_sandbox::{Backend, Gap, Host, SandboxError, SharedRules, UpstreamProxy};
use testbay_tasks::manifest::Project;
use testbay_tasks::model::Reach;
use testbay_tasks::workspace::TaskSet;

use crate::models::Services;

/// Which sandbox to use, and what may be cached for it. The default is the best that works here.
#[derive(Debug, Clone, Default)]
pub struct AttemptOptions {
    /// This back end, whether or not it is the best.
    pub backend: Option<Backend>,
    /// Run even where it cannot enforce every rule. Results record what it did not.
    pub best_effort: bool,
    /// Make each snapshot and image again, and when grading again ask the judge again, even if that is cached.
    pub fresh: bool,
    /// In place of this process's own environment.
    pub host: Option<Host>,
}

/// The chosen back end, and the folders that it must hide from every command.
pub(crate) struct SandboxContext {
    pub host: Host,
    pub backend: Backend,
    pub best_effort: bool,
    pub hidden: Vec<PathBuf>,
    pub is_fresh: bool,
    pub services: Arc<Services>,
    /// One permit for each processor, for the commands that compute and do not wait for a model.
    pub(super) processors: Semaphore,
    /// Why overlays do not work in the output root, once that has been tried.
    overlay_problem: OnceLock<Option<String>>,
    pub(super) upstream: UpstreamProxy,
    pub(super) shared_rules: Arc<OnceLock<SharedRules>>,
}

impl SandboxContext {
    pub fn new(
        project: &Project,
        tasks: &TaskSet,
        chosen: &AttemptOptions,
    ) -> Result<Self, SandboxError> {
        let host = chosen.host.clone().unwrap_or_else(Host::from_env);
        let backend = match chosen.backend {
            None => Backend::detect(&host)?,
            Some(backend) if !backend.capabilities().confines => backend,
            Some(backend) => match backend.diagnose(&host).problem {
                Some(reason) => return Err(SandboxError::Unavailable { backend, reason }),
                None => backend,
            },
        };
        let mut hidden: Vec<_> =
            tasks.roots().chain([project.root()]).map(Path::to_owned).collect();
        // If the project is inside a git checkout, that history holds its checks and solutions too.
        let checkout = project.root().ancestors().skip(1).find(|top| top.join(".git").exists());
        hidden.extend(checkout.map(|top| top.join(".git")));
        hidden.sort();
        hidden.dedup();
        Ok(Self {
            upstream: UpstreamProxy::of(&host),
            shared_rules: Arc::default(),
            host,
            backend,
            best_effort: chosen.best_effort,
            is_fresh: chosen.fresh,
            services: Arc::new(Services::new(&project.manifest().prices)),
            processors: Semaphore::new(sync::processors()),
            overlay_problem: OnceLock::new(),
            hidden,
        })
    }

    /// Whether the back end enforces `reach`. If it cannot, this fails, unless the user passed
    /// `--best-effort` or `--no-sandbox`.
    pub fn enforces(&self, reach: &Reach) -> Result<bool, SandboxError> {
        let capabilities = self.backend.capabilities();
        let Reach::Hosts(hosts) = reach else { return Ok(true) };
        if capabilities.filters_hosts {
            hosts.iter().try_for_each(|host| self.upstream.require_route(&host.example_host()))?;
            return Ok(true);
        }
        if self.best_effort || !capabilities.confines {
            return Ok(false);
        }
        let message = format!(
            "the network cannot be limited to {reach}, which takes bubblewrap, or Linux 6.7 for Landlock; or set `network = \"all\"`"
        );
        Err(SandboxError::Unenforceable { backend: self.backend, gaps: vec![Gap::new(message)] })
    }

    /// Why a folder cannot be a layer over another here. `staging` is a private folder of the output root.
    pub fn overlay_problem(&self, staging: &Dir) -> Option<&str> {
        let probe = || {
            self.backend.probe_overlay(&self.host, PrivateFolder::create(staging, "probe-")?.dir())
        };
        let describe = |error| match error {
            SandboxError::Unavailable { reason, .. } => reason,
            other => other.to_string(),
        };
        self.overlay_problem.get_or_init(|| probe().err().map(describe)).as_deref()
    }

    /// The caller's variables with these names, where they are set.
    pub fn caller_variables<'n>(
        &self,
        names: impl IntoIterator<Item = &'n str>,
    ) -> Vec<(OsString, OsString)> {
        self.host.variables_named(names)
    }
}
