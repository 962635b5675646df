//! `ungraded.json`: the record of an agent that has finished, until its attempt has a verdict.

use std::path::Path;

use serde::{Deserialize, Serialize};
use testbay_base::fs::stored::{self, Stored};
use testbay_base::fs::{IoError, StoredError, optional};
use testbay_runs::result::{AgentRun, CHECKPOINT, Work};
use testbay_tasks::workspace::Identity;

use super::AttemptFolders;

/// With it, a resumed run grades the attempt and does not pay for its agent again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    version: u32,
    pub agent_run: AgentRun,
    /// What the agent's sandbox did not enforce.
    pub gaps: Vec<String>,
    pub work: Option<Work>,
    pub reused_from: Option<Identity>,
}

impl Stored for Checkpoint {
    const VERSION: u32 = 1;
    const MAX_BYTES: u64 = 16 << 20;
    const REMEDY: &'static str = "remove it, and the agent will run again";

    fn version(&self) -> u32 {
        self.version
    }
}

impl Checkpoint {
    pub fn new(
        agent_run: AgentRun,
        gaps: Vec<String>,
        work: Option<Work>,
        reused_from: Option<Identity>,
    ) -> Self {
        Self { version: Self::VERSION, agent_run, gaps, work, reused_from }
    }

    pub fn read(attempt: &Path) -> Result<Option<Self>, StoredError> {
        stored::read(&attempt.join(CHECKPOINT))
    }

    pub fn write(&self, folders: &AttemptFolders<'_>) -> Result<(), IoError> {
        folders.write_atomic(CHECKPOINT, &stored::encode(folders.root.path(), self)?)
    }

    pub fn remove(folders: &AttemptFolders<'_>) -> Result<(), IoError> {
        optional(folders.root.remove_file(CHECKPOINT)).map(drop)
    }
}
