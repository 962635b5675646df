//! One step of an attempt at a time, for when a person or another harness is the agent.

use std::ffi::OsString;

use super::judge::{self, DefaultJudge};
use super::{RunError, RunRecord, StoredRun, arms, preflight};
use crate::agent::ResolvedAgent;
use crate::attempt::{AttemptError, AttemptResult, Confinement, PROMPT};
use crate::fs::{Dir, LockMode};
use crate::grade::{Judge, RetryPolicy};
use crate::journal::Cause;
use crate::lifecycle::{AttemptSpec, OpenAttempt, Purpose, Runner, is_set_up};
use crate::manifest::{Preset, Project};
use crate::process::{Ending, Streams};
use crate::progress::Monitor;
use crate::sandbox::{Account, Job};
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
    let session = Session::open(project, tasks, attempt, confinement, monitor)?;
    let agent = session.agent(attempt)?;
    let judge = session.judge(tasks, [&agent])?;
    let account = session.runner.reserve_uid();
    session.regrade(task_of(tasks, attempt)?, &agent, judge.as_ref(), attempt, account.as_ref())
}

/// The attempt's task, if the attempt can still be worked on.
pub(super) fn task_of<'a>(
    tasks: &'a TaskSet,
    attempt: &Prepared,
) -> Result<&'a ResolvedTask, RunError> {
    let task = tasks.task_of(attempt)?;
    let (id, root) = (&attempt.task, attempt.attempt_root.display());
    if task.workspace().checksum() != attempt.workspace_checksum {
        return Err(RunError::Request(format!(
            "the assets of task `{id}` have changed since {root} was prepared; restore them, or prepare it again"
        )));
    }
    // A case's prompt is not pinned, and the judge must not be told of one that the agent never got.
    if let Some(prompt) = task.config.prompt_text.as_ref().filter(|_| is_set_up(attempt))
        && std::fs::read(attempt.attempt_root.join(PROMPT))
            .is_ok_and(|given| given != prompt.as_bytes())
    {
        return Err(RunError::Request(format!(
            "the prompt of task `{id}` has changed since {root} was made; restore it, or run it again"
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
    let session = Session::open(project, tasks, attempt, confinement, monitor)?;
    let agent = &session.agent(attempt)?;
    let account = session.runner.reserve_uid();
    let uid = account.as_ref().map(|account| account.uid);
    let spec =
        AttemptSpec { task, agent, judge: None, purpose: Purpose::Manual, uid, listener: None };
    Ok(session.runner.open(attempt, spec, work)?)
}

/// What it takes to work on attempts of a stored run.
pub(super) struct Session<'a> {
    project: &'a Project,
    pub runner: Runner<'a>,
    record: Option<RunRecord>,
    monitor: &'a Monitor,
    /// Holds a shared lock on the run's folder, which keeps `clean` from removing it meanwhile.
    _run_dir: Option<Dir>,
}

impl<'a> Session<'a> {
    /// `attempt` is any attempt of the run.
    pub fn open(
        project: &'a Project,
        tasks: &TaskSet,
        attempt: &Prepared,
        confinement: &Confinement,
        monitor: &'a Monitor,
    ) -> Result<Self, RunError> {
        let run_dir = attempt.attempt_root.ancestors().nth(4).and_then(|run| Dir::open(run).ok());
        if let Some(run_dir) = &run_dir {
            run_dir.lock(LockMode::Shared)?;
        }
        let record = run_dir.as_ref().and_then(|dir| StoredRun::open(dir.path()).ok()?.record);
        let runner = Runner::new(project, tasks, confinement, monitor)?;
        if attempt.overlay {
            runner.sandbox.require_overlays()?;
        }
        Ok(Self { project, runner, record, monitor, _run_dir: run_dir })
    }

    pub fn agent(&self, attempt: &Prepared) -> Result<ResolvedAgent, RunError> {
        arms::resolve_one(
            self.project,
            attempt.agent.as_ref(),
            self.record.as_ref(),
            &self.runner.sandbox,
            self.monitor,
        )
    }

    /// The manifest's judge, or else the preset that judged the run.
    pub fn judge<'b>(
        &self,
        tasks: &TaskSet,
        agents: impl IntoIterator<Item = &'b ResolvedAgent>,
    ) -> Result<Option<Judge>, RunError> {
        let of_agents = DefaultJudge::first_of(agents.into_iter().map(|agent| &agent.config));
        let recorded =
            self.record.as_ref().and_then(|record| record.judge.as_ref()).and_then(|entry| {
                let preset = Preset::ALL.into_iter().find(|preset| preset.name() == entry.name)?;
                let agent = of_agents
                    .as_ref()
                    .filter(|default| default.preset == preset)
                    .and_then(|default| default.agent.clone());
                Some(DefaultJudge { preset, model: entry.model.clone(), agent })
            });
        judge::resolve(
            self.project,
            tasks,
            recorded.or(of_agents),
            RetryPolicy::default(),
            &self.runner.sandbox,
        )
    }

    /// Grades one attempt again, and saves the result unless that would lose a verdict.
    pub fn regrade(
        &self,
        task: &ResolvedTask,
        agent: &ResolvedAgent,
        judge: Option<&Judge>,
        attempt: &Prepared,
        account: Option<&Account>,
    ) -> Result<AttemptResult, RunError> {
        let uid = account.map(|account| account.uid);
        let spec =
            AttemptSpec { task, agent, judge, purpose: Purpose::Manual, uid, listener: None };
        Ok(self.runner.open(attempt, spec, |open_attempt| {
            let earlier = AttemptResult::open(&attempt.attempt_root).ok().flatten();
            let earlier_cause = earlier.as_ref().and_then(|earlier| Some(earlier.error.as_ref()?.cause));
            if let Some(cause @ (Cause::Api | Cause::RateLimit | Cause::Login | Cause::AgentStart)) = earlier_cause {
                let message = "its agent was cut off, so a verdict would be unfair; resume the run, or remove its result.json to grade it anyway";
                return Err(AttemptError::fault(cause, message));
            }
            let had_verdict = earlier.is_some() && earlier_cause.is_none();
            let result = open_attempt.complete(earlier)?.result;
            match result.error {
                // If regrading ends in an error, the earlier verdict is kept.
                Some(fault) if had_verdict => Err(AttemptError::Fault(fault)),
                _ => open_attempt.save(&result).map(|()| result),
            }
        })?)
    }
}
