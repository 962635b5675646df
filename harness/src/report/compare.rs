//! One agent against another, or against itself in an earlier run, paired by task.

use std::fmt;

use serde::Serialize;

use super::stats::{self, Count};
use super::stratified;
use super::these_tasks::{PairedTask, TheseTasks, UsageChanges};
use super::trials::{Task, Trials};
use crate::run::RunError;
use crate::text::{printable, suggest};

/// With fewer, no result says much about other tasks.
pub(super) const LEAST_TASKS: usize = 3;
const MOST_CHANGES: usize = 5;

/// Whether an agent did better than its baseline.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The whole interval is above zero.
    Better,
    /// The whole interval is below zero.
    Worse,
    /// The data cannot tell, which does not mean that they are the same.
    Inconclusive,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Inconclusive => "inconclusive",
        })
    }
}

/// An agent's pass rate less its baseline's, over the tasks that both have graded.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The agent that is compared with.
    pub baseline: String,
    /// The run that the baseline is in, when that is another.
    pub baseline_run: Option<String>,
    /// The agent.
    pub agent: String,
    /// How many tasks are paired.
    pub tasks: usize,
    /// The mean difference, from -1 to 1; none without a paired task.
    pub difference: Option<f64>,
    /// Its 95% interval.
    pub interval: [f64; 2],
    /// What that interval says.
    pub verdict: Verdict,
    /// The tasks that changed most, the largest change first.
    pub changed: Vec<TaskChange>,
    /// The answer about these very tasks. The fields above are about other tasks like them.
    pub these_tasks: TheseTasks,
    /// The tasks whose pass rate has clearly fallen, corrected for how many there are.
    pub collapsed: Vec<TaskChange>,
    /// How the arms differ in what a trial uses.
    pub usage: UsageChanges,
}

/// One task's pass rate on both sides of a comparison.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TaskChange {
    /// The task.
    pub task: String,
    /// The baseline's rate.
    pub baseline: f64,
    /// The agent's rate.
    pub agent: f64,
}

fn compare(baseline: &str, agent: &str, paired: &[PairedTask<'_>], error_rate: f64) -> Comparison {
    let counts: Vec<(Count, Count)> = paired.iter().map(|task| task.counts).collect();
    let estimate = stats::paired(&counts);
    let interval = estimate.map_or([-1.0, 1.0], |(_, interval)| interval);
    let change = |task: &PairedTask<'_>| TaskChange {
        task: task.name.to_owned(),
        baseline: task.counts.0.rate(),
        agent: task.counts.1.rate(),
    };
    let mut changed: Vec<_> =
        paired.iter().map(change).filter(|change| change.agent != change.baseline).collect();
    // Rounded, so that equal changes keep the manifest's order.
    changed.sort_by_key(|change| -((change.agent - change.baseline).abs() * 1e9).round() as i64);
    changed.truncate(MOST_CHANGES);
    Comparison {
        baseline: baseline.to_owned(),
        baseline_run: None,
        agent: agent.to_owned(),
        tasks: paired.len(),
        difference: estimate.map(|(difference, _)| difference),
        interval,
        verdict: match interval {
            _ if paired.len() < LEAST_TASKS => Verdict::Inconclusive,
            [low, _] if low > 0.0 => Verdict::Better,
            [_, high] if high < 0.0 => Verdict::Worse,
            _ => Verdict::Inconclusive,
        },
        changed,
        these_tasks: TheseTasks::new(paired, error_rate),
        collapsed: stratified::collapsed(&counts)
            .into_iter()
            .map(|index| change(&paired[index]))
            .collect(),
        usage: UsageChanges::new(paired),
    }
}

pub(super) fn within(trials: &Trials, baseline: Option<&str>) -> Result<Vec<Comparison>, RunError> {
    let agents = &trials.agents;
    let with_all = |baseline: usize| {
        (0..agents.len())
            .filter(|agent| *agent != baseline)
            .map(|agent| (baseline, agent))
            .collect()
    };
    let twins = agents
        .iter()
        .enumerate()
        .filter_map(|(twin, agent)| Some((twin, trials.agent(agent.twin_of.as_ref()?)?)));
    let mut pairs: Vec<(usize, usize)> = twins.collect();
    if let Some(name) = baseline {
        pairs = with_all(trials.agent(name).ok_or_else(|| {
            let names: Vec<&str> = agents.iter().map(|agent| agent.name.as_str()).collect();
            RunError::Request(format!(
                "the run has no agent `{}`; {}",
                printable(name),
                suggest(name, &names)
            ))
        })?);
    } else if pairs.is_empty() {
        // Every agent should beat `nop`, and none need beat `oracle`.
        let rank =
            |index: &usize| (!agents[*index].skills.is_empty(), agents[*index].name == "oracle");
        pairs = (0..agents.len()).min_by_key(rank).map(with_all).unwrap_or_default();
    }
    let comparison = |(baseline, agent): (usize, usize)| {
        // Arms that both have the skill are compared on its triggers too.
        let is_paired = |task: &usize| trials.is_rated(*task) || agents[baseline].twin_of.is_some();
        let paired = (0..trials.tasks.len()).filter(is_paired).filter_map(|task| {
            PairedTask::new(
                &trials.tasks[task].name,
                trials.cell(task, baseline),
                trials.cell(task, agent),
            )
        });
        compare(
            &agents[baseline].name,
            &agents[agent].name,
            &paired.collect::<Vec<_>>(),
            trials.error_rate(),
        )
    };
    Ok(pairs.into_iter().map(comparison).collect())
}

pub(super) fn across(
    now: &Trials,
    earlier: &Trials,
    warnings: &mut Vec<String>,
) -> Result<Vec<Comparison>, RunError> {
    let (mut same, mut unlike) = (Vec::new(), Vec::new());
    for (task, Task { name, versions, .. }) in now.tasks.iter().enumerate() {
        match earlier.tasks.iter().position(|other| other.name == *name) {
            Some(old) if earlier.tasks[old].versions == *versions => same.push((name, old, task)),
            _ => unlike.push(name.as_str()),
        }
    }
    if !unlike.is_empty() {
        warnings.push(format!(
            "These tasks are new or have changed since {}, so they are not compared: {:.300}.",
            earlier.name,
            unlike.join(", ")
        ));
    }
    let comparison = |(agent, name): (usize, &String)| {
        let old_agent = earlier.agent(name)?;
        let paired = same.iter().filter_map(|(name, old, task)| {
            PairedTask::new(name, earlier.cell(*old, old_agent), now.cell(*task, agent))
        });
        Some(Comparison {
            baseline_run: Some(earlier.name.clone()),
            ..compare(name, name, &paired.collect::<Vec<_>>(), now.error_rate())
        })
    };
    let comparisons: Vec<_> =
        now.agents.iter().map(|agent| &agent.name).enumerate().filter_map(comparison).collect();
    if comparisons.is_empty() {
        let (now, earlier) = (printable(&now.name), printable(&earlier.name));
        return Err(RunError::Request(format!(
            "{now} and {earlier} have no agent in common; choose another run"
        )));
    }
    Ok(comparisons)
}
