//! Small helpers for paths.

use std::fs::DirEntry;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use testbay_base::text::printable;

/// A folder that cannot be listed counts as empty.
pub(super) fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten()
}

pub(super) fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

/// The path for a message, with its control characters escaped.
pub(super) fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}
