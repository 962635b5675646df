//! The shared copies that attempts get a layer over.

use std::path::PathBuf;

use super::runner::{Order, Runner};
use crate::attempt::Halt;
use crate::git::Repository;
use crate::sandbox::Account;
use crate::workspace::WORKSPACE;

impl Runner<'_> {
    /// The verified copy that overlays share. Each uid has its own, as it must own the files.
    pub fn lower(&self, Order { stock, uid, .. }: Order<'_>) -> Result<PathBuf, Halt> {
        let name = uid.map_or(stock.stem.to_string(), |uid| format!("{}.{uid}", stock.stem));
        self.lowers.get(name, || {
            let slot = self.stage.new_slot(self.next_slot())?;
            let folder = slot.subfolder(WORKSPACE)?;
            stock.workspace().copy(&folder, false, &self.monitor)?;
            if stock.task.git {
                Repository::at(folder.path().to_owned()).commit_fresh()?;
            }
            uid.map(|uid| Account::borrowed(uid).take_over(folder.path())).transpose()?;
            Ok(folder.path().to_owned())
        })
    }

    /// Moves the shared copies into the run's folder, beside the layers that were kept over them. Any that
    /// cannot be moved goes with the stage: `exec` and `grade` make their own.
    pub fn keep_lowers(&self, run: &std::path::Path) {
        for (name, lower) in self.lowers.known() {
            let base = run.join("base");
            let _ = std::fs::create_dir_all(&base)
                .and_then(|()| std::fs::rename(lower, base.join(name)));
        }
    }
}
