//! A run's results, cut down to what its figures need.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use testbay_base::error::Error;
use testbay_base::tree::Checksum;
use testbay_tasks::workspace::SkippedCase;

use super::stats::{Count, mean};
use super::stratified;
use crate::journal::Cause;
use crate::record::{RunRecord, TaskEntry, Variant};
use crate::result::{
    AgentRun, Answered, CheckResult, JudgeEntry, JudgeRun, SandboxUsed, Status, TriggerOutcome,
    Votes,
};
use crate::reviews::{Reviews, WorkId};
use crate::stored::StoredRun;

/// Stands for the agent of an attempt that was prepared without one.
const NO_AGENT: &str = "(by hand)";

#[derive(Debug, Clone)]
pub(super) struct Trial {
    pub repetition: u32,
    pub root: PathBuf,
    pub work: WorkId,
    pub status: Status,
    pub score: Option<f64>,
    /// The first line of why it did not pass.
    pub reason: String,
    /// Why it is unscored. One that has no cause was graded otherwise than its task's newest trial.
    pub cause: Option<Cause>,
    /// What this run paid for all its attempts.
    pub cost_usd: Option<f64>,
    grading: Grading,
    finished_at: String,
    pub run: Option<AgentRun>,
    pub has_restored_hooks: bool,
    pub changed_files: usize,
    pub judge_run: Option<Box<JudgeRun>>,
    /// Empty for an error.
    pub checks: Vec<CheckOutcome>,
}

impl Trial {
    pub fn is_scored(&self) -> bool {
        self.status != Status::Error
    }
}

/// The checks and the judge that gave a verdict. Only verdicts with like gradings are compared.
#[derive(Debug, Clone)]
pub(super) struct Grading {
    pub task: Checksum,
    judge: Option<JudgeEntry>,
    judge_models: Answered,
}

impl Grading {
    fn has_settings_of(&self, other: &Self) -> bool {
        self.task == other.task
            && self
                .judge
                .as_ref()
                .zip(other.judge.as_ref())
                .is_none_or(|(own, other)| own.is_like(other))
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.has_settings_of(other) && !self.judge_models.contradicts(&other.judge_models)
    }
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
    /// How its scored trials were graded.
    pub grading: Option<Grading>,
    planned: Option<Checksum>,
    /// The names of its checks and assertions, in the order that they were met.
    pub checks: Vec<String>,
    /// Where each name is in `checks`. Two checks of a task can have one name.
    positions: HashMap<String, Vec<usize>>,
    pub trigger_query: Option<String>,
    pub case_id: Option<String>,
    pub title: Option<String>,
    /// The skills that it gives every agent but a twin.
    pub skills: Vec<String>,
    skill_folder: Option<String>,
    pub is_ungraded: bool,
}

impl Task {
    /// What the report calls one of its skills: its folder, if the run has another skill of that name.
    pub fn label<'a>(&'a self, skill: &'a str) -> &'a str {
        self.skill_folder.as_deref().filter(|folder| skill_name(folder) == skill).unwrap_or(skill)
    }

    pub fn plugins(&self) -> impl Iterator<Item = &str> {
        self.skills.iter().filter_map(|name| name.strip_prefix(TaskEntry::PLUGIN_PREFIX))
    }

    /// What it tests: its plugins as wholes, or else its skills.
    pub fn subjects(&self) -> impl Iterator<Item = &str> {
        let has_plugin = self.plugins().next().is_some();
        self.plugins()
            .chain(self.skills.iter().map(|skill| self.label(skill)).filter(move |_| !has_plugin))
    }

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
        results.into_iter().filter(|result| !result.unseen).map(outcome).collect()
    }
}

/// The name that a skill with this label is installed under.
pub(super) fn skill_name(label: &str) -> &str {
    label.rsplit('/').next().unwrap_or(label)
}

#[derive(Debug, Clone, Default)]
pub(super) struct Agent {
    pub name: String,
    pub twin_of: Option<String>,
    pub variant: Option<Variant>,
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
    /// The same for tasks that have no check, which are in no figure.
    ungraded_cells: BTreeMap<(usize, usize), Vec<Trial>>,
    pub reviews: Reviews,
    /// Each verdict of a person's, with the judge's.
    pub labels: Vec<(bool, Option<bool>)>,
    pub missing: usize,
    /// Whether `merge --partial` has accepted that some trials are missing.
    pub accepts_gaps: bool,
    pub shard: Option<String>,
    /// Each task that shows agents what it should hide, and what that is.
    pub leaks: Vec<(String, String)>,
    /// What the sandbox did not enforce.
    pub gaps: BTreeSet<String>,
    judge: Option<JudgeEntry>,
    pub skipped: Vec<SkippedCase>,
    /// The tasks whose later repetitions were left out.
    pub blocked_tasks: Vec<String>,
    pub notes: Vec<String>,
    /// When the last trial ended.
    pub finished_at: String,
    has_only_trigger_cases: bool,
    absent_cells: BTreeSet<(usize, usize)>,
    /// With `--until-decided`, how many rounds it could take.
    most_rounds: Option<u32>,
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
            skill_folder: task.skill_folder.clone(),
            planned: Some(task.checksum),
            is_ungraded: task.ungraded,
            ..Task::default()
        });
        let agents = record.agents.iter().map(|agent| Agent {
            name: agent.id.to_string(),
            twin_of: agent.twin_of.as_ref().map(ToString::to_string),
            variant: agent.variant().cloned(),
            scripted: agent.scripted,
            skills: agent.skills.clone(),
            model: agent.model.clone(),
        });
        let leaks =
            record.tasks.iter().filter_map(|task| Some((task.name.clone(), task.leak.clone()?)));
        let blocked = record.tasks.iter().filter(|task| task.blocked);
        Self {
            tasks: tasks.collect(),
            agents: agents.collect(),
            leaks: leaks.collect(),
            accepts_gaps: record.partial,
            shard: record.shard.as_ref().map(ToString::to_string),
            judge: record.judge.clone(),
            skipped: record.skipped.clone(),
            blocked_tasks: blocked.map(|task| task.name.clone()).collect(),
            notes: record.notes.clone(),
            absent_cells: (0..record.tasks.len())
                .flat_map(|task| (0..record.agents.len()).map(move |agent| (task, agent)))
                .filter(|(task, agent)| !record.has_cell(*task, *agent))
                .collect(),
            most_rounds: Some(record.rounds()).filter(|_| record.until_decided),
            stopped_after: record.stopped_after,
            extensions: record.extensions,
            repetitions: record.rounds(),
            has_only_trigger_cases: record
                .tasks
                .iter()
                .all(|task| task.trigger_query.is_some() || task.ungraded),
            ..Self::default()
        }
    }

    pub fn read(run: &StoredRun) -> Result<Self, Error> {
        let mut all = Self {
            name: run.name(),
            reviews: Reviews::read(&run.dir)?,
            ..run.record.as_ref().map(Self::planned).unwrap_or_default()
        };
        let mut tasks: BTreeMap<String, usize> =
            all.tasks.iter().enumerate().map(|(index, task)| (task.name.clone(), index)).collect();
        run.each_trial(|last| {
            let cost_usd = last.cost_usd();
            all.cost_usd = cost_usd.into_iter().chain(all.cost_usd).reduce(|a, b| a + b);
            let Some((root, mut result)) = last.result else { return };
            all.labels.extend(all.reviews.apply(&mut result));
            let work = WorkId::of(&result);
            let origin = result.reused_from.as_ref().map(|origin| &origin.run_id);
            all.reused += usize::from(origin.is_some_and(|run| *run != result.identity.run_id));
            let task = *tasks.entry(result.task.clone()).or_insert_with(|| {
                all.tasks.push(Task { name: result.task, ..Task::default() });
                all.tasks.len() - 1
            });
            let judge_run = result
                .judge_run
                .as_ref()
                .filter(|_| result.checks.iter().any(|check| check.votes.is_some()));
            let grading = Grading {
                task: result.task_checksum,
                judge: judge_run.and_then(|run| run.judge.clone().or(all.judge.clone())),
                judge_models: judge_run.map(|run| run.answered.clone()).unwrap_or_default(),
            };
            if result.finished_at > all.finished_at {
                all.finished_at.clone_from(&result.finished_at);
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
            if backend == "none" {
                all.gaps.insert("there was no sandbox at all".to_owned());
            }
            let cause = result.error.map(|fault| fault.cause);
            // Checks may have been added since the run, or removed.
            all.tasks[task].is_ungraded = cause == Some(Cause::Ungraded)
                || (all.tasks[task].is_ungraded && result.score.is_none());
            all.cells.entry((task, agent)).or_default().push(Trial {
                work,
                repetition: result.identity.repetition,
                root,
                status: result.status,
                score: result.score,
                reason: result.reason.iter().flat_map(|reason| reason.lines().next()).collect(),
                cause,
                cost_usd,
                grading,
                finished_at: result.finished_at,
                run: result.agent_run,
                changed_files: result.changed_files,
                has_restored_hooks: !result.restored_hooks.is_empty(),
                judge_run: result.judge_run.map(Box::new),
                checks,
            });
        })?;
        let planned = run.record.as_ref().map_or(0, RunRecord::trial_count);
        all.missing = planned.saturating_sub(all.cells.values().map(Vec::len).sum());
        (all.ungraded_cells, all.cells) = std::mem::take(&mut all.cells)
            .into_iter()
            .partition(|((task, _), _)| all.tasks[*task].is_ungraded);
        for task in 0..all.tasks.len() {
            let agents = if all.tasks[task].is_ungraded { all.agents.len() } else { 0 };
            all.absent_cells.extend((0..agents).map(|agent| (task, agent)));
            all.keep_newest_grading(task);
        }
        Ok(all)
    }

    /// Takes the score from each trial of this task that was graded by other checks, or another judge, than its newest.
    fn keep_newest_grading(&mut self, task: usize) {
        let cells = self.cells.range_mut((task, 0)..(task + 1, 0)).flat_map(|(_, trials)| trials);
        let mut scored: Vec<&mut Trial> = cells.filter(|trial| trial.score.is_some()).collect();
        let (task, planned_judge) = (&mut self.tasks[task], &self.judge);
        // Times are in whole seconds. In a tie, what departs from the plan came after it.
        scored.sort_by_cached_key(|Trial { grading, finished_at, .. }| {
            let has_new_judge = grading.judge.is_some() && grading.judge != *planned_judge;
            (finished_at.clone(), Some(grading.task) != task.planned, has_new_judge)
        });
        let Some(checksum) = scored.last().map(|trial| trial.grading.task) else { return };
        let gradings =
            scored.iter().map(|trial| &trial.grading).filter(|grading| grading.task == checksum);
        let Some(newest) = gradings.max_by_key(|grading| grading.judge.is_some()).cloned() else {
            return;
        };
        for trial in scored.into_iter().filter(|trial| !trial.grading.has_settings_of(&newest)) {
            (trial.status, trial.score, trial.checks) = (Status::Error, None, Vec::new());
            "the grades are those of earlier checks, or of another judge"
                .clone_into(&mut trial.reason);
        }
        task.grading = Some(newest);
    }

    /// The judge of its newest verdict.
    pub fn latest_judge(&self) -> Option<&JudgeEntry> {
        let scored = self.cells.values().flatten().filter(|trial| trial.score.is_some());
        let judged =
            scored.filter_map(|trial| Some((&trial.finished_at, trial.grading.judge.as_ref()?)));
        judged.max_by_key(|(time, _)| *time).map(|(_, judge)| judge).or(self.judge.as_ref())
    }

    /// Takes the other tasks' trials out. Their indices stay.
    pub fn keep_only(&mut self, is_kept: impl Fn(&Task) -> bool) {
        for (index, task) in self.tasks.iter_mut().enumerate().filter(|(_, task)| !is_kept(task)) {
            (task.checks, task.skills) = Default::default();
            self.ungraded_cells.retain(|(own, _), _| *own != index);
            self.absent_cells.extend((0..self.agents.len()).map(|agent| (index, agent)));
        }
        self.cells.retain(|cell, _| !self.absent_cells.contains(cell));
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
        !self.tasks[task].is_ungraded
            && (self.has_only_trigger_cases || self.tasks[task].trigger_query.is_none())
    }

    /// The share of the error rates that a verdict at this point of the run may use.
    pub fn look_share(&self) -> f64 {
        self.share_after(self.extensions)
    }

    /// The share that a verdict may use after the run has gained repetitions once more.
    pub fn next_look_share(&self) -> f64 {
        self.share_after(self.extensions + 1)
    }

    fn share_after(&self, extensions: u32) -> f64 {
        let is_early = self.missing > 0 || self.stopped_after.is_some();
        let of_round =
            |rounds| stratified::sequential_error_rate(is_early, rounds) / stratified::ERROR_RATE;
        self.most_rounds.map_or(1.0, of_round) * stratified::extension_share(extensions)
    }

    pub fn cell(&self, task: usize, agent: usize) -> &[Trial] {
        self.cells.get(&(task, agent)).map_or(&[], Vec::as_slice)
    }

    /// A cell's trials, even if its task has no check.
    pub fn all_of(&self, task: usize, agent: usize) -> &[Trial] {
        self.ungraded_cells.get(&(task, agent)).map_or(self.cell(task, agent), Vec::as_slice)
    }

    pub fn ungraded_tasks(&self) -> usize {
        self.tasks.iter().filter(|task| task.is_ungraded).count()
    }

    /// Errors are left out. `None` when that leaves nothing.
    pub fn count(&self, task: usize, agent: usize) -> Option<Count> {
        let [passed, failed, _] = tally(self.cell(task, agent));
        (passed + failed > 0).then_some(Count { passed, graded: passed + failed })
    }

    /// The mean of these tasks' mean scores.
    pub fn mean_score(&self, agent: usize, tasks: impl Iterator<Item = usize>) -> Option<f64> {
        let of_task = |task| mean(self.cell(task, agent).iter().filter_map(|trial| trial.score));
        mean(tasks.filter_map(of_task))
    }

    /// The indices of each task and each agent, by task.
    pub fn places(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let agents = self.agents.len();
        (0..self.tasks.len()).flat_map(move |task| (0..agents).map(move |agent| (task, agent)))
    }

    pub fn agent_runs(&self) -> impl Iterator<Item = &AgentRun> {
        self.cells.values().flatten().filter_map(|trial| trial.run.as_ref())
    }

    pub fn judge_runs(&self) -> impl Iterator<Item = &JudgeRun> {
        self.cells.values().flatten().filter_map(|trial| trial.judge_run.as_deref())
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

/// How many passed, failed and ended in an error.
pub(super) fn tally<'a>(trials: impl IntoIterator<Item = &'a Trial> + Clone) -> [u32; 3] {
    [Status::Passed, Status::Failed, Status::Error].map(|status| {
        trials.clone().into_iter().filter(|trial| trial.status == status).count() as u32
    })
}
