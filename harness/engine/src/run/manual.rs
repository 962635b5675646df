//! One step of an attempt at a time, for when a person or another harness is the agent.

use std::ffi::OsString;

use testbay_base::error::Error;
use testbay_base::process::{Ending, Streams};
use testbay_base::progress::Monitor;
use testbay_runs::result::{AttemptResult, PROMPT};
use testbay_sandbox::Job;
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::{Prepared, ResolvedTask, TaskSet};

use super::preflight;
use super::stored_attempts::{StoredAttempts, no_workspace};
use crate::attempt::AttemptError;
use crate::environment::AttemptOptions;
use crate::lifecycle::{AttemptSpec, OpenAttempt, Purpose, is_set_up};

/// Makes a prepared attempt ready for its agent, unless it is already: its repository, the task's
/// `setup`, the skills and the prompt. [`exec`] and [`grade`] do this too.
pub fn set_up(
    project: &Project,
    tasks: &TaskSet,
    attempt: &Prepared,
    options: &AttemptOptions,
    monitor: &Monitor,
) -> Result<(), Error> {
    if is_set_up(attempt) {
        return Ok(());
    }
    open_attempt(project, tasks, attempt, options, monitor, |attempt| attempt.set_up())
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
    options: &AttemptOptions,
    monitor: &Monitor,
) -> Result<Ending, Error> {
    open_attempt(project, tasks, attempt, options, monitor, |attempt| {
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
    options: &AttemptOptions,
    monitor: &Monitor,
) -> Result<AttemptResult, Error> {
    let task = task_of(tasks, attempt)?;
    preflight::require_checks(task)?;
    tasks.verify(monitor)?;
    let stored = StoredAttempts::open(project, tasks, attempt, options, monitor)?;
    let agent = stored.agent(attempt)?;
    let judge = stored.judge([&agent], None)?;
    let account = stored.runner.reserve_uid();
    let uid = account.as_ref().map(|account| account.uid);
    let spec = AttemptSpec::new(task, &agent, Purpose::Manual, uid);
    stored.regrade(AttemptSpec { judge: judge.as_ref(), ..spec }, attempt)?.saved()
}

/// The attempt's task, if the attempt can still be worked on.
fn task_of<'a>(tasks: &'a TaskSet, attempt: &Prepared) -> Result<&'a ResolvedTask, Error> {
    let task = unchanged_task(tasks, attempt)?;
    if attempt.workspace_dir.is_dir() { Ok(task) } else { Err(no_workspace(attempt)) }
}

/// The attempt's task, if that still gives an agent what this one was given.
pub(super) fn unchanged_task<'a>(
    tasks: &'a TaskSet,
    attempt: &Prepared,
) -> Result<&'a ResolvedTask, Error> {
    let task = tasks.task_of(attempt)?;
    let (id, root) = (&attempt.task, attempt.attempt_root.display());
    if task.workspace().checksum() != attempt.workspace_checksum {
        return Err(Error::usage(format!(
            "the assets of task `{id}` have changed since {root} was prepared; restore them, or prepare it again"
        )));
    }
    // A case's prompt is not pinned, and the judge must not be told of one that the agent never got.
    if let Some(prompt) = task.config.prompt_text().filter(|_| is_set_up(attempt))
        && std::fs::read(attempt.attempt_root.join(PROMPT))
            .is_ok_and(|given| !given.ends_with(prompt.as_bytes()))
    {
        return Err(Error::usage(format!(
            "the prompt of task `{id}` has changed since {root} was made; restore it, or run it again"
        )));
    }
    Ok(task)
}

/// Locks a stored attempt, and calls `work` with it.
pub(crate) fn open_attempt<T>(
    project: &Project,
    tasks: &TaskSet,
    attempt: &Prepared,
    options: &AttemptOptions,
    monitor: &Monitor,
    work: impl FnOnce(&OpenAttempt<'_>) -> Result<T, AttemptError>,
) -> Result<T, Error> {
    let task = task_of(tasks, attempt)?;
    let stored = StoredAttempts::open(project, tasks, attempt, options, monitor)?;
    let agent = &stored.agent(attempt)?;
    let account = stored.runner.reserve_uid();
    let uid = account.as_ref().map(|account| account.uid);
    let simulators = stored.simulators(agent);
    let spec = AttemptSpec {
        simulators: simulators.as_ref(),
        ..AttemptSpec::new(task, agent, Purpose::Manual, uid)
    };
    Ok(stored.runner.open(attempt, spec, work)?)
}
