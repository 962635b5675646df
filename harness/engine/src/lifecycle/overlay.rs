//! The lower layers of `--overlay`: verified copies of a task's files that its attempts share.

use std::path::{Path, PathBuf};

use testbay_base::git::Repository;
use testbay_sandbox::{Account, SandboxError};
use testbay_tasks::workspace::WORKSPACE;

use super::{AttemptSpec, Runner};
use crate::attempt::{AttemptError, SetupSnapshot};

impl Runner<'_> {
    /// Each uid gets a copy of its own, because it must own the files to be able to change them.
    pub(super) fn lower_layer(&self, spec: AttemptSpec<'_>) -> Result<PathBuf, AttemptError> {
        let AttemptSpec { task, uid, .. } = spec;
        let name = uid.map_or(task.stem.to_string(), |uid| format!("{}.{uid}", task.stem));
        self.lower_layers.get_or_try_insert(name, || {
            let folder = self.staging.new_slot(self.next_slot())?.subfolder(WORKSPACE)?;
            task.workspace().copy(&folder, false, &self.monitor)?;
            if task.config.git {
                Repository::at(folder.path().to_owned()).commit_fresh()?;
            }
            if let Some(uid) = uid {
                Account::borrowed(uid).chown_tree(folder.path())?;
            }
            Ok(folder.path().to_owned())
        })
    }

    /// The same for a task that has a snapshot. Under root, each uid again needs a copy.
    pub(super) fn lower_layer_of(
        &self,
        snapshot: &SetupSnapshot,
        uid: Option<u32>,
    ) -> Result<PathBuf, AttemptError> {
        let Some(uid) = uid else { return Ok(snapshot.dir.path().join(WORKSPACE)) };
        self.snapshot_copies.get_or_try_insert(format!("{} {uid}", snapshot.checksum()), || {
            let folder = self.staging.new_slot(self.next_slot())?.subfolder(WORKSPACE)?;
            snapshot.copy_workspace(&folder, &self.monitor)?;
            Account::borrowed(uid).chown_tree(folder.path())?;
            Ok(folder.path().to_owned())
        })
    }

    /// Fails unless a workspace can be a layer over a shared copy here.
    pub fn require_overlays(&self) -> Result<(), SandboxError> {
        let Some(problem) = self.sandbox.overlay_problem(self.staging.dir()) else { return Ok(()) };
        Err(SandboxError::Unavailable {
            backend: self.sandbox.backend,
            reason: format!("{problem}; run without --overlay"),
        })
    }

    /// Moves the lower layers into the run's folder, beside the upper layers that were kept. A failure
    /// is ignored, because `exec` and `grade` make their own copies.
    pub fn keep_lower_layers(&self, run_dir: &Path) {
        let base = run_dir.join(super::snapshots::BASE);
        for (name, layer) in self.lower_layers.entries() {
            let _ = std::fs::create_dir_all(&base)
                .and_then(|()| std::fs::rename(layer, base.join(name)));
        }
    }
}
