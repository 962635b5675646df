//! Working on an attempt outside the project's tree, for a sandbox that cannot make the project vanish.
//!
//! Tools search the folders above them: pytest for `pyproject.toml`, cargo for a workspace, and an agent for
//! skills and instructions. So the workspace and the home folder move to a temp folder while the attempt is
//! open, and symlinks take their places in the run. After a kill, the next command moves them back.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::RenameFlags;
use rustix::io::Errno;
use sha2::{Digest, Sha256};
use testbay_base::error::Error;
use testbay_base::fs::{Context, Dir, FileType, IoError, LockMode, optional};
use testbay_base::progress::Monitor;
use testbay_base::scratch;
use testbay_base::tree::capture::Capture;

use super::{SESSION, WORKSPACE};

const PREFIX: &str = "attempt-";
/// A symlink to the attempt's folder in its run.
const OWNER: &str = "owner";
/// The name of a folder that is being copied or replaced.
const PARTIAL: &str = ".partial";
/// Files that make a tool take the folder for a project, or change what an agent is told.
const PROJECT_FILES: [&str; 16] = [
    ".git",
    ".agents",
    ".claude",
    ".cargo",
    ".gemini",
    "AGENTS.md",
    "CLAUDE.md",
    "GEMINI.md",
    "Cargo.toml",
    "go.work",
    "package.json",
    "node_modules",
    "pyproject.toml",
    "pytest.ini",
    "setup.cfg",
    "tox.ini",
];

/// The temp folders to choose from. `/var/tmp` is first because it is on disk and survives a restart.
fn temp_folders() -> Vec<PathBuf> {
    let tmpdir = std::env::var_os("TMPDIR").map(PathBuf::from).filter(|path| path.is_absolute());
    let all = [Some("/var/tmp".into()), tmpdir, Some("/tmp".into())];
    all.into_iter().flatten().filter_map(|path: PathBuf| path.canonicalize().ok()).collect()
}

/// Hardened machines mount their temp folders with `noexec`.
fn forbids_programs(folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    return rustix::fs::statvfs(folder)
        .is_ok_and(|disk| disk.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC));
    #[cfg(not(target_os = "linux"))]
    {
        let _ = folder;
        false
    }
}

/// The private folder that holds one user's external folders.
pub struct ExternalRoot(Dir);

impl ExternalRoot {
    /// Prefers a place with no project above it, and then one on the file system of `output`, where a move is
    /// a rename and not a copy.
    pub fn open(output: &Dir, projects: &[PathBuf]) -> Result<Self, IoError> {
        let device = |path: &Path| path.metadata().map(|metadata| metadata.dev()).ok();
        let is_unsuitable = |folder: &Path| {
            folder.ancestors().any(|above| PROJECT_FILES.iter().any(|name| above.join(name).exists()))
                || projects.iter().any(|project| folder.starts_with(project))
                // Attempts share this one, for the sake of POSIX semaphores.
                || folder.starts_with("/dev/shm")
                || forbids_programs(folder)
        };
        let mut folders = temp_folders();
        folders.sort_by_cached_key(|folder| {
            (is_unsuitable(folder), device(folder) != device(output.path()))
        });
        scratch::attempts_root(&folders).map(Self)
    }

    pub fn dir(&self) -> &Dir {
        &self.0
    }

    /// Moves back what killed processes left in any root. What fails is left for the next time.
    pub fn recover_all() {
        scratch::existing_attempts_roots(&temp_folders()).iter().for_each(recover);
    }

    /// Moves an attempt's workspace and home folder out of its run. An attempt always gets the same path,
    /// because a virtualenv records it, and the path does not name the agent.
    pub fn take(&self, attempt: &Dir, monitor: &Monitor) -> Result<ExternalFolder<'_>, Error> {
        let digest = Sha256::digest(attempt.path().as_os_str().as_bytes());
        let name = format!("{PREFIX}{}", hex::encode(&digest[..6]));
        let folder = loop {
            self.0.make_dir(&name, 0o700)?;
            // Another process may take it for abandoned, and remove it, until it is locked.
            let Some(dir) = optional(self.0.child(&name))? else { continue };
            dir.lock(LockMode::Exclusive)?;
            if !self.0.holds(&name, &dir)? {
                continue;
            }
            let folder = ExternalFolder { root: &self.0, dir };
            if folder.dir.entries()?.is_empty() {
                break folder;
            }
            folder.move_back()?;
        };
        let moved = folder.move_out(attempt, monitor);
        match moved {
            Ok(()) => Ok(folder),
            Err(error) => folder.move_back().and(Err(error)),
        }
    }
}

fn recover(root: &Dir) {
    for (name, _) in root.entries().unwrap_or_default() {
        let Ok(dir) = root.child(&name) else { continue };
        let is_abandoned = || Ok::<_, IoError>(dir.try_lock()? && root.holds(&name, &dir)?);
        if name.as_bytes().starts_with(PREFIX.as_bytes()) && is_abandoned().unwrap_or(false) {
            let _ = ExternalFolder { root, dir }.move_back();
        }
    }
}

/// Holds one attempt's workspace, home folder and temp folders. It is locked while it is in use.
pub struct ExternalFolder<'a> {
    root: &'a Dir,
    dir: Dir,
}

impl ExternalFolder<'_> {
    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    fn move_out(&self, attempt: &Dir, monitor: &Monitor) -> Result<(), Error> {
        self.dir.symlink(OWNER, attempt.path().as_os_str())?;
        for name in [WORKSPACE, SESSION] {
            let target = self.dir.path().join(name);
            // Renaming a directory needs write permission on it, and the agent may have removed that.
            let Some(original) = optional(attempt.open_writable(name.as_ref()))? else { continue };
            // An exchange leaves no moment at which the run has neither the folder nor a link to it.
            self.dir.symlink(name, target.as_os_str())?;
            if exchange(attempt, name, &self.dir, name).is_err() {
                self.dir.remove_file(name)?;
                copy_folder(&original, &self.dir.subfolder(name)?, monitor)?;
                attempt.remove_all(PARTIAL)?;
                attempt.symlink(PARTIAL, target.as_os_str())?;
                replace_with_partial(attempt, name)?;
            }
        }
        Ok(())
    }

    /// Moves the two folders back to where the run links to them, and removes all else.
    pub fn move_back(self) -> Result<(), Error> {
        let owner = optional(self.dir.read_link(OWNER))?;
        if let Some(attempt) =
            owner.map(|path| optional(Dir::open(path.as_ref()))).transpose()?.flatten()
        {
            for name in [WORKSPACE, SESSION] {
                if attempt.read_link(name).is_ok_and(|target| target == self.dir.path().join(name))
                {
                    self.move_one_back(name, &attempt)?;
                }
            }
        }
        Ok(self.root.remove_all(self.dir.path().file_name().unwrap_or_default())?)
    }

    fn move_one_back(&self, name: &str, attempt: &Dir) -> Result<(), Error> {
        let aside = aside(name);
        let source = if self.dir.file_type(&aside)?.is_some() { &aside } else { name };
        if self.dir.file_type(source)? != Some(FileType::Directory) {
            return Ok(attempt.remove_file(name)?);
        }
        let folder = self.dir.open_writable(source.as_ref())?;
        if exchange(&self.dir, source, attempt, name).is_err() {
            attempt.remove_all(PARTIAL)?;
            // Not even Ctrl-C stops this copy, or the run would be left with a link.
            copy_folder(&folder, &attempt.subfolder(PARTIAL)?, &Monitor::default())?;
            replace_with_partial(attempt, name)?;
        }
        Ok(())
    }

    /// Calls `work` with these two folders, which are beneath this one, in place of the attempt's own.
    pub fn with_copies_in_place<T, E: From<IoError>>(
        &self,
        workspace: &Path,
        home: &Path,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let copies = [(workspace, WORKSPACE), (home, SESSION)];
        for (copy, name) in copies {
            self.dir.rename(name, &self.dir, aside(name))?;
            self.dir.rename(copy, &self.dir, name)?;
        }
        let result = work();
        for (copy, name) in copies {
            self.dir.open_writable(name.as_ref())?;
            self.dir.rename(name, &self.dir, copy)?;
            self.dir.rename(aside(name), &self.dir, name)?;
        }
        result
    }
}

/// Where the attempt's own folder is while a copy has its name.
fn aside(name: &str) -> String {
    format!("{name}.original")
}

fn exchange(first: &Dir, first_name: &str, second: &Dir, second_name: &str) -> Result<(), Errno> {
    rustix::fs::renameat_with(first, first_name, second, second_name, RenameFlags::EXCHANGE)
}

/// Gives [`PARTIAL`] this name, and removes what had it.
fn replace_with_partial(attempt: &Dir, name: &str) -> Result<(), IoError> {
    const REPLACED: &str = ".replaced";
    if exchange(attempt, PARTIAL, attempt, name).is_ok() {
        return attempt.remove_all(PARTIAL);
    }
    // NFS cannot exchange two names.
    attempt.remove_all(REPLACED)?;
    attempt.rename(name, attempt, REPLACED)?;
    attempt.rename(PARTIAL, attempt, name)?;
    attempt.remove_all(REPLACED)
}

fn copy_folder(from: &Dir, into: &Dir, monitor: &Monitor) -> Result<(), Error> {
    let Some(limit) = Capture::copy(into).run(from, monitor)?.excess else { return Ok(()) };
    let cause = std::io::Error::new(
        std::io::ErrorKind::FileTooLarge,
        format!("it holds more than {limit}"),
    );
    Ok(Err(cause).context("copy", from.path())?)
}

/// Renames a folder, or where that would cross file systems, copies it by way of `staging`, which is on the
/// file system of `into`.
pub fn move_folder(
    folder: &Dir,
    staging: &Dir,
    into: &Dir,
    name: &OsStr,
    monitor: &Monitor,
) -> Result<(), Error> {
    match staging.rename(folder.path(), into, name) {
        Err(error) if error.is(Errno::XDEV) => {
            copy_folder(folder, &staging.subfolder(name)?, monitor)?;
            Ok(staging.rename(name, into, name)?)
        }
        result => Ok(result?),
    }
}

#[test]
fn a_folder_can_be_taken_while_another_process_recovers_abandoned_ones() {
    let temp = scratch::private_folder("test").unwrap();
    let top = Dir::open(temp.path()).unwrap();
    let (root, attempt) =
        (ExternalRoot(top.subfolder("root").unwrap()), top.subfolder("attempt").unwrap());
    std::thread::scope(|scope| {
        let taking = scope.spawn(|| {
            (0..2000).try_for_each(|_| root.take(&attempt, &Monitor::default())?.move_back())
        });
        while !taking.is_finished() {
            recover(root.dir());
        }
        taking.join().unwrap().unwrap();
    });
}
