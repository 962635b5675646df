//! The kinds of check. Each is one file, listed in [`grader_for`].

mod answer;
mod command;
mod file;
mod judged;
mod junit;
mod libtest;
mod reward;
mod skill;
mod test_report;
mod test_sources;
mod test_summary;
mod text;
mod tool;

pub(crate) use command::log_name;

use testbay_runs::journal::Cause;
use testbay_runs::result::CheckResult;
use testbay_tasks::model::{Check, CheckKind, CommandCheck, DecidedBy};
use testbay_tasks::workspace::Part;

use super::{Evidence, GradeContext, SuspectedTaskFault, source_text};
use crate::attempt::AttemptError;

/// Why a check on calls is unseen if a line of the agent's stream was skipped.
const SKIPPED_LINE: &str =
    "cannot see all the calls, as the agent reported an event of more than 8 MiB";

pub(super) trait Grader {
    /// An error means that there is no verdict. A check that the work fails is an `Ok`.
    fn grade(&self, context: CheckContext<'_>) -> Result<Grade, AttemptError>;
}

pub(super) fn grader_for(check: &Check) -> Box<dyn Grader + '_> {
    match &check.kind {
        CheckKind::Answer(condition, focus) => Box::new(answer::Answer(condition, focus)),
        CheckKind::Tool(condition) => Box::new(tool::Tool(condition)),
        CheckKind::File(condition) => Box::new(file::File(condition)),
        CheckKind::Skill(condition) => Box::new(skill::SkillUsed(condition)),
        CheckKind::Judge(assertions) => Box::new(judged::Judged(assertions)),
        CheckKind::Command(command) => match &command.decided_by {
            DecidedBy::JUnit(report) => Box::new(junit::JUnit { report }),
            DecidedBy::Libtest => Box::new(libtest::Libtest),
            DecidedBy::Reward => Box::new(reward::Reward),
            DecidedBy::ExitStatus => Box::new(command::ExitStatus),
        },
    }
}

#[derive(Clone, Copy)]
pub(super) struct CheckContext<'a> {
    pub check: &'a Check,
    /// Its position among the task's checks.
    pub index: usize,
    pub evidence: &'a Evidence<'a>,
    pub attempt: GradeContext<'a>,
}

impl CheckContext<'_> {
    /// A result that passes, or that fails for this reason. A reason follows the check's name, as in
    /// "check-1 ran no test".
    pub fn result(&self, failure: Option<String>) -> CheckResult {
        CheckResult {
            name: self.attempt.task.config.check_name(self.index),
            weight: self.check.weight,
            passed: failure.is_none(),
            score: if failure.is_none() { 1.0 } else { 0.0 },
            reason: failure,
            ..CheckResult::default()
        }
    }

    pub fn command(&self) -> Result<&CommandCheck, AttemptError> {
        self.check.command().ok_or_else(|| self.broken("has no command"))
    }

    /// Its command, and the hidden shell scripts that the command names.
    pub fn scripts(&self) -> Result<Vec<String>, AttemptError> {
        let (command, GradeContext { task, folders, monitor, .. }) =
            (&self.command()?.command, self.attempt);
        let is_named = |path: &str| {
            path.ends_with(".sh") && command.contains(path.rsplit('/').next().unwrap_or(path))
        };
        let hidden = task
            .part(Part::Check(self.index))
            .filter(|files| files.tree().iter().any(|(path, _)| is_named(path)));
        let files =
            hidden.map(|files| source_text::read(files, is_named, folders, monitor)).transpose()?;
        Ok(files.into_iter().flatten().map(|file| file.text).chain([command.clone()]).collect())
    }

    /// For a check that cannot be decided through no doing of the agent's.
    pub fn broken(&self, reason: &str) -> AttemptError {
        self.fault(Cause::BrokenTask, reason)
    }

    fn fault(&self, cause: Cause, reason: &str) -> AttemptError {
        let name = self.attempt.task.config.check_name(self.index);
        AttemptError::fault(cause, format!("check `{name}` {reason}"))
    }

    /// For a check whose evidence cannot be read. It neither passes nor fails.
    pub fn unseen(&self, reason: String) -> CheckResult {
        CheckResult { unseen: true, ..self.result(Some(reason)) }
    }

    /// Fails if a sub-agent's calls, which the agent does not report, could change the verdict.
    pub fn require_all_calls(&self) -> Result<(), AttemptError> {
        if !self.evidence.transcript()?.has_hidden_calls() {
            return Ok(());
        }
        let reason = "reads tool calls, and the agent does not report those of its sub-agent";
        Err(self.fault(Cause::Unseen, reason))
    }

    /// Fails unless the agent's tool calls are known. Otherwise "never calls X" would pass although nothing was checked.
    pub fn require_events(&self) -> Result<(), AttemptError> {
        if self.evidence.agent_run.is_some_and(|run| run.scripted || run.tool_calls.is_some()) {
            return Ok(());
        }
        let reason = "reads tool calls, which this agent did not report; give it a `stream`";
        Err(self.fault(Cause::Unsupported, reason))
    }
}

pub(super) struct Grade {
    /// One result, or for a judged check, one for each assertion.
    pub results: Vec<CheckResult>,
    pub suspected_fault: Option<SuspectedTaskFault>,
    pub lack: Option<super::blocked::Lack>,
}

impl From<CheckResult> for Grade {
    fn from(result: CheckResult) -> Self {
        Self { results: vec![result], suspected_fault: None, lack: None }
    }
}
