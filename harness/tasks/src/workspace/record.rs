//! `prepared.json`.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use testbay_base::error::Error;
use testbay_base::fs::stored::{self, Stored};
use testbay_base::tree::Checksum;

use super::{Identity, Provenance, ResolvedTask};
use crate::model::{Id, SetupCachePolicy};

pub const RECORD: &str = "prepared.json";
pub const WORKSPACE: &str = "workspace";
/// The agent's home folder.
pub const SESSION: &str = "session";

/// The record of one published attempt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prepared {
    pub version: u32,
    pub identity: Identity,
    pub task: Id,
    /// Where the task came from, when it is not the project's own: `pack:task`, or a path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_reference: Option<String>,
    /// Whether `workspace_dir` holds only the changes to a shared copy of the task's assets.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overlay: bool,
    /// Whether its commands see its folders at paths that do not name the agent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub neutral_paths: bool,
    /// Whether the user vouched for the task's `needs`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_met: bool,
    pub agent: Option<Id>,
    /// The attempt's folder; absolute, like the two below.
    pub attempt_root: PathBuf,
    /// The verified copy of the task's assets.
    pub workspace_dir: PathBuf,
    /// An empty folder for the agent's own state.
    pub session_dir: PathBuf,
    /// A name that no other session has.
    pub session_id: String,
    /// Whether the session folder started empty.
    pub session_is_fresh: bool,
    /// The tree checksum of the workspace as it was handed out.
    pub workspace_checksum: Checksum,
    /// Whether set-up caches are shared.
    pub setup_cache_policy: SetupCachePolicy,
    /// The state of the testbed, if one is declared.
    pub testbed_provenance: Option<Provenance>,
    /// When the copy was verified: RFC 3339, in UTC.
    pub prepared_at: String,
}

impl Stored for Prepared {
    const VERSION: u32 = 1;
    const MAX_BYTES: u64 = 1 << 20;
    const REMEDY: &'static str = "run `testbay prepare` for a fresh attempt";

    fn version(&self) -> u32 {
        self.version
    }
}

impl Prepared {
    pub fn new(
        identity: Identity,
        task: &ResolvedTask,
        agent: Option<&Id>,
        attempt_root: PathBuf,
        testbed_provenance: Option<Provenance>,
    ) -> Self {
        Self {
            version: Self::VERSION,
            task: task.config.id.clone(),
            task_reference: task.reference.clone(),
            overlay: false,
            // Set-up may store absolute paths, so each attempt must see the same ones.
            neutral_paths: task.has_snapshot() || task.config.has_image(),
            needs_met: false,
            agent: agent.cloned(),
            workspace_dir: attempt_root.join(WORKSPACE),
            session_dir: attempt_root.join(SESSION),
            attempt_root,
            session_id: identity.new_session_id(),
            identity,
            session_is_fresh: true,
            workspace_checksum: task.workspace().checksum(),
            setup_cache_policy: if task.has_snapshot() {
                SetupCachePolicy::Snapshot
            } else {
                SetupCachePolicy::Isolated
            },
            testbed_provenance,
            prepared_at: format!("{:.0}", Timestamp::now()),
        }
    }

    /// Reads the attempt at `path`: its folder, its `workspace` or its `prepared.json`.
    ///
    /// The three paths in the result say where the attempt is now, so a moved run still opens.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let not_an_attempt = || {
            Error::usage(format!(
                "{} is not an attempt; name a folder that holds a {RECORD}, such as \
                 <run>/cells/<cell>/repetition-0001/attempt-000001",
                path.display()
            ))
        };
        let mut root = path.canonicalize().map_err(|_| not_an_attempt())?;
        if root.ends_with(RECORD) || root.ends_with(WORKSPACE) {
            root.pop();
        }
        if !root.is_dir() {
            return Err(not_an_attempt());
        }
        let record: Self = stored::read(&root.join(RECORD))?.ok_or_else(not_an_attempt)?;
        let (workspace_dir, session_dir) = (root.join(WORKSPACE), root.join(SESSION));
        Ok(Self { attempt_root: root, workspace_dir, session_dir, ..record })
    }
}
