//! What can go wrong between a manifest and a published attempt.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use crate::error::{Failure, Kind};
use crate::fs::{IoError, StoredError};
use crate::git::GitError;
use crate::manifest::{Id, ManifestError};
use crate::progress::Interrupted;
use crate::text::{Complaint, printable};
use crate::tree::{Change, TreeError};

/// Pinning, preparing, verifying or cleaning failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's fields are those of its message")]
pub enum WorkspaceError {
    /// What was asked for does not exist, or cannot be done.
    #[error("{0}")]
    Request(String),
    /// An asset, a skill or a script cannot be used.
    #[error("{0}")]
    Source(Complaint),
    /// Two assets claim one path.
    #[error("{0}")]
    Collision(Complaint),
    /// The testbed is not a usable checkout.
    #[error("{0}")]
    Testbed(Complaint),
    /// The place to write to is taken or unsafe.
    #[error("cannot use {}: {reason}", path.display())]
    #[non_exhaustive]
    Destination { path: PathBuf, reason: String },
    /// The lock has no entry for this task.
    #[error("task `{0}` is not in testbay.lock; run `testbay pin` and commit the lock")]
    NotPinned(Id),
    /// Sources differ from the lock.
    #[error("{}", with_advice(.0))]
    Mismatch(Vec<Mismatch>),
    /// An attempt's workspace differs from the lock.
    #[error(
        "the workspace of {} differs from testbay.lock:\n{}Run `testbay prepare` for a fresh one.",
        attempt.display(),
        indented(&mismatch.changes)
    )]
    #[non_exhaustive]
    Altered { attempt: PathBuf, mismatch: Mismatch },
    /// The testbed has uncommitted changes.
    #[error(
        "the testbed {} has uncommitted changes:\n{}Commit, stash or ignore them.",
        path.display(),
        indented(changed.iter().map(|path| printable(path)))
    )]
    #[non_exhaustive]
    DirtyTestbed { path: PathBuf, changed: Vec<String> },
    /// The testbed changed during the call.
    #[error("the testbed {} changed meanwhile ({what}); run again once it is at rest", path.display())]
    #[non_exhaustive]
    TestbedMoved { path: PathBuf, what: &'static str },
    /// The manifest is wrong, or lacks what was named.
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    /// A stored file could not be opened.
    #[error(transparent)]
    Stored(#[from] StoredError),
    /// Files could not be read or written.
    #[error(transparent)]
    Tree(#[from] TreeError),
}

/// One part of a task that is not what the lock says.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Mismatch {
    /// The task; none for a skill.
    pub task: Option<Id>,
    /// `workspace`, `prompt`, `solution`, or `check-1` and so on.
    pub part: String,
    /// Every path that differs.
    pub changes: Vec<Change>,
    /// Why, and what to do, if the cause is not an edit but a conversion of line ends or the like.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Box<str>>,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let owner = self.task.as_ref().map(|task| format!(" of task `{task}`")).unwrap_or_default();
        writeln!(f, "the {}{owner} differs from testbay.lock:", printable(&self.part))?;
        f.write_str(&indented(&self.changes))
    }
}

impl WorkspaceError {
    /// For a folder that was to be new.
    pub(crate) fn occupied(path: &std::path::Path) -> Self {
        let reason =
            "it is not empty, and nothing is ever overwritten; choose a new folder".to_owned();
        Self::Destination { path: path.to_owned(), reason }
    }

    /// The differences from the lock, when that is what went wrong.
    pub fn mismatches(&self) -> &[Mismatch] {
        match self {
            Self::Mismatch(mismatches) => mismatches,
            Self::Altered { mismatch, .. } => std::slice::from_ref(mismatch),
            _ => &[],
        }
    }
}

impl Failure for WorkspaceError {
    fn details(&self) -> crate::error::Details {
        let listed = Some(self.mismatches()).filter(|mismatches| !mismatches.is_empty());
        listed
            .map(|listed| ("mismatches".to_owned(), serde_json::json!(listed)))
            .into_iter()
            .collect()
    }

    fn kind(&self) -> Kind {
        match self {
            Self::Request(_) => Kind::Usage,
            Self::Source(_) => Kind::Source,
            Self::Collision(_) => Kind::Collision,
            Self::Testbed(_) => Kind::Testbed,
            Self::Destination { .. } => Kind::Destination,
            Self::NotPinned(_) => Kind::NotPinned,
            Self::Mismatch(_) | Self::Altered { .. } => Kind::ChecksumMismatch,
            Self::DirtyTestbed { .. } | Self::TestbedMoved { .. } => Kind::DirtyTestbed,
            Self::Manifest(error) => error.kind(),
            Self::Stored(error) => error.kind(),
            Self::Tree(error) => error.kind(),
        }
    }
}

crate::error::convert!(WorkspaceError::Tree: IoError, GitError, Interrupted);

fn with_advice(mismatches: &[Mismatch]) -> String {
    let edited = "If that is intended, run `testbay pin` and commit testbay.lock.";
    let advice: BTreeSet<&str> =
        mismatches.iter().map(|mismatch| mismatch.cause.as_deref().unwrap_or(edited)).collect();
    mismatches.iter().map(ToString::to_string).collect::<String>()
        + &Vec::from_iter(advice).join("\n")
}

fn indented(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items.into_iter().map(|item| format!("  {item}\n")).collect()
}
