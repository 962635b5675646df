//! One attempt's life, from a private folder to `result.json`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::janitor::Janitor;
use super::verdict::{conclude, save};
use super::workers::Memo;
use super::{Keep, RunError};
use crate::agent::Player;
use crate::attempt::{
    AgentRun, Arena, AttemptResult, BASELINE, Confinement, Halt, Site, Status, make_ready,
};
use crate::fs::{Dir, optional};
use crate::git::Repository;
use crate::grade::{self, Graded};
use crate::journal::{Cause, Event, Journal, Secrets};
use crate::manifest::Project;
use crate::progress::Monitor;
use crate::sandbox::{Account, Backend};
use crate::workspace::{
    self, Identity, Output, Part, Prepared, RunId, SESSION, Stage, Stock, TaskSet, Testbed,
    WORKSPACE,
};

/// What an attempt came to, and what it shows to be wrong with its task.
pub(super) type Rehearsal = (AttemptResult, Option<String>);

/// One attempt that is to be made.
#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    pub stock: &'a Stock,
    pub player: &'a Player,
    pub prompt: Option<&'a [u8]>,
    /// The uid that the calling thread has reserved.
    pub uid: Option<u32>,
    pub listener: Option<&'a dyn Fn(&Event)>,
}

pub(super) struct Runner<'a> {
    pub project: &'a Project,
    pub arena: Arena,
    // Before the stage, so that it is done when that is removed.
    janitor: Janitor,
    pub stage: Stage,
    slots: AtomicUsize,
    controls: Memo<Rehearsal>,
    lowers: Memo<PathBuf>,
    pub monitor: Monitor,
}

impl<'a> Runner<'a> {
    pub fn new(
        project: &'a Project,
        tasks: &TaskSet,
        confinement: Confinement,
        monitor: &Monitor,
    ) -> Result<Self, RunError> {
        let arena = Arena::new(project, tasks, confinement)?;
        let output = Arc::new(Output::create(project, &Dir::open(project.root())?)?);
        // Another user's leftovers are no reason not to run.
        let _ = workspace::sweep(output.dir());
        let stage = Stage::create(&output)?;
        Ok(Self {
            project,
            arena,
            janitor: Janitor::start(stage.dir())?,
            stage,
            slots: AtomicUsize::new(0),
            controls: Memo::new(),
            lowers: Memo::new(),
            monitor: monitor.silent(),
        })
    }

    /// A uid for one thread's attempts, where they run under one of their own.
    pub fn account(&self) -> Option<Account> {
        let changes_user =
            rustix::process::geteuid().is_root() && self.arena.backend == Backend::Bwrap;
        changes_user.then(|| Account::reserve(self.stage.dir().path()))
    }

    /// Lends a private folder, and has whatever is left of it removed.
    pub fn with_slot<T>(
        &self,
        work: impl FnOnce(usize, &Dir) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let index = self.slots.fetch_add(1, Ordering::Relaxed);
        let result = work(index, &self.stage.new_slot(index)?);
        self.janitor.discard(index.to_string());
        result
    }

    /// Prepares and publishes an attempt, and carries it to its result.
    pub fn attempt(
        &self,
        order: Order<'_>,
        identity: Identity,
        (overlay, keep): (bool, Keep),
        testbed: Option<&Testbed>,
    ) -> Result<AttemptResult, Halt> {
        let root = self.stage.output().attempt_root(&identity);
        let provenance = testbed.map(Testbed::confirm).transpose()?;
        let mut record =
            Prepared::new(identity, order.stock, Some(&order.player.agent.id), root, provenance);
        record.overlay = overlay && order.stock.task.setup.is_none();
        self.with_slot(|index, slot| {
            workspace::seed((!record.overlay).then_some(order.stock), slot, false, &self.monitor)?;
            workspace::write_record(&record, slot, false)?;
            Ok(self.stage.publish(index, &record.identity, false)?)
        })?;
        self.visit(&record, order, |site| {
            let mut agent_run = None;
            let graded =
                self.check_needs(order).and_then(|()| self.play(site, order, &mut agent_run));
            let graded = graded.and_then(|()| self.grade(site, order));
            testbed.map(Testbed::confirm).transpose()?;
            let result = conclude(site, graded, agent_run)?;
            save(site, &result)?;
            if keep == Keep::None || (keep == Keep::Failed && result.status == Status::Passed) {
                for name in [WORKSPACE, SESSION, BASELINE] {
                    // Moving a folder takes leave to write in it, which the agent may have taken away.
                    optional(
                        site.root
                            .enter(name.as_ref())
                            .and_then(|_| site.root.rename(name, site.scratch, name)),
                    )?;
                }
            }
            Ok(result)
        })
    }

    /// An attempt by `nop` or `oracle` that is never published.
    pub fn rehearse(
        &self,
        stock: &Stock,
        is_oracle: bool,
        uid: Option<u32>,
    ) -> Result<Rehearsal, Halt> {
        let player = Player::built_in(self.project, is_oracle);
        let order = Order { stock, player: &player, prompt: None, uid, listener: None };
        self.with_slot(|_, slot| {
            let identity = Identity {
                run_id: RunId::generate(),
                cell_id: stock.stem.clone(),
                repetition: 1,
                attempt: 1,
            };
            let record = Prepared::new(
                identity,
                stock,
                Some(&player.agent.id),
                slot.path().to_owned(),
                None,
            );
            workspace::seed(Some(stock), slot, false, &self.monitor)?;
            self.visit(&record, order, |site| {
                let graded =
                    self.play(site, order, &mut None).and_then(|()| grade::grade(site, Vec::new()));
                let doubt = graded.as_ref().ok().and_then(|graded| graded.doubt.clone());
                let fault = doubt
                    .filter(|doubt| is_oracle || !doubt.needs_solution)
                    .map(|doubt| doubt.message);
                Ok((conclude(site, graded, None)?, fault))
            })
        })
    }

    /// Opens an attempt for work, which nobody else may be doing.
    pub fn visit<T>(
        &self,
        record: &Prepared,
        order: Order<'_>,
        work: impl FnOnce(&Site<'_>) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let root = Dir::open(&record.attempt_root)?;
        if !root.try_lock()? {
            return Err(Halt::InUse(record.attempt_root.clone()));
        }
        let for_setup = order.stock.task.setup.iter().flat_map(|setup| &setup.env);
        let for_setup = self.arena.passed_on(for_setup.map(String::as_str));
        let secrets = Secrets::new(order.player.variables.iter().chain(&for_setup));
        let lower = record.overlay.then(|| self.lower(order)).transpose()?;
        self.with_slot(|_, scratch| {
            work(&Site {
                arena: &self.arena,
                stock: order.stock,
                record,
                root: &root,
                scratch,
                lower,
                uid: order.uid,
                journal: Journal::open(&record.attempt_root, secrets, order.listener)?.into(),
                gaps: Default::default(),
                folders_made: Default::default(),
                monitor: &self.monitor,
            })
        })
    }

    /// The verified copy that overlays share. Each uid has its own, as it must own the files.
    fn lower(&self, Order { stock, uid, .. }: Order<'_>) -> Result<PathBuf, Halt> {
        let name = uid.map_or(stock.stem.to_string(), |uid| format!("{}.{uid}", stock.stem));
        self.lowers.get(name, || {
            let slot = self.stage.new_slot(self.slots.fetch_add(1, Ordering::Relaxed))?;
            let folder = slot.subfolder(WORKSPACE)?;
            stock.workspace().copy(&folder, false, &self.monitor)?;
            if stock.task.git {
                Repository::at(folder.path().to_owned()).commit_fresh()?;
            }
            uid.map(|uid| Account::borrowed(uid).take_over(folder.path())).transpose()?;
            Ok(folder.path().to_owned())
        })
    }

    /// Moves the shared copies into the run's folder, beside the layers that were kept over them. Any that
    /// cannot be moved goes with the stage: `exec` and `grade` make their own.
    pub fn keep_lowers(&self, run: &std::path::Path) {
        for (name, lower) in self.lowers.known() {
            let base = run.join("base");
            let _ = std::fs::create_dir_all(&base)
                .and_then(|()| std::fs::rename(lower, base.join(name)));
        }
    }

    fn play(
        &self,
        site: &Site<'_>,
        order: Order<'_>,
        run: &mut Option<AgentRun>,
    ) -> Result<(), Halt> {
        site.phase("setup", || {
            make_ready(site, false).and_then(|()| order.player.equip(site, order.prompt))
        })?;
        site.phase("agent", || order.player.play(site, run.insert(AgentRun::default())))
    }

    pub fn grade(&self, site: &Site<'_>, order: Order<'_>) -> Result<Graded, Halt> {
        site.phase("grade", || {
            let graded = grade::grade(site, order.player.skill_paths())?;
            if graded.doubt.is_some()
                && let (_, Some(fault)) = self.control(order)?
            {
                return Err(Halt::fault(Cause::BrokenTask, fault));
            }
            Ok(graded)
        })
    }

    /// What the task comes to with its own solution, or without one, as it starts.
    fn control(&self, Order { stock, uid, .. }: Order<'_>) -> Result<Rehearsal, Halt> {
        self.controls.get(stock.name.clone(), || {
            match self.rehearse(stock, has_solution(stock), uid)? {
                (AttemptResult { error: Some(fault), .. }, _)
                    if fault.cause.is_worth_retrying() =>
                {
                    Err(Halt::Fault(fault))
                }
                rehearsal => Ok(rehearsal),
            }
        })
    }

    /// A task with `needs` counts only where its solution shows that this machine has them.
    pub fn check_needs(&self, order: Order<'_>) -> Result<(), Halt> {
        let stock = order.stock;
        if stock.task.needs.is_empty() {
            return Ok(());
        }
        match has_solution(stock)
            .then(|| self.control(order))
            .transpose()?
            .map(|(result, _)| result)
        {
            Some(result) if result.status == Status::Passed => Ok(()),
            Some(AttemptResult { error: Some(fault), .. }) if fault.cause == Cause::Unsupported => {
                Err(Halt::Fault(fault))
            }
            _ => Err(Halt::fault(Cause::Unsupported, unmet_needs(stock))),
        }
    }
}

pub(super) fn has_solution(stock: &Stock) -> bool {
    stock.part(Part::Solution).is_some() || stock.task.solve.is_some()
}

pub(super) fn unmet_needs(stock: &Stock) -> String {
    let why = if has_solution(stock) {
        "its solution does not pass here"
    } else {
        "it has no solution to try"
    };
    let needs = stock.task.needs.join("; ");
    format!(
        "{why}, and it needs what testbay does not build: {needs}. Install that, or do it in the task's `setup`"
    )
}
