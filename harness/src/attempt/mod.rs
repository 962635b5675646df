//! An attempt's result, and what the agent's half of it and the grader's half share: its place on
//! disk, its sandboxes and its set-up.
//!
//! ```
//! use testbay_harness::attempt::AttemptResult;
//!
//! # use testbay_harness::{manifest::Project, progress::Monitor, run, sandbox::Backend, workspace};
//! # let folder = tempfile::tempdir()?;
//! # let task = "[[task]]\nid = 'a'\nsolve = 'touch done'\ncheck = [{ command = 'test -e done' }]";
//! # std::fs::write(folder.path().join("testbay.toml"), task)?;
//! # let (project, monitor) = (Project::load(&folder)?, Monitor::default());
//! # workspace::pin(&project, &[], &monitor)?;
//! # let mut options = run::Options::default();
//! # options.confinement.backend = Some(Backend::None);
//! # let tasks = workspace::TaskSet::open(&project, &[], &monitor)?;
//! # let finished = run::run(&project, &tasks, &options, &|_| {}, &monitor)?;
//! let result = AttemptResult::open(&finished.trials[1].attempt_root)?.ok_or("not graded yet")?;
//! assert_eq!(result.checks[0].reason.as_deref(), Some("exited with status 1"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arena;
mod enclosure;
mod result;
mod setup;
mod site;

pub(crate) use arena::Arena;
pub use arena::Confinement;
pub(crate) use enclosure::{Enclosure, default_limits};
pub(crate) use result::RESULT;
pub use result::{
    AgentRun, AttemptResult, CheckResult, Fault, SandboxUsed, SkillUse, Status, TestCase,
    TestOutcome,
};
pub(crate) use setup::{BASELINE, make_ready};
pub(crate) use site::{PATCH, PROMPT, Site};

use crate::error::{Failure, Kind};
use crate::fs::{IoError, StoredError};
use crate::git::GitError;
use crate::journal::Cause;
use crate::process::Ending;
use crate::progress::Interrupted;
use crate::sandbox::SandboxError;
use crate::tree::TreeError;
use crate::workspace::WorkspaceError;

/// Why an attempt's work ended early.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Halt {
    #[error("{}", .0.message)]
    Fault(Fault),
    #[error("{} is in use", .0.display())]
    InUse(std::path::PathBuf),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

impl Halt {
    pub fn fault(cause: Cause, message: impl Into<String>) -> Self {
        Self::Fault(Fault { cause, message: message.into() })
    }

    /// A sandbox that failed to start has said why in the command's output.
    pub fn with_output(self, output: &str) -> Self {
        match self {
            Self::Sandbox(SandboxError::Launch { backend, said }) if said.is_empty() => {
                SandboxError::Launch { backend, said: excerpt(output).to_owned() }.into()
            }
            other => other,
        }
    }

    /// The fault of this one attempt, or else the error, which every other attempt would meet too.
    pub fn into_fault(self) -> Result<Fault, Self> {
        let is_passing = match &self {
            Self::Fault(fault) => return Ok(fault.clone()),
            Self::InUse(_) => false,
            Self::Workspace(error) => matches!(error.kind(), Kind::Io | Kind::Git),
            Self::Sandbox(error) => matches!(
                error,
                SandboxError::Io(_)
                    | SandboxError::Launch { .. }
                    | SandboxError::Unavailable { .. }
            ),
        };
        if is_passing {
            Ok(Fault { cause: Cause::Machine, message: self.to_string() })
        } else {
            Err(self)
        }
    }
}

crate::error::convert!(Halt::Workspace: IoError, StoredError, GitError, TreeError, Interrupted);

/// What went wrong with a command, to follow its name; `None` if it succeeded.
pub(crate) fn problem(ending: Ending) -> Option<String> {
    Some(match ending {
        Ending::Exited(0) => return None,
        Ending::Exited(status) => format!("exited with status {status}"),
        Ending::TimedOut => "ran out of time".to_owned(),
        Ending::OutOfMemory => "went past its memory limit".to_owned(),
        Ending::TooManyProcesses => "went past its process limit".to_owned(),
        Ending::Cancelled => "was interrupted".to_owned(),
    })
}

/// The last lines of an output, for a message.
pub(crate) fn excerpt(output: &str) -> &str {
    const BYTES: usize = 2000;
    let output = output.trim_end();
    let end = &output[output.ceil_char_boundary(output.len().saturating_sub(BYTES))..];
    end.split_once('\n').filter(|_| end.len() < output.len()).map_or(end, |(_, whole)| whole)
}
