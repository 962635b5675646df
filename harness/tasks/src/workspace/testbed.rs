//! The checkout under test: clean before the work, and the same after it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use testbay_base::error::{Error, Kind};
use testbay_base::git::{Repository, Status};
use testbay_base::tree::Checksum;

use crate::manifest::Project;

/// The state of the testbed when an attempt was prepared.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    /// The checkout's top folder.
    pub path: PathBuf,
    /// The branch, or `None` on a detached head.
    pub branch: Option<String>,
    pub head: String,
    /// The checksum of git's list of changed and untracked paths.
    pub status_digest: Checksum,
    /// Whether that list was empty.
    pub clean: bool,
}

#[derive(Debug)]
pub struct Testbed {
    repository: Repository,
    /// The output root, when it is inside the checkout: runs are not changes to the testbed.
    runs: Option<PathBuf>,
    before: Provenance,
}

impl Testbed {
    /// The declared testbed, which must be a clean checkout.
    pub fn observe(project: &Project) -> Result<Option<Self>, Error> {
        let Some(declared) = &project.manifest().testbed else { return Ok(None) };
        let unusable = |reason: &str| {
            let message = format!("cannot use `{}` as the testbed: {reason}", declared.display());
            Error::caused_by(Kind::Testbed, project.complain("testbed", message))
        };
        let path =
            project.root().join(declared).canonicalize().map_err(|e| unusable(&e.to_string()))?;
        if path.starts_with(project.output_root()) {
            return Err(unusable(
                "it is inside the output root, where attempts come and go; move it",
            ));
        }
        if path.join(".git").symlink_metadata().is_err() {
            return Err(unusable(&match path.ancestors().find(|top| top.join(".git").exists()) {
                Some(top) => {
                    format!("it is only a part of the checkout {}; name that", top.display())
                }
                None => "it is not a git checkout; run `git init` there and commit".to_owned(),
            }));
        }
        let repository = Repository::at(path.clone());
        if let Some(defect) = repository.defect()? {
            return Err(unusable(&defect));
        }
        let runs = project.output_root().strip_prefix(&path).ok().map(PathBuf::from);
        let Status { branch, head, records, paths } = repository.status(runs.as_deref())?;
        if !records.is_empty() {
            let changed = super::mismatch::indented(
                paths.iter().map(|path| testbay_base::text::printable(path)),
            );
            return Err(Error::new(
                Kind::DirtyTestbed,
                format!(
                    "the testbed {} has uncommitted changes:\n{changed}Commit, stash or ignore them.",
                    path.display()
                ),
            ));
        }
        let head = head.ok_or_else(|| unusable("it has no commit yet; make one"))?;
        let before =
            Provenance { path, branch, head, status_digest: Checksum::of(&records), clean: true };
        Ok(Some(Self { repository, runs, before }))
    }

    /// Checks the status again, and returns the provenance if nothing has changed.
    pub fn confirm(&self) -> Result<Provenance, Error> {
        let now = self.repository.status(self.runs.as_deref())?;
        let what = if now.branch != self.before.branch {
            "its branch"
        } else if now.head.as_ref() != Some(&self.before.head) {
            "its head"
        } else if Checksum::of(&now.records) != self.before.status_digest {
            "its files"
        } else {
            return Ok(self.before.clone());
        };
        Err(Error::new(
            Kind::DirtyTestbed,
            format!(
                "the testbed {} changed meanwhile ({what}); run again once it is at rest",
                self.before.path.display()
            ),
        ))
    }
}
