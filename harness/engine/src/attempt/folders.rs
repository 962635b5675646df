//! The folders of an attempt that is being worked on.

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use testbay_base::error::Error;
use testbay_base::fs::{Dir, IoError, optional};
use testbay_base::progress::Monitor;
use testbay_tasks::workspace::{ExternalFolder, SESSION, WORKSPACE, move_folder};

use super::disk_watch::{self, DiskWatch};
use super::{AttemptError, SetupSnapshot};

/// Holds the workspace and the home folder as `setup` left them. The agent's changes are measured
/// from it, and checks get its home folder instead of the agent's.
pub(crate) const BASELINE: &str = "baseline";
/// On an image: holds the overlay's upper layer, with all that commands changed outside those two folders.
pub(crate) const ROOT_LAYER: &str = "root";
/// Holds each of the task's `folders`, by its position.
pub(crate) const FOLDERS: &str = "folders";
/// The folders that are not copied when an attempt is merged or reused.
pub(crate) const LARGE_FOLDERS: [&str; 5] = [WORKSPACE, SESSION, BASELINE, ROOT_LAYER, FOLDERS];

/// The folder of the run that holds an attempt's folder.
pub(crate) fn run_folder(attempt: &Path) -> Option<&Path> {
    attempt.ancestors().nth(4)
}

pub(crate) fn make_empty(folder: &Dir) -> Result<(), IoError> {
    folder.entries()?.iter().try_for_each(|(name, _)| folder.remove_all(name))
}

pub(crate) struct AttemptFolders<'a> {
    /// The attempt's own folder, which holds `workspace/`, `session/` and the records.
    pub root: &'a Dir,
    /// A private folder on the same file system, which is deleted afterwards.
    pub scratch: &'a Dir,
    /// With `--overlay`, the overlay's lower layer: a copy of the task's files that attempts share.
    /// `workspace/` is then the upper layer, and holds only the changes.
    pub lower_layer: OnceCell<PathBuf>,
    /// What the task's set-up left, if it ran once for all attempts.
    pub snapshot: OnceCell<Arc<SetupSnapshot>>,
    temp_dirs_made: Cell<u32>,
    /// Holds the workspace, the home folder and the temp folders, if the sandbox cannot hide the project.
    external: Option<&'a ExternalFolder<'a>>,
    disk: &'a DiskWatch,
    times_full_before: u64,
}

impl<'a> AttemptFolders<'a> {
    pub fn new(
        root: &'a Dir,
        scratch: &'a Dir,
        external: Option<&'a ExternalFolder<'a>>,
        disk: &'a DiskWatch,
    ) -> Self {
        Self {
            root,
            scratch,
            lower_layer: OnceCell::new(),
            snapshot: OnceCell::new(),
            temp_dirs_made: Cell::new(0),
            external,
            disk,
            times_full_before: disk.times_full(),
        }
    }

    pub fn is_overlay(&self) -> bool {
        self.lower_layer.get().is_some()
    }

    /// The folder that holds the workspace and the home folder as set-up left them, if it changed anything.
    pub fn baseline(&self) -> Result<Option<Dir>, IoError> {
        match optional(self.root.child(BASELINE))? {
            None => self.snapshot.get().map(|snapshot| snapshot.dir.child(".")).transpose(),
            own => Ok(own),
        }
    }

    /// The folder outside the project that holds the workspace, if there is one.
    pub fn external(&self) -> Option<&Dir> {
        self.external.map(ExternalFolder::dir)
    }

    pub fn workspace_path(&self) -> PathBuf {
        self.holder().path().join(WORKSPACE)
    }

    pub fn home_path(&self) -> PathBuf {
        self.holder().path().join(SESSION)
    }

    /// Opens the workspace, even if the agent removed our permission to.
    pub fn workspace(&self) -> Result<Dir, IoError> {
        self.holder().open_writable(WORKSPACE.as_ref())
    }

    /// Opens the agent's home folder, even if the agent removed our permission to.
    pub fn home(&self) -> Result<Dir, IoError> {
        self.holder().open_writable(SESSION.as_ref())
    }

    /// A new empty folder, which is deleted afterwards.
    pub fn temp_dir(&self) -> Result<Dir, IoError> {
        let number = self.temp_dirs_made.replace(self.temp_dirs_made.get() + 1);
        self.temp_holder().subfolder(number.to_string())
    }

    /// Moves a temp folder into the attempt's folder.
    pub fn keep_temp_dir(&self, folder: &Dir, name: &str, monitor: &Monitor) -> Result<(), Error> {
        move_folder(folder, self.scratch, self.root, name.as_ref(), monitor)
    }

    /// Moves the large folders to where they are deleted with the temp folders.
    pub fn discard_workspace(&self) -> Result<(), IoError> {
        let own = (self.holder(), self.temp_holder());
        for name in LARGE_FOLDERS {
            let (from, to) =
                if matches!(name, WORKSPACE | SESSION) { own } else { (self.root, self.scratch) };
            // Renaming a directory needs write permission on it, and the agent may have removed that.
            optional(
                from.open_writable(name.as_ref())
                    .and_then(|_| from.rename(name, to, format!("{name}.discarded"))),
            )?;
        }
        Ok(())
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
        if self.disk.times_full() > self.times_full_before
            || disk_watch::is_full(self.root)
            || self.external.is_some_and(|external| disk_watch::is_full(external.dir()))
        {
            return Err(disk_watch::full_disk_error());
        }
        Ok(())
    }

    /// Calls `work` with two temp folders in place of the workspace and the home folder. This is for a back
    /// end that cannot show them at another path.
    pub fn with_copies_in_place<T>(
        &self,
        workspace: &Path,
        home: &Path,
        work: impl FnOnce() -> Result<T, AttemptError>,
    ) -> Result<T, AttemptError> {
        let external = self.external.expect("such a back end always works in an external folder");
        external.with_copies_in_place(workspace, home, work)
    }

    /// The folder that holds the workspace and the home folder.
    fn holder(&self) -> &Dir {
        self.external.map_or(self.root, ExternalFolder::dir)
    }

    fn temp_holder(&self) -> &Dir {
        self.external.map_or(self.scratch, ExternalFolder::dir)
    }
}
