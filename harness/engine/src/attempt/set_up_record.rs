//! `environment.json`: the image and the snapshot that an attempt started from.

use serde::{Deserialize, Serialize};
use testbay_base::fs::stored::{self, Stored};
use testbay_base::fs::{Dir, IoError, StoredError};
use testbay_base::tree::Checksum;

use super::AttemptFolders;

const FILE_NAME: &str = "environment.json";

/// What an attempt was set up on, so that `exec` and `grade` find the same. An attempt on the machine's own tools
/// with no snapshot has none.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct SetUpRecord {
    version: u32,
    pub image: Option<Checksum>,
    /// Why the task's `fallback` stood in for its image.
    pub fallback: Option<String>,
    /// The folder in the run's `base/` that is the attempt's baseline.
    pub snapshot: Option<String>,
    /// Whether processes of the agent's were still running when it was graded.
    #[serde(default)]
    pub had_servers: bool,
}

impl Stored for SetUpRecord {
    const VERSION: u32 = 1;
    const MAX_BYTES: u64 = 1 << 20;
    const REMEDY: &'static str = "run the attempt again";

    fn version(&self) -> u32 {
        self.version
    }
}

impl SetUpRecord {
    pub fn read(attempt: &Dir) -> Result<Self, StoredError> {
        Ok(stored::read(&attempt.path().join(FILE_NAME))?.unwrap_or_default())
    }

    pub fn write(mut self, folders: &AttemptFolders<'_>) -> Result<(), IoError> {
        self.version = Self::VERSION;
        folders.write_atomic(FILE_NAME, &stored::encode(folders.root.path(), &self)?)
    }
}
