//! Opening and creating the output root without following symlinks, and removing it after a
//! failure.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use testbay_base::error::Error;
use testbay_base::fs::{Dir, FileType, IoError, LockMode, PrivateFolder, describe};

use super::Identity;
use crate::manifest::Project;

const GITIGNORE: &str = ".gitignore";
/// The name prefix of everything in the output root that is being staged or deleted.
pub(super) const PRIVATE_PREFIX: &str = ".stage-";
/// How often to start over when another process removes a folder that we were about to use.
pub(super) const RETRIES: usize = 32;

/// An open folder on the path to a run.
pub(super) struct OpenedDir {
    pub dir: Dir,
    /// Whether this process created the folder, and so should remove it after a failure.
    pub was_created: bool,
}

impl OpenedDir {
    pub fn existing(dir: Dir) -> Self {
        Self { dir, was_created: false }
    }
}

/// An open output root. Dropping it removes the folders that were created for it, unless they are
/// in use.
pub struct Output {
    /// The project root, then each folder down to the output root.
    chain: Vec<OpenedDir>,
}

impl Output {
    pub fn create(project: &Project, root: &Dir) -> Result<Self, Error> {
        let mut retries = 0..RETRIES;
        loop {
            match Self::try_create(project, root) {
                Err(error) if is_not_found(&error) && retries.next().is_some() => {}
                result => return result,
            }
        }
    }

    fn try_create(project: &Project, root: &Dir) -> Result<Self, Error> {
        let mut output = Self { chain: vec![OpenedDir::existing(root.child(".")?)] };
        for name in project.manifest().output_root.as_path() {
            let next = open_or_create(output.dir(), name)?;
            output.chain.push(next);
        }
        // Hold a shared lock, so that another process that fails does not remove the folder.
        output.dir().lock(LockMode::Shared)?;
        output.ignore_in_git()?;
        Ok(output)
    }

    pub fn dir(&self) -> &Dir {
        &self.chain[self.chain.len() - 1].dir
    }

    pub fn attempt_root(&self, identity: &Identity) -> PathBuf {
        let mut path = self.dir().path().to_owned();
        path.extend(identity.trial_folders());
        path.join(identity.attempt_folder())
    }

    /// Syncs the parent folders, so that the output root survives a power cut.
    pub fn sync_parents(&self) -> Result<(), IoError> {
        self.chain.iter().rev().skip(1).try_for_each(|opened| opened.dir.sync())
    }

    fn ignore_in_git(&self) -> Result<(), IoError> {
        let dir = self.dir();
        if dir.file_type(GITIGNORE)?.is_some() {
            return Ok(());
        }
        // In a folder that the user also keeps files in, those must stay visible to git.
        let shared = dir.entries()?.iter().any(|(name, _)| {
            let name = name.to_string_lossy();
            name != GITIGNORE && !name.starts_with("run-") && !name.starts_with(PRIVATE_PREFIX)
        });
        let patterns =
            if shared { "/.gitignore\n/.snapshots/\n/.stage-*\n/run-*Z-*/\n" } else { "*\n" };
        // Write and then rename, so that a kill cannot leave an empty .gitignore that is never
        // replaced.
        let temp_name = PrivateFolder::name(PRIVATE_PREFIX);
        let written =
            dir.write_new(&temp_name, format!("# Runs made by testbay.\n{patterns}").as_bytes());
        let placed = written.and_then(|_| dir.rename(&temp_name, dir, GITIGNORE));
        if placed.is_err() {
            let _ = dir.remove_file(&temp_name);
        }
        placed
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        let Some(OpenedDir { dir, was_created: true }) = self.chain.last() else { return };
        let unused =
            || dir.entries().is_ok_and(|all| all.iter().all(|(name, _)| name == GITIGNORE));
        if unused() && dir.try_lock().unwrap_or(false) && unused() {
            let _ = dir.remove_file(GITIGNORE);
            remove_created(&self.chain);
        }
    }
}

/// Removes the folders at the end of `chain` that we made, as long as they are empty.
pub(super) fn remove_created(chain: &[OpenedDir]) {
    for pair in chain.windows(2).rev() {
        let [OpenedDir { dir: parent, .. }, OpenedDir { dir: child, was_created: true }] = pair
        else {
            return;
        };
        if parent.remove_empty_dir(child.path().file_name().unwrap_or_default()).is_err() {
            return;
        }
    }
}

/// Whether a path was missing, as when another process has just removed a folder.
pub(super) fn is_not_found(error: &Error) -> bool {
    error.cause().is_some_and(testbay_base::fs::IoError::is_missing)
}

/// Opens a real folder, making it if need be, and says whether it was made.
pub(super) fn open_or_create(parent: &Dir, name: &OsStr) -> Result<OpenedDir, Error> {
    if let Some(dir) = open_existing(parent, Path::new(name))? {
        return Ok(OpenedDir::existing(dir));
    }
    let was_created = parent.make_dir(name, 0o755)?;
    let dir = parent.child(name).inspect_err(|_| {
        if was_created {
            let _ = parent.remove_empty_dir(name);
        }
    })?;
    Ok(OpenedDir { dir, was_created })
}

/// Opens a folder through real folders only; `None` if it does not exist.
pub(super) fn open_existing(from: &Dir, relative: &Path) -> Result<Option<Dir>, Error> {
    let mut current: Option<Dir> = None;
    for name in relative {
        let parent = current.as_ref().unwrap_or(from);
        current = match parent.file_type(name)? {
            None => return Ok(None),
            Some(FileType::Directory) => testbay_base::fs::optional(parent.child(name))?,
            Some(other) => {
                return Err(Error::destination(
                    &parent.path().join(name),
                    &format!(
                        "it is {}, and runs go only into real folders; remove it, or change `output_root`",
                        describe(other)
                    ),
                ));
            }
        };
        if current.is_none() {
            break;
        }
    }
    Ok(current)
}

/// Checks that each attempt's place is absent or empty, with no symlink on the way to it.
pub(super) fn check_attempts_absent<'a>(
    project: &Project,
    root: &Dir,
    identities: impl Iterator<Item = &'a Identity>,
) -> Result<(), Error> {
    let Some(output) = open_existing(root, project.manifest().output_root.as_path())? else {
        return Ok(());
    };
    for identity in identities {
        if let Some(trial) = open_existing(&output, &PathBuf::from_iter(identity.trial_folders()))?
            && let Some(attempt) = open_existing(&trial, identity.attempt_folder().as_ref())?
            && !attempt.entries()?.is_empty()
        {
            return Err(attempt_exists_error(&trial, identity));
        }
    }
    Ok(())
}

/// The error for an attempt whose place holds something already.
pub(super) fn attempt_exists_error(trial: &Dir, identity: &Identity) -> Error {
    let numbers = trial
        .entries()
        .unwrap_or_default()
        .into_iter()
        .filter_map(|(name, _)| Identity::attempt_number(&name));
    let next = numbers.max().unwrap_or(identity.attempt).saturating_add(1);
    Error::destination(
        &trial.path().join(identity.attempt_folder()),
        &format!("that attempt exists, and none is ever overwritten; pass `--attempt {next}`"),
    )
}
