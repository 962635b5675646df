//! Exit statuses, and the one error type that commands end with.

use std::process::ExitCode;

use serde_json::{Map, Value};
use testbay_harness::error::{Class, Failure, Kind};
use testbay_harness::workspace::WorkspaceError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Exit(pub u8);

impl Exit {
    pub const SUCCESS: Self = Self(0);
    /// A check said no.
    pub const REFUSED: Self = Self(1);
    pub const INVALID: Self = Self(2);
    pub const MACHINE: Self = Self(3);
    /// A failure of our own, in a command that otherwise gives its child's status.
    pub const INSTEAD_OF_CHILD: Self = Self(125);
    pub const NOT_EXECUTABLE: Self = Self(126);
    pub const NO_PROGRAM: Self = Self(127);
    pub const INTERRUPTED: Self = Self(130);

    pub fn check(passed: bool) -> Self {
        if passed { Self::SUCCESS } else { Self::REFUSED }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit.0)
    }
}

pub(crate) type Outcome = Result<Exit, Error>;

#[derive(Debug)]
pub(crate) struct Error {
    pub kind: Kind,
    pub message: String,
    pub exit: Exit,
    /// More fields for the JSON form.
    pub details: Map<String, Value>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        let exit = match kind.class() {
            Class::Refused => Exit::REFUSED,
            Class::Invalid => Exit::INVALID,
            Class::Interrupted => Exit::INTERRUPTED,
            _ => Exit::MACHINE,
        };
        Self { kind, message: message.into(), exit, details: Map::new() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Kind::Usage, message)
    }

    pub fn instead_of_child(self) -> Self {
        Self { exit: Exit::INSTEAD_OF_CHILD, ..self }
    }

    /// Keeps the paths that differ from the lock as data, beside the message.
    pub fn with_mismatches(error: WorkspaceError) -> Self {
        let mismatches =
            (!error.mismatches().is_empty()).then(|| serde_json::json!(error.mismatches()));
        let details =
            mismatches.map(|value| ("mismatches".to_owned(), value)).into_iter().collect();
        Self { details, ..Self::from(error) }
    }
}

impl<F: Failure> From<F> for Error {
    fn from(failure: F) -> Self {
        Self::new(failure.kind(), failure.to_string())
    }
}
