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
#[allow(missing_docs)]
pub enum PackError {
    #[error("{0}")]
    Request(String),
    #[error("the pack is refused: {0}")]
    Refused(String),
    #[error("{} {problem}; run `testbay pack update {name}` to restore it", path.display())]
    Damaged { name: String, path: PathBuf, problem: &'static str },
    #[error("{0}")]
    NotPinned(String),
    #[error(
        "pack `{0}` changed while it was being reviewed, so nothing was approved; run the command again"
    )]
    ChangedMeanwhile(String),
    #[error(
        "pack `{name}` has the identity {found}, which is not the expected one; review it again"
    )]
    UnexpectedIdentity { name: String, found: Checksum },
    #[error(
        "nothing in pack `{}` runs until you approve its commands; run this on a terminal, or read the review and pass `--yes --expect-identity {}`",
        .0.name, .0.identity
    )]
    ConsentNeeded(Box<Review>),
    #[error(transparent)]
    Import(#[from] ImportError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
}

impl Failure for PackError {
    fn kind(&self) -> Kind {
        match self {
            Self::Request(_) => Kind::Usage,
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
