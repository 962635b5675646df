//! Resolving a path as the kernel does, even when its end does not exist.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

const MAX_LINKS: usize = 40;

#[derive(Debug, Default)]
pub struct Resolved {
    /// Absolute, with no symlink, `.` or `..` in it.
    pub path: PathBuf,
    /// What is there: `Some(true)` for a folder.
    pub is_folder: Option<bool>,
    /// Each symlink that was followed, and its target.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Each folder that was entered and left again by `..`.
    pub exited_folders: Vec<PathBuf>,
}

/// `path` is absolute. The error completes "it cannot be resolved, because ...".
pub fn resolve(path: &Path) -> Result<Resolved, &'static str> {
    let names = |path: &Path| -> Vec<OsString> {
        let names = path
            .components()
            .filter(|name| matches!(name, Component::Normal(_) | Component::ParentDir));
        names.rev().map(|name| name.as_os_str().to_owned()).collect()
    };
    let mut pending = names(path);
    let mut resolved = Resolved { path: "/".into(), is_folder: Some(true), ..Resolved::default() };
    while let Some(name) = pending.pop() {
        if name == ".." {
            if resolved.is_folder != Some(true) {
                return Err("`..` follows something that is not a folder");
            }
            resolved.exited_folders.push(resolved.path.clone());
            resolved.path.pop();
            continue;
        }
        resolved.path.push(name);
        // Do not follow these links: they point at this process's descriptors, not the command's.
        let is_own_stream = ["/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"]
            .iter()
            .any(|stream| resolved.path.starts_with(stream));
        let metadata = if resolved.is_folder == Some(true) && !is_own_stream {
            resolved.path.symlink_metadata().ok()
        } else {
            None
        };
        resolved.is_folder = metadata.as_ref().map(std::fs::Metadata::is_dir);
        if metadata.is_some_and(|metadata| metadata.is_symlink()) {
            let target = resolved.path.read_link().map_err(|_| "a symlink cannot be read")?;
            if resolved.links.len() == MAX_LINKS {
                return Err("its symlinks form a loop");
            }
            pending.extend(names(&target));
            let link = resolved.path.clone();
            resolved.path.pop();
            if target.is_absolute() {
                resolved.path = "/".into();
            }
            resolved.links.push((link, target));
            resolved.is_folder = Some(true);
        }
    }
    // A macOS volume finds a name under any letter case; rules are compared with the stored one.
    #[cfg(target_os = "macos")]
    if let Some((stored, rest)) = resolved
        .path
        .ancestors()
        .find_map(|a| Some((a.canonicalize().ok()?, resolved.path.strip_prefix(a).ok()?)))
    {
        resolved.path = stored.components().chain(rest.components()).collect();
    }
    Ok(resolved)
}
