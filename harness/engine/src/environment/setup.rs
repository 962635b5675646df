//! Setting a task up: its image's files, its git repository and its `setup`.

use std::path::Path;
use std::time::Duration;

use testbay_base::fs::{Dir, FileType, IoError, optional};
use testbay_base::git::Repository;
use testbay_base::tree::capture::Capture;
use testbay_base::tree::{Checksum, Snapshot};
use testbay_runs::journal::Cause;
use testbay_sandbox::ImageView;
use testbay_tasks::model::Setup;
use testbay_tasks::needs::allow_flags;
use testbay_tasks::workspace::{Part, SCAFFOLD_VARIABLE, SESSION, WORKSPACE};

use super::root::ImageRoot;
use super::task_view::Outside;
use super::{Environment, SandboxCommand};
use crate::attempt::{AttemptError, BASELINE, ROOT_LAYER};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// Whether anyone can have touched a workspace since it was prepared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WorkspaceState {
    Fresh,
    /// `testbay prepare` handed it out, so a person may have edited it before `setup` has run.
    MaybeEdited,
}

impl Environment<'_> {
    /// Whether a person has changed the attempt before a set-up that is still to come.
    pub fn is_edited(&self, state: WorkspaceState) -> Result<bool, AttemptError> {
        if state == WorkspaceState::Fresh || !self.task.has_set_up() {
            return Ok(false);
        }
        if self.task.has_snapshot() && !self.folders.home()?.entries()?.is_empty() {
            return Ok(true);
        }
        let now = Snapshot::take(&self.folders.workspace()?, self.monitor)?;
        Ok(!now.changes_from(self.task.workspace().tree()).is_empty())
    }

    /// Sets this one attempt up, and saves what that left in `baseline/`.
    pub fn set_up(&self, is_edited: bool) -> Result<(), AttemptError> {
        let Self { task, folders, .. } = self;
        if !folders.is_overlay() {
            self.add_first_files(&folders.workspace()?)?;
        }
        if !task.has_set_up() {
            return Ok(());
        }
        // The baseline is built from a clean copy. If it held the edits, a test-runner hook
        // among them would be taken for one of the task's own files.
        let clean = if is_edited { Some(self.set_up_apart()?) } else { None };
        if let Some(setup) = &task.config.setup {
            self.run_setup(self.command()?, setup)?;
        }
        match clean {
            Some(baseline) => self.keep_baseline(&baseline),
            None => self.copy_baseline(),
        }
    }

    /// Sets a clean copy of the task up, and returns the temp folder that holds what set-up left.
    pub fn set_up_apart(&self) -> Result<Dir, AttemptError> {
        let baseline = self.folders.temp_dir()?;
        let (workspace, home) = (baseline.subfolder(WORKSPACE)?, baseline.subfolder(SESSION)?);
        self.task.workspace().copy(&workspace, false, self.monitor)?;
        self.add_first_files(&workspace)?;
        if let Some(setup) = &self.task.config.setup {
            let outside = Outside::Baseline(&baseline);
            let command =
                SandboxCommand::new(self, workspace.path(), home.path(), Vec::new(), outside)?;
            self.run_setup(command, setup)?;
            // The kernel leaves a folder in there that nobody may open.
            optional(baseline.child(ROOT_LAYER))?
                .map(|layer| layer.remove_all(ImageView::WORK))
                .transpose()?;
        }
        Ok(baseline)
    }

    /// Saves a copy of the attempt's two folders as its own baseline.
    pub fn copy_baseline(&self) -> Result<(), AttemptError> {
        let baseline = self.folders.temp_dir()?;
        self.copy_whole(&self.folders.workspace()?, &baseline.subfolder(WORKSPACE)?)?;
        self.copy_whole(&self.folders.home()?, &baseline.subfolder(SESSION)?)?;
        self.keep_baseline(&baseline)
    }

    fn keep_baseline(&self, baseline: &Dir) -> Result<(), AttemptError> {
        self.folders.root.remove_all(BASELINE)?;
        Ok(self.folders.keep_temp_dir(baseline, BASELINE, self.monitor)?)
    }

    /// Covers everything that goes into set-up. A key or a token is covered only by its name.
    pub fn snapshot_key(&self) -> Checksum {
        let Self { task, sandbox, .. } = self;
        let config = &task.config;
        let parts = [Part::Workspace, Part::Scaffold, Part::FallbackWorkspace, Part::FallbackRoot]
            .into_iter()
            .chain((0..config.mounts.len()).map(Part::Mount));
        let files: Vec<_> =
            parts.map(|part| task.part(part).map(|files| files.checksum())).collect();
        let values = config.setup.as_ref().map(|setup| sandbox.host.settings_named(&setup.env));
        // Installing or upgrading a tool changes the time of its folder.
        let modified =
            |folder: &Path| folder.metadata().and_then(|metadata| metadata.modified()).ok();
        let tools = match self.chosen_root.image() {
            Some(image) => Ok(image.version()),
            None => Err(sandbox
                .host
                .search_path()
                .map(|folder| (modified(&folder), folder.into_os_string()))
                .collect::<Vec<_>>()),
        };
        let place = (
            self.workdir(),
            self.folders.external().and_then(|own| own.path().parent()),
            self.uid.is_some(),
        );
        let settings = (
            &config.setup,
            config.git,
            &config.variables,
            &config.mounts,
            &config.folders,
            self.fallback(),
            &task.network,
        );
        Checksum::of_settings(&(
            env!("CARGO_PKG_VERSION"),
            sandbox.backend,
            files,
            values,
            tools,
            place,
            settings,
        ))
    }

    /// Adds what the image has in its working folder, beneath the task's own files, and makes the repository.
    fn add_first_files(&self, workspace: &Dir) -> Result<(), AttemptError> {
        let image = self.chosen_root.image().map(ImageRoot);
        if let Some(from) =
            image.zip(self.workdir()).and_then(|(image, workdir)| image.open_folder(&workdir))
        {
            let copy = self.folders.temp_dir()?;
            self.copy_whole(&from, &copy)?;
            move_missing(&copy, workspace)?;
        } else if let Some(files) = self.fallback().and(self.task.part(Part::FallbackWorkspace)) {
            let copy = self.folders.temp_dir()?;
            files.copy(&copy, false, self.monitor)?;
            move_missing(&copy, workspace)?;
        }
        if self.task.config.git && workspace.file_type(".git")?.is_none() {
            Repository::at(workspace.path().to_owned()).commit_fresh()?;
        }
        Ok(())
    }

    fn run_setup(
        &self,
        mut command: SandboxCommand<'_>,
        setup: &Setup,
    ) -> Result<(), AttemptError> {
        command.network = setup.network.clone().with(&self.task.network);
        command.limit_time(setup.timeout.unwrap_or(DEFAULT_TIMEOUT));
        command.pass_caller_variables(&setup.env);
        let mut script = setup.command.clone();
        if let Some(files) = self.task.part(Part::Scaffold) {
            let folder = self.folders.temp_dir()?;
            files.copy(&folder, false, self.monitor)?;
            let inside = command.mount_read_only(folder.path(), Path::new("/scaffold"));
            command.env(SCAFFOLD_VARIABLE, inside);
        }
        // A case's set-up may commit, and `claude plugin eval` runs a scaffold in an empty repository.
        if self.task.config.written_id.is_some() {
            let start = if self.task.config.claude.is_some() { "git init -q; " } else { "" };
            let identity = "git config --global user.name testbay; git config --global user.email testbay@example.invalid";
            script.insert_str(0, &format!("{{ {start}{identity}; }} 2>/dev/null\n"));
        }
        let description = match &self.task.lacking_hosts()[..] {
            [] => "the task's setup".to_owned(),
            hosts => format!("the task's setup, which was not given `{}`,", allow_flags(hosts)),
        };
        command.run_shell_or_fail(&script, "setup.log", &description, Cause::Setup)
    }

    fn copy_whole(&self, from: &Dir, into: &Dir) -> Result<(), AttemptError> {
        let Some(limit) = Capture::copy(into).run(from, self.monitor)?.excess else {
            return Ok(());
        };
        let message = format!("the task's setup made more than {limit}");
        Err(AttemptError::fault(Cause::BrokenTask, message))
    }
}

/// Moves each entry of `from` that `into` lacks.
pub(crate) fn move_missing(from: &Dir, into: &Dir) -> Result<(), IoError> {
    for (name, file_type) in from.entries()? {
        // Renaming a directory needs write permission on it.
        let folder =
            if file_type == FileType::Directory { Some(from.open_writable(&name)?) } else { None };
        match (into.file_type(&name)?, folder) {
            (None, _) => from.rename(&name, into, &name)?,
            (Some(FileType::Directory), Some(folder)) => {
                move_missing(&folder, &into.child(&name)?)?
            }
            (Some(_), _) => {}
        }
    }
    Ok(())
}
