//! Listing the tree of a git revision.

use std::collections::HashSet;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use testbay_base::error::Error;
use testbay_base::fs::Context;
use testbay_base::git::{self, EntryKind, Repository};
use testbay_base::path::{ProjectPath, is_git_name};
use testbay_base::text::printable;
use testbay_base::tree::Content;

use super::{Scan, quoted};
use crate::manifest::lock::Revision;

const MAX_LINK_BYTES: u64 = 4096;

/// The commit behind each `rev` of one task.
#[derive(Debug, Default)]
pub struct Revisions {
    known: Vec<Revision>,
    /// The URLs fetched so far, when names are to be looked up afresh.
    refreshed: Option<HashSet<String>>,
}

impl Revisions {
    /// Keeps to the commits that the lock recorded.
    pub fn locked(known: &[Revision]) -> Self {
        Self { known: known.to_vec(), refreshed: None }
    }

    /// Asks each repository what its names mean now.
    pub fn latest() -> Self {
        Self { known: Vec::new(), refreshed: Some(HashSet::new()) }
    }

    /// Hands over one task's commits, and starts on the next task.
    pub fn take(&mut self) -> Vec<Revision> {
        std::mem::take(&mut self.known)
    }
}

impl Scan<'_> {
    pub(super) fn add_revision(
        &mut self,
        location: &str,
        rev: &str,
        subdir: &ProjectPath,
        revisions: &mut Revisions,
    ) -> Result<(), Error> {
        let (repository, commit) = self.resolve(location, rev, revisions)?;
        let index = self.layout.repositories.len();
        let (mut blobs, mut found) = (repository.blobs()?, false);
        for entry in repository.tree(&commit)? {
            let Ok(relative) = entry.path.strip_prefix(subdir.as_path()) else { continue };
            found = true;
            let left_out = relative.ancestors().enumerate().any(|(height, path)| {
                let is_folder = height > 0 || entry.kind == EntryKind::Submodule;
                path.file_name().is_some_and(|name| {
                    is_git_name(name.as_bytes()) || self.asset().excludes(path, is_folder)
                })
            });
            if left_out {
                continue;
            }
            // git never writes such a name itself, but it stores and lists one that was crafted.
            if relative.iter().any(|name| name == "..") {
                return Err(self.refuse(format!("{} leads out of the tree", quoted(&entry.path))));
            }
            let content = match entry.kind {
                EntryKind::File { executable } => {
                    Content::Blob { repository: index, object: entry.object, executable }
                }
                EntryKind::Symlink => {
                    let mut target = Vec::new();
                    blobs.read(&entry.object, |blob| {
                        let read = blob.take(MAX_LINK_BYTES).read_to_end(&mut target);
                        read.context("read", &entry.path).map_err(Error::from)
                    })?;
                    self.symlink(&entry.path, target)?
                }
                EntryKind::Submodule => {
                    return Err(self.refuse(format!(
                        "{} is a submodule; list it in `exclude`, and add it as an asset of its own",
                        quoted(&entry.path)
                    )));
                }
            };
            if relative == Path::new("") {
                self.push_single(&entry.path, content)?;
            } else {
                self.push(relative, content)?;
            }
        }
        if !found && *subdir != ProjectPath::root() {
            return Err(
                self.refuse(format!("commit {commit} has nothing at `{subdir}`; check `subdir`"))
            );
        }
        drop(blobs);
        self.layout.repositories.push(repository);
        Ok(())
    }

    fn resolve(
        &self,
        location: &str,
        rev: &str,
        revisions: &mut Revisions,
    ) -> Result<(Repository, String), Error> {
        let known = revisions.known.iter().find(|known| known.git == location && known.rev == rev);
        let (is_known, wanted) =
            (known.is_some(), known.map_or(rev, |known| &known.commit).to_owned());
        let shown = printable(location);
        let repository = if git::is_url(location) {
            let may_refresh = revisions.refreshed.as_mut();
            let mut fetched = true;
            let repository = Repository::cached(location, |clone| {
                fetched = match clone.commit(&wanted)? {
                    None => true,
                    // A commit id means the same for ever; a name may have moved.
                    Some(commit) if commit.starts_with(&wanted) && wanted.len() >= 7 => false,
                    Some(_) => may_refresh.is_some_and(|refreshed| !refreshed.contains(location)),
                };
                Ok(fetched)
            })?;
            if fetched && let Some(refreshed) = &mut revisions.refreshed {
                refreshed.insert(location.to_owned());
            }
            repository
        } else {
            let folder = self.sources.project.root().join(location).canonicalize();
            let unusable =
                |reason| self.refuse(format!("cannot use `{shown}` as a repository: {reason}"));
            let repository = Repository::at(folder.map_err(|error| unusable(error.to_string()))?);
            repository.defect()?.map_or(Ok(repository), |defect| Err(unusable(defect)))?
        };
        let commit = repository.commit(&wanted)?.ok_or_else(|| {
            let remedy =
                if is_known { "fetch it there, or run `testbay pin`" } else { "check `rev`" };
            self.refuse(format!("`{shown}` has no commit `{}`; {remedy}", printable(&wanted)))
        })?;
        if !is_known {
            let (git, rev) = (location.to_owned(), rev.to_owned());
            revisions.known.push(Revision { git, rev, commit: commit.clone() });
        }
        Ok((repository, commit))
    }
}
