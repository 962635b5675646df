//! Adding and updating packs. Whatever stops either, the earlier version keeps working.

use std::time::Duration;

use serde::Serialize;
use testbay_base::error::Error;
use testbay_base::fs::{Dir, FileType, IoError, random_hex};
use testbay_base::progress::Monitor;
use testbay_base::text::printable;
use testbay_base::tree::walk::walk;
use testbay_base::tree::{Checksum, Snapshot};

use super::store::{LockedStore, STAGING_PREFIX, unknown_pack};
use super::verified::{VerifiedPack, read_verified};
use super::{Store, TaskChanges, Version, fetch};
use crate::import;

/// Where to get a pack.
#[derive(Debug, Clone)]
pub struct Source {
    /// A local repository or an HTTPS URL; for an update, the pack's name.
    pub location: String,
    /// A branch, tag or commit; by default the source's head, or for an update, the earlier choice.
    pub reference: Option<String>,
    /// How long fetching may take.
    pub timeout: Duration,
}

impl Source {
    /// Its head, within five minutes.
    pub fn new(location: impl Into<String>) -> Self {
        Self { location: location.into(), reference: None, timeout: Duration::from_secs(300) }
    }
}

/// The version that is now a pack's current one.
#[derive(Debug, Clone, Serialize)]
pub struct Installed {
    #[serde(flatten)]
    pub version: Version,
    /// What consent will be given to.
    pub identity: Checksum,
    pub path: std::path::PathBuf,
    /// Whether it was the current one already.
    pub unchanged: bool,
    /// After an update, how its tasks differ.
    pub changes: Option<TaskChanges>,
    /// What in the source has no effect.
    pub warnings: Vec<String>,
}

impl Store {
    /// Installs a pack. Nothing in it is executed, and no consent is given.
    pub fn add(&self, source: &Source, monitor: &Monitor) -> Result<Installed, Error> {
        let source = Source { location: fetch::normalise(&source.location)?, ..source.clone() };
        self.install(self.lock()?, &source, None, monitor)
    }

    /// Fetches the pack that `source` names again, and makes that version the current one.
    pub fn update(&self, source: &Source, monitor: &Monitor) -> Result<Installed, Error> {
        // The lock is held throughout, so of two updates the later one sees the later commit.
        let (store, name) = (self.lock()?, source.location.as_str());
        let pack = store.registry.pack(name).and_then(|pack| Some((pack, pack.versions.last()?)));
        let (pack, current) = pack.ok_or_else(|| unknown_pack(name, &store.registry))?;
        let reference = source.reference.clone().or(pack.reference.clone());
        let source = Source { location: fetch::normalise(&current.source)?, reference, ..*source };
        self.install(store, &source, Some(name), monitor)
    }

    fn install(
        &self,
        mut store: LockedStore,
        source: &Source,
        updating: Option<&str>,
        monitor: &Monitor,
    ) -> Result<Installed, Error> {
        let installed = self.stage_and_commit(&mut store, source, updating, monitor);
        // Whatever cannot be removed now is removed by the next command.
        let _ = store.sweep(None);
        installed
    }

    fn stage_and_commit(
        &self,
        store: &mut LockedStore,
        source: &Source,
        updating: Option<&str>,
        monitor: &Monitor,
    ) -> Result<Installed, Error> {
        // Stage in the store itself, because a read-only folder can be renamed but not moved to
        // another parent.
        let new_staging_dir = || store.dir.subfolder(format!("{STAGING_PREFIX}{}", random_hex(12)));
        let mut files = new_staging_dir()?;
        let commit = fetch::export(source, store.dir.path(), &new_staging_dir()?, &files, monitor)?;
        let mut warnings = Vec::new();
        if files.file_type("testbay.toml")?.is_none() && files.file_type("pack.yaml")?.is_some() {
            let converted = new_staging_dir()?;
            warnings = import::convert(
                &import::Request::new(import::Format::Patchground, files.path()),
                &converted,
                monitor,
            )?;
            files = converted;
        }
        let tree = Snapshot::take(&files, &monitor.silent())?.tree;
        let copy = VerifiedPack::open(files.path(), &tree, monitor).map_err(|error| {
            let reason = error
                .message
                .trim_start_matches(super::REFUSED)
                .replace(&format!("{}/", files.path().display()), "");
            super::refused(format!(
                "{reason} (this is commit {commit:.12}, without any uncommitted change)"
            ))
        })?;
        warnings.extend(copy.ignored_settings());
        let version = copy.version(&source.location, &commit, tree.checksum());
        copy.review(&version, None)?;

        let (name, earlier) = (
            &version.name,
            store.registry.packs.get(&version.name).and_then(|pack| pack.versions.last()),
        );
        match (updating, earlier) {
            (Some(old), _) if old != name.as_str() => {
                return Err(super::refused(format!(
                    "it is now named `{name}`; add it as a new pack, and remove `{old}`"
                )));
            }
            (None, Some(earlier)) if earlier.identity() != version.identity() => {
                return Err(Error::usage(format!(
                    "a pack `{name}` is installed already, from {} at {:.12}; use `testbay pack update {name}`, or remove it first",
                    printable(&earlier.source),
                    earlier.commit
                )));
            }
            _ => {}
        }
        let unchanged = earlier == Some(&version);
        let changes =
            earlier.filter(|_| !unchanged).map(|earlier| earlier.changes_to(&version.tasks));
        monitor.check()?;
        if read_verified(self, &version, None, monitor).is_err() {
            publish(&store.dir, &files, &version.label())?;
        }
        let pack = store.registry.packs.entry(name.clone()).or_default();
        pack.reference.clone_from(&source.reference);
        pack.versions.retain(|other| other.commit != version.commit);
        pack.versions.push(version.clone());
        store.commit()?;
        Ok(Installed {
            identity: version.identity(),
            path: self.path_of(&version),
            version,
            unchanged,
            changes,
            warnings,
        })
    }
}

/// Makes the staged files read-only and renames them to `label`, replacing any damaged copy.
fn publish(store: &Dir, files: &Dir, label: &str) -> Result<(), IoError> {
    walk(files, &mut |visit| {
        let is_executable = visit.file_type == FileType::Directory
            || visit.parent.stat(visit.name)?.st_mode & 0o100 != 0;
        visit.parent.set_mode(visit.name, if is_executable { 0o555 } else { 0o444 }).map(|()| true)
    })?;
    let staged = files.path().file_name().unwrap_or_default();
    testbay_base::fs::optional(store.rename(label, store, format!("{STAGING_PREFIX}{label}")))?;
    // macOS renames only a folder that is writable.
    store.rename(staged, store, label)?;
    store.set_mode(label, 0o555)
}
