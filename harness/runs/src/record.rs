//! `run.json`: what a run set out to do.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use testbay_base::fs::stored::Stored;
use testbay_base::tree::Checksum;
use testbay_tasks::model::{Grants, Id};
use testbay_tasks::workspace::{RunId, SkippedCase};

use crate::result::JudgeEntry;

pub const FILE_NAME: &str = "run.json";

/// The plan of a run. It is written before the first trial, and changes only when the run stops early, gains
/// repetitions, or has an agent or its judge corrected before any verdict of theirs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunRecord {
    pub version: u32,
    pub run_id: RunId,
    /// How often each cell is tried, unless its task says otherwise.
    #[serde(deserialize_with = "repetitions")]
    pub repetitions: u32,
    pub tasks: Vec<TaskEntry>,
    pub agents: Vec<AgentEntry>,
    /// The share of the trials that this folder holds, if not all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<crate::shard::Shard>,
    /// Whether it was merged with gaps.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// What judges its assertions in prose, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judge: Option<JudgeEntry>,
    /// The cases of its suites that could not run. They have no trials.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<SkippedCase>,
    /// What a reader of its results should know about how it was set up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Whether its tasks and skills were taken as they were, and not from the lock.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unlocked: bool,
    /// The unknown keys that its suites were allowed to have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_keys: Vec<String>,
    /// What `--allow` and `--allow-real-servers` granted.
    #[serde(default, skip_serializing_if = "Grants::is_empty")]
    pub grants: Grants,
    /// The checksum of the settings of the model that plays its users.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Checksum>,
    /// Whether its agents were told to use their skills.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub invoke: bool,
    /// Whether it may stop after any repetition, once the answer is known.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub until_decided: bool,
    /// The repetition after which `until_decided` stopped it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_after: Option<u32>,
    /// How often repetitions were added to it.
    #[serde(default)]
    pub extensions: u32,
    /// The budget that it was started with, in US dollars, if it was given one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget_usd: Option<f64>,
    /// The model that `--judge-model` chose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judge_model: Option<String>,
    /// The git commit of the checkout that holds its skills, or else its project.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Whether its skills differed from that commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_uncommitted_edits: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskEntry {
    /// What results call it.
    pub name: String,
    /// What `--task` would call it.
    pub reference: String,
    /// Its part of a cell's name.
    pub stem: Id,
    /// Of its files and settings.
    pub checksum: Checksum,
    /// A check's file, or its solution, that is among what agents are given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leak: Option<String>,
    /// How often it is tried, if that is not the run's number.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "optional_repetitions"
    )]
    pub repetitions: Option<u32>,
    /// The further repetitions that it was given because it looked worse.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "optional_repetitions"
    )]
    pub added: Option<u32>,
    /// For a case that asks only whether a skill is used, its query. Twins do not attempt such a case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger_query: Option<String>,
    /// For a case of a suite, the id that its file gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The checksum of each skill and plugin that it gives every agent but a twin, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub skills: BTreeMap<String, Checksum>,
    /// Whether only an agent with the skill could pass any of its checks. Twins without it do not attempt such a task.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_skill: bool,
    /// Whether its first round was blocked in every arm, so that its other repetitions are not run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub blocked: bool,
    /// Whether it has no check, so that its trials are in no rate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ungraded: bool,
    /// Where its skill is, if the run has another skill of that name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skill_folder: Option<String>,
}

impl TaskEntry {
    /// What a plugin's key in `skills` starts with.
    pub const PLUGIN_PREFIX: &str = "plugin ";
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentEntry {
    pub id: Id,
    /// The agent that it was made from, to be compared with.
    pub twin_of: Option<Id>,
    /// Whether it is a replay, `nop` or `oracle`.
    pub scripted: bool,
    pub skills: Vec<String>,
    /// Of its settings, its skills and those of the tasks, and the project's files that it reads.
    pub checksum: Checksum,
    /// The declared agent that `--model` made it from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub based_on: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// How a twin differs from its agent. A twin without this has no skills.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<Variant>,
}

impl AgentEntry {
    pub fn variant(&self) -> Option<&Variant> {
        self.twin_of.as_ref().map(|_| self.variant.as_ref().unwrap_or(&Variant::NoSkills))
    }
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
pub struct TrialIndex {
    pub task: usize,
    pub agent: usize,
    pub repetition: u32,
}

impl RunRecord {
    /// A task's repetitions before any early stop or addition.
    pub(crate) fn planned_repetitions(&self, task: &TaskEntry) -> u32 {
        task.repetitions.unwrap_or(self.repetitions)
    }

    fn repetitions_of(&self, task: usize) -> u32 {
        let task = &self.tasks[task];
        if task.blocked {
            return 1;
        }
        let planned = self.planned_repetitions(task).min(self.stopped_after.unwrap_or(u32::MAX));
        planned + task.added.unwrap_or(0)
    }

    /// The most repetitions that any task was planned with.
    pub fn rounds(&self) -> u32 {
        let planned = self.tasks.iter().map(|task| self.planned_repetitions(task));
        planned.max().unwrap_or(self.repetitions)
    }

    /// Raises every task's repetitions to at least this many.
    pub fn extend_to(&mut self, repetitions: u32) {
        for task in 0..self.tasks.len() {
            let planned = repetitions.max(self.planned_repetitions(&self.tasks[task]));
            self.tasks[task].added =
                self.repetitions_of(task).checked_sub(planned).filter(|added| *added > 0);
        }
        self.repetitions = self.repetitions.max(repetitions);
        for own in self.tasks.iter_mut().filter_map(|task| task.repetitions.as_mut()) {
            *own = repetitions.max(*own);
        }
        self.stopped_after = None;
        self.extensions += 1;
    }

    /// The index of the agent that this one is a twin of, or else its own.
    pub fn family(&self, agent: usize) -> usize {
        let original = self.agents[agent].twin_of.as_ref();
        self.agents.iter().position(|other| Some(&other.id) == original).unwrap_or(agent)
    }

    pub(crate) fn has_cell(&self, task: usize, agent: usize) -> bool {
        let (task, agent) = (&self.tasks[task], &self.agents[agent]);
        let original =
            || self.agents.iter().find(|other| Some(&other.id) == agent.twin_of.as_ref());
        let has_skill = |name: &str| {
            task.skills.contains_key(name)
                || original().is_some_and(|agent| agent.skills.iter().any(|own| own == name))
        };
        agent.variant().is_none_or(|variant| {
            variant.attempts(task.trigger_query.is_some() || task.needs_skill, has_skill)
        })
    }

    /// How many trials the whole run has, in all its shards.
    pub(crate) fn trial_count(&self) -> usize {
        let agents_of =
            |task| (0..self.agents.len()).filter(|agent| self.has_cell(task, *agent)).count();
        (0..self.tasks.len()).map(|task| agents_of(task) * self.repetitions_of(task) as usize).sum()
    }

    /// This folder's trials, in the order that they run. All agents' trials of one task and repetition
    /// are adjacent and in one shard, so that a run which stops early still has them in pairs.
    pub fn trials(&self) -> Vec<TrialIndex> {
        let mut trials = Vec::new();
        let mut units = 0..;
        for task in 0..self.tasks.len() {
            for (repetition, unit) in (1..=self.repetitions_of(task)).zip(&mut units) {
                if self.shard.as_ref().is_none_or(|shard| shard.takes(unit)) {
                    let agents = (0..self.agents.len()).filter(|agent| self.has_cell(task, *agent));
                    trials.extend(agents.map(|agent| TrialIndex { task, agent, repetition }));
                }
            }
        }
        trials.sort_by_key(|trial| trial.repetition);
        trials
    }

    pub fn cell(&self, index: TrialIndex) -> Id {
        Id::joined(&self.tasks[index.task].stem, &self.agents[index.agent].id)
    }

    /// The tasks and agents that are not the same in both, by name.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let (own, other) = (self.inputs(), other.inputs());
        let mut names =
            Vec::from_iter(own.symmetric_difference(&other).map(|(name, _)| name.clone()));
        names.dedup();
        names
    }

    /// What a message calls each part of the plan, with a text that changes when that part does.
    fn inputs(&self) -> BTreeSet<(String, String)> {
        let tasks = self.tasks.iter().map(|task| (format!("task `{}`", task.name), task.checksum));
        let agents =
            self.agents.iter().map(|agent| (format!("agent `{}`", agent.id), agent.checksum));
        let user = self.user.map(|checksum| ("the simulated user".to_owned(), checksum));
        let judge = self.judge.as_ref().map(|judge| ("the judge".to_owned(), judge.checksum));
        let by_task: BTreeMap<_, _> =
            self.tasks.iter().filter_map(|task| Some((&task.name, task.repetitions?))).collect();
        let repetitions =
            ("the repetitions".to_owned(), format!("{} {by_task:?}", self.repetitions));
        let checksums = tasks.chain(agents).chain(user).chain(judge);
        checksums.map(|(name, sum)| (name, sum.to_string())).chain([repetitions]).collect()
    }
}

fn optional_repetitions<'de, D: serde::Deserializer<'de>>(
    input: D,
) -> Result<Option<u32>, D::Error> {
    repetitions(input).map(Some)
}

/// Readers loop over every planned trial, so a damaged file must not claim billions of them.
fn repetitions<'de, D: serde::Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    let count = u32::deserialize(input)?;
    if count <= testbay_tasks::manifest::MAX_REPETITIONS {
        Ok(count)
    } else {
        Err(serde::de::Error::custom("it has too many repetitions"))
    }
}

/// How a twin differs from its agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Variant {
    NoSkills,
    /// It lacks the skill of this name.
    Without(String),
    /// It has its skills and plugins as they were at a git revision.
    AtRevision {
        /// The revision, as the user wrote it.
        name: String,
        commit: String,
    },
    /// It has one skill with an edit that is on trial. Its agent, which has the original, is then the baseline.
    Edited {
        skill: String,
        edit: testbay_tasks::skill::Edit,
        patch: String,
    },
    /// It does not differ, and so shows how much results vary by chance.
    Same,
}

impl Variant {
    /// What follows the agent's id in the twin's.
    pub fn suffix(&self) -> String {
        match self {
            Self::NoSkills => "-no-skills".to_owned(),
            Self::Without(skill) => format!("-without-{skill}"),
            Self::AtRevision { name, .. } => format!("-at-{name}"),
            Self::Same => "-again".to_owned(),
            Self::Edited { .. } => "-edited".to_owned(),
        }
    }

    pub fn lacks_skills(&self) -> bool {
        matches!(self, Self::NoSkills | Self::Without(_))
    }

    /// Whether running this task with such a twin could show anything.
    pub fn attempts(&self, needs_skill: bool, has_skill: impl Fn(&str) -> bool) -> bool {
        match self {
            Self::NoSkills => !needs_skill,
            Self::Without(skill) => !needs_skill && has_skill(skill),
            Self::AtRevision { .. } | Self::Edited { .. } | Self::Same => true,
        }
    }
}
