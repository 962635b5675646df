//! The end of an attempt: from its grades to `result.json`.

use testbay_base::fs::stored::{self, Stored};
use testbay_runs::journal::{Cause, Event};
use testbay_runs::result::{AgentRun, AttemptResult, Fault, RESULT, Status, score};

use super::OpenAttempt;
use super::steps::Spending;
use crate::attempt::AttemptError;
use crate::grade::Grades;

impl OpenAttempt<'_> {
    pub(super) fn to_result(
        &self,
        grades: Result<Grades, AttemptError>,
        Spending { agent_run, judge_run, earlier_gaps, work, reused_from }: Spending,
    ) -> Result<AttemptResult, AttemptError> {
        // After Ctrl-C there is no result, because a command may have failed only for being killed.
        self.runner.monitor.check()?;
        let (grades, error) = match grades {
            Ok(grades) => (grades, None),
            Err(error) => {
                let Fault { cause, message } = error.into_fault()?;
                let message = self.recorder.redact(message.trim_end());
                (Grades::default(), Some(Fault { cause, message }))
            }
        };
        let failure = failure_reason(&grades, agent_run.as_ref());
        // A check that failed fails the trial, whatever could not be seen.
        let unseen = grades.unseen.clone().filter(|_| failure.is_none());
        let blocked =
            grades.blocked.clone().map(|message| Fault { cause: Cause::Blocked, message });
        let error =
            error.or(blocked).or(unseen.map(|message| Fault { cause: Cause::Unseen, message }));
        let ungraded = || Fault {
            cause: Cause::Ungraded,
            message: "it has no check, and can only be compared".to_owned(),
        };
        let error = error.or(self.spec.task.config.checks.is_empty().then(ungraded));
        let (status, score, reason) = match (&error, failure) {
            (Some(fault), _) => (Status::Error, None, Some(fault.message.clone())),
            (None, Some(failure)) => (Status::Failed, Some(score(&grades.checks)), Some(failure)),
            (None, None) => (Status::Passed, Some(score(&grades.checks)), None),
        };
        let mut sandbox = self.environment.sandbox_used();
        sandbox.gaps.extend(earlier_gaps);
        sandbox.gaps.sort();
        sandbox.gaps.dedup();
        Ok(AttemptResult {
            version: AttemptResult::VERSION,
            identity: self.prepared.identity.clone(),
            task: self.spec.task.name.clone(),
            agent: self.prepared.agent.clone(),
            status,
            score,
            reason,
            error,
            agent_run,
            judge_run: Some(judge_run.into_inner()).filter(|run| run.calls > 0),
            checks: grades.checks,
            restored_hooks: grades.restored_hooks,
            changed_files: grades.changed_files,
            sandbox,
            task_checksum: self.spec.task.checksum,
            inputs: None,
            work,
            reused_from,
            finished_at: format!("{:.0}", jiff::Timestamp::now()),
        })
    }

    /// Syncs the file before renaming it into place, so that a crash cannot leave half a result.
    pub fn save(&self, result: &AttemptResult) -> Result<(), AttemptError> {
        let (scratch, root) = (self.folders.scratch, self.folders.root);
        let file = scratch.write_new(RESULT, &stored::encode(root.path(), result)?)?;
        scratch.run_operation("sync", RESULT.as_ref(), || file.sync_data())?;
        scratch.rename(RESULT, root, RESULT)?;
        // After these errors the work is as good as ever, and a resumed run grades it again.
        let cause = result.error.as_ref().map(|fault| fault.cause);
        if !matches!(cause, Some(Cause::Judge | Cause::Machine)) {
            self.discard_checkpoint()?;
        }
        // The result is saved, so a full disk at this point must not turn it into an error.
        let event = Event::Verdict { status: result.status.to_string(), score: result.score };
        let _ = self.recorder.event(&event);
        Ok(())
    }

    pub fn discard_workspace(&self) -> Result<(), AttemptError> {
        Ok(self.folders.discard_workspace()?)
    }
}

/// Why the attempt failed, or `None` if it passed.
fn failure_reason(grades: &Grades, agent_run: Option<&AgentRun>) -> Option<String> {
    let first_failed_check = || {
        let mut checks = grades.checks.iter().filter(|check| !check.unscored);
        checks.find_map(|check| {
            let (name, reason) = (&check.name, check.reason.as_ref()?);
            // The name of an assertion is a sentence of its own.
            Some(if check.votes.is_some() || name.contains(' ') {
                format!("\"{name:.100}\" {reason}")
            } else {
                format!("{name} {reason}")
            })
        })
    };
    let mut reason = grades.rejection.clone().or_else(first_failed_check)?;
    if let Some(problem) = agent_run.and_then(|run| run.problem.as_ref()) {
        reason = format!("the agent {problem}, and {reason}");
    }
    if let Some(hook) = grades.restored_hooks.first() {
        reason += &format!(", with `{hook}` put back as a test-runner hook (see `allow_hooks`)");
    }
    Some(reason)
}
