//! What all attempts of one command share, and how an attempt is prepared and opened.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use testbay_base::fs::Dir;
use testbay_base::progress::Monitor;
use testbay_runs::journal::{Cause, SecretVariables, Secrets};
use testbay_runs::result::Fault;
use testbay_sandbox::Account;
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::{
    self, ExternalFolder, ExternalRoot, Identity, Output, Prepared, Provenance, ResolvedTask,
    StagingDir, TaskSet, Unmasked,
};

use super::deleter::BackgroundDeleter;
use super::memo::Memo;
use super::{AttemptSpec, ControlRun, OpenAttempt};
use crate::attempt::{
    AttemptError, AttemptFolders, DiskWatch, LARGE_FOLDERS, Recorder, SetUpRecord, SetupSnapshot,
};
use crate::environment::{AttemptOptions, Environment, Root, SandboxContext};
use crate::models::Caller;
use crate::stand_in::{Scene, StandIns};

pub(crate) struct Runner<'a> {
    pub(super) project: &'a Project,
    pub sandbox: SandboxContext,
    // Declared before `staging` so that it is dropped first and finishes deleting.
    deleter: BackgroundDeleter,
    pub staging: StagingDir,
    /// Where attempts are worked on, if the sandbox cannot hide the project above them.
    external: Option<ExternalRoot>,
    disk: DiskWatch,
    slots_made: AtomicUsize,
    /// Each task's control run, by the task's name.
    pub(super) control_runs: Memo<ControlRun>,
    /// Each overlay's lower layer, by the name that it is kept under.
    pub(super) lower_layers: Memo<PathBuf>,
    pub(super) snapshots: Memo<Arc<SetupSnapshot>>,
    /// The keys of the snapshots that this command made, which `--fresh` does not make a second time.
    pub(super) snapshots_made: Mutex<HashSet<String>>,
    pub(super) snapshot_copies: Memo<PathBuf>,
    /// What each task runs on, by its name.
    roots: Memo<Root>,
    pub(super) monitor: Monitor,
}

impl<'a> Runner<'a> {
    pub fn new(
        project: &'a Project,
        tasks: &TaskSet,
        options: &AttemptOptions,
        monitor: &Monitor,
    ) -> Result<Self, AttemptError> {
        let sandbox = SandboxContext::new(project, tasks, options)?;
        let output = Output::create(project, &Dir::open(project.root())?)?;
        StagingDir::sweep(output.dir());
        let staging = StagingDir::create(output)?;
        let external = match sandbox.backend.capabilities().remaps_paths {
            true => None,
            false => Some(ExternalRoot::open(staging.dir(), &sandbox.hidden)?),
        };
        Ok(Self {
            project,
            sandbox,
            deleter: BackgroundDeleter::start(staging.dir())?,
            disk: DiskWatch::start(external.as_ref().map_or(staging.dir(), ExternalRoot::dir))?,
            external,
            staging,
            slots_made: AtomicUsize::new(0),
            control_runs: Memo::new(),
            lower_layers: Memo::new(),
            snapshots: Memo::new(),
            snapshots_made: Mutex::default(),
            snapshot_copies: Memo::new(),
            roots: Memo::new(),
            monitor: monitor.silent(),
        })
    }

    /// Reserves an unprivileged uid for one thread's attempts, if root runs testbay and the back end
    /// can switch to one.
    pub fn reserve_uid(&self) -> Option<Account> {
        if rustix::process::geteuid().is_root() && self.sandbox.backend.capabilities().changes_user
        {
            return Some(Account::reserve(self.staging.dir().path()));
        }
        None
    }

    /// The first call for a task with an image may pull or build that.
    pub fn root_for(&self, task: &ResolvedTask) -> Result<Root, AttemptError> {
        self.roots.get_or_try_insert(task.name.clone(), || {
            Root::for_task(task, &self.sandbox, self.staging.dir(), &self.monitor)
        })
    }

    /// A stored attempt keeps the root that it was set up on.
    fn root_of(&self, attempt: &Dir, task: &ResolvedTask) -> Result<Root, AttemptError> {
        if !task.config.has_image() {
            return Ok(Root::Host);
        }
        let record = SetUpRecord::read(attempt)?;
        match Root::recorded(&record, &self.sandbox, &self.monitor)
            .map_or_else(|| self.root_for(task), Ok)?
        {
            Root::Fallback(message) if record.image.is_some() => {
                Ok(Root::Unavailable(Fault { cause: Cause::Unsupported, message }))
            }
            root => Ok(root),
        }
    }

    /// A slot is a numbered private folder in the staging folder.
    pub(super) fn next_slot(&self) -> usize {
        self.slots_made.fetch_add(1, Ordering::Relaxed)
    }

    /// Calls `work` with a new slot and its number. Unless `work` renames it, the slot is then deleted.
    pub fn with_slot<T>(
        &self,
        work: impl FnOnce(usize, &Dir) -> Result<T, AttemptError>,
    ) -> Result<T, AttemptError> {
        let index = self.next_slot();
        let result = work(index, &self.staging.new_slot(index)?);
        self.deleter.delete(index.to_string());
        result
    }

    /// Step 1: copies and verifies the workspace in a slot, and renames that into the run.
    pub fn prepare(
        &self,
        spec: AttemptSpec<'_>,
        identity: Identity,
        wants_overlay: bool,
        needs_met: bool,
        testbed: Option<Provenance>,
    ) -> Result<Prepared, AttemptError> {
        let root = self.staging.output().attempt_root(&identity);
        let mut prepared =
            Prepared::new(identity, spec.task, Some(&spec.agent.arm.id), root, testbed);
        let task = spec.task;
        prepared.overlay = wants_overlay
            && spec.earlier_work.is_none()
            && !task.config.has_image()
            && (!task.has_set_up() || task.has_snapshot());
        prepared.neutral_paths |= spec.agent.must_not_see_its_name(self.project);
        prepared.needs_met = needs_met;
        // An overlay's upper layer starts empty, and a snapshot has the task's files.
        let to_copy = if prepared.overlay || task.has_snapshot() { None } else { Some(task) };
        self.with_slot(|index, slot| {
            workspace::seed(to_copy, slot, false, &self.monitor)?;
            workspace::write_record(&prepared, slot, false)?;
            Ok(self.staging.publish(index, &prepared.identity, false)?)
        })?;
        Ok(prepared)
    }

    /// Locks a prepared attempt, and calls `work` with it.
    pub fn open<T>(
        &self,
        prepared: &Prepared,
        spec: AttemptSpec<'_>,
        work: impl FnOnce(&OpenAttempt<'_>) -> Result<T, AttemptError>,
    ) -> Result<T, AttemptError> {
        let root = Dir::open(&prepared.attempt_root)?;
        if !root.try_lock()? {
            return Err(testbay_runs::stored::in_use(&prepared.attempt_root).into());
        }
        let secrets = self.secrets(spec);
        let unmasked = Unmasked::begin(&root, &LARGE_FOLDERS, &secrets.given, self.staging.dir())?;
        let secrets = Secrets::new(&secrets);
        let opened = Opened { root, secrets, has_masks: unmasked.is_incomplete };
        let result = self.open_where_hidden(&opened, prepared, spec, work);
        let masked = unmasked.mask();
        result.and_then(|result| Ok(masked.map(|()| result)?))
    }

    /// Moves the attempt out of the project meanwhile, if the sandbox cannot hide that.
    fn open_where_hidden<T>(
        &self,
        opened: &Opened,
        prepared: &Prepared,
        spec: AttemptSpec<'_>,
        work: impl FnOnce(&OpenAttempt<'_>) -> Result<T, AttemptError>,
    ) -> Result<T, AttemptError> {
        let Some(external) = &self.external else {
            return self.open_in(opened, None, prepared, spec, work);
        };
        let folder = external.take(&opened.root, &self.monitor)?;
        let result = self.open_in(opened, Some(&folder), prepared, spec, work);
        match folder.move_back() {
            // The run keeps its link to a workspace that is too large to copy, and which has failed for that.
            Err(error) if error.cause().is_some_and(testbay_base::fs::IoError::is_too_large) => {
                result
            }
            moved => result.and_then(|result| Ok(moved.map(|()| result)?)),
        }
    }

    fn open_in<T>(
        &self,
        Opened { root, secrets, has_masks }: &Opened,
        external: Option<&ExternalFolder<'_>>,
        prepared: &Prepared,
        spec: AttemptSpec<'_>,
        work: impl FnOnce(&OpenAttempt<'_>) -> Result<T, AttemptError>,
    ) -> Result<T, AttemptError> {
        let chosen_root = &self.root_of(root, spec.task)?;
        self.with_slot(|_, scratch| {
            let folders = &AttemptFolders::new(root, scratch, external, &self.disk);
            if prepared.overlay && !spec.task.has_set_up() {
                let _ = folders.lower_layer.set(self.lower_layer(spec)?);
            }
            let recorder =
                &Recorder::open(root, secrets.clone(), spec.listener, spec.payer.cloned())?;
            let environment = &Environment::new(
                &self.sandbox,
                (spec.task, chosen_root),
                prepared,
                folders,
                recorder,
                spec.uid,
                &self.monitor,
            );
            let skills = &spec.agent.arm.skills_for(spec.task);
            work(&OpenAttempt {
                runner: self,
                stand_ins: &StandIns::new(Scene {
                    task: spec.task,
                    skills,
                    simulators: spec.simulators,
                    folders,
                    environment,
                    recorder,
                    monitor: &self.monitor,
                }),
                spec,
                skills,
                prepared,
                folders,
                recorder,
                environment,
                meter: &environment.new_meter(Caller::Agent),
                has_masks: *has_masks,
            })
        })
    }

    /// The values of the caller's variables that any command of the attempt is given.
    fn secrets(&self, spec: AttemptSpec<'_>) -> SecretVariables {
        let task = &spec.task.config;
        let mut names: Vec<String> =
            task.setup.iter().flat_map(|setup| setup.env.clone()).collect();
        names.extend(task.command_checks().flat_map(|check| check.env.clone()));
        let mut secrets = spec.agent.secrets.clone();
        secrets.given.extend(self.sandbox.caller_variables(names.iter().map(String::as_str)));
        let of_simulators = spec.simulators.into_iter().flat_map(|simulators| simulators.secrets());
        for own in spec.judge.map(|judge| judge.secrets()).into_iter().chain(of_simulators) {
            secrets.extend(own);
        }
        secrets
    }
}

/// An attempt's folder, once it is locked.
struct Opened {
    root: Dir,
    secrets: Secrets,
    has_masks: bool,
}
