//! The state of a checkout, read without writing to it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{GitError, Repository};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// `None` on a detached head.
    pub branch: Option<String>,
    /// `None` before the first commit.
    pub head: Option<String>,
    /// git's record of each changed or untracked path, NUL-terminated.
    pub records: Vec<u8>,
    pub paths: Vec<String>,
}

impl Repository {
    /// The checkout's status, whatever the user's configuration hides, leaving out `except`.
    pub fn status(&self, except: Option<&Path>) -> Result<Status, GitError> {
        let options = "status --porcelain=v2 --branch -z --no-renames --no-ahead-behind \
                       --untracked-files=all --ignore-submodules=none";
        let mut arguments: Vec<OsString> = options.split(' ').map(OsString::from).collect();
        if let Some(except) = except {
            let mut pathspec = OsString::from(":(exclude,literal)");
            pathspec.push(except);
            arguments.extend(["--".into(), pathspec]);
        }
        let mut status = Status::default();
        for record in self.run(arguments)?.split_inclusive(|byte| *byte == 0) {
            let text = String::from_utf8_lossy(record);
            let text = text.trim_end_matches('\0');
            if let Some(head) = text.strip_prefix("# branch.oid ") {
                status.head = (head != "(initial)").then(|| head.to_owned());
            } else if let Some(branch) = text.strip_prefix("# branch.head ") {
                status.branch = (branch != "(detached)").then(|| branch.to_owned());
            } else if !text.starts_with('#') {
                let fields = match record[0] {
                    b'1' => 9,
                    b'u' => 11,
                    _ => 2,
                };
                status.paths.extend(text.splitn(fields, ' ').last().map(str::to_owned));
                status.records.extend_from_slice(record);
            }
        }
        Ok(status)
    }
}

impl Repository {
    /// The files and folders that git does not track, whether or not it ignores them.
    pub fn untracked_paths(&self) -> Result<Vec<PathBuf>, GitError> {
        let listing = self.run(["ls-files", "-z", "--others", "--directory"])?;
        Ok(String::from_utf8_lossy(&listing).split_terminator('\0').map(PathBuf::from).collect())
    }

    /// The untracked files and folders at or beneath `folder` that git ignores. All paths start at the top.
    pub fn ignored_paths(&self, folder: &Path) -> Result<Vec<PathBuf>, GitError> {
        let folder = format!(":(literal){}", Path::new(".").join(folder).display());
        let listing = self.run([
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
            "--",
            &folder,
        ])?;
        Ok(String::from_utf8_lossy(&listing).split_terminator('\0').map(PathBuf::from).collect())
    }

    /// The files beneath `folder` that have CRLF line ends here and LF in the repository, unless their
    /// attributes give every clone the same.
    pub fn converted_paths(&self, folder: &Path) -> Result<Vec<PathBuf>, GitError> {
        let folder = format!(":(literal){}", Path::new(".").join(folder).display());
        let listing = self.run(["ls-files", "-z", "--eol", "--", &folder])?;
        let converted = |entry: &str| {
            let (facts, path) = entry.split_once('\t')?;
            let is_converted = facts.starts_with("i/lf")
                && facts.contains("w/crlf")
                && !facts.contains("eol=crlf")
                && !facts.contains("attr/-text");
            Some(PathBuf::from(path)).filter(|_| is_converted)
        };
        Ok(String::from_utf8_lossy(&listing).split_terminator('\0').filter_map(converted).collect())
    }

    /// The checkout that a real path is in.
    pub fn around(path: &Path) -> Option<Self> {
        path.ancestors()
            .find(|folder| folder.join(".git").exists())
            .map(|top| Self::at(top.to_owned()))
    }

    /// The checkout that this one is a submodule of.
    pub fn superproject(&self) -> Option<Self> {
        let outer = Self::around(self.folder.parent()?)?;
        let answer = self.run(["rev-parse", "--show-superproject-working-tree"]).ok()?;
        Some(outer).filter(|_| !answer.trim_ascii().is_empty())
    }

    pub fn top(&self) -> &Path {
        &self.folder
    }

    /// The start of a small blob.
    pub fn read_blob(&self, object: &str, limit: u64) -> Result<Vec<u8>, GitError> {
        let mut bytes = Vec::new();
        self.blobs()?.read(object, |blob| {
            std::io::Read::read_to_end(&mut std::io::Read::take(blob, limit), &mut bytes)
                .map_err(GitError::Unavailable)
        })?;
        Ok(bytes)
    }

    /// The real paths that were changed, committed or not, since this branch left `commit`.
    pub fn changed_since(&self, commit: &str) -> Result<Vec<PathBuf>, GitError> {
        // A shallow clone may have no common ancestor, and then every difference counts.
        let base = self
            .run(["merge-base", commit, "HEAD"])
            .map_or(commit.to_owned(), |id| String::from_utf8_lossy(&id).trim().to_owned());
        let mut listing =
            self.run(["diff", "--name-only", "-z", "--no-renames", "--no-ext-diff", &base, "--"])?;
        listing.extend(self.run(["ls-files", "-z", "--others", "--exclude-standard"])?);
        Ok(String::from_utf8_lossy(&listing)
            .split_terminator('\0')
            .map(|path| self.folder.join(path))
            .collect())
    }
}
