//! What a checkout's index holds.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{GitError, Repository};

impl Repository {
    /// The tracked files at or beneath these paths. All paths are absolute.
    pub fn tracked_files(&self, paths: &[&Path]) -> Result<Vec<PathBuf>, GitError> {
        self.list_files(&[], paths)
    }

    /// Those of the tracked files in a folder that an ignore rule matches.
    pub fn tracked_though_ignored(&self, folder: &Path) -> Result<Vec<PathBuf>, GitError> {
        self.list_files(&["--cached", "--ignored", "--exclude-standard"], &[folder])
    }

    fn list_files(&self, options: &[&str], paths: &[&Path]) -> Result<Vec<PathBuf>, GitError> {
        let words = ["--literal-pathspecs", "ls-files", "-z"].iter().chain(options).chain(&["--"]);
        let listing = self.run(words.map(Path::new).chain(paths.iter().copied()))?;
        let names = listing.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        let mut files: Vec<_> =
            names.map(|name| self.folder.join(OsStr::from_bytes(name))).collect();
        // A file with a conflict is listed once for each side.
        files.dedup();
        Ok(files)
    }

    /// git reads a file at every `status` if it was written in the same second as the index, as after a
    /// checkout. If one of these was, this writes the index again in a later second, as `git status` would.
    pub fn refresh_if_racy(&self, files: &[PathBuf]) -> Result<(), GitError> {
        let second = |path: &Path| path.symlink_metadata().ok().map(|metadata| metadata.mtime());
        let Some(newest) = files.iter().filter_map(|file| second(file)).max() else {
            return Ok(());
        };
        let index = self.run(["rev-parse", "--git-path", "index"])?;
        if second(&self.folder.join(OsStr::from_bytes(index.trim_ascii_end()))) != Some(newest) {
            return Ok(());
        }
        // A refresh runs filters, and the repository's own may be scripts that a command has edited.
        let filters = self
            .run(["config", "--show-scope", "--name-only", "--get-regexp", r"^filter\."])
            .unwrap_or_default();
        let is_users = |line: &str| line.starts_with("global") || line.starts_with("system");
        if !String::from_utf8_lossy(&filters).lines().all(is_users) {
            return Ok(());
        }
        // The clock that dates files may lag by a few milliseconds.
        let later = SystemTime::UNIX_EPOCH
            + Duration::from_secs(newest.unsigned_abs())
            + Duration::from_millis(1020);
        let wait = later.duration_since(SystemTime::now()).unwrap_or_default();
        std::thread::sleep(wait.min(Duration::from_secs(2)));
        self.run(["update-index", "-q", "--ignore-submodules", "--refresh", "--force-write-index"])
            .map(drop)
    }
}
