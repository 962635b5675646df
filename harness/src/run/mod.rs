//! Planning and scheduling a run of every task with every agent, doing one step of an attempt by hand,
//! and validating tasks.
//!
//! ```
//! use testbay_harness::attempt::Status;
//! use testbay_harness::manifest::Project;
//! use testbay_harness::progress::Monitor;
//! use testbay_harness::run::{self, Options};
//! use testbay_harness::workspace::TaskSet;
//!
//! # let folder = tempfile::tempdir()?;
//! # let task = "[[task]]\nid = 'a'\nsolve = 'touch done'\ncheck = [{ command = 'test -e done' }]";
//! # std::fs::write(folder.path().join("testbay.toml"), task)?;
//! let (project, monitor) = (Project::discover(&folder)?, Monitor::default());
//! # testbay_harness::workspace::pin(&project, &[], &monitor)?;
//! let tasks = TaskSet::open(&project, &[], &monitor)?;
//!
//! let mut options = Options::default();
//! options.agents = vec!["oracle".to_owned()];
//! # options.confinement.backend = Some(testbay_harness::sandbox::Backend::None);
//! let finished = run::run(&project, &tasks, &options, &|_| {}, &monitor)?;
//! assert_eq!(finished.trials[0].status, Status::Passed);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arms;
mod budget;
mod dispatch;
mod finished;
mod judge;
mod leak;
mod manual;
mod merge;
mod options;
mod plan;
mod preflight;
mod queue;
mod record;
mod regrade;
mod repetitions;
mod reuse;
mod schedule;
mod shard;
mod stored;
mod stored_attempts;
mod trial;
mod validate;
mod workers;

use std::path::PathBuf;

pub use crate::agent::{PresetStatus, Variant};
pub use arms::{PlannedCell, agent_ids};
pub use budget::DEFAULT_BUDGET_USD;
pub use finished::{Finished, Stop, Trial};
pub(crate) use manual::open_attempt;
pub use manual::{exec, grade, set_up};
pub use merge::{MergeOptions, merge};
pub use options::{Keep, Options};
pub use plan::planned_cells;
pub use record::{AgentEntry, RunRecord, TaskEntry};
pub use regrade::{KeptResult, RegradeOptions, Regraded, regrade};
pub use schedule::{Progress, run, run_until};
pub use shard::Shard;
pub use stored::StoredRun;
pub use validate::{Step, ValidateOptions, Validation, validate};

use crate::attempt::AttemptError;
use crate::error::{Failure, Kind};
use crate::fs::{IoError, StoredError};
use crate::manifest::ManifestError;
use crate::progress::Interrupted;
use crate::sandbox::SandboxError;
use crate::workspace::{RunId, WorkspaceError};

/// Work on a run could not begin, or could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's fields are those of its message")]
pub enum RunError {
    /// What was asked for does not exist, or cannot be done.
    #[error("{0}")]
    Request(String),
    /// A run cannot be resumed, as its inputs have changed.
    #[error("{run} cannot be resumed, because these changed since it began: {}; restore them, or start a new run", changed.join(", "))]
    #[non_exhaustive]
    Changed { run: RunId, changed: Vec<String> },
    /// Another process is at work on this run or attempt.
    #[error("another testbay is at work on {}; wait for it to end", .0.display())]
    InUse(PathBuf),
    /// An attempt could not be set up or graded.
    #[error("{0}")]
    Attempt(String),
    /// The shards do not make one run.
    #[error("{0}")]
    Merge(String),
    /// Tasks could not be read, verified or copied.
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    /// The sandbox failed.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

impl Failure for RunError {
    fn details(&self) -> crate::error::Details {
        if let Self::Workspace(error) = self { error.details() } else { Default::default() }
    }

    fn kind(&self) -> Kind {
        match self {
            Self::Request(_) => Kind::Usage,
            Self::Changed { .. } => Kind::InputsChanged,
            Self::Merge(_) => Kind::Shards,
            Self::InUse(_) => Kind::InUse,
            Self::Attempt(_) => Kind::Attempt,
            Self::Workspace(error) => error.kind(),
            Self::Sandbox(error) => error.kind(),
        }
    }
}

impl From<AttemptError> for RunError {
    fn from(error: AttemptError) -> Self {
        match error {
            AttemptError::Fault(fault) => Self::Attempt(fault.message),
            AttemptError::InUse(path) => Self::InUse(path),
            AttemptError::Workspace(error) => error.into(),
            AttemptError::Sandbox(error) => error.into(),
        }
    }
}

crate::error::convert!(RunError::Workspace: IoError, StoredError, ManifestError, Interrupted, crate::tree::TreeError);
