//! Putting an earlier attempt's work in place of running the agent, so that other checks can grade it.

use std::path::{Path, PathBuf};

use testbay_base::fs::{Dir, read_limited};
use testbay_base::progress::Monitor;
use testbay_base::tree::capture::Capture;
use testbay_runs::journal::{self, Cause};
use testbay_runs::result::{ANSWER, AttemptResult, PATCH};
use testbay_tasks::workspace::{self, Prepared, ResolvedTask, WORKSPACE};

use super::{OpenAttempt, Runner};
use crate::attempt::{AttemptError, make_empty};
use crate::environment::default_limits;
use crate::grade::VERDICTS;

const MAX_PATCH_BYTES: u64 = 32 << 20;
const APPLY_TIME: std::time::Duration = std::time::Duration::from_secs(60);

pub(crate) struct EarlierWork {
    pub root: PathBuf,
    pub result: AttemptResult,
    /// Whether its judge's verdicts still stand, for the assertions that are unchanged.
    pub keeps_verdicts: bool,
    source: Source,
}

enum Source {
    Workspace,
    /// The workspace is gone, but the patch holds all that the checks can see of it.
    Patch,
}

impl Runner<'_> {
    /// `None` unless this task's checks would find the work just as they would have found it then.
    pub fn earlier_work(
        &self,
        root: &Path,
        result: &AttemptResult,
        task: &ResolvedTask,
    ) -> Option<EarlierWork> {
        let (config, prepared) = (&task.config, Prepared::open(root).ok()?);
        let is_finished = result
            .error
            .as_ref()
            .is_none_or(|fault| fault.cause == Cause::Judge || fault.cause.is_graded());
        if !is_finished || config.has_image() || config.keep_servers || !config.folders.is_empty() {
            return None;
        }
        let runs_commands = config.command_checks().next().is_some();
        // A virtualenv or a build cache records its folder, and the new attempt may have another.
        let can_move = || {
            let has_same_path =
                prepared.neutral_paths && self.sandbox.backend.capabilities().remaps_paths;
            let in_own_path = format!("/{}", workspace::ATTEMPT_PREFIX);
            let own_path = [(in_own_path.as_bytes(), ())];
            has_same_path
                || Dir::open(root)
                    .and_then(|top| workspace::find_text(&top, &[WORKSPACE], &own_path))
                    .is_ok_and(|found| found.is_none())
        };
        let is_whole = Dir::open(root).and_then(|top| top.child(WORKSPACE)).is_ok()
            && !prepared.overlay
            && !workspace::is_masked(root);
        let source = if is_whole && (!runs_commands || can_move()) {
            Source::Workspace
        } else {
            let patch =
                String::from_utf8(read_limited(&root.join(PATCH), MAX_PATCH_BYTES).ok()?).ok()?;
            let looks_in_git = config.fingerprint()["check"].to_string().contains(".git/");
            if runs_commands
                || looks_in_git
                || patch.starts_with('#')
                || patch.contains("[redacted ")
            {
                return None;
            }
            Source::Patch
        };
        Some(EarlierWork {
            root: root.to_owned(),
            result: result.clone(),
            keeps_verdicts: true,
            source,
        })
    }
}

impl EarlierWork {
    /// Copies what the agent said into an attempt that is not open yet.
    pub fn copy_records(&self, into: &Path, monitor: &Monitor) -> Result<(), AttemptError> {
        let wanted = [journal::FILE_NAME, ANSWER, "logs", "logs/agent.stdout", "logs/agent.stderr"];
        let skips = &|path: &Path| {
            !(wanted.iter().any(|name| path == Path::new(name))
                || path.starts_with(crate::agent::OUTSIDE)
                || self.keeps_verdicts && path == Path::new(VERDICTS))
        };
        Capture { skips, ..Capture::copy(&Dir::open(into)?) }
            .run(&Dir::open(&self.root)?, monitor)?;
        Ok(())
    }

    /// Fails if the restored work has another patch than before, as it does when `setup` left other files this time.
    pub(super) fn require_same_patch(&self, attempt: &Dir) -> Result<(), AttemptError> {
        if attempt.read(PATCH, MAX_PATCH_BYTES)?
            == read_limited(&self.root.join(PATCH), MAX_PATCH_BYTES)?
        {
            return Ok(());
        }
        Err(AttemptError::fault(Cause::Machine, "the earlier trial's work could not be restored"))
    }
}

impl OpenAttempt<'_> {
    /// The attempt must be set up, and must not be a layer.
    pub(super) fn restore(&self, earlier: &EarlierWork) -> Result<(), AttemptError> {
        match earlier.source {
            Source::Workspace => {
                let workspace = self.folders.workspace()?;
                make_empty(&workspace)?;
                Capture::copy(&workspace)
                    .run(&Dir::open(&earlier.root)?.child(WORKSPACE)?, &self.runner.monitor)?;
            }
            Source::Patch if earlier.result.changed_files == 0 => {}
            Source::Patch => {
                let (mut command, folder) = (self.environment.command()?, self.folders.temp_dir()?);
                folder
                    .write_new(PATCH, &read_limited(&earlier.root.join(PATCH), MAX_PATCH_BYTES)?)?;
                let inside = command.mount_read_only(folder.path(), Path::new("/earlier"));
                command.env("PATCH", inside.join(PATCH));
                command.limits = default_limits(APPLY_TIME);
                let script = r#"git apply --whitespace=nowarn "$PATCH""#;
                command.run_shell_or_fail(
                    script,
                    "restore.log",
                    "restoring the earlier trial's work",
                    Cause::Machine,
                )?;
            }
        }
        Ok(())
    }
}
