//! Removing folders off the critical path: deleting a tree costs more than making it.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use crate::fs::{Context, Dir, IoError};

/// Trials wait when this many folders do, which bounds the disk that they hold.
const BACKLOG: usize = 8;

/// Removes entries of one folder. Dropping it waits for the last of them.
pub(super) struct Janitor(Option<(SyncSender<String>, JoinHandle<()>)>);

impl Janitor {
    pub fn start(folder: &Dir) -> Result<Self, IoError> {
        let (own, (sender, names)) = (folder.child(".")?, sync_channel::<String>(BACKLOG));
        // Whatever cannot be removed now goes with the stage, or is left for `clean`.
        let work = move || names.iter().for_each(|name| drop(own.remove_all(name)));
        let thread =
            std::thread::Builder::new().spawn(work).context("start a thread for", folder.path())?;
        Ok(Self(Some((sender, thread))))
    }

    pub fn discard(&self, name: String) {
        if let Some((sender, _)) = &self.0 {
            let _ = sender.send(name);
        }
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
