//! The folder that holds installed packs.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use testbay_base::error::Error;
use testbay_base::fs::{Context, Dir, LockMode, stored, write_atomic};
use testbay_base::git::GitError;
use testbay_base::path::resolve::resolve;
use testbay_base::text::{printable, suggest};
use testbay_base::user::UserDirs;

use super::Version;
use super::registry::Registry;
use crate::manifest::Project;
use crate::model::Id;

const REGISTRY: &str = "registry.json";
pub(super) const STAGING_PREFIX: &str = ".stage-";

/// One user's packs.
#[derive(Debug, Clone)]
pub struct Store {
    folder: PathBuf,
}

/// The store, while this process holds its exclusive lock.
pub(super) struct LockedStore {
    pub dir: Dir,
    pub registry: Registry,
}

impl Store {
    /// The user's own, which `TESTBAY_HOME` moves. Nothing is created.
    pub fn from_env() -> Result<Self, Error> {
        let folder = UserDirs::from_env().map_err(GitError::from)?.data.join("packs");
        Ok(Self { folder: std::path::absolute(&folder).unwrap_or(folder) })
    }

    /// Where a version's files are. They are verified only when copied.
    pub(crate) fn path_of(&self, version: &Version) -> PathBuf {
        self.folder.join(version.label())
    }

    /// Removes every version of a pack, and the consent given to them. Gives those versions.
    pub fn remove(&self, name: &str) -> Result<Vec<Version>, Error> {
        let mut store = self.lock()?;
        let removed = Id::new(name).ok().and_then(|id| store.registry.packs.remove(&id));
        let removed = removed.ok_or_else(|| unknown_pack(name, &store.registry))?;
        store.commit()?;
        store.sweep(Some(name))?;
        Ok(removed.versions)
    }

    /// Fails for a project that is an installed pack, whose commands would then run unreviewed.
    pub fn refuse_as_project(&self, project: &Project) -> Result<(), Error> {
        match self.inside(project.root()).or_else(|| self.inside(project.manifest_path())) {
            None => Ok(()),
            Some(_) => Err(Error::usage(format!(
                "{} is in the pack store, and a pack supplies only tasks; from a project of your own, pass its folder to --task",
                project.manifest_path().display()
            ))),
        }
    }

    pub fn registry(&self) -> Result<Registry, Error> {
        Ok(stored::read(&self.folder.join(REGISTRY))?.unwrap_or_default())
    }

    pub(super) fn lock(&self) -> Result<LockedStore, Error> {
        std::fs::create_dir_all(&self.folder).context("create", &self.folder)?;
        let dir = Dir::open(&self.folder.canonicalize().context("open", &self.folder)?)?;
        dir.lock(LockMode::Exclusive)?;
        let store = LockedStore { dir, registry: self.registry()? };
        store.sweep(None)?;
        Ok(store)
    }

    /// The part of a path that lies in the store, by whatever alias. Neither need exist.
    pub fn inside(&self, path: &Path) -> Option<PathBuf> {
        let real = |path: &Path| {
            resolve(&std::path::absolute(path).ok()?).ok().map(|resolved| resolved.path)
        };
        let (store, path) = (real(&self.folder)?, real(path)?);
        if let Ok(rest) = path.strip_prefix(&store) {
            return Some(rest.to_owned());
        }
        // Compare inodes too, to catch a bind mount, another letter case, or a version that is a
        // symlink.
        let inode =
            |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
        let names =
            std::fs::read_dir(&store).ok()?.flatten().map(|entry| PathBuf::from(entry.file_name()));
        let known: Vec<_> = names
            .chain([PathBuf::new()])
            .filter_map(|name| Some((inode(&store.join(&name))?, name)))
            .collect();
        path.ancestors().find_map(|ancestor| {
            let own = inode(ancestor)?;
            Some(
                known
                    .iter()
                    .find(|(other, _)| *other == own)?
                    .1
                    .join(path.strip_prefix(ancestor).ok()?),
            )
        })
    }
}

impl LockedStore {
    pub fn commit(&self) -> Result<(), Error> {
        let path = self.dir.path().join(REGISTRY);
        Ok(write_atomic(&path, &stored::encode(&path, &self.registry)?)?)
    }

    /// Removes what a killed command left, and the folders of a pack that is no longer registered.
    pub fn sweep(&self, removed: Option<&str>) -> Result<(), Error> {
        for (name, _) in self.dir.entries()? {
            let text = name.to_string_lossy();
            let is_removed =
                removed.is_some() && text.split_once('@').map(|(pack, _)| pack) == removed;
            if is_removed {
                // Rename before deleting, so that a kill leaves no partial version.
                self.dir.rename(&name, &self.dir, format!("{STAGING_PREFIX}{text}"))?;
                self.dir.remove_all(format!("{STAGING_PREFIX}{text}"))?;
            } else if text.starts_with(STAGING_PREFIX) || text.starts_with(".testbay-") {
                self.dir.remove_all(&name)?;
            }
        }
        Ok(())
    }
}

pub(crate) fn unknown_pack(name: &str, registry: &Registry) -> Error {
    let names: Vec<&str> = registry.packs.keys().map(Id::as_str).collect();
    let hint = if names.is_empty() {
        "add one with `testbay pack add SOURCE`".to_owned()
    } else {
        suggest(name, &names)
    };
    Error::usage(format!("no pack `{}` is installed; {hint}", printable(name)))
}
