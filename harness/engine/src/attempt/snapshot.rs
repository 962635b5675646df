//! What one run of a task's set-up left, for all its attempts to start from.

use std::collections::BTreeMap;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memchr::memmem;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use testbay_base::fs::stored::{self, Stored};
use testbay_base::fs::{Context, Dir, FileType, optional};
use testbay_base::progress::Monitor;
use testbay_base::tree::capture::{Capture, Entry, Listing, MAX_DEPTH};
use testbay_base::tree::walk::walk;
use testbay_base::tree::{Checksum, EntryKind};
use testbay_runs::journal::Cause;
use testbay_tasks::workspace::{SESSION, WORKSPACE};

use super::{AttemptError, FOLDERS, ROOT_LAYER};

const RECORD: &str = "snapshot.json";
/// A larger file is not searched for the path that it was made at.
const MAX_RELOCATED_BYTES: u64 = 256 << 20;

type Entries = BTreeMap<PathBuf, Entry>;

/// A folder with `workspace/`, `session/` and, on an image, a layer. It has been verified, and never changes.
pub(crate) struct SetupSnapshot {
    pub dir: Dir,
    pub workspace: Arc<Entries>,
    session: Arc<Entries>,
    record: Record,
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    version: u32,
    /// Covers every file and folder, with its mode.
    checksum: Checksum,
    /// The name of the folder that held the workspace, if the sandbox could not show that at a fixed path.
    made_in: Option<String>,
    /// The files and symlinks that have that name in them, such as a virtualenv's scripts.
    #[serde(default)]
    to_relocate: Vec<std::ffi::OsString>,
}

impl Stored for Record {
    const VERSION: u32 = 1;
    const MAX_BYTES: u64 = 512 << 20;
    const REMEDY: &'static str = "run again with --fresh";

    fn version(&self) -> u32 {
        self.version
    }
}

impl SetupSnapshot {
    /// Records what set-up has just left in `dir`.
    pub fn seal(
        dir: Dir,
        made_in: Option<String>,
        monitor: &Monitor,
    ) -> Result<Self, AttemptError> {
        let (checksum, workspace, session) = hash(&dir, monitor)?;
        let mut to_relocate = Vec::new();
        if let Some(name) = &made_in {
            for (top, entries) in [(WORKSPACE, &workspace), (SESSION, &session)] {
                for (path, entry) in entries {
                    monitor.check()?;
                    let path = Path::new(top).join(path);
                    if content(&dir, &path, entry.kind)
                        .is_some_and(|bytes| memmem::find(&bytes, name.as_bytes()).is_some())
                    {
                        to_relocate.push(path.into());
                    }
                }
            }
        }
        let record = Record { version: Record::VERSION, checksum, made_in, to_relocate };
        dir.write_new(RECORD, &stored::encode(dir.path(), &record)?)?;
        Ok(Self { dir, workspace: workspace.into(), session: session.into(), record })
    }

    /// `None` if there is none at this path, or it is not as it was sealed.
    pub fn open(path: &Path, monitor: &Monitor) -> Result<Option<Self>, AttemptError> {
        let Ok(Some(record)) = stored::read::<Record>(&path.join(RECORD)) else { return Ok(None) };
        let dir = Dir::open(path)?;
        let (checksum, workspace, session) = hash(&dir, monitor)?;
        Ok(Some(Self { dir, workspace: workspace.into(), session: session.into(), record })
            .filter(|own| own.record.checksum == checksum))
    }

    pub fn checksum(&self) -> Checksum {
        self.record.checksum
    }

    /// The same snapshot, after it has been moved or linked to `dir`.
    pub fn at(self, dir: Dir) -> Self {
        Self { dir, ..self }
    }

    /// Fills an empty folder with hard links to its files, which take no space.
    pub fn link_into(&self, into: &Dir, monitor: &Monitor) -> Result<(), AttemptError> {
        Capture { links: true, is_layer: true, ..Capture::copy(into) }.run(&self.dir, monitor)?;
        Ok(())
    }

    pub fn copy_workspace(&self, into: &Dir, monitor: &Monitor) -> Result<(), AttemptError> {
        self.copy(WORKSPACE, &self.workspace, into, monitor)
    }

    pub fn copy_session(&self, into: &Dir, monitor: &Monitor) -> Result<(), AttemptError> {
        self.copy(SESSION, &self.session, into, monitor)
    }

    /// Gives an attempt what set-up wrote in the task's `folders`.
    pub fn copy_folders(&self, attempt: &Dir, monitor: &Monitor) -> Result<(), AttemptError> {
        if let Some(folders) = optional(self.dir.child(FOLDERS))? {
            attempt.remove_all(FOLDERS)?;
            Capture::copy(&attempt.subfolder(FOLDERS)?).run(&folders, monitor)?;
        }
        Ok(())
    }

    fn copy(
        &self,
        name: &str,
        expected: &Entries,
        into: &Dir,
        monitor: &Monitor,
    ) -> Result<(), AttemptError> {
        let copied = Capture { hashes: &|_| true, ..Capture::copy(into) }
            .run(&self.dir.child(name)?, monitor)?;
        if copied.entries != *expected {
            let message = format!(
                "{} was changed during the run; resume it, which sets the task up again",
                self.dir.path().display()
            );
            return Err(AttemptError::fault(Cause::Machine, message));
        }
        Ok(())
    }

    /// Whether [`Self::relocate`] changes any file, so that a copy differs from the snapshot.
    pub fn needs_relocating(&self) -> bool {
        !self.record.to_relocate.is_empty()
    }

    /// In the files of the copy in `holder`, replaces the name of the folder that set-up ran in by the name of
    /// `holder`. The two names are equally long, so a binary file stays valid.
    pub fn relocate(&self, holder: &Dir) -> Result<(), AttemptError> {
        let new = holder.path().file_name().unwrap_or_default().as_bytes();
        let Some(old) = self.record.made_in.as_ref().filter(|old| old.len() == new.len()) else {
            return Ok(());
        };
        for path in self.record.to_relocate.iter().map(Path::new) {
            let parent = holder.descend(path.parent().unwrap_or(path))?;
            let name = path.file_name().unwrap_or_default();
            let metadata = holder.path().join(path).symlink_metadata().context("inspect", path)?;
            let kind = if metadata.is_symlink() { EntryKind::Symlink } else { EntryKind::File };
            let mut bytes = content(holder, path, kind).unwrap_or_default();
            for at in memmem::find_iter(&bytes, old.as_bytes()).collect::<Vec<_>>() {
                bytes[at..at + new.len()].copy_from_slice(new);
            }
            let folder_mode = parent.stat(".")?.st_mode & 0o7777;
            parent.set_mode(".", folder_mode | 0o700)?;
            parent.remove_file(name)?;
            if metadata.is_symlink() {
                parent.symlink(name, std::ffi::OsStr::from_bytes(&bytes))?;
            } else {
                let mut file = parent.create_file(name, (metadata.mode() & 0o777) as _)?;
                parent.run_operation("write", name, || {
                    std::io::Write::write_all(&mut file, &bytes)?;
                    file.set_modified(metadata.modified()?)
                })?;
            }
            parent.set_mode(".", folder_mode)?;
        }
        Ok(())
    }
}

/// A file's bytes or a symlink's target.
fn content(top: &Dir, path: &Path, kind: EntryKind) -> Option<Vec<u8>> {
    match kind {
        EntryKind::Symlink => {
            let parent = top.descend(path.parent()?).ok()?;
            Some(parent.read_link(path.file_name()?).ok()?.into_vec())
        }
        _ => top.read(path, MAX_RELOCATED_BYTES).ok(),
    }
}

/// The checksum of everything, and the entries of the workspace and of the home folder.
fn hash(dir: &Dir, monitor: &Monitor) -> Result<(Checksum, Entries, Entries), AttemptError> {
    let mut hasher = Sha256::new();
    let mut list = |name: &str| {
        let Some(folder) = optional(dir.child(name))? else { return Ok(Entries::new()) };
        let Listing { entries, mut masked, excess, .. } =
            Capture { hashes: &|_| true, is_layer: name == ROOT_LAYER, ..Capture::list() }
                .run(&folder, monitor)?;
        if let Some(limit) = excess {
            return Err(AttemptError::fault(
                Cause::BrokenTask,
                format!("the task's setup made more than {limit}"),
            ));
        }
        masked.sort();
        for (path, entry) in &entries {
            hasher.update(name);
            hasher.update(path.as_os_str().as_bytes());
            hasher.update([0, entry.kind as u8]);
            hasher.update(entry.digest.unwrap_or_default());
        }
        masked.iter().for_each(|path| hasher.update([path.as_os_str().as_bytes(), &[0]].concat()));
        walk(&folder, &mut |visit| {
            let is_listed = matches!(visit.file_type, FileType::Directory | FileType::RegularFile)
                && visit.path.iter().count() <= MAX_DEPTH;
            if is_listed {
                let mode = visit.parent.stat(visit.name)?.st_mode & 0o777;
                hasher.update(
                    [visit.path.as_os_str().as_bytes(), &[0], &mode.to_le_bytes()].concat(),
                );
            }
            Ok::<_, AttemptError>(is_listed)
        })?;
        Ok(entries)
    };
    list(FOLDERS)?;
    let (workspace, session, _) = (list(WORKSPACE)?, list(SESSION)?, list(ROOT_LAYER)?);
    Ok((Checksum::from_hasher(hasher), workspace, session))
}
