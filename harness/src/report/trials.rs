//! A run's results, cut down to what its figures need.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::stats::Count;
use crate::attempt::{AgentRun, SandboxUsed, Status};
use crate::run::{RunError, StoredRun};
use crate::tree::Checksum;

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
}

#[derive(Debug, Clone, Default)]
pub(super) struct Agent {
    pub name: String,
    pub twin_of: Option<String>,
    pub scripted: bool,
    pub skills: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Trials {
    pub name: String,
    /// In the manifest's order, each with the versions of it that were graded.
    pub tasks: Vec<(String, Vec<Checksum>)>,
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
}

impl Trials {
    pub fn read(run: &StoredRun) -> Result<Self, RunError> {
        let mut all = Self { name: run.name(), ..Self::default() };
        if let Some(record) = &run.record {
            all.tasks = record.tasks.iter().map(|task| (task.name.clone(), Vec::new())).collect();
            all.leaks.extend(
                record
                    .tasks
                    .iter()
                    .filter_map(|task| Some((task.name.clone(), task.leak.clone()?))),
            );
            all.agents.extend(record.agents.iter().map(|agent| Agent {
                name: agent.id.to_string(),
                twin_of: agent.twin_of.as_ref().map(ToString::to_string),
                scripted: agent.scripted,
                skills: agent.skills.clone(),
            }));
            (all.accepts_gaps, all.shard) =
                (record.partial, record.shard.as_ref().map(ToString::to_string));
        }
        let mut tasks: BTreeMap<String, usize> =
            all.tasks.iter().enumerate().map(|(index, task)| (task.0.clone(), index)).collect();
        run.each_result(|root, result| {
            let task = *tasks.entry(result.task.clone()).or_insert_with(|| {
                all.tasks.push((result.task, Vec::new()));
                all.tasks.len() - 1
            });
            if !all.tasks[task].1.contains(&result.task_checksum) {
                all.tasks[task].1.push(result.task_checksum);
            }
            let name = result.agent.map_or(NO_AGENT.to_owned(), |agent| agent.to_string());
            let agent = all.agent(&name).unwrap_or_else(|| {
                all.agents.push(Agent { name, ..Agent::default() });
                all.agents.len() - 1
            });
            let SandboxUsed { backend, gaps } = result.sandbox;
            all.gaps.extend(gaps);
            if !backend.capabilities().confines {
                all.gaps.insert("there was no sandbox at all".to_owned());
            }
            all.cells.entry((task, agent)).or_default().push(Trial {
                repetition: result.identity.repetition,
                root: root.to_owned(),
                status: result.status,
                score: result.score,
                reason: result.reason.iter().flat_map(|reason| reason.lines().next()).collect(),
                run: result.agent_run,
                changed_files: result.changed_files,
                has_restored_hooks: !result.restored_hooks.is_empty(),
            });
        })?;
        let planned = run.record.as_ref().map_or(0, |record| {
            record.tasks.len() * record.agents.len() * record.repetitions as usize
        });
        all.missing = planned.saturating_sub(all.cells.values().map(Vec::len).sum());
        Ok(all)
    }

    pub fn agent(&self, name: &str) -> Option<usize> {
        self.agents.iter().position(|agent| agent.name == name)
    }

    pub fn cell(&self, task: usize, agent: usize) -> &[Trial] {
        self.cells.get(&(task, agent)).map_or(&[], Vec::as_slice)
    }

    /// Errors are left out. `None` when that leaves nothing.
    pub fn count(&self, task: usize, agent: usize) -> Option<Count> {
        let [passed, failed, _] = tally(self.cell(task, agent));
        (passed + failed > 0).then_some(Count { passed, graded: passed + failed })
    }

    pub fn of_agent(&self, agent: usize) -> impl Iterator<Item = &Trial> + Clone {
        (0..self.tasks.len()).flat_map(move |task| self.cell(task, agent))
    }

    /// Every trial, with the names of its task and its agent.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Agent, &Trial)> {
        self.cells.iter().flat_map(|((task, agent), trials)| {
            trials.iter().map(|trial| (self.tasks[*task].0.as_str(), &self.agents[*agent], trial))
        })
    }
}

/// How many passed, failed and ended in an error.
pub(super) fn tally<'a>(trials: impl IntoIterator<Item = &'a Trial> + Clone) -> [u32; 3] {
    [Status::Passed, Status::Failed, Status::Error].map(|status| {
        trials.clone().into_iter().filter(|trial| trial.status == status).count() as u32
    })
}
