//! How two arms differ in tokens, cost and time.

use serde::Serialize;

use super::matchup::PairedTask;
use super::stats::mean;
use super::stratified::{self, Stratum};
use super::trials::Trial;
use crate::result::AgentRun;

/// How the arms differ in what a graded trial uses. Each is none unless both report it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct UsageChanges {
    /// Tokens read and written.
    pub tokens: Option<UsageChange>,
    pub cost_usd: Option<UsageChange>,
    /// The agent's own time.
    pub seconds: Option<UsageChange>,
}

/// One figure for a trial, as a mean over the tasks.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct UsageChange {
    /// The baseline's.
    pub baseline: f64,
    /// The agent's figure minus the baseline's.
    pub difference: f64,
    /// Its 95% interval; none unless every cell has two trials.
    pub interval: Option<[f64; 2]>,
}

impl UsageChange {
    fn new(tasks: &[&PairedTask<'_>], figure: fn(&AgentRun) -> Option<f64>) -> Option<Self> {
        let values = |trials: &[Trial]| {
            let runs = trials.iter().filter(|trial| trial.is_scored()).flat_map(|trial| &trial.run);
            Vec::from_iter(
                runs.filter(|run| !run.scripted && !run.stopped_early).filter_map(figure),
            )
        };
        let strata: Vec<Stratum> = tasks
            .iter()
            .map(|task| Stratum { baseline: values(task.trials[0]), agent: values(task.trials[1]) })
            .filter(|stratum| !stratum.baseline.is_empty() && !stratum.agent.is_empty())
            .collect();
        let (difference, interval) = stratified::amount_interval(&strata)?;
        let baselines = strata.iter().filter_map(|stratum| mean(stratum.baseline.iter().copied()));
        Some(Self { baseline: mean(baselines)?, difference, interval })
    }
}

impl UsageChanges {
    pub(super) fn new(tasks: &[&PairedTask<'_>]) -> Self {
        Self {
            tokens: UsageChange::new(tasks, |run| {
                Some(run.usage.input_tokens? as f64 + run.usage.output_tokens? as f64)
            }),
            cost_usd: UsageChange::new(tasks, |run| run.usage.cost_usd),
            seconds: UsageChange::new(tasks, |run| Some(run.seconds)),
        }
    }
}
