//! A run's results, cut down to what its figures need.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use super::stats::Count;
use super::stratified;
use crate::attempt::{AgentRun, CheckResult, JudgeRun, SandboxUsed, Status, TriggerOutcome, Votes};
use crate::run::{JudgeEntry, RunError, RunRecord, StoredRun, Variant};
use crate::tree::Checksum;
use crate::workspace::SkippedCase;

/// Stands for the agent of an attempt that was prepared without one.
const NO_AGENT: &str = "(by hand)";

#[derive(Debug, Clone)]
pub(super) struct Trial {
    pub repetition: u32,
    pub root: PathBuf,
    pub status: Status,
    pub score: Option<f64>,
    /// In one line.
    pub reason: String,
    pub run: Option<AgentRun>,
    pub has_restored_hooks: bool,
    pub changed_files: usize,
    pub judge_run: Option<Box<JudgeRun>>,
    /// Empty for an error.
    pub checks: Vec<CheckOutcome>,
}

#[derive(Debug, Clone)]
pub(super) struct CheckOutcome {
    /// An index into its task's `checks`.
    pub check: usize,
    pub passed: bool,
    pub unscored: bool,
    pub votes: Option<Votes>,
    pub trigger: Option<Box<TriggerOutcome>>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Task {
    pub name: String,
    /// The versions of it that were graded.
    pub versions: Vec<Checksum>,
    /// The names of its checks and assertions, in the order that they were met.
    pub checks: Vec<String>,
    /// Where each name is in `checks`. Two checks of a task can have one name.
    positions: HashMap<String, Vec<usize>>,
    pub trigger_query: Option<String>,
    pub case_id: Option<String>,
    pub title: Option<String>,
    /// The skills that it gives every agent but a twin.
    pub skills: Vec<String>,
}

impl Task {
    fn outcomes(&mut self, results: Vec<CheckResult>) -> Vec<CheckOutcome> {
        let mut seen: HashMap<String, usize> = HashMap::new();
        let outcome = |result: CheckResult| {
            let occurrence = seen.entry(result.name.clone()).or_default();
            let positions = self.positions.entry(result.name.clone()).or_default();
            if positions.len() == *occurrence {
                positions.push(self.checks.len());
                self.checks.push(result.name);
            }
            *occurrence += 1;
            CheckOutcome {
                check: positions[*occurrence - 1],
                passed: result.passed,
                unscored: result.unscored,
                votes: result.votes,
                trigger: result.trigger.map(Box::new),
            }
        };
        results.into_iter().map(outcome).collect()
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Agent {
    pub name: String,
    pub twin_of: Option<String>,
    /// Whether it is a twin that has no skills at all.
    pub is_without_skills: bool,
    pub scripted: bool,
    pub skills: Vec<String>,
    pub model: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Trials {
    pub name: String,
    /// In the manifest's order.
    pub tasks: Vec<Task>,
    pub agents: Vec<Agent>,
    /// By the indices of the task and the agent.
    cells: BTreeMap<(usize, usize), Vec<Trial>>,
    pub missing: usize,
    /// Whether `merge --partial` has accepted that some are missing.
    pub accepts_gaps: bool,
    pub shard: Option<String>,
    /// Each task that shows agents what it should hide, and what that is.
    pub leaks: Vec<(String, String)>,
    /// What the sandbox did not enforce.
    pub gaps: BTreeSet<String>,
    pub judge: Option<JudgeEntry>,
    pub skipped: Vec<SkippedCase>,
    pub notes: Vec<String>,
    /// When the last trial ended.
    pub finished_at: String,
    has_only_trigger_cases: bool,
    absent_cells: BTreeSet<(usize, usize)>,
    /// With `--until-decided`, how many rounds it could take.
    pub most_rounds: Option<u32>,
    pub stopped_after: Option<u32>,
    pub extensions: u32,
    pub repetitions: u32,
    /// Of every attempt and its judging. A reused trial was paid for by another run.
    pub cost_usd: Option<f64>,
    pub reused: usize,
}

impl Trials {
    fn planned(record: &RunRecord) -> Self {
        let tasks = record.tasks.iter().map(|task| Task {
            name: task.name.clone(),
            trigger_query: task.trigger_query.clone(),
            case_id: task.case_id.clone(),
            title: task.title.clone(),
            skills: task.skills.keys().cloned().collect(),
            ..Task::default()
        });
        let agents = record.agents.iter().map(|agent| Agent {
            name: agent.id.to_string(),
            twin_of: agent.twin_of.as_ref().map(ToString::to_string),
            is_without_skills: agent.variant() == Some(&Variant::NoSkills),
            scripted: agent.scripted,
            skills: agent.skills.clone(),
            model: agent.model.clone(),
        });
        let leaks =
            record.tasks.iter().filter_map(|task| Some((task.name.clone(), task.leak.clone()?)));
        Self {
            tasks: tasks.collect(),
            agents: agents.collect(),
            leaks: leaks.collect(),
            accepts_gaps: record.partial,
            shard: record.shard.as_ref().map(ToString::to_string),
            judge: record.judge.clone(),
            skipped: record.skipped.clone(),
            notes: record.notes.clone(),
            absent_cells: (0..record.tasks.len())
                .flat_map(|task| (0..record.agents.len()).map(move |agent| (task, agent)))
                .filter(|(task, agent)| !record.has_cell(*task, *agent))
                .collect(),
            most_rounds: Some(record.rounds()).filter(|_| record.until_decided),
            stopped_after: record.stopped_after,
            extensions: record.extensions,
            repetitions: record.rounds(),
            has_only_trigger_cases: record.tasks.iter().all(|task| task.trigger_query.is_some()),
            ..Self::default()
        }
    }

    pub fn read(run: &StoredRun) -> Result<Self, RunError> {
        let mut all =
            Self { name: run.name(), ..run.record.as_ref().map(Self::planned).unwrap_or_default() };
        let mut tasks: BTreeMap<String, usize> =
            all.tasks.iter().enumerate().map(|(index, task)| (task.name.clone(), index)).collect();
        run.each_trial(|last| {
            all.cost_usd = last.cost_usd().into_iter().chain(all.cost_usd).reduce(|a, b| a + b);
            let Some((root, result)) = last.result else { return };
            all.reused += usize::from(result.reused_from.is_some());
            let task = *tasks.entry(result.task.clone()).or_insert_with(|| {
                all.tasks.push(Task { name: result.task, ..Task::default() });
                all.tasks.len() - 1
            });
            if !all.tasks[task].versions.contains(&result.task_checksum) {
                all.tasks[task].versions.push(result.task_checksum);
            }
            if result.finished_at > all.finished_at {
                all.finished_at = result.finished_at;
            }
            let checks = if result.status == Status::Error {
                Vec::new()
            } else {
                all.tasks[task].outcomes(result.checks)
            };
            let name = result.agent.map_or(NO_AGENT.to_owned(), |agent| agent.to_string());
            let agent = all.agent(&name).unwrap_or_else(|| {
                all.agents.push(Agent { name, ..Agent::default() });
                all.agents.len() - 1
            });
            let SandboxUsed { backend, gaps, .. } = result.sandbox;
            all.gaps.extend(gaps);
            if !backend.capabilities().confines {
                all.gaps.insert("there was no sandbox at all".to_owned());
            }
            all.cells.entry((task, agent)).or_default().push(Trial {
                repetition: result.identity.repetition,
                root,
                status: result.status,
                score: result.score,
                reason: result.reason.iter().flat_map(|reason| reason.lines().next()).collect(),
                run: result.agent_run,
                changed_files: result.changed_files,
                has_restored_hooks: !result.restored_hooks.is_empty(),
                judge_run: result.judge_run.map(Box::new),
                checks,
            });
        })?;
        let planned = run.record.as_ref().map_or(0, RunRecord::trial_count);
        all.missing = planned.saturating_sub(all.cells.values().map(Vec::len).sum());
        Ok(all)
    }

    pub fn agent(&self, name: &str) -> Option<usize> {
        self.agents.iter().position(|agent| agent.name == name)
    }

    /// Whether the plan has this agent attempt this task. A twin has no skill to trigger.
    pub fn has_cell(&self, task: usize, agent: usize) -> bool {
        !self.absent_cells.contains(&(task, agent))
    }

    /// The tasks that an agent's pass rate is over. Trigger cases have rates of their own, and only one
    /// arm runs them, so they count only where there is nothing else.
    pub fn rated_tasks(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.tasks.len()).filter(|task| self.is_rated(*task))
    }

    pub fn is_rated(&self, task: usize) -> bool {
        self.has_only_trigger_cases || self.tasks[task].trigger_query.is_none()
    }

    /// How often a verdict at this point of the run may call equal agents different.
    pub fn error_rate(&self) -> f64 {
        match self.most_rounds {
            Some(rounds) => stratified::sequential_error_rate(
                self.missing > 0 || self.stopped_after.is_some(),
                rounds,
            ),
            None => stratified::ERROR_RATE,
        }
    }

    pub fn cell(&self, task: usize, agent: usize) -> &[Trial] {
        self.cells.get(&(task, agent)).map_or(&[], Vec::as_slice)
    }

    /// Errors are left out. `None` when that leaves nothing.
    pub fn count(&self, task: usize, agent: usize) -> Option<Count> {
        count(self.cell(task, agent))
    }

    pub fn of_agent(&self, agent: usize) -> impl Iterator<Item = &Trial> + Clone {
        (0..self.tasks.len()).flat_map(move |task| self.cell(task, agent))
    }

    /// Every trial, with the names of its task and its agent.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Agent, &Trial)> {
        self.cells.iter().flat_map(|((task, agent), trials)| {
            trials
                .iter()
                .map(|trial| (self.tasks[*task].name.as_str(), &self.agents[*agent], trial))
        })
    }
}

/// Errors are left out. `None` when that leaves nothing.
pub(super) fn count(trials: &[Trial]) -> Option<Count> {
    let [passed, failed, _] = tally(trials);
    (passed + failed > 0).then_some(Count { passed, graded: passed + failed })
}

/// How many passed, failed and ended in an error.
pub(super) fn tally<'a>(trials: impl IntoIterator<Item = &'a Trial> + Clone) -> [u32; 3] {
    [Status::Passed, Status::Failed, Status::Error].map(|status| {
        trials.clone().into_iter().filter(|trial| trial.status == status).count() as u32
    })
}
