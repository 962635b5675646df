//! The errors that stop a whole run of the lint.

use std::path::PathBuf;

use crate::error::{Failure, Kind};
use crate::fs::{IoError, StoredError};
use crate::text::printable;

/// The lint could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's fields are those of its message")]
pub enum LintError {
    /// A path to lint cannot be found.
    #[error("cannot lint {}: {cause}; check the path", printable(&path.to_string_lossy()))]
    #[non_exhaustive]
    NoSuchPath { path: PathBuf, cause: std::io::Error },
    /// The baseline does not exist.
    #[error("there is no baseline at {}; add --update-baseline to write it", .0.display())]
    NoBaseline(PathBuf),
    /// A stored file could not be opened.
    #[error(transparent)]
    Stored(#[from] StoredError),
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] IoError),
}

impl Failure for LintError {
    fn kind(&self) -> Kind {
        match self {
            Self::NoSuchPath { .. } | Self::NoBaseline(_) => Kind::Usage,
            Self::Stored(error) => error.kind(),
            Self::Io(error) => error.kind(),
        }
    }
}
