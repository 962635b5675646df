//! Noticing that the disk was full at any time during an attempt, even if it has room again now.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use testbay_base::fs::{Context, Dir, IoError};
use testbay_runs::journal::Cause;

use super::AttemptError;

/// With less than this free, a command may have failed because the disk is full.
const LOW_DISK_BYTES: u64 = 1 << 20;
const INTERVAL: Duration = Duration::from_millis(50);

/// Looks at one file system from a thread of its own, which ends when this is dropped.
pub(crate) struct DiskWatch {
    times_full: Arc<AtomicU64>,
}

impl DiskWatch {
    pub fn start(folder: &Dir) -> Result<Self, IoError> {
        let watch = Self { times_full: Arc::default() };
        let (own, counter) = (folder.child(".")?, Arc::downgrade(&watch.times_full));
        let work = move || {
            while let Some(times_full) = counter.upgrade() {
                times_full.fetch_add(is_full(&own).into(), Ordering::Relaxed);
                std::thread::sleep(INTERVAL);
            }
        };
        std::thread::Builder::new().spawn(work).context("start a thread for", folder.path())?;
        Ok(watch)
    }

    /// A count that grows for as long as the disk is full.
    pub(super) fn times_full(&self) -> u64 {
        self.times_full.load(Ordering::Relaxed)
    }
}

pub(super) fn is_full(folder: &Dir) -> bool {
    rustix::fs::fstatvfs(folder).is_ok_and(|disk| {
        (disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LOW_DISK_BYTES)
            || (disk.f_files > 0 && disk.f_favail == 0)
    })
}

pub(super) fn full_disk_error() -> AttemptError {
    let message = "the disk is full, or was meanwhile; free some space (`testbay clean --keep 3` removes old runs) and resume";
    AttemptError::fault(Cause::Machine, message)
}

/// Fails if the disk is full now.
pub(crate) fn require_room(folder: &Dir) -> Result<(), AttemptError> {
    if is_full(folder) { Err(full_disk_error()) } else { Ok(()) }
}
