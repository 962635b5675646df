//! The folders of an attempt that is being worked on.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;

use super::AttemptError;
use super::disk_watch::{self, DiskWatch};
use crate::fs::{Dir, IoError, optional};
use crate::journal::Cause;
use crate::workspace::{SESSION, WORKSPACE};

pub(crate) const PROMPT: &str = "prompt.md";
/// The final reply. It is absent where that is simply all of `logs/agent.stdout`.
pub(crate) const ANSWER: &str = "answer.txt";
pub(crate) const PATCH: &str = "changes.patch";
/// Holds the workspace and the home folder as `setup` left them. The agent's changes are measured
/// from it, and checks get its home folder instead of the agent's.
pub(crate) const BASELINE: &str = "baseline";

pub(crate) struct AttemptFolders<'a> {
    /// The attempt's own folder, which holds `workspace/`, `session/` and the records.
    pub root: &'a Dir,
    /// A private folder on the same file system, which is deleted afterwards.
    pub scratch: &'a Dir,
    /// With `--overlay`, the overlay's lower layer: a copy of the task's files that attempts share.
    /// `workspace/` is then the upper layer, and holds only the changes.
    pub lower_layer: Option<PathBuf>,
    temp_dirs_made: Cell<u32>,
    moved_to: RefCell<Option<Dir>>,
    disk: &'a DiskWatch,
    times_full_before: u64,
}

impl<'a> AttemptFolders<'a> {
    pub fn new(
        root: &'a Dir,
        scratch: &'a Dir,
        lower_layer: Option<PathBuf>,
        disk: &'a DiskWatch,
    ) -> Self {
        Self {
            root,
            scratch,
            lower_layer,
            temp_dirs_made: Cell::new(0),
            moved_to: RefCell::new(None),
            disk,
            times_full_before: disk.times_full(),
        }
    }

    pub fn is_overlay(&self) -> bool {
        self.lower_layer.is_some()
    }

    pub fn workspace_path(&self) -> PathBuf {
        self.with_holder(|holder| holder.path().join(WORKSPACE))
    }

    pub fn home_path(&self) -> PathBuf {
        self.with_holder(|holder| holder.path().join(SESSION))
    }

    /// Opens the workspace, even if the agent removed our permission to.
    pub fn workspace(&self) -> Result<Dir, IoError> {
        self.with_holder(|holder| holder.open_writable(WORKSPACE.as_ref()))
    }

    /// Opens the agent's home folder, even if the agent removed our permission to.
    pub fn home(&self) -> Result<Dir, IoError> {
        self.with_holder(|holder| holder.open_writable(SESSION.as_ref()))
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

    /// Fails if the disk has been full since the attempt was opened, so that a command which failed for
    /// that reason is not scored.
    pub fn require_free_space(&self) -> Result<(), AttemptError> {
        if self.disk.times_full() > self.times_full_before || disk_watch::is_full(self.root) {
            let message = "the disk is full, or was meanwhile; free some space (`testbay clean` removes old runs) and resume";
            return Err(AttemptError::fault(Cause::Machine, message));
        }
        Ok(())
    }

    /// Calls `work` with the workspace and the home folder moved to a path that does not name the agent.
    /// This is for a back end that cannot show them at another path.
    pub fn at_neutral_path<T>(
        &self,
        work: impl FnOnce() -> Result<T, AttemptError>,
    ) -> Result<T, AttemptError> {
        let holder = self.temp_dir()?;
        let move_both = |from: &Dir, to: &Dir| {
            // Renaming a directory needs write permission on it, and the agent may have removed that.
            [WORKSPACE, SESSION].into_iter().try_for_each(|name| {
                optional(
                    from.open_writable(name.as_ref()).and_then(|_| from.rename(name, to, name)),
                )
                .map(drop)
            })
        };
        move_both(self.root, &holder)?;
        self.moved_to.replace(Some(holder));
        let result = work();
        self.moved_to.take().map_or(Ok(()), |holder| move_both(&holder, self.root))?;
        result
    }

    /// Calls `work` with the folder that holds the workspace and the home folder now.
    fn with_holder<T>(&self, work: impl FnOnce(&Dir) -> T) -> T {
        work(self.moved_to.borrow().as_ref().unwrap_or(self.root))
    }
}
