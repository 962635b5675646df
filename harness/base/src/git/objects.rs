//! Reading a revision's stored bytes. No checkout happens, so no filter or attribute can alter them.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Take, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use super::{GitError, Repository};
use crate::fs::{IoError, read_up_to};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    File { executable: bool },
    Symlink,
    Submodule,
}

#[derive(Debug)]
pub struct TreeEntry {
    pub path: PathBuf,
    pub kind: EntryKind,
    pub object: String,
}

impl Repository {
    /// The full id of the commit that `revision` names, if it names one.
    pub fn commit(&self, revision: &str) -> Result<Option<String>, GitError> {
        let peeled = format!("{revision}^{{commit}}");
        match self.run(["rev-parse", "--verify", "--quiet", "--end-of-options", &peeled]) {
            Ok(id) => Ok(Some(String::from_utf8_lossy(&id).trim().to_owned())),
            Err(GitError::Failed { .. }) => Ok(None),
            Err(other) => Err(other),
        }
    }

    /// Each branch's commit. A local branch takes precedence over one of the same name under
    /// `origin/`.
    pub fn branches(&self) -> Result<std::collections::BTreeMap<String, String>, GitError> {
        let prefixes = ["refs/remotes/origin/", "refs/heads/"];
        let format = ["for-each-ref", "--sort=-refname", "--format=%(objectname) %(refname)"];
        let listing = self.run(format.iter().chain(&prefixes))?;
        let branch = |line: &str| {
            let (commit, name) = line.split_once(' ')?;
            Some((
                prefixes.iter().find_map(|prefix| name.strip_prefix(prefix))?.to_owned(),
                commit.to_owned(),
            ))
        };
        Ok(String::from_utf8_lossy(&listing).lines().filter_map(branch).collect())
    }

    /// Everything in a commit's tree, at any depth.
    pub fn tree(&self, commit: &str) -> Result<Vec<TreeEntry>, GitError> {
        let listing = self.run(["ls-tree", "-r", "-z", "--full-tree", commit])?;
        let records = listing.split(|byte| *byte == 0).filter(|record| !record.is_empty());
        records
            .map(|record| {
                parse_entry(record).ok_or_else(|| self.failed("ls-tree", "unreadable output"))
            })
            .collect()
    }

    /// Reads a blob of at most `limit` bytes.
    pub fn read_blob(&self, object: &str, limit: u64) -> Result<Vec<u8>, GitError> {
        self.blobs()?.read(object, |blob| {
            let size = blob.limit();
            read_up_to(blob, size, limit)
                .map_err(|cause| IoError::new("read", format!("git object {object}"), cause).into())
        })
    }

    pub fn blobs(&self) -> Result<Blobs<'_>, GitError> {
        let mut command = self.command();
        command.args(["cat-file", "--batch"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(GitError::Unavailable)?;
        let requests = child.stdin.take().expect("stdin is piped");
        let replies =
            BufReader::with_capacity(1 << 16, child.stdout.take().expect("stdout is piped"));
        Ok(Blobs { repository: self, child, requests, replies })
    }
}

fn parse_entry(record: &[u8]) -> Option<TreeEntry> {
    let tab = memchr::memchr(b'\t', record)?;
    let mut fields = std::str::from_utf8(&record[..tab]).ok()?.split(' ');
    let kind = match fields.next()? {
        "120000" => EntryKind::Symlink,
        "160000" => EntryKind::Submodule,
        mode => EntryKind::File { executable: mode == "100755" },
    };
    let path = PathBuf::from(OsStr::from_bytes(&record[tab + 1..]));
    Some(TreeEntry { path, kind, object: fields.nth(1)?.to_owned() })
}

/// One `git cat-file` that serves many blobs.
pub struct Blobs<'a> {
    repository: &'a Repository,
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Blobs<'_> {
    /// Hands a blob's bytes to `consume`, which reads them to their end.
    pub fn read<T, E: From<GitError>>(
        &mut self,
        object: &str,
        consume: impl FnOnce(&mut Take<&mut BufReader<ChildStdout>>) -> Result<T, E>,
    ) -> Result<T, E> {
        let unreadable = || {
            let detail =
                format!("object {object} is missing or damaged; fetch the repository again");
            self.repository.failed("cat-file", detail)
        };
        let mut header = String::new();
        self.requests.write_all(format!("{object}\n").as_bytes()).map_err(|_| unreadable())?;
        self.replies.read_line(&mut header).map_err(|_| unreadable())?;
        let size = header.trim_end().split(' ').nth(2).and_then(|size| size.parse().ok());
        let mut content = self.replies.by_ref().take(size.ok_or_else(unreadable)?);
        let value = consume(&mut content)?;
        if content.limit() != 0 || self.replies.read_exact(&mut [0]).is_err() {
            return Err(unreadable().into());
        }
        Ok(value)
    }
}

impl Drop for Blobs<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_blob_past_the_limit_is_too_large_and_not_damaged() {
    let temp = tempfile::tempdir().unwrap();
    std::fs::write(temp.path().join("file"), "four").unwrap();
    let repository = Repository::at(temp.path().canonicalize().unwrap());
    repository.clone().commit_fresh().unwrap();
    let object = repository.tree("HEAD").unwrap().remove(0).object;

    assert_eq!(repository.read_blob(&object, 4).unwrap(), b"four");
    let refused = repository.read_blob(&object, 3);
    assert!(matches!(refused, Err(GitError::Io(error)) if error.is_too_large()));
}
