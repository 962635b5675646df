//! Setting a scenario up in private folders, and running a guard or probe there.

use std::os::unix::fs::lchown;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use testbay_base::error::Error;
use testbay_base::fs::{Context, IoError};
use testbay_base::progress::Monitor;
use testbay_base::scratch::{Temporary, private_folder};
use testbay_sandbox::{Account, Attempt, Backend, Host, Job, Policy, SandboxError};

use super::assertions;
use super::folders::ScenarioFolders;
use super::output::LaunchOutput;
use super::report::{ScenarioReport, Verdict};
use super::scenario::{Existing, Expected, Runs, Scenario, Tmpdir};
use super::target::TestTarget;

const TIME_LIMIT: Duration = Duration::from_secs(10);
const MAX_OUTPUT_BYTES: usize = 16 << 10;

pub(super) struct ScenarioRunner<'a> {
    host: &'a Host,
    /// For shell guards, which need no toolchain and so launch faster.
    minimal_host: Host,
    monitor: &'a Monitor,
    folder: Temporary,
    /// When running as root, the unprivileged uid for every scenario. It must not vary, because a
    /// root's name contains it.
    account: Option<Account>,
    next_folder_number: AtomicUsize,
    launches: AtomicUsize,
}

/// The result of a target's first scenario.
pub(super) struct FirstRun {
    pub report: ScenarioReport,
    /// The name of the root that it made, if it made one.
    pub root: Option<String>,
}

impl<'a> ScenarioRunner<'a> {
    pub fn new(host: &'a Host, monitor: &'a Monitor) -> Result<Self, Error> {
        let backend = Backend::remapping();
        if let Some(reason) = backend.diagnose(host).problem {
            let reason = format!("{reason} (guards run only where /tmp can be replaced)");
            return Err(SandboxError::Unavailable { backend, reason }.into());
        }
        let folder = private_folder("guard")?;
        let mut minimal_host = host.clone();
        minimal_host.user_dirs = None;
        minimal_host.variables = [
            ("PATH".into(), "/usr/local/bin:/usr/bin:/bin".into()),
            ("HOME".into(), "/nonexistent".into()),
        ]
        .into();
        let account = rustix::process::geteuid().is_root().then(|| Account::reserve(folder.path()));
        Ok(Self {
            host,
            minimal_host,
            monitor,
            folder,
            account,
            next_folder_number: AtomicUsize::new(0),
            // `diagnose` has made the first.
            launches: AtomicUsize::new(1),
        })
    }

    pub fn launches(&self) -> usize {
        self.launches.load(Ordering::Relaxed)
    }

    /// Runs the first scenario, which reveals the root's name.
    pub fn run_first(&self, target: &TestTarget) -> Result<FirstRun, Error> {
        let scenario = adapt_to_target(Scenario::FIRST, target);
        let folders = self.create_folders(&scenario)?;
        let output = self.launch(target, &scenario, &folders)?;
        let root = assertions::root_name(&folders, &output, self.folder.path());
        self.monitor.advance(1, 0);
        let report = assertions::check_first(target, &scenario, &folders, root.as_deref(), &output);
        Ok(FirstRun { report, root })
    }

    pub fn run(
        &self,
        target: &TestTarget,
        scenario: Scenario,
        root: &str,
    ) -> Result<ScenarioReport, Error> {
        self.monitor.advance(1, 0);
        let scenario = adapt_to_target(scenario, target);
        if self.account.is_none()
            && [scenario.primary, scenario.fallback].contains(&Existing::OtherUsers)
        {
            return Ok(ScenarioReport::skipped(
                scenario,
                "only root can stage a folder that belongs to another user",
            ));
        }
        let folders = self.create_folders(&scenario)?;
        folders.create_existing(scenario.primary, &folders.tmp.join(root))?;
        folders.create_existing(scenario.fallback, &folders.tmpdir.join(root))?;
        let output = self.launch(target, &scenario, &folders)?;
        let report = assertions::check_scenario(target, &scenario, &folders, root, &output);
        if scenario.runs != Runs::ThenLookup || report.verdict != Verdict::Pass {
            return Ok(report);
        }
        let later = ScenarioFolders { tmp: folders.tmp.with_file_name("tmp-later"), ..folders };
        later.make_folder(&later.tmp, 0o1777)?;
        let lookup = Scenario { tmp_is_read_only: false, runs: Runs::Lookup, ..scenario };
        let output = self.launch(target, &lookup, &later)?;
        Ok(assertions::check_lookup(&scenario, &later, root, &output))
    }

    fn create_folders(&self, scenario: &Scenario) -> Result<ScenarioFolders, IoError> {
        let number = self.next_folder_number.fetch_add(1, Ordering::Relaxed);
        let base = self.folder.path().join(number.to_string());
        let (work, tmp) = (base.join("work"), base.join("tmp"));
        let name = if scenario.tmpdir == Tmpdir::WithSpaces { "my temp  folder" } else { "tmpdir" };
        let tmpdir = work.join(name);
        let own_uid = rustix::process::geteuid().as_raw();
        let uid = self.account.as_ref().map_or(own_uid, |account| account.uid);
        let folders = ScenarioFolders { work, tmp, tmpdir, uid };
        for folder in [&base, &folders.work, &folders.tmpdir] {
            folders.make_folder(folder, 0o700)?;
        }
        folders.make_folder(&folders.tmp, 0o1777)?;
        // As in the real /tmp, the sticky bit must stop the guard from removing another user's
        // folder.
        if self.account.is_some() {
            lchown(&folders.tmp, Some(0), Some(0)).context("stage", &folders.tmp)?;
        }
        Ok(folders)
    }

    fn launch(
        &self,
        target: &TestTarget,
        scenario: &Scenario,
        folders: &ScenarioFolders,
    ) -> Result<LaunchOutput, Error> {
        self.monitor.check()?;
        self.launches.fetch_add(1, Ordering::Relaxed);
        let mut attempt = Attempt::new(&folders.work, &folders.tmp);
        attempt.overrides.temp_is_read_only = scenario.tmp_is_read_only;
        attempt.overrides.chmod = scenario.chmod;
        attempt.overrides.uid = self.account.as_ref().map(|account| account.uid);
        attempt.overrides.unsets_tmpdir = scenario.tmpdir == Tmpdir::Unset;
        let tmpdir = if scenario.tmpdir == Tmpdir::WithTrailingSlash {
            folders.tmpdir.join("")
        } else {
            folders.tmpdir.clone()
        };
        attempt.variables.push(("TMPDIR".into(), tmpdir.into()));
        let mut host = &self.minimal_host;
        if let TestTarget::Probe { probe, project, output_root } = target {
            host = self.host;
            attempt.read = vec![project.clone()];
            attempt
                .read
                .extend(probe.read.iter().map(|path| project.join(host.expand_tilde(path))));
            attempt.hide.push(output_root.clone());
            if let Some(name) = &probe.override_variable
                && scenario.expected == Expected::Override
            {
                attempt.variables.push((name.into(), folders.override_root().into()));
            }
        }
        let mut job = Job::new(target.command(scenario));
        job.limits.time = Some(TIME_LIMIT);
        let plan = Policy::attempt(&folders.work, attempt).resolve(host, Backend::remapping())?;
        let (finished, [stdout, stderr]) = plan.output(&job, MAX_OUTPUT_BYTES, self.monitor)?;
        self.monitor.check()?;
        Ok(LaunchOutput { ending: finished.ending, stdout, stderr })
    }
}

fn adapt_to_target(scenario: Scenario, target: &TestTarget) -> Scenario {
    if target.is_under_tmpdir_only() { scenario.without_primary() } else { scenario }
}
