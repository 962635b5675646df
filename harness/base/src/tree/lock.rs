//! Waiting for a folder's lock in a way that Ctrl-C can stop.

use std::time::Duration;

use crate::fs::{Dir, IoError, optional};
use crate::progress::{Interrupted, Monitor};

/// Makes the folder `name` if need be, and locks it against other threads and processes until it is dropped.
pub fn lock_folder<E: From<IoError> + From<Interrupted>>(
    parent: &Dir,
    name: &str,
    monitor: &Monitor,
) -> Result<Dir, E> {
    loop {
        monitor.check()?;
        parent.make_dir(name, 0o700)?;
        // Whoever holds the lock may remove the folder.
        if let Some(folder) = optional(parent.child(name))?
            && folder.try_lock()?
            && parent.holds(name, &folder)?
        {
            return Ok(folder);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
