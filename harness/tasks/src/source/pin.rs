//! Holding a project to one version of each pack.

use testbay_base::error::Error;
use testbay_base::fs::{Dir, LockMode};

use super::catalog::{Lookup, Resolver};
use super::{Catalog, Found, Pick};
use crate::manifest::lock::{Lock, PinnedPack};
use crate::pack::Version;

/// Records in `testbay.lock` the current version of each pack that the manifest's `tasks` names.
pub fn pin(catalog: &Catalog<'_>) -> Result<Vec<Version>, Error> {
    let mut versions: Vec<Version> = Vec::new();
    for Found { source, pick } in Resolver::new(catalog, Lookup::Newest)?.declared()? {
        let Some(version) = source.pack_version() else { continue };
        let ids: Vec<&str> = version.tasks.iter().map(|task| task.id.as_str()).collect();
        if let Pick::Id(id) = &pick
            && !ids.contains(&id.as_str())
        {
            let (shown, hint) =
                (testbay_base::text::printable(id), testbay_base::text::suggest(id, &ids));
            return Err(Error::usage(format!(
                "pack `{}` has no task `{shown}`; {hint}",
                version.name
            )));
        }
        match versions.iter().find(|other| other.name == version.name) {
            None => versions.push(version.clone()),
            Some(other) if *other == *version => {}
            Some(_) => {
                return Err(Error::usage(format!(
                    "`tasks` names two versions of pack `{}`; choose one",
                    version.name
                )));
            }
        }
    }
    let pinned = versions.iter().cloned().map(
        |Version { name, version, source, commit, checksum, .. }| {
            (name, PinnedPack { version, source, commit, checksum })
        },
    );
    let (root, path, pinned) =
        (Dir::open(catalog.project.root())?, catalog.project.lock_path(), pinned.collect());
    root.lock(LockMode::Exclusive)?;
    let mut lock = Lock::read(&path)?;
    if lock.packs != pinned {
        lock.packs = pinned;
        lock.write(&path)?;
    }
    Ok(versions)
}
