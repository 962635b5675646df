//! The private folder where attempts are built, and the rename that publishes each.

use std::sync::Arc;

use rustix::io::Errno;

use super::output::{self, Output, PRIVATE_PREFIX, RETRIES};
use super::{Identity, WorkspaceError};
use crate::fs::{Dir, IoError, Share, optional, random_hex};

/// A private folder in the output root, removed on drop.
///
/// It stays locked while its process lives, which is how `clean` tells it from what a kill left.
pub(crate) struct Stage {
    output: Arc<Output>,
    name: String,
    dir: Dir,
}

/// Begins the names of this machine's stages. Over NFS a lock on a folder is not seen by other
/// machines, so only these can be told to be dead.
pub(super) fn own_prefix() -> String {
    let host = crate::tree::Checksum::of(rustix::system::uname().nodename().to_bytes());
    format!("{PRIVATE_PREFIX}{:.4}", host.short())
}

pub(super) fn private_name() -> String {
    own_prefix() + &random_hex(8)
}

impl Stage {
    pub fn create(output: &Arc<Output>) -> Result<Self, IoError> {
        let parent = output.dir();
        let mut retries = 0..RETRIES;
        loop {
            let name = private_name();
            match parent.make_dir(&name, 0o700) {
                // Another run's sweep took it even before its mode was checked.
                Err(error) if error.is_missing() && retries.next().is_some() => continue,
                other => other?,
            };
            let claim = || {
                let Some(dir) = optional(parent.child(&name))? else { return Ok(None) };
                dir.lock(Share::Exclusive)?;
                // `clean` may have swept it in the moment before it was locked.
                Ok(parent.holds(&name, &dir)?.then_some(dir))
            };
            match claim() {
                Ok(Some(dir)) => return Ok(Self { output: Arc::clone(output), name, dir }),
                Ok(None) => {}
                Err(error) => {
                    let _ = parent.remove_empty_dir(&name);
                    return Err(error);
                }
            }
        }
    }

    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    pub fn output(&self) -> &Output {
        &self.output
    }

    /// Makes the folder that will become one attempt.
    pub fn new_slot(&self, index: usize) -> Result<Dir, IoError> {
        self.dir.make_dir(index.to_string(), 0o700)?;
        self.slot(index)
    }

    pub fn slot(&self, index: usize) -> Result<Dir, IoError> {
        self.dir.child(index.to_string())
    }

    /// Moves a slot to its attempt's place, in one step.
    pub fn publish(
        &self,
        index: usize,
        identity: &Identity,
        durable: bool,
    ) -> Result<(), WorkspaceError> {
        let mut retries = 0..RETRIES;
        loop {
            let mut chain = vec![(self.output.dir().child(".")?, false)];
            let Err(error) = self.rename_into_place(index, identity, &mut chain) else {
                if durable {
                    chain.iter().rev().try_for_each(|(dir, _)| dir.sync())?;
                    self.output.sync_parents()?;
                }
                return Ok(());
            };
            output::remove_made(&chain);
            if !output::vanished(&error) || retries.next().is_none() {
                return Err(error);
            }
        }
    }

    fn rename_into_place(
        &self,
        index: usize,
        identity: &Identity,
        chain: &mut Vec<(Dir, bool)>,
    ) -> Result<(), WorkspaceError> {
        for name in identity.trial_folders() {
            chain.push(output::open_or_make(&chain[chain.len() - 1].0, name.as_ref())?);
        }
        let (run, trial) = (&chain[1].0, &chain[chain.len() - 1].0);
        // `clean` leaves a locked run alone, but may have moved this one away just before.
        run.lock(Share::Shared)?;
        if !self.output.dir().holds(identity.run_id.as_str(), run)? {
            return Err(IoError::new("open", run.path(), Errno::NOENT).into());
        }
        // A folder can be renamed only onto nothing or onto an empty folder, and a published
        // attempt is never empty. So nothing is replaced, and of two racers exactly one succeeds.
        match self.dir.rename(index.to_string(), trial, identity.attempt_folder()) {
            Err(error)
                if [Errno::NOTEMPTY, Errno::EXIST, Errno::NOTDIR].iter().any(|e| error.is(*e)) =>
            {
                Err(output::taken(trial, identity))
            }
            result => Ok(result?),
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // Whatever cannot be removed now is left for `clean`.
        let _ = self.output.dir().remove_all(&self.name);
    }
}
