//! The machine's own system folders and toolchains, read-only.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use testbay_sandbox::{Host, is_system};

use super::RootFileSystem;

pub(super) struct HostRoot<'a>(pub &'a Host);

impl RootFileSystem for HostRoot<'_> {
    fn search_path(&self) -> OsString {
        self.0.variables.get(OsStr::new("PATH")).cloned().unwrap_or_default()
    }

    fn has_folder(&self, path: &Path) -> bool {
        (is_system(path) && path.is_dir()) || path == Path::new("/tmp")
    }

    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }
}
