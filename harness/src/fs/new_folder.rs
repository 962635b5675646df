//! A folder that is filled out of sight, and appears whole or not at all.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Context, Dir, FileType, IoError, Share, optional, random_hex};

const PREFIX: &str = ".testbay-new-";

/// A private folder beside its destination, removed on drop unless it was published.
pub(crate) struct NewFolder {
    parent: Dir,
    private_name: String,
    name: OsString,
    holder: Dir,
    dir: Dir,
}

impl NewFolder {
    /// `None` if the destination is anything but absent or an empty folder.
    pub fn begin(destination: &Path) -> Result<Option<Self>, IoError> {
        let absolute = destination.canonicalize().or_else(|_| std::path::absolute(destination));
        let absolute = absolute.context("create", destination)?;
        let Some((above, name)) = absolute.parent().zip(absolute.file_name()) else {
            return Ok(None);
        };
        std::fs::create_dir_all(above).context("create", above)?;
        let parent = Dir::open(&above.canonicalize().context("open", above)?)?;
        match parent.file_type(name)? {
            None => {}
            Some(FileType::Directory) if parent.child(name)?.entries()?.is_empty() => {}
            Some(_) => return Ok(None),
        }
        // What a killed process left is no longer locked.
        for (old, _) in parent
            .entries()?
            .iter()
            .filter(|(name, _)| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
        {
            if let Ok(dir) = parent.child(old)
                && dir.try_lock()?
            {
                let _ = parent.remove_all(old);
            }
        }
        loop {
            let private_name = format!("{PREFIX}{}", random_hex(12));
            let Some(holder) = optional(parent.subfolder(&private_name))? else { continue };
            holder.lock(Share::Exclusive)?;
            if parent.holds(&private_name, &holder)? {
                // One level down, so that whoever fills it may lock it too.
                let dir = holder.subfolder("folder")?;
                return Ok(Some(Self { parent, private_name, name: name.to_owned(), holder, dir }));
            }
        }
    }

    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    pub fn publish(self) -> Result<PathBuf, IoError> {
        let destination = self.parent.path().join(&self.name);
        // Replacing the current folder would leave the user's shell in a deleted one.
        if std::env::current_dir().is_ok_and(|here| here == destination) {
            let into = self.parent.child(&self.name)?;
            self.dir
                .entries()?
                .iter()
                .try_for_each(|(name, _)| self.dir.rename(name, &into, name))?;
        } else {
            self.holder.rename("folder", &self.parent, &self.name)?;
        }
        Ok(destination)
    }
}

impl Drop for NewFolder {
    fn drop(&mut self) {
        let _ = self.parent.remove_all(&self.private_name);
    }
}
