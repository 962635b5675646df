//! Making the task's git repository and running its `setup`.

use std::path::Path;
use std::time::Duration;

use super::{Environment, SandboxCommand, default_limits};
use crate::attempt::{AttemptError, BASELINE};
use crate::fs::Dir;
use crate::git::Repository;
use crate::journal::Cause;
use crate::manifest::Setup;
use crate::tree::Snapshot;
use crate::tree::capture::Capture;
use crate::workspace::{Part, SESSION, WORKSPACE};

/// Names the folder that holds a case's scaffold script and its fixtures.
pub(crate) const SCAFFOLD_VARIABLE: &str = "TESTBAY_SCAFFOLD";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// Whether anyone can have touched a workspace since it was prepared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WorkspaceState {
    Fresh,
    /// `testbay prepare` handed it out, so a person may have edited it before `setup` has run.
    MaybeEdited,
}

impl Environment<'_> {
    /// Makes the repository, runs `setup`, and saves what that left in `baseline/`.
    pub fn set_up(&self, state: WorkspaceState) -> Result<(), AttemptError> {
        let Self { task, folders, monitor, .. } = self;
        let workspace = folders.workspace()?;
        let is_edited = state == WorkspaceState::MaybeEdited
            && task.config.setup.is_some()
            && !Snapshot::take(&workspace, monitor)?
                .changes_from(task.workspace().tree())
                .is_empty();
        if task.config.git && !folders.is_overlay() && workspace.file_type(".git")?.is_none() {
            Repository::at(folders.workspace_path()).commit_fresh()?;
        }
        let Some(setup) = &task.config.setup else { return Ok(()) };

        let baseline = folders.temp_dir()?;
        let baseline_workspace = baseline.subfolder(WORKSPACE)?;
        let baseline_home = baseline.subfolder(SESSION)?;
        if is_edited {
            // The baseline is built from a clean copy. If it held the edits, a test-runner hook
            // among them would be taken for one of the task's own files.
            task.workspace().copy(&baseline_workspace, false, monitor)?;
            let command = self.command_in_copy(baseline_workspace.path(), baseline_home.path())?;
            self.run_setup(command, setup)?;
            self.run_setup(self.command()?, setup)?;
        } else {
            self.run_setup(self.command()?, setup)?;
            self.copy_to_baseline(&folders.workspace()?, &baseline_workspace)?;
            self.copy_to_baseline(&folders.home()?, &baseline_home)?;
        }
        folders.root.remove_all(BASELINE)?;
        Ok(folders.keep_temp_dir(&baseline, BASELINE, monitor)?)
    }

    fn run_setup(
        &self,
        mut command: SandboxCommand<'_>,
        setup: &Setup,
    ) -> Result<(), AttemptError> {
        command.network = setup.network.clone();
        command.limits = default_limits(setup.timeout.unwrap_or(DEFAULT_TIMEOUT));
        command.pass_caller_variables(&setup.env);
        if let Some(files) = self.task.part(Part::Scaffold) {
            let folder = self.folders.temp_dir()?;
            files.copy(&folder, false, self.monitor)?;
            let inside = command.mount_read_only(folder.path(), Path::new("/scaffold"));
            command.env(SCAFFOLD_VARIABLE, inside);
        }
        command.run_shell_or_fail(&setup.command, "setup.log", "the task's setup", Cause::Setup)
    }

    fn copy_to_baseline(&self, from: &Dir, into: &Dir) -> Result<(), AttemptError> {
        let Some(limit) = Capture::copy(into).run(from, self.monitor)?.excess else {
            return Ok(());
        };
        let message = format!("the task's setup made more than {limit}");
        Err(AttemptError::fault(Cause::BrokenTask, message))
    }
}
