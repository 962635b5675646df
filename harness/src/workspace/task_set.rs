//! The tasks that a command works on.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use super::pin::{fingerprint, select};
use super::sources::{Revisions, Sources};
use super::{Stock, WorkspaceError};
use crate::manifest::Project;
use crate::manifest::lock::{Lock, PinnedTask, PinnedTree};
use crate::progress::Monitor;
use crate::tree::Tree;

/// Tasks that are ready to be prepared or run.
#[derive(Debug, Default)]
pub struct TaskSet {
    pub(crate) stocks: Vec<Stock>,
    /// The private copies that tasks come from, which are removed along with the set.
    pub(crate) held: Vec<Arc<dyn Any + Send + Sync>>,
    /// The folders that those copies were made from.
    pub(crate) hidden: Vec<std::path::PathBuf>,
}

impl TaskSet {
    /// The project's own tasks with these ids, or all of them, as `testbay.lock` pins them.
    pub fn open(
        project: &Project,
        ids: &[String],
        monitor: &Monitor,
    ) -> Result<Self, WorkspaceError> {
        let tasks = select(project, ids)?;
        let mut lock = Lock::read(&project.lock_path())?;
        let sources = Sources::open(project, monitor)?;
        // All are listed first, so that a task that cannot be pinned is not answered with "pin it".
        let mut listed = Vec::new();
        for task in tasks {
            let pinned = lock.tasks.remove(&task.id);
            let locked = pinned.as_ref().map(|pinned| pinned.revisions.as_slice());
            let mut revisions = Revisions::locked(locked.unwrap_or_default());
            listed.push((task, sources.layouts(task, &mut revisions)?, pinned));
        }
        let stocks = listed.into_iter().map(|(task, layouts, pinned)| {
            let pinned = pinned.ok_or_else(|| WorkspaceError::NotPinned(task.id.clone()))?;
            Ok(Stock::new(&sources, task, layouts, pinned))
        });
        Ok(Self { stocks: stocks.collect::<Result<_, WorkspaceError>>()?, ..Self::default() })
    }

    /// Like [`TaskSet::open`], but the files as they are now stand in for the lock.
    pub(crate) fn as_found(
        project: &Project,
        ids: &[String],
        monitor: &Monitor,
    ) -> Result<Self, WorkspaceError> {
        let sources = Sources::open(project, monitor)?;
        let mut set = Self::default();
        for task in select(project, ids)? {
            let (pinned, layouts) = fingerprint(&sources, task, &mut Revisions::latest(), monitor)?;
            set.stocks.push(Stock::new(&sources, task, layouts, pinned));
        }
        Ok(set)
    }

    /// Every task of a project whose files are private and known to be `tree`. No content is read.
    pub(crate) fn in_verified(
        project: &Project,
        tree: &Tree,
        monitor: &Monitor,
    ) -> Result<Self, WorkspaceError> {
        let (sources, mut set) = (Sources::open(project, monitor)?, Self::default());
        for task in &project.manifest().tasks {
            let layouts = sources.layouts(task, &mut Revisions::default())?;
            let trees = layouts
                .iter()
                .map(|(part, layout)| (part.to_string(), PinnedTree::new(layout.within(tree))));
            let pinned = PinnedTask { trees: trees.collect(), revisions: Vec::new() };
            let mut stock = Stock::new(&sources, task, layouts, pinned);
            stock.parts.values_mut().for_each(|bundle| bundle.is_verified = true);
            set.stocks.push(stock);
        }
        Ok(set)
    }

    /// The task that an attempt is at.
    pub(crate) fn stock_of(&self, attempt: &super::Prepared) -> Result<&Stock, WorkspaceError> {
        let is_its = |stock: &&Stock| {
            stock.task.id == attempt.task && stock.reference == attempt.task_reference
        };
        self.stocks.iter().find(is_its).ok_or_else(|| {
            let (root, task) = (attempt.attempt_root.display(), &attempt.task);
            WorkspaceError::Request(format!(
                "{root} is an attempt at `{task}`, which the manifest no longer has; restore it"
            ))
        })
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.stocks.extend(other.stocks);
        self.held.extend(other.held);
        self.hidden.extend(other.hidden);
    }

    /// What each task is called in a run.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.stocks.iter().map(|stock| stock.name.as_str())
    }

    /// Hashes every part of every task against the lock.
    pub(crate) fn verify(&self, monitor: &Monitor) -> Result<(), WorkspaceError> {
        let bundles = || {
            self.stocks
                .iter()
                .flat_map(|stock| stock.parts.values())
                .filter(|bundle| !bundle.is_verified)
        };
        monitor.start("verifying", bundles().map(|bundle| bundle.tree().len()).sum());
        let mut mismatches = Vec::new();
        for bundle in bundles() {
            match bundle.verify(monitor) {
                Err(WorkspaceError::Mismatch(found)) => mismatches.extend(found),
                other => other?,
            }
        }
        if mismatches.is_empty() { Ok(()) } else { Err(WorkspaceError::Mismatch(mismatches)) }
    }

    /// The folders that the tasks' files are in.
    pub(crate) fn roots(&self) -> impl Iterator<Item = &Path> {
        self.stocks
            .iter()
            .map(|stock| stock.workspace().root.path())
            .chain(self.hidden.iter().map(|path| path.as_path()))
    }
}
