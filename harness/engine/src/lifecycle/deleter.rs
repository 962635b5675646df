//! Deleting folders on a thread of its own, because that takes longer than making them.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use testbay_base::fs::{Context, Dir, IoError};

/// When this many folders are queued, trials wait. That bounds the disk space that the queue holds.
const BACKLOG: usize = 8;

/// Removes entries of one folder. Dropping it waits for the last of them.
pub(super) struct BackgroundDeleter(Option<(SyncSender<String>, JoinHandle<()>)>);

impl BackgroundDeleter {
    pub fn start(folder: &Dir) -> Result<Self, IoError> {
        let (own, (sender, names)) = (folder.child(".")?, sync_channel::<String>(BACKLOG));
        // Whatever cannot be removed now is removed with the staging folder, or by `clean`.
        let work = move || names.iter().for_each(|name| drop(own.remove_all(name)));
        let thread =
            std::thread::Builder::new().spawn(work).context("start a thread for", folder.path())?;
        Ok(Self(Some((sender, thread))))
    }

    pub fn delete(&self, name: String) {
        if let Some((sender, _)) = &self.0 {
            let _ = sender.send(name);
        }
    }
}

impl Drop for BackgroundDeleter {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
