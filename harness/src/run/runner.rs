//! One attempt's life, from a private folder to `result.json`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::janitor::Janitor;
use super::rehearsal::Rehearsal;
use super::verdict::{conclude, save};
use super::workers::Memo;
use super::{Keep, RunError};
use crate::agent::Player;
use crate::attempt::{
    AgentRun, Arena, AttemptResult, BASELINE, Confinement, Halt, Site, Status, make_ready,
};
use crate::fs::{Dir, optional};
use crate::grade::{self, Graded};
use crate::journal::{Cause, Event, Journal, Secrets};
use crate::manifest::Project;
use crate::progress::Monitor;
use crate::sandbox::{Account, Backend};
use crate::workspace::{
    self, Identity, Output, Prepared, SESSION, Stage, Stock, TaskSet, Testbed, WORKSPACE,
};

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
    pub controls: Memo<Rehearsal>,
    pub lowers: Memo<PathBuf>,
    pub monitor: Monitor,
}

impl<'a> Runner<'a> {
    pub fn new(
        project: &'a Project,
        tasks: &TaskSet,
        confinement: &Confinement,
        monitor: &Monitor,
    ) -> Result<Self, RunError> {
        let arena = Arena::new(project, tasks, confinement)?;
        let output = Output::create(project, &Dir::open(project.root())?)?;
        Stage::sweep(&output);
        let stage = Stage::create(output)?;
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

    pub fn next_slot(&self) -> usize {
        self.slots.fetch_add(1, Ordering::Relaxed)
    }

    /// Lends a private folder, and has whatever is left of it removed.
    pub fn with_slot<T>(
        &self,
        work: impl FnOnce(usize, &Dir) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let index = self.next_slot();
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

    pub fn play(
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
}
