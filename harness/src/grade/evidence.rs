//! Everything that a grader may know about an attempt.

use std::path::{Path, PathBuf};

use super::final_tree::FinalTree;
use super::hooks::{self, Restoration};
use crate::attempt::{AttemptError, AttemptFolders, PATCH};
use crate::fs::Dir;
use crate::journal::Secrets;
use crate::progress::Monitor;
use crate::workspace::ResolvedTask;

pub(crate) struct Evidence<'a> {
    /// The workspace as the agent left it.
    pub(super) tree: FinalTree<'a>,
    /// The test-runner hooks that the agent changed, each with its original content.
    restorations: Vec<Restoration>,
    folders: &'a AttemptFolders<'a>,
}

pub(crate) enum Collected<'a> {
    Evidence(Box<Evidence<'a>>),
    /// The workspace is past this limit, such as "16 GiB", and was not read.
    TooLarge(&'static str),
}

impl<'a> Evidence<'a> {
    /// Reads the attempt's workspace. `skill_paths` are left out, as they are not the agent's work.
    pub fn collect(
        task: &ResolvedTask,
        folders: &'a AttemptFolders<'a>,
        skill_paths: Vec<PathBuf>,
        monitor: &'a Monitor,
    ) -> Result<Collected<'a>, AttemptError> {
        let tree = match FinalTree::read(task, folders, skill_paths, monitor)? {
            Ok(tree) => tree,
            Err(limit) => return Ok(Collected::TooLarge(limit)),
        };
        let restorations = hooks::find(&tree, task)?;
        Ok(Collected::Evidence(Box::new(Self { tree, restorations, folders })))
    }

    /// Writes `changes.patch`.
    pub fn save_patch(&self, secrets: &Secrets, monitor: &Monitor) -> Result<(), AttemptError> {
        let patch = super::patch::render(&self.tree, secrets, monitor)?;
        Ok(self.folders.write_atomic(PATCH, &patch)?)
    }

    /// A copy of the final tree that nothing has run in, with the test-runner hooks restored.
    pub(super) fn private_copy(&self) -> Result<Dir, AttemptError> {
        let copy = self.tree.copy()?;
        for restoration in &self.restorations {
            restoration.apply(&copy, self.folders.is_overlay())?;
        }
        Ok(copy)
    }

    /// The restored hooks that a result should name.
    pub(super) fn restored_hooks(&self) -> impl Iterator<Item = &Path> {
        self.restorations.iter().filter(|hook| hook.is_reported).map(|hook| &*hook.path)
    }
}
