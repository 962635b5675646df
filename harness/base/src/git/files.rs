//! Listing a checkout's tracked, untracked, ignored and changed files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{GitError, Repository};

impl Repository {
    /// The tracked files at or beneath these paths. All paths are absolute.
    pub fn tracked_files(&self, paths: &[&Path]) -> Result<Vec<PathBuf>, GitError> {
        Ok(self.absolute(&self.ls_files(&[], paths)?))
    }

    /// The tracked files in `folder` that an ignore rule matches. All paths are absolute.
    pub fn tracked_though_ignored(&self, folder: &Path) -> Result<Vec<PathBuf>, GitError> {
        let options = ["--cached", "--ignored", "--exclude-standard"];
        Ok(self.absolute(&self.ls_files(&options, &[folder])?))
    }

    /// The files and folders that git does not track, whether or not it ignores them.
    pub fn untracked_paths(&self) -> Result<Vec<PathBuf>, GitError> {
        self.ls_files(&["--others", "--directory"], &[])
    }

    /// The untracked files and folders at or beneath `folder` that git ignores. All paths start at the top.
    pub fn ignored_paths(&self, folder: &Path) -> Result<Vec<PathBuf>, GitError> {
        let options = ["--others", "--ignored", "--exclude-standard", "--directory"];
        self.ls_files(&options, &[&Path::new(".").join(folder)])
    }

    /// The files beneath `folder` that have CRLF line ends here and LF in the repository, unless their
    /// attributes give every clone the same.
    pub fn converted_paths(&self, folder: &Path) -> Result<Vec<PathBuf>, GitError> {
        let converted = |entry: &PathBuf| {
            let (facts, path) = entry.to_str()?.split_once('\t')?;
            let is_converted = facts.starts_with("i/lf")
                && facts.contains("w/crlf")
                && !facts.contains("eol=crlf")
                && !facts.contains("attr/-text");
            is_converted.then(|| PathBuf::from(path))
        };
        let entries = self.ls_files(&["--eol"], &[&Path::new(".").join(folder)])?;
        Ok(entries.iter().filter_map(converted).collect())
    }

    /// The real paths that were changed, committed or not, since this branch left `commit`.
    pub fn changed_since(&self, commit: &str) -> Result<Vec<PathBuf>, GitError> {
        // A shallow clone may have no common ancestor, and then every difference counts.
        let base = self
            .run(["merge-base", commit, "HEAD"])
            .map_or(commit.to_owned(), |id| String::from_utf8_lossy(&id).trim().to_owned());
        let diff = ["diff", "--name-only", "-z", "--no-renames", "--no-ext-diff", &base, "--"];
        let mut paths = split_paths(&self.run(diff)?);
        paths.extend(self.ls_files(&["--others", "--exclude-standard"], &[])?);
        Ok(self.absolute(&paths))
    }

    fn ls_files(&self, options: &[&str], paths: &[&Path]) -> Result<Vec<PathBuf>, GitError> {
        let words = ["--literal-pathspecs", "ls-files", "-z"].iter().chain(options).chain(&["--"]);
        let mut files = split_paths(&self.run(words.map(Path::new).chain(paths.iter().copied()))?);
        // A file with a conflict is listed once for each side.
        files.dedup();
        Ok(files)
    }

    fn absolute(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        paths.iter().map(|path| self.folder.join(path)).collect()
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

fn split_paths(listing: &[u8]) -> Vec<PathBuf> {
    let names = listing.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}

#[test]
fn a_listed_name_keeps_bytes_that_are_not_utf8() {
    assert_eq!(split_paths(b"caf\xe9\0"), [Path::new(OsStr::from_bytes(b"caf\xe9"))]);
}
