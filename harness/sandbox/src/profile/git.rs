//! A repository's layout, read from its files: starting git would cost as much as the sandbox.

use std::path::{Path, PathBuf};

use testbay_base::fs::read_limited;

use super::scan::Coverage;
use crate::paths::entries;
use crate::placeholder::WORKTREE_LOCK;
use crate::plan_builder::PlanBuilder;
use crate::{Backend, Origin};

pub(super) struct Repository {
    /// The `.git` that all worktrees share.
    pub common: PathBuf,
    /// For a linked worktree, its `.git` file and its admin folder.
    pub linked: Option<(PathBuf, PathBuf)>,
}

fn first_line(file: &Path) -> Option<String> {
    Some(String::from_utf8(read_limited(file, 1 << 16).ok()?).ok()?.lines().next()?.to_owned())
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(folder)
        .filter(|entry| entry.file_type().is_ok_and(|file_type| file_type.is_dir()))
        .map(|entry| entry.path())
}

impl Repository {
    pub fn around(folder: &Path) -> Option<Self> {
        folder.ancestors().find_map(|top| {
            let dot_git = top.join(".git");
            // A submodule's `.git` file matches neither, so the search goes on to its superproject.
            if dot_git.join("HEAD").is_file() {
                Some(Self { common: dot_git, linked: None })
            } else {
                Self::linked(dot_git)
            }
        })
    }

    /// A `.git` file can point at any repository, so it is trusted only if that repository points
    /// back.
    fn linked(dot_git: PathBuf) -> Option<Self> {
        let admin = dot_git
            .parent()?
            .join(first_line(&dot_git)?.strip_prefix("gitdir: ")?)
            .canonicalize()
            .ok()?;
        let names_back =
            admin.join(first_line(&admin.join("gitdir"))?).canonicalize().ok()? == dot_git;
        let common =
            admin.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?.to_owned();
        names_back.then_some(Self { common, linked: Some((dot_git, admin)) })
    }

    /// The main checkout, or the repository itself if it is bare.
    pub fn main_checkout(&self) -> &Path {
        self.common.parent().filter(|_| self.common.ends_with(".git")).unwrap_or(&self.common)
    }

    /// Makes writable what `git commit` needs in a linked worktree, as narrowly as the back end
    /// allows.
    pub fn allow_commits(&self, builder: &mut PlanBuilder) {
        let Some((_, admin)) = &self.linked else { return };
        builder.existing(Origin::Commit, self.common.join("objects"));
        builder.existing(Origin::Commit, admin);
        if builder.existing(Origin::Commit, self.common.join("reftable")).is_some() {
            builder.plan.notes.push(
                "this repository keeps all its refs in one reftable, so every branch is writable"
                    .to_owned(),
            );
            return;
        }
        let branch_of = |git_dir: &Path| {
            first_line(&git_dir.join("HEAD"))?.strip_prefix("ref: ").map(str::to_owned)
        };
        let is_bare = self.main_checkout() == self.common;
        // A command can rewrite its own HEAD. That must not give it write access to the main
        // checkout's branch at the next launch.
        let Some(branch) = branch_of(admin).filter(|branch| {
            branch.starts_with("refs/heads/")
                && !branch.contains("..")
                && (is_bare || branch_of(&self.common).as_ref() != Some(branch))
        }) else {
            return;
        };
        let reference = self.common.join(&branch);
        builder.file(Origin::Commit, self.common.join("logs").join(&branch));
        if builder.plan.backend == Backend::Seatbelt {
            builder.file(Origin::Commit, self.common.join(format!("{branch}.lock")));
            builder.file(Origin::Commit, reference);
            return;
        }
        let folder = reference.parent().unwrap_or(&reference);
        builder.folder(Origin::Commit, folder);
        for sibling in entries(folder).map(|entry| entry.path()) {
            if sibling != reference
                && sibling.extension().is_none_or(|extension| extension != "lock")
            {
                builder.existing(Origin::OtherBranch, sibling);
            }
        }
        builder.plan.notes.push(format!(
            "{} cannot be as narrow as one ref: git renames a lock file over it, so all of {} is writable apart from the refs \
             that are files there now; a new or packed branch in that folder can be written",
            builder.plan.backend,
            folder.display()
        ));
    }
}

/// Protects what makes git run code, in a `.git` folder or file.
pub(super) fn protect(builder: &mut PlanBuilder, git_dir: &Path, coverage: Coverage) {
    let even_if_missing = coverage == Coverage::Whole;
    if let Some(file) = git_dir.metadata().ok().filter(|metadata| metadata.is_file()) {
        // An empty file is no repository. uv keeps one in its cache, to stop git from searching higher up.
        if file.len() > 0 || git_dir.parent() == Some(&builder.plan.workspace) {
            builder.existing(Origin::GitControl, git_dir);
        }
        return;
    }
    if even_if_missing && !git_dir.exists() {
        // Protect the whole folder, so that `git init` fails at once instead of halfway.
        builder.folder(Origin::GitControl, git_dir);
        return;
    }
    if even_if_missing {
        // git reads hooks and configuration from wherever `commondir` points. Even an empty
        // placeholder would break git, so a missing one cannot be mounted over.
        let commondir = git_dir.join("commondir");
        if builder.existing(Origin::GitControl, &commondir).is_none() {
            builder.plan.must_stay_absent.push(commondir);
        }
        if read_limited(&git_dir.join("config"), 1 << 20).is_ok_and(|config| {
            config.to_ascii_lowercase().windows(14).any(|key| key == b"worktreeconfig")
        }) {
            builder.file(Origin::GitControl, git_dir.join("config.worktree"));
        }
        builder.folder(Origin::GitControl, git_dir.join("hooks"));
        builder.file(Origin::GitControl, git_dir.join("config"));
    } else {
        builder.existing(Origin::GitControl, git_dir.join("hooks"));
        builder.existing(Origin::GitControl, git_dir.join("config"));
    }
    builder.existing(Origin::GitControl, git_dir.join("config.worktree"));
    let worktrees = git_dir.join("worktrees");
    if even_if_missing {
        for admin in subfolders(&worktrees) {
            for name in ["commondir", "gitdir", "config.worktree"] {
                builder.existing(Origin::GitControl, admin.join(name));
            }
            if builder.plan.backend.capabilities().protects_inside_writable {
                builder.file(Origin::GitControl, admin.join(WORKTREE_LOCK));
            }
        }
    } else {
        // bubblewrap makes a mount point again if it has just vanished. Inside a worktree's folder, that would fail the
        // owner's `git worktree remove` halfway.
        builder.existing(Origin::GitControl, &worktrees);
    }
    // A submodule's name may have slashes in it.
    let mut pending: Vec<PathBuf> = subfolders(&git_dir.join("modules")).collect();
    while let Some(folder) = pending.pop() {
        if folder.join("HEAD").is_file() {
            protect(builder, &folder, coverage);
        } else {
            pending.extend(subfolders(&folder));
        }
    }
}
