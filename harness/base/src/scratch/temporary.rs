//! Private folders for testbay's own use.

use std::path::{Path, PathBuf};

use super::{Scratch, ScratchError, temp_folders};
use crate::fs::{Context, Dir, IoError, PrivateFolder};

/// How often to start over when another process removes the empty root just as we open it.
const RETRIES: usize = 8;
const ATTEMPTS: &str = "testbay-work";

/// A new folder for testbay's own use, removed with all in it when this is dropped.
#[derive(Debug)]
pub struct Temporary {
    path: PathBuf,
    // Fields drop in this order, and the root can be removed only once it is empty.
    _folder: PrivateFolder,
    _root: RemovedIfEmpty,
}

#[derive(Debug)]
struct RemovedIfEmpty(PathBuf);

/// Creates a private temp folder. No other process needs to find it, so `TMPDIR` is preferred to
/// `/tmp`.
pub fn private_folder(purpose: &str) -> Result<Temporary, IoError> {
    let mut scratch = Scratch::beneath("testbay", &temp_folders());
    scratch.roots.reverse();
    let prefix = format!("{purpose}-");
    let make = || {
        let root = scratch.root().map_err(unusable)?.0;
        PrivateFolder::sweep(&root, &prefix);
        let folder = PrivateFolder::create(&root, &prefix)?;
        let path = folder.dir().path().canonicalize().context("open", folder.dir().path())?;
        Ok(Temporary { path, _folder: folder, _root: RemovedIfEmpty(root.path().to_owned()) })
    };
    (0..RETRIES).fold(make(), |made, _| made.or_else(|_| make()))
}

/// The private root for attempts, in the first of these temp folders where it can be made.
pub fn attempts_root(temp_folders: &[PathBuf]) -> Result<Dir, IoError> {
    Ok(Scratch::beneath(ATTEMPTS, temp_folders).root().map_err(unusable)?.0)
}

pub fn existing_attempts_roots(temp_folders: &[PathBuf]) -> Vec<Dir> {
    Scratch::beneath(ATTEMPTS, temp_folders).safe_roots().collect()
}

fn unusable(error: ScratchError) -> IoError {
    IoError::new("make", "a temp folder", std::io::Error::other(error.to_string()))
}

impl Temporary {
    /// Free of symlinks.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for RemovedIfEmpty {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir(&self.0);
    }
}
