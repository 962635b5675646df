//! Temporary mount points for rules whose paths do not exist.
//!
//! A placeholder is an empty folder or file, marked as ours by the sticky bit. Every sandbox that
//! uses it holds a shared lock, because removing it would detach their mounts. The last sandbox to
//! exit removes it; after a kill, the next one that uses it does.

use std::fs::{File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use testbay_base::fs::{Context, IoError};

use super::paths::entries;

const STICKY_BIT: u32 = 0o1000;
const GITIGNORE: &str = ".gitignore";
/// The file in a worktree's admin folder that makes git refuse to remove, move or prune it.
pub(super) const WORKTREE_LOCK: &str = "locked";
const LOCK_REASON: &str = "a testbay sandbox protects this worktree's git files, so forcing would stop halfway; remove or move it outside the sandbox, once that has ended\n";
const RETRIES: usize = 64;

/// The placeholders that one launch relies on.
#[derive(Default)]
pub(super) struct Placeholders(Vec<(PathBuf, File)>);

impl Placeholders {
    /// Makes sure that something is at `path` until this is dropped. False if nothing can be made
    /// there, which the command then cannot do either.
    pub fn ensure(&mut self, path: &Path, is_folder: bool) -> Result<bool, IoError> {
        for _ in 0..RETRIES {
            let mut ancestors: Vec<&Path> =
                path.ancestors().take_while(|path| self.needs_lock(path)).collect();
            ancestors.reverse();
            match ancestors
                .into_iter()
                .try_for_each(|place| self.create_and_lock(place, is_folder || place != path))
            {
                // Another sandbox has just removed the placeholder, so retry.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::PermissionDenied
                            | ErrorKind::ReadOnlyFilesystem
                            | ErrorKind::NotADirectory
                    ) =>
                {
                    return Ok(false);
                }
                result => return result.map(|()| true).context("make a mount point at", path),
            }
        }
        Err(IoError::new("make a mount point at", path, ErrorKind::NotFound))
    }

    /// Holds `path` if it is another sandbox's placeholder, and says whether it exists. A path that has vanished is
    /// not created again, because its owner may be removing the folder that held it.
    pub fn keep(&mut self, path: &Path, is_folder: bool) -> Result<bool, IoError> {
        match path.symlink_metadata() {
            Ok(metadata) if is_placeholder(&metadata) => self.ensure(path, is_folder),
            found => Ok(found.is_ok()),
        }
    }

    /// `git clean` and `git stash -u` fail on an empty folder that they cannot remove, but pass over one
    /// that holds only ignored files.
    pub fn hide_from_git(&self, path: &Path) {
        let is_ours = self.0.iter().any(|(held, handle)| {
            held == path && handle.metadata().is_ok_and(|m| m.is_dir() && is_placeholder(&m))
        });
        if is_ours && let Ok(mut file) = create_file(&path.join(GITIGNORE)) {
            let _ = file.write_all(b"*\n");
        }
    }

    /// Locks a worktree, unless the user has locked it already. git would otherwise start to remove it, and stop at the first
    /// protected file.
    pub fn lock_worktree(&mut self, lock: &Path) -> Result<(), IoError> {
        if self.ensure(lock, false)?
            && let Ok(mut file) =
                File::options().write(true).custom_flags(libc::O_NOFOLLOW).open(lock)
            && file.metadata().is_ok_and(|metadata| is_placeholder(&metadata))
        {
            let _ = file.write_all(LOCK_REASON.as_bytes());
        }
        Ok(())
    }

    fn needs_lock(&self, path: &Path) -> bool {
        !self.0.iter().any(|(held, _)| held == path)
            && path.symlink_metadata().map_or(true, |metadata| is_placeholder(&metadata))
    }

    fn create_and_lock(&mut self, path: &Path, is_folder: bool) -> std::io::Result<()> {
        let made = match is_folder {
            true => std::fs::DirBuilder::new().mode(STICKY_BIT | 0o700).create(path),
            false => create_file(path).map(drop),
        };
        made.or_else(
            |error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) },
        )?;
        let handle = File::options()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(path)?;
        handle.lock_shared()?;
        if handle.metadata()?.nlink() == 0 {
            return Err(ErrorKind::NotFound.into());
        }
        self.0.push((path.to_owned(), handle));
        Ok(())
    }
}

fn create_file(path: &Path) -> std::io::Result<File> {
    File::options().write(true).create_new(true).mode(STICKY_BIT | 0o600).open(path)
}

fn is_placeholder(metadata: &std::fs::Metadata) -> bool {
    let mode = if metadata.is_dir() { 0o700 } else { 0o600 };
    metadata.mode() & 0o1777 == STICKY_BIT | mode
        && metadata.uid() == rustix::process::geteuid().as_raw()
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        for (path, handle) in self.0.drain(..).rev() {
            let Ok(metadata) = handle.metadata() else { continue };
            // Someone outside may have renamed a real file over it.
            let is_still_there = path
                .symlink_metadata()
                .is_ok_and(|now| (now.dev(), now.ino()) == (metadata.dev(), metadata.ino()));
            if is_still_there
                && is_placeholder(&metadata)
                && handle.try_lock().is_ok()
                && !remove_if_unused(&path, &metadata)
            {
                make_ordinary(&path, &handle, metadata.is_dir());
            }
        }
    }
}

/// Turns a placeholder that has been given real content into an ordinary file or folder.
fn make_ordinary(path: &Path, handle: &File, is_folder: bool) {
    let ignore = path.join(GITIGNORE);
    if ignore.symlink_metadata().is_ok_and(|metadata| is_placeholder(&metadata)) {
        // An output root needs this .gitignore. Anywhere else it would hide the user's work from
        // git.
        let _ = match path.ends_with(".testbay") {
            true => std::fs::set_permissions(ignore, Permissions::from_mode(0o644)),
            false => std::fs::remove_file(ignore),
        };
    }
    let _ = handle.set_permissions(Permissions::from_mode(if is_folder { 0o755 } else { 0o644 }));
}

/// False if something other than placeholders has been put in it.
fn remove_if_unused(path: &Path, metadata: &std::fs::Metadata) -> bool {
    if !metadata.is_dir() {
        let is_unused = metadata.len() == 0
            || (path.ends_with(WORKTREE_LOCK) && metadata.len() == LOCK_REASON.len() as u64);
        return is_unused && std::fs::remove_file(path).is_ok();
    }
    let is_unused =
        entries(path).all(|entry| entry.metadata().is_ok_and(|inner| is_placeholder(&inner)));
    if is_unused {
        let _ = std::fs::remove_file(path.join(GITIGNORE));
        let _ = std::fs::remove_dir(path);
    }
    is_unused
}
