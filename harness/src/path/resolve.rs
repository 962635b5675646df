//! Resolving a path as the kernel does, even when its end does not exist.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

const MAX_LINKS: usize = 40;

#[derive(Debug, Default)]
pub(crate) struct Resolved {
    /// Absolute, with no symlink, `.` or `..` in it.
    pub path: PathBuf,
    /// What is there: `Some(true)` for a folder.
    pub is_folder: Option<bool>,
    /// Each symlink that was followed, and its target.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Each folder that was entered and left again by `..`.
    pub left: Vec<PathBuf>,
}

/// `path` is absolute. The error completes "it cannot be resolved, because ...".
pub(crate) fn resolve(path: &Path) -> Result<Resolved, &'static str> {
    let names = |path: &Path| -> Vec<OsString> {
        let names = path
            .components()
            .filter(|name| matches!(name, Component::Normal(_) | Component::ParentDir));
        names.rev().map(|name| name.as_os_str().to_owned()).collect()
    };
    let mut pending = names(path);
    let mut at = Resolved { path: "/".into(), is_folder: Some(true), ..Resolved::default() };
    while let Some(name) = pending.pop() {
        if name == ".." {
            if at.is_folder != Some(true) {
                return Err("`..` follows something that is not a folder");
            }
            at.left.push(at.path.clone());
            at.path.pop();
            continue;
        }
        at.path.push(name);
        // These lead into this process's own descriptors, which say nothing of the command's.
        let is_own_stream = ["/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"]
            .iter()
            .any(|stream| at.path.starts_with(stream));
        let metadata = (at.is_folder == Some(true) && !is_own_stream)
            .then(|| at.path.symlink_metadata().ok())
            .flatten();
        at.is_folder = metadata.as_ref().map(std::fs::Metadata::is_dir);
        if metadata.is_some_and(|metadata| metadata.is_symlink()) {
            let target = at.path.read_link().map_err(|_| "a symlink cannot be read")?;
            if at.links.len() == MAX_LINKS {
                return Err("its symlinks form a loop");
            }
            pending.extend(names(&target));
            let from = if target.is_absolute() {
                Path::new("/")
            } else {
                at.path.parent().unwrap_or(&at.path)
            }
            .to_owned();
            at.links.push((std::mem::replace(&mut at.path, from), target));
            at.is_folder = Some(true);
        }
    }
    // A macOS volume finds a name under any letter case; rules are compared with the stored one.
    #[cfg(target_os = "macos")]
    if let Some((stored, rest)) = at
        .path
        .ancestors()
        .find_map(|a| Some((a.canonicalize().ok()?, at.path.strip_prefix(a).ok()?)))
    {
        at.path = stored.components().chain(rest.components()).collect();
    }
    Ok(at)
}
