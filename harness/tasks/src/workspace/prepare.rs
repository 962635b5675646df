//! The transaction: plan, staging, verify, publish.

use std::path::PathBuf;

use rayon::prelude::*;
use serde::Serialize;
use testbay_base::error::Error;
use testbay_base::fs::{Dir, IoError, stored};
use testbay_base::progress::Monitor;

use super::output::Output;
use super::plan::{Plan, PlannedAttempt, Request};
use super::record::{RECORD, SESSION, WORKSPACE};
use super::staging::StagingDir;
use super::{Prepared, ResolvedTask, RunId, TaskSet};
use crate::manifest::Project;

/// The attempts that one call published.
#[derive(Debug, Clone, Serialize)]
pub struct PreparedRun {
    pub run_id: RunId,
    pub run_dir: PathBuf,
    /// Their records, by cell and then by repetition.
    pub attempts: Vec<Prepared>,
}

/// Seeds fresh attempts.
///
/// Every copy is made in a private folder and verified against the lock before the first one is
/// published. Whatever stops the call, each attempt is whole or absent.
pub fn prepare(
    project: &Project,
    tasks: &TaskSet,
    request: &Request,
    monitor: &Monitor,
) -> Result<PreparedRun, Error> {
    let plan = Plan::new(project, tasks, request)?;
    let staging = StagingDir::create(Output::create(project, &plan.root)?)?;
    let output = staging.output();

    let files = plan.attempts.iter().map(|planned| planned.task.workspace().layout.entry_count());
    monitor.start("copying", files.sum());
    plan.attempts.par_iter().enumerate().try_for_each(|(index, planned)| {
        seed(Some(planned.task), &staging.new_slot(index)?, request.durable, monitor)
    })?;
    let provenance = plan.testbed.as_ref().map(|testbed| testbed.confirm()).transpose()?;

    let mut attempts = Vec::new();
    for (index, PlannedAttempt { identity, task, agent }) in plan.attempts.iter().enumerate() {
        let root = output.attempt_root(identity);
        let record =
            Prepared::new(identity.clone(), task, agent.as_ref(), root, provenance.clone());
        write_record(&record, &staging.slot(index)?, request.durable)?;
        attempts.push(record);
    }

    // This is the last cancellation point: stopping later would publish only part of the matrix.
    monitor.check()?;
    for (index, record) in attempts.iter().enumerate() {
        staging.publish(index, &record.identity, request.durable)?;
    }
    let run_dir = output.dir().path().join(plan.run_id.as_str());
    Ok(PreparedRun { run_id: plan.run_id.clone(), run_dir, attempts })
}

/// Fills one private folder with an empty session folder and a verified workspace, which without
/// `task` is empty too.
pub fn seed(
    task: Option<&ResolvedTask>,
    slot: &Dir,
    durable: bool,
    monitor: &Monitor,
) -> Result<(), Error> {
    slot.make_dir(SESSION, 0o700)?;
    let workspace = slot.subfolder(WORKSPACE)?;
    task.map_or(Ok(()), |task| task.workspace().copy(&workspace, durable, monitor))
}

pub fn write_record(record: &Prepared, slot: &Dir, durable: bool) -> Result<(), IoError> {
    let file = slot.write_new(RECORD, &stored::encode(&record.attempt_root, record)?)?;
    if durable {
        slot.run_operation("sync", RECORD.as_ref(), || file.sync_all())?;
        slot.sync()?;
    }
    Ok(())
}
