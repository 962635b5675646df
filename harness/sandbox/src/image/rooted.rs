//! Following a path's symlinks as if a folder were the root.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Where `path` leads, from `root` and without any symlink. It never leaves `root`. `None` for a loop.
pub(crate) fn resolve_in_root(root: &Path, path: &Path) -> Option<PathBuf> {
    let names = |path: &Path| -> Vec<OsString> {
        let kept = path
            .components()
            .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
        kept.rev().map(|part| part.as_os_str().to_owned()).collect()
    };
    let (mut pending, mut resolved, mut links) = (names(path), PathBuf::new(), 0..MAX_LINKS);
    while let Some(name) = pending.pop() {
        if name == ".." {
            resolved.pop();
        } else if let Ok(target) = root.join(&resolved).join(&name).read_link() {
            links.next()?;
            if target.is_absolute() {
                resolved.clear();
            }
            pending.extend(names(&target));
        } else {
            resolved.push(name);
        }
    }
    Some(resolved)
}
