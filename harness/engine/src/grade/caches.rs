//! Build caches that could be graded in place of the source. Checks get a copy without them.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::final_tree::Change;

const FINGERPRINTS: &str = ".fingerprint";

/// The folders to remove. `paths` are all files, before and after the agent's work, and `read` gives
/// the text of one.
pub(super) fn stale<'a>(
    paths: impl Iterator<Item = &'a Path>,
    changes: &[Change],
    read: impl Fn(&Path) -> Option<String>,
) -> BTreeSet<PathBuf> {
    let (mut folders, mut units, mut manifests) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for path in paths {
        let Some(folder) = path.parent() else { continue };
        if folder.ends_with("__pycache__") && !is_installed(folder) {
            // Python does not check every kind of compiled file against its source.
            folders.insert(folder.to_owned());
        } else if folder.parent().is_some_and(|above| above.ends_with(FINGERPRINTS)) {
            units.insert(folder);
        } else if path.ends_with("Cargo.toml") {
            manifests.insert(path);
        }
    }
    if units.is_empty() {
        return folders;
    }
    // Cargo trusts a build that is newer than its source. Without its fingerprint a unit is built again,
    // which is done for the workspace's own packages, and for any whose files the agent wrote.
    let name_in = |text: String| {
        let manifest = toml::from_str::<toml::Table>(&text).ok()?;
        Some(manifest.get("package")?.get("name")?.as_str()?.to_owned())
    };
    let packages: HashSet<String> =
        manifests.into_iter().filter_map(read).filter_map(name_in).collect();
    let changed =
        changes.iter().flat_map(|change| change.path.iter()).filter_map(|name| name.to_str());
    let touched: HashSet<&str> = changed
        .filter_map(|name| name.split('.').next()?.rsplit_once('-'))
        .map(|(_, hash)| hash)
        .collect();
    let is_stale = |unit: &&Path| {
        let name = unit.file_name().and_then(|name| name.to_str()?.rsplit_once('-'));
        name.is_some_and(|(package, hash)| packages.contains(package) || touched.contains(hash))
    };
    folders.extend(units.into_iter().filter(is_stale).map(Path::to_owned));
    folders
}

/// What `setup` compiled of its libraries stays, which saves compiling them for every check.
pub(super) fn is_installed(path: &Path) -> bool {
    path.iter().any(|name| name == "site-packages" || name == "dist-packages")
}
