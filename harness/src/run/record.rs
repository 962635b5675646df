//! `run.json`: what a run set out to do.

use serde::{Deserialize, Serialize};

use super::RunError;
use crate::agent::ResolvedAgent;
use crate::fs::stored::Stored;
use crate::manifest::Id;
use crate::progress::Monitor;
use crate::tree::Checksum;
use crate::workspace::{RunId, TaskSet};

pub(super) const FILE_NAME: &str = "run.json";

/// The plan of a run. It is written once, before the first trial.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunRecord {
    /// The format's version.
    pub version: u32,
    /// The run's name.
    pub run_id: RunId,
    /// How often each cell is tried.
    #[serde(deserialize_with = "repetitions")]
    pub repetitions: u32,
    /// The tasks.
    pub tasks: Vec<TaskEntry>,
    /// The agents.
    pub agents: Vec<AgentEntry>,
    /// The share of the trials that this folder holds, if not all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<super::Shard>,
    /// Whether it was merged with gaps.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

/// One task of a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskEntry {
    /// What results call it.
    pub name: String,
    /// What `--task` would call it.
    pub reference: String,
    /// Its part of a cell's name.
    pub stem: Id,
    /// Covers its files and settings.
    pub checksum: Checksum,
    /// A check's file, or its solution, that is among what agents are given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leak: Option<String>,
}

/// One agent of a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AgentEntry {
    /// Its name.
    pub id: Id,
    /// The agent that `--ablate` made it from.
    pub twin_of: Option<Id>,
    /// Whether it is a replay, `nop` or `oracle`.
    pub scripted: bool,
    /// The names of its skills.
    pub skills: Vec<String>,
    /// Covers its settings, its skills and the project's files that it reads.
    pub checksum: Checksum,
}

impl Stored for RunRecord {
    const VERSION: u32 = 1;
    const MAX_BYTES: u64 = 64 << 20;
    const REMEDY: &'static str = "restore it, or remove it to report on the attempts alone";

    fn version(&self) -> u32 {
        self.version
    }
}

/// One trial, as indices into the record's lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TrialIndex {
    pub task: usize,
    pub agent: usize,
    pub repetition: u32,
}

impl RunRecord {
    pub(super) fn new(
        tasks: &TaskSet,
        agents: &[ResolvedAgent],
        repetitions: u32,
        monitor: &Monitor,
    ) -> Result<Self, RunError> {
        let tasks = tasks.tasks.iter().map(|task| TaskEntry {
            name: task.name.clone(),
            reference: task.reference.clone().unwrap_or_else(|| task.name.clone()),
            stem: task.stem.clone(),
            checksum: task.checksum,
            leak: super::leak::find(task),
        });
        let agents = agents.iter().map(|agent| {
            Ok(AgentEntry {
                id: agent.config.id.clone(),
                twin_of: agent.twin_of.clone(),
                scripted: agent.is_scripted(),
                skills: agent.skills.iter().map(|skill| skill.name.clone()).collect(),
                checksum: agent.checksum(monitor)?,
            })
        });
        let agents = agents.collect::<Result<_, RunError>>()?;
        Ok(Self {
            version: Self::VERSION,
            run_id: RunId::generate(),
            repetitions,
            tasks: tasks.collect(),
            agents,
            shard: None,
            partial: false,
        })
    }

    /// This folder's trials, in the order that they run. All agents' trials of one task and repetition
    /// are adjacent and in one shard, so that a run which stops early still has them in pairs.
    pub(super) fn trials(&self) -> impl Iterator<Item = TrialIndex> {
        let units = (1..=self.repetitions)
            .flat_map(|repetition| (0..self.tasks.len()).map(move |task| (task, repetition)));
        let is_ours = |(task, repetition): &(usize, u32)| {
            self.shard.as_ref().is_none_or(|shard| {
                shard.takes(task * self.repetitions as usize + *repetition as usize - 1)
            })
        };
        units.filter(is_ours).flat_map(|(task, repetition)| {
            (0..self.agents.len()).map(move |agent| TrialIndex { task, agent, repetition })
        })
    }

    pub(super) fn cell(&self, index: TrialIndex) -> Id {
        Id::joined(&self.tasks[index.task].stem, &self.agents[index.agent].id)
    }

    /// The tasks and agents that are not the same in both, by name.
    pub(super) fn differences(&self, other: &Self) -> Vec<String> {
        let inputs = |record: &Self| -> std::collections::BTreeSet<(String, String)> {
            let tasks = record
                .tasks
                .iter()
                .map(|task| (format!("task `{}`", task.name), task.checksum.to_string()));
            let agents = record
                .agents
                .iter()
                .map(|agent| (format!("agent `{}`", agent.id), agent.checksum.to_string()));
            tasks
                .chain(agents)
                .chain([("the repetitions".to_owned(), record.repetitions.to_string())])
                .collect()
        };
        let mut names: Vec<_> = inputs(self)
            .symmetric_difference(&inputs(other))
            .map(|(name, _)| name.clone())
            .collect();
        names.dedup();
        names
    }
}

/// Readers loop over every planned trial, so a damaged file must not claim billions of them.
fn repetitions<'de, D: serde::Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    let count = u32::deserialize(input)?;
    if count <= crate::manifest::MAX_REPETITIONS {
        Ok(count)
    } else {
        Err(serde::de::Error::custom("it has too many repetitions"))
    }
}
