//! Comparing what is on disk with the lock, without changing either.

use serde::Serialize;
use testbay_base::error::{Error, Kind};
use testbay_base::fs::{Dir, FileType};
use testbay_base::progress::Monitor;
use testbay_base::tree::{Change, ChangeKind, Checksum, Snapshot};

use super::pin::{PartChanges, differences, fingerprint, select};
use super::record::WORKSPACE;
use super::sources::{Part, Revisions, Sources};
use super::{Mismatch, Prepared, TaskSet, portability};
use crate::manifest::Project;
use crate::manifest::lock::Lock;
use crate::model::Id;

/// A task, or an attempt at one, that matches the lock.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Verified {
    pub id: Id,
    pub workspace_checksum: Checksum,
    pub files: usize,
}

/// Re-hashes the sources of the named tasks, or of all: assets, prompt, solution and checks.
pub fn verify_sources(
    project: &Project,
    tasks: &[String],
    monitor: &Monitor,
) -> Result<Vec<Verified>, Error> {
    let selected = select(project, tasks)?;
    let lock = Lock::read(&project.lock_path())?;
    let sources = Sources::open(project, monitor)?;
    let (mut verified, mut mismatches) = (Vec::new(), super::Mismatches::default());
    for task in selected {
        let locked = lock.tasks.get(&task.id).map(|pinned| pinned.revisions.as_slice());
        let (now, layouts) = fingerprint(
            &sources,
            task,
            &mut Revisions::locked(locked.unwrap_or_default()),
            monitor,
        )?;
        let not_pinned = || super::not_pinned(&task.id);
        let pinned = lock.tasks.get(&task.id).ok_or_else(not_pinned)?;
        let workspace = pinned.trees.get(&Part::Workspace.to_string()).ok_or_else(not_pinned)?;
        for PartChanges { part, changes } in differences(pinned, &now) {
            let layout = layouts.iter().find(|(own, _)| own.to_string() == part);
            let cause = layout.zip(pinned.trees.get(&part)).and_then(|((_, layout), tree)| {
                portability::explain(&changes, layout, tree.files(), &sources.root)
            });
            mismatches.0.push(Mismatch { task: Some(task.id.clone()), part, changes, cause });
        }
        mismatches.add(crate::skill::declared::skills_of_task(
            &sources,
            task,
            Some(&lock),
            monitor,
        ))?;
        let files = now.trees.values().map(|tree| tree.files().len()).sum();
        verified.push(Verified {
            id: task.id.clone(),
            workspace_checksum: workspace.checksum(),
            files,
        });
    }
    for agent in project.agents.iter().filter(|_| tasks.is_empty()) {
        mismatches.add(crate::skill::skills_of(project, agent, monitor))?;
    }
    mismatches.require_none().map(|()| verified)
}

/// Re-hashes one attempt's workspace. `tasks` must hold its task.
pub fn verify_attempt(
    tasks: &TaskSet,
    record: &Prepared,
    monitor: &Monitor,
) -> Result<Verified, Error> {
    let task = tasks.task_of(record)?;
    let (pinned, root) = (task.workspace(), Dir::open(&record.attempt_root)?);
    let changes = match root.file_type(WORKSPACE)? {
        Some(FileType::Directory) => {
            Snapshot::take(&root.child(WORKSPACE)?, monitor)?.changes_from(pinned.tree())
        }
        Some(_) => vec![Change::new(".", ChangeKind::Changed)],
        None => vec![Change::new(".", ChangeKind::Removed)],
    };
    if changes.is_empty() {
        let files = pinned.tree().len();
        return Ok(Verified {
            id: record.task.clone(),
            workspace_checksum: pinned.checksum(),
            files,
        });
    }
    let mismatch = Mismatch {
        task: Some(record.task.clone()),
        part: Part::Workspace.to_string(),
        changes,
        cause: None,
    };
    let (attempt, changes) =
        (record.attempt_root.display(), super::mismatch::indented(&mismatch.changes));
    let message = format!(
        "the workspace of {attempt} differs from testbay.lock:\n{changes}Run `testbay prepare` for a fresh one."
    );
    Err(Error::new(Kind::ChecksumMismatch, message).with("mismatches", [mismatch]))
}
