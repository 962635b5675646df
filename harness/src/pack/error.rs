//! What can go wrong between a pack's source and its tasks.

use std::path::PathBuf;

use serde_json::json;

use super::Review;
use crate::error::{Details, Failure, Kind};
use crate::fs::{IoError, StoredError};
use crate::git::GitError;
use crate::import::ImportError;
use crate::manifest::ManifestError;
use crate::progress::Interrupted;
use crate::tree::{Checksum, TreeError};
use crate::workspace::WorkspaceError;

/// A pack could not be installed, found or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's fields are those of its message")]
pub enum PackError {
    /// What was asked for does not exist, or cannot be done.
    #[error("{0}")]
    Request(String),
    /// A path holds no suite.
    #[error("{0}")]
    NoSuite(String),
    /// The repository cannot be a pack.
    #[error("the pack is refused: {0}")]
    Refused(String),
    /// An installed version is missing or changed.
    #[error("{} {problem}; run `testbay pack update {name}` to restore it", path.display())]
    #[non_exhaustive]
    Damaged { name: String, path: PathBuf, problem: &'static str },
    /// The lock does not name an installed version.
    #[error("{0}")]
    NotPinned(String),
    /// This pack was updated during its review.
    #[error(
        "pack `{0}` changed while it was being reviewed, so nothing was approved; run the command again"
    )]
    ChangedMeanwhile(String),
    /// A pack is not the one that was expected.
    #[error(
        "pack `{name}` has the identity {found}, which is not the expected one; review it again"
    )]
    #[non_exhaustive]
    UnexpectedIdentity { name: String, found: Checksum },
    /// The user has not approved this review.
    #[error(
        "nothing in pack `{}` runs until you approve its commands; run this on a terminal, or read the review and pass `--yes --expect-identity {}`",
        .0.name, .0.identity
    )]
    ConsentNeeded(Box<Review>),
    /// A pack in a foreign format could not be converted.
    #[error(transparent)]
    Import(#[from] ImportError),
    /// Tasks could not be read, verified or copied.
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
}

impl Failure for PackError {
    fn kind(&self) -> Kind {
        match self {
            Self::Request(_) => Kind::Usage,
            Self::NoSuite(_) => Kind::NoInput,
            Self::Refused(_) => Kind::Pack,
            Self::Damaged { .. } => Kind::ChecksumMismatch,
            Self::NotPinned(_) => Kind::NotPinned,
            Self::ChangedMeanwhile(_) | Self::UnexpectedIdentity { .. } => Kind::IdentityMismatch,
            Self::ConsentNeeded(_) => Kind::ConsentRequired,
            Self::Import(error) => error.kind(),
            Self::Workspace(error) => error.kind(),
        }
    }

    fn details(&self) -> Details {
        match self {
            Self::ConsentNeeded(review) => {
                Details::from_iter([("review".to_owned(), json!(review))])
            }
            Self::Workspace(error) => error.details(),
            _ => Details::new(),
        }
    }
}

crate::error::convert!(PackError::Workspace: IoError, StoredError, ManifestError, GitError, TreeError, Interrupted);
