//! Creating a folder atomically: it is filled in a private folder and then renamed into place.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Context, Dir, FileType, IoError, PrivateFolder};

const PREFIX: &str = ".testbay-new-";
/// The content goes in this subfolder, because the private folder is already locked and the caller
/// may want its own lock.
const STAGED: &str = "draft";
/// This file lists the staged entries. It is written just before they are moved.
const CONTENTS: &str = "contents";
const MAX_CONTENTS_BYTES: u64 = 1 << 20;

/// A staged folder, removed on drop unless it was published.
pub struct NewFolder {
    private_folder: PrivateFolder,
    staged: Dir,
    /// The parent of `private_folder`: the destination if that exists, or else the destination's
    /// parent.
    parent: Dir,
    /// The destination's name in `parent`, if it is to be made.
    name: Option<OsString>,
}

impl NewFolder {
    /// `None` if the destination is anything but absent or an empty folder.
    ///
    /// An empty folder is filled, not replaced: it may be a mount point, a shell's current folder, or
    /// the only place there that the user can write to.
    pub fn begin(destination: &Path) -> Result<Option<Self>, IoError> {
        let (parent, name) = if destination.is_dir() {
            (destination.to_owned(), None)
        } else {
            let absolute = std::path::absolute(destination).context("create", destination)?;
            let place = absolute.parent().zip(absolute.file_name());
            let Some((parent_path, name)) = place
                .filter(|(parent_path, name)| parent_path.join(name).symlink_metadata().is_err())
            else {
                return Ok(None);
            };
            std::fs::create_dir_all(parent_path).context("create", parent_path)?;
            (parent_path.to_owned(), Some(name.to_owned()))
        };
        let parent = Dir::open(&parent.canonicalize().context("open", &parent)?)?;
        for private_folder in PrivateFolder::abandoned(&parent, PREFIX) {
            let _ = finish_interrupted_publish(private_folder.dir(), &parent);
        }
        let is_available = |own: usize| Ok(name.is_some() || parent.entries()?.len() == own);
        if !is_available(0)? {
            return Ok(None);
        }
        let private_folder = PrivateFolder::create(&parent, PREFIX)?;
        // If two processes began at the same time, both see the other's folder and give up.
        if !is_available(1)? {
            return Ok(None);
        }
        Ok(Some(Self {
            staged: private_folder.dir().subfolder(STAGED)?,
            private_folder,
            parent,
            name,
        }))
    }

    pub fn dir(&self) -> &Dir {
        &self.staged
    }

    /// Moves the content into place, and returns the destination's real path.
    pub fn publish(self) -> Result<PathBuf, IoError> {
        let Self { private_folder, staged, parent, name } = self;
        if let Some(name) = name {
            private_folder.dir().rename(STAGED, &parent, &name)?;
            return Ok(parent.path().join(name));
        }
        private_folder.dir().write_new(CONTENTS, &listing([&staged])?)?;
        move_entries(&staged, &parent).map(|()| parent.path().to_owned())
    }
}

/// The sorted names in these folders, without those of private folders.
fn listing<const N: usize>(folders: [&Dir; N]) -> Result<Vec<u8>, IoError> {
    let mut names = Vec::new();
    for folder in folders {
        names.extend(folder.entries()?.into_iter().map(|(name, _)| name.into_encoded_bytes()));
    }
    names.retain(|name| !name.starts_with(PREFIX.as_bytes()));
    names.sort();
    Ok(names.join(&0))
}

/// Finishes a `publish` that was killed, unless entries have since been added or removed.
fn finish_interrupted_publish(private_folder: &Dir, parent: &Dir) -> Result<(), IoError> {
    let rest = private_folder.child(STAGED)?;
    let is_intact = private_folder.read(CONTENTS, MAX_CONTENTS_BYTES)? == listing([&rest, parent])?;
    if is_intact { move_entries(&rest, parent) } else { Ok(()) }
}

/// Moves all of a folder's entries, or none. Files go last, because a file such as the manifest
/// marks the folder as complete.
fn move_entries(from: &Dir, into: &Dir) -> Result<(), IoError> {
    let mut entries = from.entries()?;
    entries.sort_by_key(|(_, file_type)| *file_type != FileType::Directory);
    for (moved, (name, _)) in entries.iter().enumerate() {
        let is_taken = || IoError::new("create", into.path().join(name), rustix::io::Errno::EXIST);
        let result = into.file_type(name).and_then(|found| {
            found.map_or_else(|| from.rename(name, into, name), |_| Err(is_taken()))
        });
        if result.is_err() {
            entries[..moved].iter().for_each(|(name, _)| drop(into.rename(name, from, name)));
            return result;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::{fault, optional};

    fn names(folder: &Path) -> Vec<OsString> {
        let entries = optional(Dir::open(folder)).unwrap().map(|dir| dir.entries().unwrap());
        entries.into_iter().flatten().map(|(name, _)| name).collect()
    }

    #[test]
    fn a_fault_at_any_step_publishes_all_or_nothing() {
        for name in ["", "absent"] {
            for step in 0.. {
                let temp = tempfile::tempdir().unwrap();
                let destination = temp.path().join(name);
                let (result, faulted) = fault::inject(step, || {
                    let Some(folder) = NewFolder::begin(&destination)? else { panic!("refused") };
                    folder.dir().subfolder("tasks")?;
                    folder.dir().write_new("manifest", b"")?;
                    folder.publish()
                });
                let mut visible = names(&destination);
                visible.retain(|name| !name.to_string_lossy().starts_with(PREFIX));
                let expected: &[&str] = if result.is_ok() { &["manifest", "tasks"] } else { &[] };
                assert_eq!(visible, expected, "step {step}");
                if !faulted {
                    break;
                }
            }
        }
    }

    #[test]
    fn what_a_kill_left_is_completed_or_removed() {
        for (left, expected) in [
            (&["holder/contents", "tasks"][..], &["manifest", "tasks"][..]),
            (&["holder/contents"], &[]),
            (&[], &[]),
        ] {
            let (temp, private_folder) =
                (tempfile::tempdir().unwrap(), PrivateFolder::name(PREFIX));
            std::fs::create_dir_all(temp.path().join(&private_folder).join(STAGED)).unwrap();
            for name in left.iter().chain(&["holder/draft/manifest"]) {
                std::fs::write(
                    temp.path().join(name.replace("holder", &private_folder)),
                    "manifest\0tasks",
                )
                .unwrap();
            }

            assert_eq!(NewFolder::begin(temp.path()).unwrap().is_some(), expected.is_empty());
            assert_eq!(names(temp.path()), expected);
        }
    }

    #[test]
    fn a_file_is_refused_however_it_is_spelled() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(NewFolder::begin(&file.path().join("")).unwrap().is_none());
    }
}
