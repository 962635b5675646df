//! One step of an attempt at a time, for when a person or another harness is the agent.

use std::ffi::OsString;

use super::{RunError, arms, preflight};
use crate::attempt::{AttemptError, AttemptResult, Confinement};
use crate::fs::{Dir, LockMode};
use crate::journal::Cause;
use crate::lifecycle::{AttemptSpec, OpenAttempt, Purpose, Runner, is_set_up};
use crate::manifest::Project;
use crate::process::{Ending, Streams};
use crate::progress::Monitor;
use crate::sandbox::Job;
use crate::workspace::{Prepared, ResolvedTask, TaskSet};

/// Makes a prepared attempt ready for its agent, unless it is already: its repository, the task's
/// `setup`, the skills and the prompt. [`exec`] and [`grade`] do this too.
pub fn set_up(
    project: &Project,
    tasks: &TaskSet,
    attempt: &Prepared,
    confinement: &Confinement,
    monitor: &Monitor,
) -> Result<(), RunError> {
    if is_set_up(attempt) {
        return Ok(());
    }
    open(project, tasks, attempt, confinement, monitor, |attempt| attempt.set_up())
}

/// Runs a command in an attempt's sandbox, with what its agent would have, except the time limit.
///
/// `tasks` must hold the attempt's task.
pub fn exec(
    project: &Project,
    tasks: &TaskSet,
    attempt: &Prepared,
    command: &[OsString],
    streams: Streams<'_>,
    confinement: &Confinement,
    monitor: &Monitor,
) -> Result<Ending, RunError> {
    open(project, tasks, attempt, confinement, monitor, |attempt| {
        attempt.set_up()?;
        let mut sandbox = attempt.agent_command()?;
        sandbox.limits.time = None;
        sandbox.run(Job::new(command), streams)
    })
}

/// Grades an attempt's workspace as it is now, and replaces any earlier result.
pub fn grade(
    project: &Project,
    tasks: &TaskSet,
    attempt: &Prepared,
    confinement: &Confinement,
    monitor: &Monitor,
) -> Result<AttemptResult, RunError> {
    preflight::require_checks(task_of(tasks, attempt)?)?;
    tasks.verify(monitor)?;
    open(project, tasks, attempt, confinement, monitor, |open_attempt| {
        let earlier = AttemptResult::open(&attempt.attempt_root).ok().flatten();
        let earlier_cause =
            earlier.as_ref().and_then(|earlier| Some(earlier.error.as_ref()?.cause));
        if let Some(cause @ (Cause::Api | Cause::RateLimit | Cause::Login | Cause::AgentStart)) =
            earlier_cause
        {
            let message = "its agent was cut off, so a verdict would be unfair; resume the run, or remove its result.json to grade it anyway";
            return Err(AttemptError::fault(cause, message));
        }
        let had_verdict = earlier.is_some() && earlier_cause.is_none();
        let result = open_attempt.complete(earlier.and_then(|earlier| earlier.agent_run))?.result;
        match result.error {
            // If regrading ends in an error, the earlier verdict is kept.
            Some(fault) if had_verdict => Err(AttemptError::Fault(fault)),
            _ => open_attempt.save(&result).map(|()| result),
        }
    })
}

/// The attempt's task, if the attempt can still be worked on.
fn task_of<'a>(tasks: &'a TaskSet, attempt: &Prepared) -> Result<&'a ResolvedTask, RunError> {
    let task = tasks.task_of(attempt)?;
    let (id, root) = (&attempt.task, attempt.attempt_root.display());
    if task.workspace().checksum() != attempt.workspace_checksum {
        return Err(RunError::Request(format!(
            "the assets of task `{id}` have changed since {root} was prepared; restore them, or prepare it again"
        )));
    }
    if !attempt.workspace_dir.is_dir() {
        return Err(RunError::Request(format!(
            "{root} has no workspace any more; run it again with `--keep all`"
        )));
    }
    Ok(task)
}

fn open<T>(
    project: &Project,
    tasks: &TaskSet,
    attempt: &Prepared,
    confinement: &Confinement,
    monitor: &Monitor,
    work: impl FnOnce(&OpenAttempt<'_>) -> Result<T, AttemptError>,
) -> Result<T, RunError> {
    let task = task_of(tasks, attempt)?;
    // A shared lock on the run's folder keeps `clean` from removing it meanwhile.
    let run_dir = attempt.attempt_root.ancestors().nth(4).and_then(|run| Dir::open(run).ok());
    if let Some(run_dir) = &run_dir {
        run_dir.lock(LockMode::Shared)?;
    }
    let runner = Runner::new(project, tasks, confinement, monitor)?;
    if attempt.overlay {
        runner.sandbox.require_overlays()?;
    }
    let agent = &arms::resolve_one(project, attempt.agent.as_ref(), &runner.sandbox, monitor)?;
    let account = runner.reserve_uid();
    let uid = account.as_ref().map(|account| account.uid);
    let spec = AttemptSpec { task, agent, purpose: Purpose::Manual, uid, listener: None };
    Ok(runner.open(attempt, spec, work)?)
}
