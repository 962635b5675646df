//! How one tree differs from another.

use std::cmp::Ordering;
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

/// The ways in which a path can differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    /// It was not there before.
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
        let (mut old, mut new) = (self.entries.as_slice(), newer.entries.as_slice());
        let mut changes = Vec::new();
        loop {
            let order = match (old.first(), new.first()) {
                (None, None) => return changes,
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (Some(before), Some(after)) => before.0.cmp(&after.0),
            };
            let (path, change) = match order {
                Ordering::Less => (&old[0].0, Some(ChangeKind::Removed)),
                Ordering::Greater => (&new[0].0, Some(ChangeKind::Added)),
                Ordering::Equal => (&old[0].0, compare(&old[0].1, &new[0].1)),
            };
            changes.extend(change.map(|change| Change::new(path.as_str(), change)));
            old = &old[usize::from(order.is_le())..];
            new = &new[usize::from(order.is_ge())..];
        }
    }
}

fn compare(before: &Fingerprint, after: &Fingerprint) -> Option<ChangeKind> {
    if before == after {
        None
    } else if before.digest == after.digest
        && ![before.kind, after.kind].contains(&EntryKind::Symlink)
    {
        Some(ChangeKind::Remoded)
    } else {
        Some(ChangeKind::Changed)
    }
}
