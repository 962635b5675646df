//! The transaction: plan, stage, verify, publish.

use std::path::PathBuf;

use rayon::prelude::*;
use serde::Serialize;

use super::output::Output;
use super::plan::{Plan, Request};
use super::record::{RECORD, SESSION, WORKSPACE};
use super::sources::Part;
use super::stage::Stage;
use super::verify::pinned_workspace;
use super::{Mismatch, Prepared, RunId, WorkspaceError};
use crate::fs::{Dir, stored};
use crate::manifest::{Id, Project};
use crate::progress::Monitor;
use crate::tree::{Destination, Snapshot};

/// The attempts that one call published.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PreparedRun {
    /// Their run.
    pub run_id: RunId,
    /// That run's folder.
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
    request: &Request,
    monitor: &Monitor,
) -> Result<PreparedRun, WorkspaceError> {
    let plan = Plan::new(project, request, monitor)?;
    let output = Output::create(project, &plan.sources.root)?;
    let stage = Stage::create(&output)?;

    let files = plan.attempts.iter().map(|(_, cell)| plan.layouts[&cell.task].entry_count());
    monitor.start("copying", files.sum());
    plan.attempts.par_iter().enumerate().try_for_each(|(index, (_, cell))| {
        seed(&plan, &cell.task, &stage.new_slot(index)?, monitor)
    })?;
    let provenance = plan.testbed.as_ref().map(|testbed| testbed.confirm()).transpose()?;

    let mut attempts = Vec::new();
    for (index, (identity, cell)) in plan.attempts.iter().enumerate() {
        let checksum = pinned_workspace(&plan.lock, &cell.task)?.1.checksum();
        let root = output.attempt_root(identity);
        let record = Prepared::new(identity.clone(), cell, root, checksum, provenance.clone());
        let slot = stage.slot(index)?;
        let file = slot.write_new(RECORD, &stored::encode(&record.attempt_root, &record)?)?;
        if plan.durable {
            slot.attempt("sync", RECORD.as_ref(), || file.sync_all())?;
            slot.sync()?;
        }
        attempts.push(record);
    }

    // The last moment to stop: past it, Ctrl-C would leave a part of the matrix.
    monitor.check()?;
    for (index, record) in attempts.iter().enumerate() {
        stage.publish(index, &record.identity, plan.durable)?;
    }
    let run_dir = output.dir().path().join(plan.run_id.as_str());
    Ok(PreparedRun { run_id: plan.run_id.clone(), run_dir, attempts })
}

/// Fills one private folder with a verified workspace and an empty session folder.
fn seed(plan: &Plan<'_>, task: &Id, slot: &Dir, monitor: &Monitor) -> Result<(), WorkspaceError> {
    slot.make_dir(SESSION, 0o700)?;
    slot.make_dir(WORKSPACE, 0o755)?;
    let workspace = slot.child(WORKSPACE)?;
    let destination = Destination::new(&workspace, plan.durable)?;
    let written = plan.layouts[task].copy(&plan.sources.root, &destination, monitor)?;

    let pinned = pinned_workspace(&plan.lock, task)?.1.files();
    let mut changes = pinned.changes_to(&written);
    if changes.is_empty() && plan.durable {
        changes = Snapshot::take(&workspace, &monitor.silent())?.changes_from(pinned);
    }
    if changes.is_empty() {
        return Ok(());
    }
    let part = Part::Workspace.to_string();
    Err(WorkspaceError::Mismatch(vec![Mismatch { task: task.clone(), part, changes }]))
}
