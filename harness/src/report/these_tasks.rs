//! What a comparison says about the very tasks that were run.

use serde::Serialize;

use super::Verdict;
use super::stats::{Count, mean};
use super::stratified::{self, Difference, Stratum};
use super::trials::{Trial, count};
use crate::attempt::{AgentRun, Status};

/// More would cost more than the answer is worth, and the estimate is then mostly noise.
const MAX_SUGGESTED_REPETITIONS: f64 = 200.0;

/// Whether the agent does better on these tasks, were they run again and again.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TheseTasks {
    /// For whole trials.
    pub pass_rate: Effect,
    /// For their scores, which count each check and assertion.
    pub score: Effect,
    /// If the pass rate is inconclusive, how many more repetitions would probably settle a difference of this size.
    pub more_repetitions: Option<u32>,
}

/// The agent's mean less its baseline's.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Effect {
    /// From -1 to 1; none without a paired task.
    pub difference: Option<f64>,
    /// Its interval, at 95% or more.
    pub interval: [f64; 2],
    /// What that interval says.
    pub verdict: Verdict,
}

/// How the arms differ in what a graded trial uses. Each is none unless both report it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct UsageChanges {
    /// Tokens read and written.
    pub tokens: Option<UsageChange>,
    /// The cost in US dollars.
    pub cost_usd: Option<UsageChange>,
    /// The agent's own time.
    pub seconds: Option<UsageChange>,
}

/// One figure for a trial, as a mean over the tasks.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct UsageChange {
    /// The baseline's.
    pub baseline: f64,
    /// The agent's less that.
    pub difference: f64,
    /// Its 95% interval; none unless every cell has two trials.
    pub interval: Option<[f64; 2]>,
}

/// One task that both arms have a graded trial of.
pub(super) struct PairedTask<'a> {
    pub name: &'a str,
    /// The baseline's, and the agent's.
    pub counts: (Count, Count),
    trials: [&'a [Trial]; 2],
}

impl<'a> PairedTask<'a> {
    pub fn new(name: &'a str, baseline: &'a [Trial], agent: &'a [Trial]) -> Option<Self> {
        Some(Self { name, counts: (count(baseline)?, count(agent)?), trials: [baseline, agent] })
    }
}

fn strata(tasks: &[PairedTask<'_>], figure: impl Fn(&Trial) -> Option<f64>) -> Vec<Stratum> {
    let stratum = |task: &PairedTask<'_>| {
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

impl Effect {
    fn new(difference: Option<Difference>) -> Self {
        let verdict = match difference.filter(|difference| difference.is_significant) {
            Some(difference) if difference.value > 0.0 => Verdict::Better,
            Some(_) => Verdict::Worse,
            None => Verdict::Inconclusive,
        };
        Self {
            difference: difference.map(|difference| difference.value),
            interval: difference.map_or([-1.0, 1.0], |difference| difference.interval),
            verdict,
        }
    }
}

impl TheseTasks {
    pub(super) fn new(tasks: &[PairedTask<'_>], error_rate: f64) -> Self {
        let passes = stratified::compare(
            &strata(tasks, |trial| Some(f64::from(trial.status == Status::Passed))),
            error_rate,
        );
        let scores = stratified::compare(&strata(tasks, |trial| trial.score), error_rate);
        let repetitions = mean(tasks.iter().map(|task| f64::from(task.counts.1.graded)));
        let needed =
            passes.filter(|passes| !passes.is_significant).and_then(Difference::trials_needed);
        let more = needed
            .zip(repetitions)
            .map(|(factor, repetitions)| ((factor - 1.0) * repetitions).ceil().max(1.0));
        Self {
            pass_rate: Effect::new(passes),
            score: Effect::new(scores),
            more_repetitions: more
                .filter(|more| *more <= MAX_SUGGESTED_REPETITIONS)
                .map(|more| more as u32),
        }
    }
}

impl UsageChanges {
    pub(super) fn new(tasks: &[PairedTask<'_>]) -> Self {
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
