//! Visiting everything beneath a folder handle.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::fs::{Dir, FileType, IoError};

pub struct Visit<'a> {
    pub parent: &'a Dir,
    pub name: &'a OsStr,
    /// Relative to the folder that is being walked.
    pub path: &'a Path,
    pub file_type: FileType,
}

/// Calls `visit` on each entry, parents first. It answers whether to enter a folder, and so bounds
/// the depth.
pub fn walk<E: From<IoError>>(
    root: &Dir,
    visit: &mut impl FnMut(Visit<'_>) -> Result<bool, E>,
) -> Result<(), E> {
    walk_from(root, &mut PathBuf::new(), visit)
}

fn walk_from<E: From<IoError>>(
    parent: &Dir,
    path: &mut PathBuf,
    visit: &mut impl FnMut(Visit<'_>) -> Result<bool, E>,
) -> Result<(), E> {
    for (name, file_type) in parent.entries()? {
        path.push(&name);
        if visit(Visit { parent, name: &name, path, file_type })?
            && file_type == FileType::Directory
        {
            walk_from(&parent.child(&name)?, path, visit)?;
        }
        path.pop();
    }
    Ok(())
}
