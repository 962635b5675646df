//! The folders of an attempt that is being worked on.

use std::cell::Cell;
use std::path::PathBuf;

use super::AttemptError;
use crate::fs::{Dir, IoError};
use crate::journal::Cause;
use crate::workspace::{SESSION, WORKSPACE};

pub(crate) const PROMPT: &str = "prompt.md";
/// The final reply. It is absent where that is simply all of `logs/agent.stdout`.
pub(crate) const ANSWER: &str = "answer.txt";
pub(crate) const PATCH: &str = "changes.patch";
/// Holds the workspace and the home folder as `setup` left them. The agent's changes are measured
/// from it, and checks get its home folder instead of the agent's.
pub(crate) const BASELINE: &str = "baseline";
/// With less than this free, a command may have failed because the disk is full.
const LOW_DISK_BYTES: u64 = 1 << 20;

pub(crate) struct AttemptFolders<'a> {
    /// The attempt's own folder, which holds `workspace/`, `session/` and the records.
    pub root: &'a Dir,
    /// A private folder on the same file system, which is deleted afterwards.
    pub scratch: &'a Dir,
    /// With `--overlay`, the overlay's lower layer: a copy of the task's files that attempts share.
    /// `workspace/` is then the upper layer, and holds only the changes.
    pub lower_layer: Option<PathBuf>,
    temp_dirs_made: Cell<u32>,
}

impl<'a> AttemptFolders<'a> {
    pub fn new(root: &'a Dir, scratch: &'a Dir, lower_layer: Option<PathBuf>) -> Self {
        Self { root, scratch, lower_layer, temp_dirs_made: Cell::new(0) }
    }

    pub fn is_overlay(&self) -> bool {
        self.lower_layer.is_some()
    }

    pub fn workspace_path(&self) -> PathBuf {
        self.root.path().join(WORKSPACE)
    }

    pub fn home_path(&self) -> PathBuf {
        self.root.path().join(SESSION)
    }

    /// Opens the workspace, even if the agent removed our permission to.
    pub fn workspace(&self) -> Result<Dir, IoError> {
        self.root.open_writable(WORKSPACE.as_ref())
    }

    /// Opens the agent's home folder, even if the agent removed our permission to.
    pub fn home(&self) -> Result<Dir, IoError> {
        self.root.open_writable(SESSION.as_ref())
    }

    /// A new empty folder inside `scratch`.
    pub fn temp_dir(&self) -> Result<Dir, IoError> {
        let number = self.temp_dirs_made.replace(self.temp_dirs_made.get() + 1);
        self.scratch.subfolder(number.to_string())
    }

    /// Writes a file in `scratch` and renames it into the attempt's folder, so that a kill leaves
    /// neither half a file nor a temporary one.
    pub fn write_atomic(&self, name: &str, content: &[u8]) -> Result<(), IoError> {
        self.scratch.write_new(name, content)?;
        self.scratch.rename(name, self.root, name)
    }

    /// Fails if the disk is full, so that a command which failed for that reason is not scored.
    pub fn require_free_space(&self) -> Result<(), AttemptError> {
        let is_full = rustix::fs::fstatvfs(self.root).is_ok_and(|disk| {
            (disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LOW_DISK_BYTES)
                || (disk.f_files > 0 && disk.f_favail == 0)
        });
        if is_full {
            let message =
                "the disk is full; free some space (`testbay clean` removes old runs) and resume";
            return Err(AttemptError::fault(Cause::Machine, message));
        }
        Ok(())
    }
}
