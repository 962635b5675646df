//! The errors that stop `check`.

use crate::error::{Failure, Kind};
use crate::fs::IoError;
use crate::lint::LintError;
use crate::progress::Interrupted;
use crate::sandbox::SandboxError;

/// The guards could not be run. A guard that fails is not an error, but a [`Verdict`](super::Verdict).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GuardError {
    /// The guards could not be looked for.
    #[error(transparent)]
    Lint(#[from] LintError),
    /// The sandbox failed.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] IoError),
    /// The work was cancelled.
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

impl Failure for GuardError {
    fn kind(&self) -> Kind {
        match self {
            Self::Lint(error) => error.kind(),
            Self::Sandbox(error) => error.kind(),
            Self::Io(error) => error.kind(),
            Self::Interrupted(_) => Kind::Interrupted,
        }
    }
}
