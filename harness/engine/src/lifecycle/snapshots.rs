//! Setting a task up once. The output root keeps each snapshot between runs, and each run links those that it uses.

use std::path::Path;
use std::sync::Arc;

use testbay_base::fs::{Dir, optional};
use testbay_base::tree::lock_folder;
use testbay_runs::journal::Cause;
use testbay_sandbox::Account;
use testbay_sandbox::image::OWNER_UNDER_ROOT;
use testbay_tasks::workspace::{SNAPSHOTS, find_text, is_named_like_key, move_folder};

use super::{OpenAttempt, Purpose};
use crate::attempt::{
    AttemptError, LARGE_FOLDERS, ROOT_LAYER, SetupSnapshot, make_empty, run_folder,
};

/// The folder of a run that holds what its attempts share.
pub(super) const BASE: &str = "base";
/// A snapshot gets this name, in the folder of its key, only once it is whole.
const READY: &str = "ready";

impl OpenAttempt<'_> {
    /// Gives the attempt a private copy or layer of its task's snapshot. Returns the snapshot's name in the run.
    pub(super) fn start_from_snapshot(&self) -> Result<Option<String>, AttemptError> {
        let (folders, monitor) = (self.folders, &self.runner.monitor);
        let (key, run) = (self.environment.snapshot_key().hex(), self.run_folder());
        let snapshot = self.runner.snapshots.get_or_try_insert(format!("{key} {run:?}"), || {
            self.link_snapshot(&key, run).map(Arc::new)
        })?;
        let (workspace, home) = (folders.workspace()?, folders.home()?);
        // `testbay prepare` has put the task's files there, or an earlier set-up was cut short.
        make_empty(&workspace)?;
        make_empty(&home)?;
        if !self.prepared.overlay {
            snapshot.copy_workspace(&workspace, monitor)?;
        }
        snapshot.copy_session(&home, monitor)?;
        snapshot.copy_folders(folders.root, monitor)?;
        folders.external().map(|holder| snapshot.relocate(holder)).transpose()?;
        if snapshot.needs_relocating() {
            return self.environment.copy_baseline().map(|()| None);
        }
        let name = snapshot.dir.path().file_name().map(|name| name.to_string_lossy().into_owned());
        self.use_snapshot(snapshot)?;
        Ok(name)
    }

    /// Finds the snapshot that a stored attempt started from.
    pub(super) fn reopen_snapshot(&self, name: &str) -> Result<(), AttemptError> {
        let base = self.run_folder().unwrap_or(Path::new("")).join(BASE);
        let path = base.join(Path::new(name).file_name().unwrap_or_default());
        let shown = path.display();
        let snapshot = self.runner.snapshots.get_or_try_insert(shown.to_string(), || {
            let message = format!(
                "{shown}, which the attempt started from, is gone or changed; run it again"
            );
            let snapshot = SetupSnapshot::open(&path, &self.runner.monitor)?;
            snapshot.map(Arc::new).ok_or(AttemptError::fault(Cause::Machine, message))
        })?;
        self.use_snapshot(snapshot)
    }

    fn use_snapshot(&self, snapshot: Arc<SetupSnapshot>) -> Result<(), AttemptError> {
        if self.prepared.overlay {
            let _ =
                self.folders.lower_layer.set(self.runner.lower_layer_of(&snapshot, self.spec.uid)?);
        }
        let _ = self.folders.snapshot.set(snapshot);
        Ok(())
    }

    /// A control run belongs to no run.
    fn run_folder(&self) -> Option<&Path> {
        run_folder(&self.prepared.attempt_root)
            .filter(|_| !matches!(self.spec.purpose, Purpose::Control(_)))
    }

    /// Links the snapshot into the run, so that the run stays whole when the snapshot is removed or made again.
    fn link_snapshot(&self, key: &str, run: Option<&Path>) -> Result<SetupSnapshot, AttemptError> {
        let (staging, monitor) = (&self.runner.staging, &self.runner.monitor);
        let all = staging.output().dir().subfolder(SNAPSHOTS)?;
        let locked = lock_folder::<AttemptError>(&all, key, monitor)?;
        let snapshot = self
            .cached_or_new_snapshot(key, &locked)
            .inspect_err(|_| drop(all.remove_empty_dir(key)))?;

        let holder = match run {
            Some(run) => Dir::open(run)?.subfolder(BASE)?,
            None => staging.new_slot(self.runner.next_slot())?,
        };
        let name = format!("snapshot-{key:.12}-{}", snapshot.checksum().short());
        let path = holder.path().join(&name);
        holder.lock(testbay_base::fs::LockMode::Exclusive)?;
        if let Some(linked) = SetupSnapshot::open(&path, monitor)? {
            return Ok(linked);
        }
        let links = staging.new_slot(self.runner.next_slot())?;
        snapshot.link_into(&links, monitor)?;
        if let Some(layer) = optional(links.child(ROOT_LAYER))?.filter(|_| self.spec.uid.is_some())
        {
            Account::borrowed(OWNER_UNDER_ROOT).chown_tree(layer.path())?;
        }
        holder.remove_all(&name)?;
        staging.dir().rename(links.path(), &holder, &name)?;
        Ok(snapshot.at(holder.child(&name)?))
    }

    /// A snapshot cannot be masked, because later attempts may need the key where set-up put it.
    fn require_no_key_in(&self, snapshot: &Dir) -> Result<(), AttemptError> {
        const MIN_KEY_BYTES: usize = 6;
        let names = self.spec.task.config.setup.iter().flat_map(|setup| &setup.env);
        let mut keys = self.runner.sandbox.caller_variables(names.map(String::as_str));
        keys.retain(|(name, value)| is_named_like_key(name) && value.len() >= MIN_KEY_BYTES);
        let keys: Vec<_> = keys
            .iter()
            .map(|(name, value)| (value.as_encoded_bytes().trim_ascii(), name))
            .collect();
        let Some((path, name)) = find_text(snapshot, &LARGE_FOLDERS, &keys)? else { return Ok(()) };
        let message = format!(
            "the task's setup left the value of {} in {}, and a snapshot would keep it; have setup remove it, or set `setup_cache_policy = \"isolated\"`",
            name.display(),
            path.display()
        );
        Err(AttemptError::fault(Cause::BrokenTask, message))
    }

    fn cached_or_new_snapshot(
        &self,
        key: &str,
        locked: &Dir,
    ) -> Result<SetupSnapshot, AttemptError> {
        let (folders, monitor) = (self.folders, &self.runner.monitor);
        let must_rebuild = self.runner.sandbox.is_fresh
            && !testbay_base::sync::locked(&self.runner.snapshots_made).contains(key);
        if !must_rebuild
            && let Some(cached) = SetupSnapshot::open(&locked.path().join(READY), monitor)?
        {
            return Ok(cached);
        }
        // Renamed first, so that a kill cannot leave part of it.
        optional(locked.rename(READY, folders.scratch, "snapshot.old"))?;
        let made_in = folders
            .external()
            .and_then(|own| Some(own.path().file_name()?.to_string_lossy().into_owned()));
        let made = self.environment.set_up_apart()?;
        self.require_no_key_in(&made)?;
        let snapshot = SetupSnapshot::seal(made, made_in, monitor)?;
        move_folder(&snapshot.dir, folders.scratch, locked, READY.as_ref(), monitor)?;
        testbay_base::sync::locked(&self.runner.snapshots_made).insert(key.to_owned());
        Ok(snapshot.at(locked.child(READY)?))
    }
}
