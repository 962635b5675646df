//! Working on the attempts of a stored run, with the agents and the judge that it had.

use testbay_base::error::Error;
use testbay_base::fs::{Dir, LockMode, StoredError};
use testbay_base::progress::Monitor;
use testbay_runs::journal::{self, Cause, Event};
use testbay_runs::record::RunRecord;
use testbay_runs::result::{AgentRun, AttemptResult, CheckResult, PATCH};
use testbay_runs::stored::{StoredRun, latest};
use testbay_runs::transcript::Transcript;
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::{Identity, Prepared, ResolvedTask, TaskSet};

use super::judge::JudgeChoice;
use super::{arms, reuse};
use crate::agent::ResolvedAgent;
use crate::ask::RetryPolicy;
use crate::attempt::AttemptError;
use crate::environment::AttemptOptions;
use crate::grade::Judge;
use crate::lifecycle::{AttemptSpec, Purpose, Runner};
use crate::stand_in::Simulators;

pub(super) struct StoredAttempts<'a> {
    project: &'a Project,
    pub runner: Runner<'a>,
    record: Option<RunRecord>,
    tasks: &'a TaskSet,
    monitor: &'a Monitor,
    /// Holds a shared lock on the run's folder, which keeps `clean` from removing it meanwhile.
    _run_dir: Option<Dir>,
}

pub(super) struct Regrading {
    pub result: AttemptResult,
    /// Whether that is an error, which was not saved over the earlier verdict.
    keeps_earlier: bool,
}

impl Regrading {
    pub fn saved(self) -> Result<AttemptResult, Error> {
        match self.result.error {
            Some(fault) if self.keeps_earlier => Err(AttemptError::Fault(fault).into()),
            _ => Ok(self.result),
        }
    }
}

impl<'a> StoredAttempts<'a> {
    /// `attempt` is any attempt of the run.
    pub fn open(
        project: &'a Project,
        tasks: &'a TaskSet,
        attempt: &Prepared,
        options: &AttemptOptions,
        monitor: &'a Monitor,
    ) -> Result<Self, Error> {
        let run_dir = attempt.attempt_root.ancestors().nth(4).and_then(|run| Dir::open(run).ok());
        if let Some(run_dir) = &run_dir {
            run_dir.lock(LockMode::Shared)?;
        }
        let record = run_dir.as_ref().and_then(|dir| StoredRun::open(dir.path()).ok()?.record);
        let runner = Runner::new(project, tasks, options, monitor)?;
        if attempt.overlay {
            runner.require_overlays()?;
        }
        Ok(Self { project, runner, record, tasks, monitor, _run_dir: run_dir })
    }

    pub fn agent(&self, attempt: &Prepared) -> Result<ResolvedAgent, Error> {
        let Some(id) = &attempt.agent else { return Ok(ResolvedAgent::nop(self.project)) };
        let (family, variant) = arms::family_of(self.project, id, self.record.as_ref())?;
        let arm = family.arm(variant.as_ref(), self.project, &self.tasks.tasks, self.monitor)?;
        ResolvedAgent::new(self.project, arm, &self.runner.sandbox.host, self.monitor)
    }

    /// The manifest's judge, or else the preset that judged the run.
    pub fn judge<'b>(
        &'b self,
        tasks: &TaskSet,
        agents: impl IntoIterator<Item = &'b ResolvedAgent>,
        model: Option<String>,
    ) -> Result<Option<Judge>, Error> {
        tasks
            .tasks
            .iter()
            .any(|task| task.config.has_judge_check())
            .then(|| self.any_judge(agents, model))
            .transpose()
    }

    /// The same, whether or not a check needs one.
    pub fn any_judge<'b>(
        &'b self,
        agents: impl IntoIterator<Item = &'b ResolvedAgent>,
        model: Option<String>,
    ) -> Result<Judge, Error> {
        let record = self.record.as_ref();
        let choice = JudgeChoice {
            recorded: record.and_then(|record| record.judge.as_ref()),
            model: model.or_else(|| record?.judge_model.clone()),
            ..JudgeChoice::among(agents)
        };
        let mut judge = choice.judge(self.project, RetryPolicy::default(), &self.runner.sandbox)?;
        judge.asks_again = self.runner.sandbox.is_fresh;
        Ok(judge)
    }

    pub fn simulators(&self, agent: &ResolvedAgent) -> Option<Simulators> {
        JudgeChoice::among([agent])
            .simulators(self.project, self.tasks, RetryPolicy::default(), &self.runner.sandbox)
            .ok()
    }

    /// Grades one attempt again, and saves the result unless that would lose a verdict.
    pub fn regrade(&self, spec: AttemptSpec<'_>, attempt: &Prepared) -> Result<Regrading, Error> {
        Ok(self.runner.open(attempt, spec, |open_attempt| {
            let earlier = match AttemptResult::open(&attempt.attempt_root) {
                // Grading again is the remedy for a damaged result. A newer release's must stay.
                Err(StoredError::Damaged { .. }) => None,
                other => other?,
            };
            let earlier_cause = earlier.as_ref().and_then(|earlier| Some(earlier.error.as_ref()?.cause));
            let agent_phase = self.record.as_ref().map(|_| agent_phase(attempt)).transpose()?;
            if agent_phase == Some(AgentPhase::NotFinished) {
                let message = "its agent never ran, or never finished, so there is no work to grade; resume the run";
                return Err(AttemptError::fault(earlier_cause.unwrap_or(Cause::AgentStart), message));
            }
            let is_service_failure = matches!(earlier_cause, Some(Cause::Api | Cause::RateLimit | Cause::Quota | Cause::Login | Cause::AgentStart | Cause::Budget | Cause::Simulation));
            if let Some(cause) = earlier_cause.filter(|_| is_service_failure || agent_phase == Some(AgentPhase::CutOff)) {
                let message = "its agent was cut off, so a verdict would be unfair; resume the run, or remove its result.json to grade it anyway";
                return Err(AttemptError::fault(cause, message));
            }
            if let Some(run) = earlier.as_ref().and_then(|earlier| earlier.agent_run.as_ref()) {
                require_same_follow_ups(spec.task, run, attempt)?;
            }
            let had_verdict = earlier.is_some() && earlier_cause.is_none();
            let read_patch = || std::fs::read(attempt.attempt_root.join(PATCH)).ok();
            let (earlier_patch, earlier_checks) = (read_patch(), earlier.iter().flat_map(|earlier| earlier.checks.clone()).collect::<Vec<_>>());
            let mut result = open_attempt.complete(earlier)?.result;
            if open_attempt.has_masks {
                // The patch of masked files is not the agent's.
                earlier_patch.iter().try_for_each(|patch| testbay_base::fs::write_atomic(&attempt.attempt_root.join(PATCH), patch))?;
                require_no_new_failure(&earlier_checks, &result)?;
            }
            // Work that someone has edited is no longer the agent's.
            result.work.take_if(|_| read_patch() != earlier_patch);
            result.inputs = result.work.as_ref().and_then(|work| reuse::all_inputs(work.inputs, spec, &self.runner.sandbox.host));
            // If regrading ends in an error, the earlier verdict is kept.
            let keeps_earlier = had_verdict && result.error.as_ref().is_some_and(|fault| !fault.cause.is_graded());
            if !keeps_earlier {
                open_attempt.save(&result)?;
            }
            Ok(Regrading { keeps_earlier, result })
        })?)
    }

    /// Grades a trial that has no workspace, as one that was reused. Its work is restored into a new attempt, from the
    /// run that did it or from its patch.
    pub fn regrade_restored(
        &self,
        spec: AttemptSpec<'_>,
        attempt: &Prepared,
    ) -> Result<Regrading, Error> {
        let (root, host) = (&attempt.attempt_root, &self.runner.sandbox.host);
        let gone = || no_workspace(attempt);
        let old = AttemptResult::open(root)?.ok_or_else(gone)?;
        let inputs = old.work.as_ref().and_then(|work| reuse::all_inputs(work.inputs, spec, host));
        if !old.is_error()
            && inputs.is_some()
            && inputs == old.inputs
            && !self.runner.sandbox.is_fresh
        {
            return Ok(Regrading { result: old, keeps_earlier: false });
        }
        let output = self.runner.staging.output();
        let patch = |root: &std::path::Path| std::fs::read(root.join(PATCH)).ok();
        let origin = old
            .reused_from
            .as_ref()
            .map(|origin| output.attempt_root(origin))
            .filter(|origin| patch(origin) == patch(root));
        let mut sources =
            origin.iter().chain([root]).filter(|_| output.attempt_root(&attempt.identity) == *root);
        let work = sources
            .find_map(|source| self.runner.earlier_work(source, &old, spec.task))
            .ok_or_else(gone)?;
        old.agent_run
            .iter()
            .try_for_each(|run| require_same_follow_ups(spec.task, run, attempt))?;

        let spec = AttemptSpec { purpose: Purpose::Trial, earlier_work: Some(&work), ..spec };
        let identity = Identity {
            attempt: latest(root.parent().unwrap_or(root))?.number + 1,
            ..attempt.identity.clone()
        };
        let prepared = self.runner.prepare(
            spec,
            identity,
            false,
            attempt.needs_met,
            attempt.testbed_provenance.clone(),
        )?;
        work.copy_records(&prepared.attempt_root, &self.monitor.silent())?;
        Ok(self.runner.open(&prepared, spec, |restored| {
            let result = AttemptResult { inputs, ..restored.complete(None)?.result };
            let keeps_earlier = result.error.as_ref().is_some_and(|fault| !fault.cause.is_graded());
            if !keeps_earlier {
                restored.save(&result)?;
            }
            restored.discard_workspace()?;
            Ok(Regrading { keeps_earlier, result })
        })?)
    }
}

pub(super) fn no_workspace(attempt: &Prepared) -> Error {
    Error::usage(format!(
        "{} has no workspace any more; run it again with `--keep all`",
        attempt.attempt_root.display()
    ))
}

/// A check may fail only because a secret in the workspace is masked.
fn require_no_new_failure(
    earlier: &[CheckResult],
    result: &AttemptResult,
) -> Result<(), AttemptError> {
    let failed_before =
        |check: &CheckResult| earlier.iter().any(|other| other.name == check.name && !other.passed);
    if result
        .checks
        .iter()
        .all(|check| check.passed || check.votes.is_some() || failed_before(check))
    {
        return Ok(());
    }
    let message = "a check fails, and a secret in the workspace is masked; set the variables in the agent's `env` as they were, and grade it again";
    Err(AttemptError::fault(Cause::Machine, message))
}

/// Like the prompt, follow-ups are not pinned, and assertions about a turn that never took place would fail.
fn require_same_follow_ups(
    task: &ResolvedTask,
    run: &AgentRun,
    attempt: &Prepared,
) -> Result<(), AttemptError> {
    let transcript = Transcript::read(&Dir::open(&attempt.attempt_root)?, true)?;
    let sent: Vec<&String> = transcript.follow_ups().collect();
    let wanted = &task.config.follow_ups;
    let may_have_fewer =
        run.scripted || run.stopped_early || run.problem.is_some() || run.aborted.is_some();
    let starts_alike = sent
        .iter()
        .zip(wanted)
        .all(|(sent, wanted)| sent.chars().take(1000).eq(wanted.chars().take(1000)));
    let has_more_from_user = task.config.user.is_some() && sent.len() > wanted.len();
    if starts_alike
        && (sent.len() == wanted.len()
            || has_more_from_user
            || (may_have_fewer && sent.len() < wanted.len()))
    {
        return Ok(());
    }
    let message = format!(
        "the follow-ups of task `{}` have changed since it ran; restore them, or run it again",
        task.name
    );
    Err(AttemptError::fault(Cause::BrokenTask, message))
}

/// How far the agent of a run's attempt got.
#[derive(Clone, Copy, PartialEq)]
enum AgentPhase {
    NotFinished,
    /// It ended through no doing of its own.
    CutOff,
    Finished,
}

fn agent_phase(attempt: &Prepared) -> Result<AgentPhase, AttemptError> {
    let has_result = attempt.attempt_root.join(testbay_runs::result::RESULT).exists();
    let events: Vec<Event> =
        journal::read(&attempt.attempt_root)?.into_iter().map(|record| record.event).collect();
    // Ctrl-C ends the phase with a problem too, but no verdict follows.
    let had_verdict =
        has_result || events.iter().any(|event| matches!(event, Event::Verdict { .. }));
    let ending = events.iter().find_map(|event| match event {
        Event::PhaseFinished { phase, problem: None } if phase == "agent" => {
            Some(AgentPhase::Finished)
        }
        Event::PhaseFinished { phase, .. } if phase == "agent" && had_verdict => {
            Some(AgentPhase::CutOff)
        }
        _ => None,
    });
    Ok(ending.unwrap_or(AgentPhase::NotFinished))
}
