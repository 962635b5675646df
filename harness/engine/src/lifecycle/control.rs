//! Control runs: attempts by `nop` or `oracle` that are never stored. They show which tests exist, and
//! whether a failure is the task's fault or the agent's.

use testbay_runs::journal::Cause;
use testbay_runs::result::{AttemptResult, CheckResult, Status};
use testbay_tasks::workspace::{self, Identity, Prepared, ResolvedTask, RunId};

use super::{AttemptSpec, Purpose, Runner};
use crate::agent::ResolvedAgent;
use crate::attempt::AttemptError;
use crate::grade::{self, Judge};

/// What a control run grades.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Control {
    /// The workspace as the task starts, which should fail.
    Start,
    /// The task's own solution, which should pass.
    Solution,
}

impl Control {
    /// The control that all of a task's attempts are compared with.
    fn shared(task: &ResolvedTask) -> Self {
        if task.has_solution() { Self::Solution } else { Self::Start }
    }
}

#[derive(Clone)]
pub(crate) struct ControlRun {
    pub result: AttemptResult,
    /// What it shows to be wrong with the task, such as a missing test runner.
    pub task_fault: Option<String>,
    /// What the task needs and did not get.
    pub needs: Vec<String>,
}

impl Runner<'_> {
    /// Takes an attempt through its steps in a slot, which is then deleted.
    pub fn run_control(
        &self,
        task: &ResolvedTask,
        control: Control,
        judge: Option<&Judge>,
        uid: Option<u32>,
    ) -> Result<ControlRun, AttemptError> {
        let agent = &match control {
            Control::Start => ResolvedAgent::nop(self.project),
            Control::Solution => ResolvedAgent::oracle(self.project),
        };
        let spec =
            AttemptSpec { judge, ..AttemptSpec::new(task, agent, Purpose::Control(control), uid) };
        let identity = Identity {
            run_id: RunId::generate(),
            cell_id: task.stem.clone(),
            repetition: 1,
            attempt: 1,
        };
        let outcome = self.with_slot(|_, slot| {
            let to_copy = Some(task).filter(|task| !task.has_snapshot());
            workspace::seed(to_copy, slot, false, &self.monitor)?;
            let prepared =
                Prepared::new(identity, task, Some(&agent.arm.id), slot.path().to_owned(), None);
            self.open(&prepared, spec, |attempt| {
                let outcome = attempt.complete(None)?;
                attempt.discard_workspace().map(|()| outcome)
            })
        })?;
        let confirmed = outcome
            .suspected_fault
            .filter(|fault| control == Control::Solution || !fault.needs_solution);
        Ok(ControlRun {
            result: outcome.result,
            task_fault: confirmed.map(|fault| fault.message),
            needs: self.root_for(task)?.needs(task),
        })
    }

    /// It is made only once for each task.
    fn shared_control_run(&self, spec: AttemptSpec<'_>) -> Result<ControlRun, AttemptError> {
        let control = Control::shared(spec.task);
        self.control_runs.get_or_try_insert(spec.task.name.clone(), || {
            let run = self.run_control(spec.task, control, None, spec.uid)?;
            match &run.result.error {
                // A transient error is not remembered, so that the next attempt tries again.
                Some(fault) if fault.cause.is_worth_retrying() => {
                    Err(AttemptError::Fault(fault.clone()))
                }
                _ => Ok(run),
            }
        })
    }

    /// One check's result in the task's shared control run, unless this attempt is that run.
    pub(super) fn control_result(
        &self,
        spec: AttemptSpec<'_>,
        check: usize,
    ) -> Result<Option<CheckResult>, AttemptError> {
        if spec.purpose == Purpose::Control(Control::shared(spec.task)) {
            return Ok(None);
        }
        let (run, log) = (self.shared_control_run(spec)?, Some(grade::log_name(check)));
        Ok(run.result.checks.into_iter().find(|result| result.log == log))
    }

    /// Fails if the control run confirms that the task is broken.
    pub(super) fn require_task_not_broken(
        &self,
        spec: AttemptSpec<'_>,
    ) -> Result<(), AttemptError> {
        if matches!(spec.purpose, Purpose::Control(_)) {
            return Ok(());
        }
        match self.shared_control_run(spec)?.task_fault {
            Some(message) => Err(AttemptError::fault(Cause::BrokenTask, message)),
            None => Ok(()),
        }
    }

    /// Fails for a task with `needs`, unless its solution passes, which shows that this machine has them.
    pub(super) fn require_needs_met(
        &self,
        spec: AttemptSpec<'_>,
        needs: &[String],
    ) -> Result<(), AttemptError> {
        if needs.is_empty() || matches!(spec.purpose, Purpose::Control(_)) {
            return Ok(());
        }
        let solution = if spec.task.has_solution() {
            Some(self.shared_control_run(spec)?.result)
        } else {
            None
        };
        if let Some(result) = &solution {
            if result.status == Status::Passed && !result.checks.is_empty() {
                return Ok(());
            }
            if let Some(fault) =
                result.error.as_ref().filter(|fault| fault.cause == Cause::Unsupported)
            {
                return Err(AttemptError::Fault(fault.clone()));
            }
        }
        Err(AttemptError::fault(Cause::Unsupported, describe_unmet_needs(needs, solution.as_ref())))
    }
}

/// `solution` is the result of the task's solution, if it has one. Its own cause comes first, as that may have
/// nothing to do with the needs.
pub(crate) fn describe_unmet_needs(needs: &[String], solution: Option<&AttemptResult>) -> String {
    let needs = needs.join("; ");
    let Some(result) = solution else {
        return format!(
            "it has no solution to try, and it needs what testbay does not build: {needs}. If this machine has that, use `testbay run --needs-met`"
        );
    };
    let reason = result.reason.as_deref().unwrap_or("nothing was checked");
    let output = failed_output(result);
    format!(
        "its solution does not pass here ({reason}), and it needs what testbay does not build: {needs}. Install that, or do it in the task's `setup`{output}"
    )
}

/// The output of the first failed check that printed any, after a line end. It is empty if there is none.
pub(crate) fn failed_output(result: &AttemptResult) -> String {
    let output = result.checks.iter().find_map(|check| check.output.as_ref());
    output.map(|output| format!("\n{output}")).unwrap_or_default()
}
