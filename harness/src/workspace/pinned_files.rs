//! Handing out one pinned tree. Every copy is hashed as it is made.

use std::sync::Arc;

use super::{Mismatch, WorkspaceError};
use crate::fs::Dir;
use crate::manifest::Id;
use crate::manifest::lock::PinnedTree;
use crate::progress::Monitor;
use crate::tree::{Checksum, Destination, Layout, Snapshot, Tree};

/// One pinned tree, and where its files are.
#[derive(Debug)]
pub(crate) struct PinnedFiles {
    pub(super) root: Arc<Dir>,
    pub layout: Layout,
    pinned: PinnedTree,
    task: Option<Id>,
    part: String,
    /// Whether its files are a private copy that was hashed as it was made.
    pub(super) is_verified: bool,
}

impl PinnedFiles {
    pub(super) fn new(
        root: &Arc<Dir>,
        layout: Layout,
        pinned: PinnedTree,
        task: Option<&Id>,
        part: String,
    ) -> Self {
        Self {
            root: Arc::clone(root),
            layout,
            pinned,
            task: task.cloned(),
            part,
            is_verified: false,
        }
    }

    pub fn tree(&self) -> &Tree {
        self.pinned.files()
    }

    pub fn checksum(&self) -> Checksum {
        self.pinned.checksum()
    }

    /// Hashes the sources, and fails if they are not what was pinned.
    pub fn verify(&self, monitor: &Monitor) -> Result<(), WorkspaceError> {
        self.expect(self.tree(), &self.layout.digest(&self.root, monitor)?)
    }

    /// Writes the files into a folder that has none of them, and fails if they were not the pinned ones.
    pub fn copy(&self, into: &Dir, durable: bool, monitor: &Monitor) -> Result<(), WorkspaceError> {
        let written = self.layout.copy(&self.root, &Destination::new(into, durable)?, monitor)?;
        self.expect(self.tree(), &written)?;
        if durable {
            self.require_unchanged(
                Snapshot::take(into, &monitor.silent())?.changes_from(self.tree()),
            )?;
        }
        Ok(())
    }

    /// Like [`PinnedFiles::copy`], for only the files that `wanted` picks.
    pub fn copy_some(
        &self,
        into: &Dir,
        wanted: impl Fn(&str) -> bool,
        monitor: &Monitor,
    ) -> Result<(), WorkspaceError> {
        let layout = self.layout.subset(&wanted);
        let written = layout.copy(&self.root, &Destination::new(into, false)?, monitor)?;
        self.expect(&self.tree().subset(&wanted), &written)
    }

    /// Puts the files in place of whatever is at their paths. No symlink there is followed.
    pub fn copy_over(&self, folder: &Dir, monitor: &Monitor) -> Result<(), WorkspaceError> {
        self.layout.remove_conflicts(folder)?;
        self.copy(folder, false, monitor)
    }

    fn expect(&self, pinned: &Tree, found: &Tree) -> Result<(), WorkspaceError> {
        self.require_unchanged(pinned.changes_to(found))
    }

    fn require_unchanged(&self, changes: Vec<crate::tree::Change>) -> Result<(), WorkspaceError> {
        if changes.is_empty() {
            return Ok(());
        }
        let (task, part) = (self.task.clone(), self.part.clone());
        Err(WorkspaceError::Mismatch(vec![Mismatch { task, part, changes }]))
    }
}
