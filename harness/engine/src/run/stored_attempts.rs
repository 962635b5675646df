//! Working on the attempts of a stored run, with the agents and the judge that it had.

use std::collections::HashMap;
use std::path::Path;

use testbay_base::error::Error;
use testbay_base::fs::{Dir, LockMode, StoredError, write_atomic};
use testbay_base::progress::Monitor;
use testbay_runs::journal::{self, Cause, Event};
use testbay_runs::record::RunRecord;
use testbay_runs::result::{AgentRun, AttemptResult, CheckResult, PATCH};
use testbay_runs::stored::{StoredRun, latest};
use testbay_runs::transcript::Transcript;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::Id;
use testbay_tasks::workspace::{Identity, Prepared, ResolvedTask, TaskSet};

use super::judge::JudgeChoice;
use super::{arms, reuse};
use crate::agent::ResolvedAgent;
use crate::ask::RetryPolicy;
use crate::attempt::{AttemptError, run_folder};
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
    /// Whether `result` is an error that was not saved, so that the earlier verdict stays.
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
        let run_dir = run_folder(&attempt.attempt_root).and_then(|run| Dir::open(run).ok());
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

    /// The agent of each of these attempts, by its id.
    pub fn agents(
        &self,
        attempts: &[Prepared],
    ) -> Result<HashMap<Option<Id>, ResolvedAgent>, Error> {
        let mut agents = HashMap::new();
        for attempt in attempts {
            if !agents.contains_key(&attempt.agent) {
                agents.insert(attempt.agent.clone(), self.agent(attempt)?);
            }
        }
        Ok(agents)
    }

    /// The manifest's judge, or else the preset that judged the run.
    pub fn judge<'b>(
        &'b self,
        agents: impl IntoIterator<Item = &'b ResolvedAgent>,
        model: Option<String>,
    ) -> Result<Option<Judge>, Error> {
        let is_needed = self.tasks.tasks.iter().any(|task| task.config.has_judge_check());
        is_needed.then(|| self.any_judge(agents, model)).transpose()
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
            let earlier_cause = earlier.as_ref().and_then(|earlier| earlier.error.as_ref());
            let earlier_cause = earlier_cause.map(|fault| fault.cause);
            self.require_finished_agent(attempt, earlier_cause)?;
            if let Some(run) = earlier.as_ref().and_then(|earlier| earlier.agent_run.as_ref()) {
                require_same_follow_ups(spec.task, run, attempt)?;
            }
            let had_verdict = earlier.is_some() && earlier_cause.is_none();
            let root = &attempt.attempt_root;
            let earlier_patch = read_patch(root);
            let earlier_checks = earlier.as_ref().map(|earlier| earlier.checks.clone());
            let mut result = open_attempt.complete(earlier)?.result;
            if open_attempt.has_masks {
                // The patch of masked files is not the agent's.
                if let Some(patch) = &earlier_patch {
                    write_atomic(&root.join(PATCH), patch)?;
                }
                require_no_new_failure(&earlier_checks.unwrap_or_default(), &result)?;
            }
            // Work that someone has edited is no longer the agent's.
            result.work.take_if(|_| read_patch(root) != earlier_patch);
            result.inputs = reuse::inputs_of(&result, spec, &self.runner);
            let keeps_earlier = had_verdict && was_not_graded(&result);
            if !keeps_earlier {
                open_attempt.save(&result)?;
            }
            Ok(Regrading { keeps_earlier, result })
        })?)
    }

    /// Fails unless the agent did all its work. `cause` is that of the attempt's earlier error.
    fn require_finished_agent(
        &self,
        attempt: &Prepared,
        cause: Option<Cause>,
    ) -> Result<(), AttemptError> {
        use Cause::{AgentStart, Api, Budget, Login, Quota, RateLimit, Simulation};

        let phase = agent_phase(attempt)?;
        // Outside a run, the work may have been done by hand or through `exec`.
        if phase == AgentPhase::NotFinished && self.record.is_some() {
            let message = "its agent never ran, or never finished, so there is no work to grade; resume the run";
            return Err(AttemptError::fault(cause.unwrap_or(AgentStart), message));
        }
        // `Unfinished` and `Unsupported` may also come from a check, so only the phase shows whether they cut the agent off.
        let is_cut_off = phase == AgentPhase::CutOff
            || matches!(
                cause,
                Some(Api | RateLimit | Quota | Login | AgentStart | Budget | Simulation)
            );
        let Some(cause) = cause.filter(|_| is_cut_off) else { return Ok(()) };
        let message = "its agent was cut off, so a verdict would be unfair; resume the run, or remove its result.json to grade it anyway";
        Err(AttemptError::fault(cause, message))
    }

    /// Grades a trial that has no workspace, such as a reused one. Its work is restored into a new attempt, from the
    /// run that did it or from its patch.
    pub fn regrade_restored(
        &self,
        spec: AttemptSpec<'_>,
        attempt: &Prepared,
    ) -> Result<Regrading, Error> {
        let root = &attempt.attempt_root;
        let gone = || no_workspace(attempt);
        let old = AttemptResult::open(root)?.ok_or_else(gone)?;
        let inputs = reuse::inputs_of(&old, spec, &self.runner);
        if !old.is_error()
            && inputs.is_some()
            && inputs == old.inputs
            && !self.runner.sandbox.is_fresh
        {
            return Ok(Regrading { result: old, keeps_earlier: false });
        }
        let output = self.runner.staging.output();
        let origin = old
            .reused_from
            .as_ref()
            .map(|origin| output.attempt_root(origin))
            .filter(|origin| read_patch(origin) == read_patch(root));
        let mut sources =
            origin.iter().chain([root]).filter(|_| output.attempt_root(&attempt.identity) == *root);
        let work = sources
            .find_map(|source| self.runner.earlier_work(source, &old, spec.task))
            .ok_or_else(gone)?;
        if let Some(run) = &old.agent_run {
            require_same_follow_ups(spec.task, run, attempt)?;
        }

        let spec = AttemptSpec { purpose: Purpose::Trial, earlier_work: Some(&work), ..spec };
        let identity = Identity {
            attempt: latest(root.parent().unwrap_or(root))?.number + 1,
            ..attempt.identity.clone()
        };
        let testbed = attempt.testbed_provenance.clone();
        let prepared = self.runner.prepare(spec, identity, false, attempt.needs_met, testbed)?;
        work.copy_records(&prepared.attempt_root, &self.monitor.silent())?;
        Ok(self.runner.open(&prepared, spec, |restored| {
            let result = AttemptResult { inputs, ..restored.complete(None)?.result };
            let keeps_earlier = was_not_graded(&result);
            if !keeps_earlier {
                restored.save(&result)?;
            }
            restored.discard_workspace()?;
            Ok(Regrading { keeps_earlier, result })
        })?)
    }
}

fn read_patch(attempt: &Path) -> Option<Vec<u8>> {
    std::fs::read(attempt.join(PATCH)).ok()
}

fn was_not_graded(result: &AttemptResult) -> bool {
    result.error.as_ref().is_some_and(|fault| !fault.cause.is_graded())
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
    let is_trusted =
        |check: &CheckResult| check.passed || check.votes.is_some() || failed_before(check);
    if result.checks.iter().all(is_trusted) {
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

/// How far an attempt's agent got.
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
