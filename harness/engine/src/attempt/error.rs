//! Why an attempt can end without a verdict, and how a failed command is described.

use testbay_base::error::{Error, Kind};
use testbay_base::fs::{IoError, StoredError};
use testbay_base::git::GitError;
use testbay_base::process::Ending;
use testbay_base::progress::Interrupted;
use testbay_runs::journal::Cause;
use testbay_runs::result::Fault;
use testbay_sandbox::SandboxError;

/// Why a step of an attempt could not finish.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AttemptError {
    /// It concerns this attempt alone, and becomes its `error` result.
    #[error("{}", .0.message)]
    Fault(Fault),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Other(#[from] Error),
}

impl AttemptError {
    pub fn fault(cause: Cause, message: impl Into<String>) -> Self {
        Self::Fault(Fault { cause, message: message.into() })
    }

    /// Adds a command's output to a launch error, because that is where the sandbox prints why it
    /// did not start.
    pub fn with_output(self, output: &str) -> Self {
        match self {
            Self::Sandbox(SandboxError::Launch { backend, said }) if said.is_empty() => {
                SandboxError::Launch { backend, said: last_lines(output).to_owned() }.into()
            }
            other => other,
        }
    }

    /// The fault to store as this attempt's result. An error that every other attempt would meet too
    /// is returned as it is, and ends the run.
    pub fn into_fault(self) -> Result<Fault, Self> {
        let is_transient = match &self {
            Self::Fault(fault) => return Ok(fault.clone()),
            Self::Other(error) => matches!(error.kind, Kind::Io | Kind::Git),
            Self::Sandbox(error) => matches!(
                error,
                SandboxError::Io(_)
                    | SandboxError::Launch { .. }
                    | SandboxError::Unavailable { .. }
            ),
        };
        if is_transient {
            Ok(Fault { cause: Cause::Machine, message: self.to_string() })
        } else {
            Err(self)
        }
    }
}

macro_rules! from_failures {
    ($($failure:ty),*) => {$(
        impl From<$failure> for AttemptError {
            fn from(failure: $failure) -> Self {
                Self::Other(failure.into())
            }
        }
    )*};
}

from_failures!(IoError, StoredError, GitError, Interrupted);

impl From<AttemptError> for Error {
    fn from(error: AttemptError) -> Self {
        match error {
            AttemptError::Fault(fault) => Self::new(Kind::Attempt, fault.message),
            AttemptError::Sandbox(error) => error.into(),
            AttemptError::Other(error) => error,
        }
    }
}

/// How a command failed, as words that follow its name, such as "ran out of time". `None` if it
/// succeeded.
pub(crate) fn describe_failure(ending: Ending) -> Option<String> {
    Some(match ending {
        Ending::Exited(0) => return None,
        Ending::Exited(status) => format!("exited with status {status}"),
        Ending::TimedOut => "ran out of time".to_owned(),
        Ending::OutOfMemory => "went past its memory limit".to_owned(),
        Ending::TooManyProcesses => "went past its process limit".to_owned(),
        Ending::Cancelled => "was interrupted".to_owned(),
    })
}

/// The last whole lines of an output that fit in a message.
pub(crate) fn last_lines(output: &str) -> &str {
    const BYTES: usize = 2000;
    let output = output.trim_end();
    let end = &output[output.ceil_char_boundary(output.len().saturating_sub(BYTES))..];
    match end.split_once('\n') {
        Some((_, whole_lines)) if end.len() < output.len() => whole_lines,
        _ => end,
    }
}
