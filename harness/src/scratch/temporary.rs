//! Private folders for testbay's own use.

use std::path::{Path, PathBuf};

use super::{Scratch, ScratchError};
use crate::fs::{Context, Dir, IoError, Share, random_hex};

/// A new folder for testbay's own use, removed with all in it when this is dropped.
#[derive(Debug)]
pub(crate) struct Temporary {
    root: Dir,
    name: String,
    path: PathBuf,
    /// Locked, which tells it from what a killed process left.
    _held: Dir,
}

/// No later process looks for it, so it goes under `TMPDIR` first, where the user wants such things.
pub(crate) fn private_folder(purpose: &str) -> Result<Temporary, IoError> {
    let mut scratch = Scratch::without_override("testbay").expect("a valid name");
    scratch.roots.reverse();
    let name = format!("{purpose}-{}", random_hex(12));
    let make = || {
        let unusable = |error: ScratchError| {
            IoError::new("make", "a temp folder", std::io::Error::other(error.to_string()))
        };
        let root = scratch.root().map_err(unusable)?.0;
        root.make_dir(&name, 0o700).map(|_| root)
    };
    // Another process may remove the empty root just as we open it.
    let root = (0..8).fold(make(), |made, _| made.or_else(|_| make()))?;
    let held = root.child(&name)?;
    held.lock(Share::Shared)?;
    sweep(&root, purpose);
    let path = held.path().canonicalize().context("open", held.path())?;
    Ok(Temporary { path, root, name, _held: held })
}

/// Removes the folders that killed processes made for this purpose. A new one may not be locked yet.
fn sweep(root: &Dir, purpose: &str) {
    let is_ours = |name: &str| {
        let suffix = name.strip_prefix(purpose).and_then(|rest| rest.strip_prefix('-'));
        suffix.is_some_and(|suffix| {
            suffix.len() == 12 && suffix.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    };
    for (name, _) in root
        .entries()
        .unwrap_or_default()
        .iter()
        .filter(|(name, _)| name.to_str().is_some_and(is_ours))
    {
        let is_old = root
            .stat(name)
            .is_ok_and(|stat| stat.st_ctime + 60 < jiff::Timestamp::now().as_second());
        if is_old && root.child(name).and_then(|folder| folder.try_lock()).unwrap_or(false) {
            let _ = root.remove_all(name);
        }
    }
}

impl Temporary {
    /// Free of symlinks.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = self.root.remove_all(&self.name);
        let _ = std::fs::remove_dir(self.root.path());
    }
}
