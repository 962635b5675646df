//! The private folder where attempts are built, and the rename that publishes each.

use rustix::io::Errno;
use testbay_base::error::Error;
use testbay_base::fs::{Dir, IoError, LockMode, PrivateFolder};

use super::output::{self, OpenedDir, Output, PRIVATE_PREFIX, RETRIES};
use super::{ExternalRoot, Identity, masking};
use crate::manifest::Project;

/// Masks the secrets that a killed command left in the project's runs. It is quick if there are none.
pub fn recover(project: &Project) {
    let open = || {
        output::open_existing(
            &Dir::open(project.root()).ok()?,
            project.manifest().output_root.as_path(),
        )
        .ok()?
    };
    let Some(output) = open() else { return };
    let names = output.entries().unwrap_or_default().into_iter().map(|(name, _)| name);
    let private =
        names.filter(|name| name.as_encoded_bytes().starts_with(PRIVATE_PREFIX.as_bytes()));
    if private
        .filter_map(|name| output.child(name).ok())
        .any(|folder| masking::has_markers(&folder))
    {
        StagingDir::sweep(&output);
    }
}

/// A private folder in the output root, removed on drop.
pub struct StagingDir {
    // Declared first so that it is dropped first: the output root is removed only when empty.
    folder: PrivateFolder,
    output: Output,
}

impl StagingDir {
    pub fn create(output: Output) -> Result<Self, IoError> {
        Ok(Self { folder: PrivateFolder::create(output.dir(), PRIVATE_PREFIX)?, output })
    }

    /// Finishes what this machine's killed processes left: it moves their attempts back, masks the secrets in those,
    /// and removes their staging folders.
    pub fn sweep(output: &Dir) {
        ExternalRoot::recover_all();
        for abandoned in PrivateFolder::abandoned(output, PRIVATE_PREFIX) {
            masking::mask_after_kill(abandoned.dir(), output);
        }
    }

    pub fn dir(&self) -> &Dir {
        self.folder.dir()
    }

    pub fn output(&self) -> &Output {
        &self.output
    }

    /// Makes the folder that will become one attempt.
    pub fn new_slot(&self, index: usize) -> Result<Dir, IoError> {
        self.dir().make_dir(index.to_string(), 0o700)?;
        self.slot(index)
    }

    pub fn slot(&self, index: usize) -> Result<Dir, IoError> {
        self.dir().child(index.to_string())
    }

    /// Moves a slot to its attempt's place, in one step.
    pub fn publish(&self, index: usize, identity: &Identity, durable: bool) -> Result<(), Error> {
        let mut retries = 0..RETRIES;
        loop {
            let mut chain = vec![OpenedDir::existing(self.output.dir().child(".")?)];
            let Err(error) = self.rename_into_place(index, identity, &mut chain) else {
                if durable {
                    chain.iter().rev().try_for_each(|opened| opened.dir.sync())?;
                    self.output.sync_parents()?;
                }
                return Ok(());
            };
            output::remove_created(&chain);
            if !output::is_not_found(&error) || retries.next().is_none() {
                return Err(error);
            }
        }
    }

    fn rename_into_place(
        &self,
        index: usize,
        identity: &Identity,
        chain: &mut Vec<OpenedDir>,
    ) -> Result<(), Error> {
        for name in identity.trial_folders() {
            chain.push(output::open_or_create(&chain[chain.len() - 1].dir, name.as_ref())?);
        }
        let (run, trial) = (&chain[1].dir, &chain[chain.len() - 1].dir);
        // `clean` leaves a locked run alone, but may have moved this one away just before.
        run.lock(LockMode::Shared)?;
        if !self.output.dir().holds(identity.run_id.as_str(), run)? {
            return Err(IoError::new("open", run.path(), Errno::NOENT).into());
        }
        // A folder can be renamed only onto nothing or onto an empty folder, and a published
        // attempt is never empty. So nothing is replaced, and of two racers exactly one succeeds.
        match self.dir().rename(index.to_string(), trial, identity.attempt_folder()) {
            Err(error)
                if [Errno::NOTEMPTY, Errno::EXIST, Errno::NOTDIR].iter().any(|e| error.is(*e)) =>
            {
                Err(output::attempt_exists_error(trial, identity))
            }
            result => Ok(result?),
        }
    }
}
