//! Setting a scenario up in private folders, and running a subject there.

use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::scenario::{Expected, Obstacle, Runs, Scenario, Tmpdir};
use super::subject::Subject;
use super::{GuardError, ScenarioReport, judge};
use crate::fs::{Context, IoError};
use crate::process::Ending;
use crate::progress::Monitor;
use crate::sandbox::{Account, Attempt, Backend, Host, Job, Policy, SandboxError};
use crate::scratch::{Temporary, private_folder};

const TIME_LIMIT: Duration = Duration::from_secs(10);
const MOST_OUTPUT_BYTES: usize = 16 << 10;
/// The other user. No account needs to have this id.
pub(super) const STRANGER: u32 = 60_000;

/// What all scenarios share.
pub(super) struct Theatre<'a> {
    host: &'a Host,
    /// For shell guards, which need no toolchain and so launch faster.
    bare_host: Host,
    monitor: &'a Monitor,
    folder: Temporary,
    /// For root: the one unprivileged uid, since a root's name must be known before it is staged.
    account: Option<Account>,
    stages: AtomicUsize,
    launches: AtomicUsize,
}

/// One scenario's folders.
pub(super) struct Stage {
    /// The workspace, which holds the TMPDIR and any symlink's target.
    pub work: PathBuf,
    /// What the subject sees as `/tmp`.
    pub tmp: PathBuf,
    pub tmpdir: PathBuf,
    pub uid: u32,
}

/// What came of one launch.
pub(super) struct Performance {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
}

impl<'a> Theatre<'a> {
    pub fn open(host: &'a Host, monitor: &'a Monitor) -> Result<Self, GuardError> {
        let backend = Backend::remapping();
        if let Some(reason) = backend.diagnose(host).problem {
            let reason = format!("{reason} (guards run only where /tmp can be replaced)");
            return Err(SandboxError::Unavailable { backend, reason }.into());
        }
        let folder = private_folder("guard")?;
        let mut bare_host = host.clone();
        bare_host.user_dirs = None;
        bare_host.variables = [
            ("PATH".into(), "/usr/local/bin:/usr/bin:/bin".into()),
            ("HOME".into(), "/nonexistent".into()),
        ]
        .into();
        let account = rustix::process::geteuid().is_root().then(|| Account::reserve(folder.path()));
        Ok(Self {
            host,
            bare_host,
            monitor,
            folder,
            account,
            stages: AtomicUsize::new(0),
            launches: AtomicUsize::new(1),
        })
    }

    pub fn launches(&self) -> usize {
        self.launches.load(Ordering::Relaxed)
    }

    /// Runs the first scenario, and gives the name of the root that it made, if it made one.
    pub fn discover(
        &self,
        subject: &Subject,
    ) -> Result<(ScenarioReport, Option<String>), GuardError> {
        let scenario = adapted(Scenario::FIRST, subject);
        let stage = self.stage(&scenario)?;
        let performance = self.launch(subject, &scenario, &stage, false)?;
        let root = judge::root_name(&stage, &performance, self.folder.path());
        self.monitor.advance(1, 0);
        Ok((judge::first(subject, &scenario, &stage, root.as_deref(), &performance), root))
    }

    pub fn perform(
        &self,
        subject: &Subject,
        scenario: Scenario,
        root: &str,
    ) -> Result<ScenarioReport, GuardError> {
        self.monitor.advance(1, 0);
        let scenario = adapted(scenario, subject);
        if self.account.is_none()
            && [scenario.primary, scenario.fallback].contains(&Obstacle::Foreign)
        {
            return Ok(ScenarioReport::skipped(
                scenario,
                "only root can stage a folder that belongs to another user",
            ));
        }
        let stage = self.stage(&scenario)?;
        stage.place(scenario.primary, &stage.tmp.join(root))?;
        stage.place(scenario.fallback, &stage.tmpdir.join(root))?;
        let performance = self.launch(subject, &scenario, &stage, false)?;
        let report = judge::scenario(subject, &scenario, &stage, root, &performance);
        if scenario.runs != Runs::ThenLookup || report.verdict != super::Verdict::Pass {
            return Ok(report);
        }
        let later = Stage { tmp: stage.tmp.with_file_name("tmp-later"), ..stage };
        later.make_folder(&later.tmp, 0o1777)?;
        let lookup =
            self.launch(subject, &Scenario { tmp_is_read_only: false, ..scenario }, &later, true)?;
        Ok(judge::lookup(&scenario, &later, root, &lookup))
    }

    fn stage(&self, scenario: &Scenario) -> Result<Stage, IoError> {
        let base = self.folder.path().join(self.stages.fetch_add(1, Ordering::Relaxed).to_string());
        let (work, tmp) = (base.join("work"), base.join("tmp"));
        let tmpdir = work.join(if scenario.tmpdir == Tmpdir::WithSpaces {
            "my temp  folder"
        } else {
            "tmpdir"
        });
        let uid = self
            .account
            .as_ref()
            .map_or(rustix::process::geteuid().as_raw(), |account| account.uid);
        let stage = Stage { work, tmp, tmpdir, uid };
        for (folder, mode) in
            [(&base, 0o700), (&stage.work, 0o700), (&stage.tmpdir, 0o700), (&stage.tmp, 0o1777)]
        {
            stage.make_folder(folder, mode)?;
        }
        // As in the real /tmp, the sticky bit must keep the subject from removing a stranger's folder.
        if self.account.is_some() {
            lchown(&stage.tmp, Some(0), Some(0)).context("stage", &stage.tmp)?;
        }
        Ok(stage)
    }

    fn launch(
        &self,
        subject: &Subject,
        scenario: &Scenario,
        stage: &Stage,
        is_lookup: bool,
    ) -> Result<Performance, GuardError> {
        self.monitor.check()?;
        self.launches.fetch_add(1, Ordering::Relaxed);
        let mut attempt = Attempt::new(&stage.work, &stage.tmp);
        attempt.staging.temp_is_read_only = scenario.tmp_is_read_only;
        attempt.staging.quirk = scenario.quirk;
        attempt.staging.uid = self.account.as_ref().map(|account| account.uid);
        attempt.staging.unsets_tmpdir = scenario.tmpdir == Tmpdir::Unset;
        let tmpdir = if scenario.tmpdir == Tmpdir::WithTrailingSlash {
            stage.tmpdir.join("")
        } else {
            stage.tmpdir.clone()
        };
        attempt.variables.push(("TMPDIR".into(), tmpdir.into()));
        let mut host = &self.bare_host;
        if let Subject::Probe { probe, project, output_root } = subject {
            host = self.host;
            attempt.read = [project.clone()]
                .into_iter()
                .chain(probe.read.iter().map(|path| project.join(host.expand_tilde(path))))
                .collect();
            attempt.hide.push(output_root.clone());
            let variable = probe
                .override_variable
                .as_ref()
                .filter(|_| scenario.expected == Expected::Override);
            attempt
                .variables
                .extend(variable.map(|name| (name.into(), stage.override_root().into())));
        }
        let mut job = Job::new(subject.command(scenario, is_lookup));
        job.limits.time = Some(TIME_LIMIT);
        let plan = Policy::attempt(&stage.work, attempt).resolve(host, Backend::remapping())?;
        let (finished, [stdout, stderr]) = plan.output(&job, MOST_OUTPUT_BYTES, self.monitor)?;
        self.monitor.check()?;
        Ok(Performance { ending: finished.ending, stdout, stderr })
    }
}

fn adapted(scenario: Scenario, subject: &Subject) -> Scenario {
    if subject.is_under_tmpdir_only() { scenario.without_primary() } else { scenario }
}

impl Stage {
    /// Where a staged symlink points.
    pub fn target(&self) -> PathBuf {
        self.work.join("target")
    }

    pub fn override_root(&self) -> PathBuf {
        self.work.join("chosen root")
    }

    fn make_folder(&self, path: &Path, mode: u32) -> Result<(), IoError> {
        fs::create_dir(path)
            .and_then(|()| lchown(path, Some(self.uid), None))
            .and_then(|()| fs::set_permissions(path, PermissionsExt::from_mode(mode)))
            .context("stage", path)
    }

    /// What a guard could remove, it owns: that tests it harder than a stranger's would.
    fn place(&self, obstacle: Obstacle, path: &Path) -> Result<(), IoError> {
        match obstacle {
            Obstacle::Nothing => return Ok(()),
            Obstacle::Own(mode) => return self.make_folder(path, mode),
            Obstacle::Foreign => {
                return self
                    .make_folder(path, 0o777)
                    .and_then(|()| lchown(path, Some(STRANGER), None).context("stage", path));
            }
            Obstacle::File => fs::write(path, "").context("stage", path)?,
            Obstacle::DanglingSymlink => symlink(self.target(), path).context("stage", path)?,
            Obstacle::Symlink => self
                .make_folder(&self.target(), 0o755)
                .and_then(|()| symlink(self.target(), path).context("stage", path))?,
        }
        lchown(path, Some(self.uid), None).context("stage", path)
    }
}
