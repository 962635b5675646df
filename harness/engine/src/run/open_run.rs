//! A plan that has been stored as a run, and the trials that it has left.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use testbay_base::error::{Error, Kind};
use testbay_base::fs::{stored, write_atomic};
use testbay_base::git::Repository;
use testbay_base::progress::Monitor;
use testbay_runs::index::RunIndex;
use testbay_runs::record::{FILE_NAME, RunRecord, TrialIndex};
use testbay_runs::skill_texts::SkillTexts;
use testbay_runs::stored::{StoredRun, latest, trial_folder};
use testbay_tasks::manifest::{MAX_REPETITIONS, Project};
use testbay_tasks::skill::SkillSet;
use testbay_tasks::workspace::{ResolvedTask, TaskSet, Testbed};

use super::judge::JudgeChoice;
use super::plan::{Plan, open_resumable};
use super::{Options, Trial, preflight};
use crate::agent::ResolvedAgent;
use crate::grade::Judge;
use crate::lifecycle::Runner;
use crate::stand_in::Simulators;

/// A run that is on disk, and whose trials can start.
pub(super) struct OpenRun<'a> {
    pub run: StoredRun,
    pub record: RunRecord,
    pub testbed: Option<Testbed>,
    pub judge: Option<Judge>,
    pub simulators: Simulators,
    /// What the user should know before the first trial.
    pub warnings: Vec<String>,
    tasks: &'a TaskSet,
    agents: Vec<ResolvedAgent>,
}

/// A run's trials, split by whether they have a verdict.
pub(super) struct Remaining<'a> {
    pub done: BTreeMap<TrialIndex, Trial>,
    /// In the order that they should start.
    pub pending: Vec<PendingTrial<'a>>,
    /// What each finished trial cost, where that is known.
    pub costs: Vec<(PendingTrial<'a>, f64)>,
}

pub(super) struct PendingTrial<'a> {
    pub index: TrialIndex,
    pub task: &'a ResolvedTask,
    pub agent: &'a ResolvedAgent,
    /// The number of its next attempt, which is above 1 in a resumed run.
    pub next_attempt: u32,
    /// Its last attempt, if its agent has finished and only the grading is left.
    pub ungraded: Option<PathBuf>,
}

impl<'a> OpenRun<'a> {
    /// Checks the plan against this machine, and creates the run's folder or opens the run that is resumed. Also
    /// returns the runner whose sandbox it was checked against.
    pub fn new(
        plan: Plan<'a>,
        options: &Options,
        monitor: &Monitor,
    ) -> Result<(Self, Runner<'a>), Error> {
        let Plan { mut record, none_ready, project, tasks, agents, resumed, .. } = plan;
        if let Some(lacks) = none_ready {
            return Err(Error::usage(format!("no agent is ready to run:\n{lacks}")));
        }
        let earlier = resumed.as_ref().and_then(|run| run.record.as_ref());
        let testbed = Testbed::observe(project)?;
        let runner = Runner::new(project, tasks, &options.attempts, monitor)?;
        if options.overlay {
            runner.require_overlays()?;
        }
        let warnings = preflight::check_machine(tasks, &agents, &runner.sandbox)?;
        if record.budget_usd.is_some() {
            preflight::require_known_costs(&agents)?;
        }
        let choice = JudgeChoice {
            // The model that a resumed run corrects may have been its judge's too.
            recorded: earlier
                .filter(|_| options.models.is_empty())
                .and_then(|record| record.judge.as_ref()),
            model: record.judge_model.clone(),
            ..JudgeChoice::among(&agents)
        };
        let judge = choice.resolve(project, tasks, options.retry_policy(), &runner.sandbox)?;
        let simulators =
            choice.simulators(project, tasks, options.retry_policy(), &runner.sandbox)?;
        record.user = simulators.user.as_ref().map(|user| user.settings);
        record.judge = judge.as_ref().map(|judge| judge.entry.clone());
        if earlier.is_none() {
            (record.commit, record.has_uncommitted_edits) = tested_commit(project, tasks, &agents);
        }
        let resumed = match resumed {
            Some(run) => Some(run),
            None => requeued_shard(project, &record)?,
        };
        if let Some((run, earlier)) =
            resumed.as_ref().and_then(|run| Some((run, run.record.as_ref()?)))
        {
            let corrected = corrected(run, earlier, &record)?;
            let changed = corrected.differences(&record);
            if !changed.is_empty() {
                return Err(Error::new(
                    Kind::InputsChanged,
                    format!(
                        "{} cannot be resumed, because these changed since it began: {}; restore them, or start a new run",
                        earlier.run_id,
                        changed.join(", ")
                    ),
                ));
            }
            // The stored order of tasks decides which trials belong to a shard, so it is kept.
            record = corrected;
        }
        let run = match resumed {
            Some(run) => run,
            None => {
                let run = publish(&runner, &record)?;
                SkillTexts::save(skill_sets(tasks, &agents).flat_map(SkillSet::tested), &run.dir)?;
                run
            }
        };
        Ok((Self { run, record, testbed, judge, simulators, warnings, tasks, agents }, runner))
    }

    /// Gives a resumed run the repetitions that are asked for, and saves any change to its plan. Returns whether there
    /// was one. The run must be locked.
    pub fn update(&mut self, options: &Options) -> Result<bool, Error> {
        // A resumed run tries a blocked first round again, and so may find that it can go on.
        for task in &mut self.record.tasks {
            task.blocked &= !options.one_more_of.is_empty();
        }
        if let Some(repetitions) = options.repetitions.filter(|_| options.resume.is_some()) {
            self.extend_to(repetitions)?;
        }
        for task in &mut self.record.tasks {
            if options.one_more_of.contains(&task.name) {
                *task.added.get_or_insert(0) += 1;
            }
        }
        let is_changed = self.run.record.as_ref() != Some(&self.record);
        if is_changed {
            self.save()?;
        }
        Ok(is_changed)
    }

    fn extend_to(&mut self, repetitions: u32) -> Result<(), Error> {
        let planned = self.record.stopped_after.unwrap_or(self.record.rounds());
        if repetitions == planned {
            return Ok(());
        }
        if repetitions < planned || repetitions > MAX_REPETITIONS {
            return Err(Error::usage(format!(
                "the run has {planned} repetitions; with --resume, give the new total, which is more than that and at most {MAX_REPETITIONS}"
            )));
        }
        if self.record.shard.is_some() {
            return Err(Error::usage(
                "a shard cannot gain repetitions, as that would change every shard's share; start a new job",
            ));
        }
        self.record.extend_to(repetitions);
        Ok(())
    }

    /// The lock is held on the old `run.json`, so a caller that goes on must lock the run again.
    pub fn save(&mut self) -> Result<(), Error> {
        self.run.record = Some(self.record.clone());
        let dir = &self.run.dir;
        Ok(write_atomic(&dir.join(FILE_NAME), &stored::encode(dir, &self.record)?)?)
    }

    /// Reads each trial's last result. A trial that ended in an error is pending again, except with `one_more_of`.
    pub fn remaining(&self, options: &Options) -> Result<Remaining<'_>, Error> {
        let tasks: HashMap<_, _> = self.tasks.tasks.iter().map(|task| (&task.name, task)).collect();
        let agents: HashMap<_, _> =
            self.agents.iter().map(|agent| (&agent.arm.id, agent)).collect();
        let mut remaining =
            Remaining { done: BTreeMap::new(), pending: Vec::new(), costs: Vec::new() };
        for index in self.record.trials() {
            let last =
                latest(&trial_folder(&self.run.dir, &self.record.cell(index), index.repetition))?;
            let trial = PendingTrial {
                index,
                task: tasks[&self.record.tasks[index.task].name],
                agent: agents[&self.record.agents[index.agent].id],
                next_attempt: last.number + 1,
                ungraded: last.ungraded,
            };
            match last
                .result
                .filter(|(_, result)| !result.is_error() || !options.one_more_of.is_empty())
            {
                Some((root, result)) => {
                    let cost = result.cost_usd().filter(|_| result.reused_from.is_none());
                    remaining
                        .costs
                        .extend(cost.map(|usd| (PendingTrial { ungraded: None, ..trial }, usd)));
                    remaining.done.insert(index, Trial::new(root, result));
                }
                None => remaining.pending.push(trial),
            }
        }
        Ok(remaining)
    }
}

/// The skills of the tasks, and of each agent that is not a baseline.
fn skill_sets<'a>(
    tasks: &'a TaskSet,
    agents: &'a [ResolvedAgent],
) -> impl Iterator<Item = &'a SkillSet> {
    let arms = agents.iter().map(|agent| &agent.arm).filter(|arm| arm.variant.is_none());
    tasks.tasks.iter().map(|task| &task.skills).chain(arms.map(|arm| &arm.skills))
}

/// The commit of the checkout that holds the first skill, or else the project, and whether any skill differs from it.
fn tested_commit(
    project: &Project,
    tasks: &TaskSet,
    agents: &[ResolvedAgent],
) -> (Option<String>, bool) {
    let folders: BTreeSet<PathBuf> =
        skill_sets(tasks, agents).flat_map(SkillSet::source_folders).collect();
    let Some(repository) =
        Repository::around(folders.first().map_or(project.root(), PathBuf::as_path))
    else {
        return (None, false);
    };
    let commit = repository.commit("HEAD").ok().flatten();
    let changed = commit
        .as_ref()
        .filter(|_| !folders.is_empty())
        .and_then(|commit| repository.changed_since(commit).ok());
    let is_in_skill = |path: &PathBuf| {
        !path.starts_with(project.output_root())
            && path.ancestors().any(|folder| folders.contains(folder))
    };
    (commit, changed.iter().flatten().any(is_in_skill))
}

/// The stored plan, with today's judge and agents in place of those that no verdict or finished work rests on. So a
/// run that stopped for a mistyped model can be resumed. All shards of a job must keep one plan.
fn corrected(run: &StoredRun, stored: &RunRecord, today: &RunRecord) -> Result<RunRecord, Error> {
    let mut record = stored.clone();
    if stored.shard.is_some() || stored.differences(today).is_empty() {
        return Ok(record);
    }
    let (mut has_worked, mut has_judged) = (HashSet::new(), false);
    for index in stored.trials() {
        let last = latest(&trial_folder(&run.dir, &stored.cell(index), index.repetition))?;
        let verdict = last.result.filter(|(_, result)| !result.is_error());
        has_judged |= verdict.as_ref().is_some_and(|(_, result)| result.judge_run.is_some());
        if verdict.is_some() || last.ungraded.is_some() {
            has_worked.insert(index.agent);
        }
    }
    if has_worked.is_empty() {
        record.user = today.user;
    }
    if !has_judged {
        (record.judge, record.judge_model) = (today.judge.clone(), today.judge_model.clone());
    }
    for (_, agent) in
        record.agents.iter_mut().enumerate().filter(|(index, _)| !has_worked.contains(index))
    {
        if let Some(entry) = today.agents.iter().find(|entry| entry.id == agent.id) {
            agent.clone_from(entry);
        }
    }
    Ok(record)
}

/// The run that this same shard began before it was requeued. Without a job id to match, only an
/// unfinished run with the same inputs counts.
fn requeued_shard(project: &Project, record: &RunRecord) -> Result<Option<StoredRun>, Error> {
    let Some(wanted) = &record.shard else { return Ok(None) };
    let is_alike = |run: &StoredRun| {
        run.record.as_ref().is_some_and(|other| other.differences(record).is_empty())
    };
    let index = RunIndex::open(project)?;
    let mut same = index.shards().filter(|(_, shard)| shard == wanted).map(|(run, _)| run);
    match same.find(|run| wanted.job.is_some() || is_alike(run)) {
        Some(run) if wanted.job.is_some() || run.pending()? > 0 => {
            open_resumable(project, &run.dir).map(Some)
        }
        _ => Ok(None),
    }
}

/// Creates the run's folder with `run.json` already in it, in one rename.
fn publish(runner: &Runner<'_>, record: &RunRecord) -> Result<StoredRun, Error> {
    let output = runner.staging.output().dir();
    runner.with_slot(|index, slot| {
        let file = slot.write_new(FILE_NAME, &stored::encode(slot.path(), record)?)?;
        slot.run_operation("sync", FILE_NAME.as_ref(), || file.sync_data())?;
        slot.set_mode(".", 0o755)?;
        Ok(runner.staging.dir().rename(index.to_string(), output, record.run_id.as_str())?)
    })?;
    Ok(StoredRun { dir: output.path().join(record.run_id.as_str()), record: Some(record.clone()) })
}
