//! Exit statuses, and the one error type that commands end with.

use std::process::ExitCode;

use serde_json::{Map, Value};
use testbay_base::error::{Class, Kind};
use testbay_base::process::Ending;
use testbay_sandbox::SandboxError;

use crate::ui::Ui;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Exit(pub u8);

impl Exit {
    pub const SUCCESS: Self = Self(0);
    /// A check or a gate failed.
    pub const REFUSED: Self = Self(1);
    pub const INVALID: Self = Self(2);
    pub const MACHINE: Self = Self(3);
    pub const CONSENT: Self = Self(4);
    /// testbay itself failed, in a command that otherwise exits with its child's status.
    pub const INSTEAD_OF_CHILD: Self = Self(125);
    pub const NOT_EXECUTABLE: Self = Self(126);
    pub const NO_PROGRAM: Self = Self(127);
    pub const INTERRUPTED: Self = Self(130);

    /// The status to exit with after a child process that used the caller's streams.
    pub fn of_child(ending: Result<Ending, testbay_base::error::Error>, ui: &Ui) -> Outcome {
        let (exit, error) = match ending {
            Ok(Ending::Exited(status)) => return Ok(Self(status)),
            Ok(Ending::OutOfMemory | Ending::TooManyProcesses) => {
                ui.warn("the command was ended at its limit of memory or processes");
                return Ok(Self::INSTEAD_OF_CHILD);
            }
            Ok(_) => return Ok(Self::INSTEAD_OF_CHILD),
            Err(error) => match error.cause() {
                Some(SandboxError::NoProgram(_)) => (Self::NO_PROGRAM, error),
                Some(SandboxError::NotExecutable(_)) => (Self::NOT_EXECUTABLE, error),
                _ => return Err(error.into()),
            },
        };
        Ok(ui.fail(Error { exit, ..error.into() }))
    }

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
            Class::Consent => Exit::CONSENT,
            Class::Interrupted => Exit::INTERRUPTED,
            Class::Machine => Exit::MACHINE,
        };
        Self { kind, message: message.into(), exit, details: Map::new() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Kind::Usage, message)
    }

    pub fn instead_of_child(self) -> Self {
        Self { exit: Exit::INSTEAD_OF_CHILD, ..self }
    }

    /// Adds a field to the JSON form.
    pub fn with(mut self, key: &str, value: impl serde::Serialize) -> Self {
        self.details.insert(key.to_owned(), serde_json::json!(value));
        self
    }
}

impl<E: Into<testbay_base::error::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        Self { details: *error.details, ..Self::new(error.kind, error.message) }
    }
}
