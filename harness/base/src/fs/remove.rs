//! Removing an untrusted tree, which may be unreadable, very deep or full of symlinks.

use std::ffi::{OsStr, OsString};
use std::io;

use super::id_range::IdRange;
use super::{Dir, FileType, IoError, optional, random_hex};

/// Anything deeper is moved up and removed from there, which bounds the stack and the open handles.
const MAX_OPEN_DEPTH: usize = 12;

impl Dir {
    /// Removes `name` and all beneath it. Symlinks are removed, never followed, and a mounted file
    /// system is not entered.
    pub fn remove_all(&self, name: impl AsRef<OsStr>) -> Result<(), IoError> {
        let name = name.as_ref();
        self.remove_own(name).or_else(|error| {
            // An image's other users own files in its cache, and in an attempt whose command was killed.
            let is_denied = error.cause().kind() == io::ErrorKind::PermissionDenied;
            let namespace =
                is_denied.then(IdRange::of_user).flatten().and_then(|range| range.namespace().ok());
            match namespace.map(|namespace| namespace.reclaim(&[self.path().join(name)])) {
                Some(Ok(())) => self.remove_own(name),
                _ => Err(error),
            }
        })
    }

    fn remove_own(&self, name: &OsStr) -> Result<(), IoError> {
        match self.file_type(name)? {
            None => return Ok(()),
            Some(FileType::Directory) => {}
            Some(_) => return self.remove_file(name),
        }
        let top = self.open_writable(name)?;
        let mut moved_up = Vec::new();
        remove_contents(&top, &top, 0, &mut moved_up)?;
        while let Some(deep) = moved_up.pop() {
            remove_contents(&top, &top.open_writable(&deep)?, 1, &mut moved_up)?;
            top.remove_empty_dir(&deep)?;
        }
        optional(self.remove_empty_dir(name)).map(drop)
    }

    /// Opens the folder at `relative`, putting a real folder in place of anything else on the way.
    pub fn force_folder(&self, relative: &std::path::Path) -> Result<Dir, IoError> {
        relative.iter().try_fold(self.child(".")?, |dir, name| match dir.file_type(name)? {
            Some(FileType::Directory) => dir.open_writable(name),
            Some(_) => dir.remove_file(name).and_then(|()| dir.subfolder(name)),
            None => dir.subfolder(name),
        })
    }

    /// Removes whatever is at `relative` and creates its parent folders. Returns the parent and the
    /// file name.
    pub fn clear_path<'p>(
        &self,
        relative: &'p std::path::Path,
    ) -> Result<(Dir, &'p OsStr), IoError> {
        let parent = self.force_folder(relative.parent().unwrap_or(relative))?;
        let name = relative.file_name().unwrap_or_default();
        parent.remove_all(name)?;
        Ok((parent, name))
    }

    /// Opens a child folder after making it readable and writable for its owner.
    pub fn open_writable(&self, name: &OsStr) -> Result<Dir, IoError> {
        let stat = self.stat(name)?;
        if stat.st_dev != self.stat(".")?.st_dev || is_mount_point(self, name) {
            let cause = io::Error::other("something is mounted there; unmount it first");
            return Err(IoError::new("remove", self.path().join(name), cause));
        }
        if stat.st_mode & 0o700 != 0o700 {
            self.set_mode(name, 0o700)?;
        }
        self.child(name)
    }
}

/// A bind mount from the same file system has the same device number, so Linux is asked directly.
fn is_mount_point(parent: &Dir, name: &OsStr) -> bool {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, StatxAttributes, StatxFlags, statx};
        statx(parent, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
            .is_ok_and(|stat| stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (parent, name);
        false
    }
}

fn remove_contents(
    top: &Dir,
    dir: &Dir,
    depth: usize,
    moved_up: &mut Vec<OsString>,
) -> Result<(), IoError> {
    for (name, file_type) in dir.entries()? {
        if file_type != FileType::Directory {
            optional(dir.remove_file(&name))?;
            continue;
        }
        let child = dir.open_writable(&name)?;
        if depth < MAX_OPEN_DEPTH {
            remove_contents(top, &child, depth + 1, moved_up)?;
            dir.remove_empty_dir(&name)?;
        } else {
            let new_name = OsString::from(format!(".deep-{}", random_hex(16)));
            dir.rename(&name, top, &new_name)?;
            moved_up.push(new_name);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_deep_locked_trees_and_leaves_link_targets() {
        let temp = tempfile::tempdir().unwrap();
        let root = Dir::open(temp.path()).unwrap();
        std::fs::create_dir(temp.path().join("kept")).unwrap();
        std::fs::write(temp.path().join("kept/file"), "x").unwrap();
        let mut dir = root.child(".").unwrap();
        for _ in 0..3000 {
            dir.make_dir("doomed", 0o700).unwrap();
            let child = dir.child("doomed").unwrap();
            child.symlink("link", temp.path().join("kept").as_os_str()).unwrap();
            child.make_dir("locked", 0).unwrap();
            dir = child;
        }

        root.remove_all("doomed").unwrap();

        assert_eq!(root.entries().unwrap(), [("kept".into(), FileType::Directory)]);
        assert!(temp.path().join("kept/file").exists());
    }
}
