//! Copy-on-write clones (reflinks), on file systems that support them.

use std::ffi::OsStr;
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Dir, IoError, optional};

/// A smaller file is quicker to write than to clone.
const MIN_CLONE_BYTES: u64 = 16 << 10;

/// Clones the files of one tree, and stops trying after the first refusal.
#[derive(Default)]
pub struct Cloner {
    was_refused: AtomicBool,
}

impl Cloner {
    /// The new file, open for reading; `None`, and no file, if it must be copied instead.
    pub fn clone_into(
        &self,
        source: &File,
        size: u64,
        folder: &Dir,
        name: &OsStr,
    ) -> Result<Option<File>, IoError> {
        if size < MIN_CLONE_BYTES || self.was_refused.load(Ordering::Relaxed) {
            return Ok(None);
        }
        #[cfg(target_os = "linux")]
        let cloned = rustix::fs::ioctl_ficlone(folder.create_file(name, 0o600)?, source);
        #[cfg(not(target_os = "linux"))]
        let cloned =
            rustix::fs::fclonefileat(source, folder, name, rustix::fs::CloneFlags::NOOWNERCOPY);
        if cloned.is_ok()
            && let Ok((clone, _)) = folder.open_file(name)
        {
            return Ok(Some(clone));
        }
        self.was_refused.store(true, Ordering::Relaxed);
        optional(folder.remove_file(name)).map(|_| None)
    }
}
