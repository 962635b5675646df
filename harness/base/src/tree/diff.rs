//! How one tree differs from another.

use std::fmt;

use serde::Serialize;

use super::{EntryKind, Fingerprint, Tree};
use crate::text::printable;

/// One path that differs between two trees.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    /// The path inside the tree.
    pub path: String,
    pub change: ChangeKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Added,
    Removed,
    /// Its content or its type differs.
    Changed,
    /// Only its executable bit differs.
    #[serde(rename = "re-moded")]
    Remoded,
}

impl Change {
    pub fn new(path: impl Into<String>, change: ChangeKind) -> Self {
        Self { path: path.into(), change }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = match self.change {
            ChangeKind::Added => "added",
            ChangeKind::Removed => "removed",
            ChangeKind::Changed => "changed",
            ChangeKind::Remoded => "re-moded",
        };
        write!(f, "{word:<9} {}", printable(&self.path))
    }
}

impl Tree {
    /// What happened to this tree to make it `newer`, in order of path.
    pub fn changes_to(&self, newer: &Tree) -> Vec<Change> {
        let removed_or_changed = self.iter().filter_map(|(path, before)| {
            Some(Change::new(path, compare(before, newer.get(path))?))
        });
        let added = newer.iter().filter(|(path, _)| self.get(path).is_none());
        let added = added.map(|(path, _)| Change::new(path, ChangeKind::Added));
        let mut changes: Vec<Change> = removed_or_changed.chain(added).collect();
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        changes
    }
}

fn compare(before: Fingerprint, after: Option<Fingerprint>) -> Option<ChangeKind> {
    let Some(after) = after else { return Some(ChangeKind::Removed) };
    let are_files = ![before.kind, after.kind].contains(&EntryKind::Symlink);
    if before == after {
        None
    } else if are_files && before.digest == after.digest {
        Some(ChangeKind::Remoded)
    } else {
        Some(ChangeKind::Changed)
    }
}
