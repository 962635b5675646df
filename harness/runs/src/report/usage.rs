//! How two arms differ in tokens, cost and time.

use serde::Serialize;

use super::matchup::PairedTask;
use super::stats::mean;
use super::stratified::{self, Stratum};
use super::trials::Trial;
use crate::result::{AgentRun, Status};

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
    /// The agent's less that.
    pub difference: f64,
    /// Its 95% interval; none unless every cell has two trials.
    pub interval: Option<[f64; 2]>,
}

fn strata(tasks: &[&PairedTask<'_>], figure: impl Fn(&Trial) -> Option<f64>) -> Vec<Stratum> {
    let stratum = |task: &&PairedTask<'_>| {
        let [baseline, agent] = task.trials.map(|trials| {
            trials
                .iter()
                .filter(|trial| trial.status != Status::Error)
                .filter_map(&figure)
                .collect()
        });
        Stratum { baseline, agent }
    };
    tasks
        .iter()
        .map(stratum)
        .filter(|stratum| !stratum.baseline.is_empty() && !stratum.agent.is_empty())
        .collect()
}

impl UsageChanges {
    pub(super) fn new(tasks: &[&PairedTask<'_>]) -> Self {
        let change = |figure: fn(&AgentRun) -> Option<f64>| {
            let strata = strata(tasks, |trial| {
                figure(trial.run.as_ref().filter(|run| !run.scripted && !run.stopped_early)?)
            });
            let (difference, interval) = stratified::amount_interval(&strata)?;
            let baseline =
                mean(strata.iter().filter_map(|stratum| mean(stratum.baseline.iter().copied())))?;
            Some(UsageChange { baseline, difference, interval })
        };
        Self {
            tokens: change(|run| {
                Some(run.usage.input_tokens? as f64 + run.usage.output_tokens? as f64)
            }),
            cost_usd: change(|run| run.usage.cost_usd),
            seconds: change(|run| Some(run.seconds)),
        }
    }
}
