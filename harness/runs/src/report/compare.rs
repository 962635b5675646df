//! One agent against another, or against itself in an earlier run, over all their tasks.

use serde::Serialize;

use super::finding::{Effect, ErrorRates, Finding, Unscored, Verdict};
use super::matchup::{Matchup, PairedTask};
use super::stats::{self, mean};
use super::trials::Trials;
use super::usage::UsageChanges;

/// With fewer, no result says much about other tasks.
const LEAST_TASKS: usize = 3;
const MOST_CHANGES: usize = 5;
/// More would cost more than the answer is worth, and the estimate is then mostly noise.
const MAX_SUGGESTED_REPETITIONS: f64 = 200.0;

/// An agent's pass rate less its baseline's, over the tasks that both have graded.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Comparison {
    /// The agent that is compared with.
    pub baseline: String,
    /// The run that the baseline is in, when that is another.
    pub baseline_run: Option<String>,
    pub agent: String,
    pub tasks: usize,
    /// The mean difference, from -1 to 1; none without a paired task.
    pub difference: Option<f64>,
    /// Its interval, at 95% or more.
    pub interval: [f64; 2],
    pub verdict: Verdict,
    /// The tasks that changed most, the largest change first.
    pub changed: Vec<TaskChange>,
    /// How many further tasks changed.
    #[serde(skip)]
    pub(super) more_changed: usize,
    /// The answer about these very tasks. The fields above are about other tasks like them.
    pub these_tasks: TheseTasks,
    /// The tasks whose pass rate has clearly fallen, corrected for how many there are.
    pub collapsed: Vec<TaskChange>,
    /// How the arms differ in what a trial uses.
    pub usage: UsageChanges,
}

/// Whether the agent does better on these tasks, were they run again and again.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TheseTasks {
    /// For whole trials.
    pub pass_rate: Effect,
    /// For their scores, which count each check and assertion.
    pub score: Effect,
    /// If the pass rate is inconclusive, how many more repetitions would probably settle a difference of this size.
    pub more_repetitions: Option<u32>,
}

/// One task's pass rate on both sides of a comparison.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TaskChange {
    pub task: String,
    /// The baseline's rate.
    pub baseline: f64,
    /// The agent's rate.
    pub agent: f64,
}

impl TaskChange {
    pub(super) fn of(task: &PairedTask<'_>) -> Option<Self> {
        let (baseline, agent) = task.pair.counts(Unscored::LeftOut)?;
        Some(Self { task: task.name.to_owned(), baseline: baseline.rate(), agent: agent.rate() })
    }

    /// `finding` was made from these tasks, in this order.
    pub(super) fn collapsed(finding: &Finding, tasks: &[&PairedTask<'_>]) -> Vec<Self> {
        finding.collapsed.iter().filter_map(|task| Self::of(tasks[*task])).collect()
    }
}

impl Comparison {
    /// `share` is this comparison's share of the usual 5%, for the claim about other tasks.
    pub(super) fn new(
        matchup: &Matchup<'_>,
        trials: &Trials,
        rates: ErrorRates,
        share: f64,
    ) -> Self {
        let paired: Vec<&PairedTask<'_>> =
            matchup.tasks.iter().filter(|task| trials.is_rated(task.task)).collect();
        let finding = Finding::new(&Vec::from_iter(paired.iter().map(|task| &task.pair)), rates);
        let [scored, worst, best] = [Unscored::LeftOut, Unscored::AgainstAgent, Unscored::ForAgent]
            .map(|unscored| on_other_tasks(&paired, unscored, share));
        let Effect { difference, interval, verdict } = scored.within(worst, best);

        let mut changed: Vec<_> = paired.iter().filter_map(|task| TaskChange::of(task)).collect();
        let tasks = changed.len();
        changed.retain(|change| change.agent != change.baseline);
        // Rounded, so that equal changes keep the manifest's order.
        changed
            .sort_by_key(|change| -((change.agent - change.baseline).abs() * 1e9).round() as i64);
        let more_changed = changed.len().saturating_sub(MOST_CHANGES);
        changed.truncate(MOST_CHANGES);

        let repetitions = mean(paired.iter().map(|task| task.pair.agent.scored.len() as f64));
        let next_rate = rates.verdict / trials.look_share() * trials.next_look_share();
        let unsettled =
            finding.passes.filter(|_| finding.pass_rate.verdict == Verdict::Inconclusive);
        let more = unsettled
            .and_then(|passes| {
                Some(((passes.trials_needed(next_rate)? - 1.0) * repetitions?).ceil().max(1.0))
            })
            .filter(|more| *more <= MAX_SUGGESTED_REPETITIONS);
        Self {
            baseline: matchup.baseline.clone(),
            baseline_run: matchup.baseline_run.clone(),
            agent: trials.agents[matchup.agent].name.clone(),
            tasks,
            difference,
            interval,
            // No gain is claimed for other tasks while the unscored trials leave it open for these.
            verdict: match (verdict, finding.pass_rate.verdict) {
                (Verdict::Better, Verdict::Blocked) => Verdict::Blocked,
                _ => verdict,
            },
            changed,
            more_changed,
            these_tasks: TheseTasks {
                pass_rate: finding.pass_rate,
                score: finding.score,
                more_repetitions: more.map(|more| more as u32),
            },
            collapsed: TaskChange::collapsed(&finding, &paired),
            usage: UsageChanges::new(&paired),
        }
    }
}

fn on_other_tasks(paired: &[&PairedTask<'_>], unscored: Unscored, share: f64) -> Effect {
    let counts: Vec<_> = paired.iter().filter_map(|task| task.pair.counts(unscored)).collect();
    let (difference, interval) = stats::paired(&counts, 0.05 * share).unzip();
    let interval = interval.unwrap_or([-1.0, 1.0]);
    let verdict = if counts.len() < LEAST_TASKS {
        Verdict::Inconclusive
    } else {
        Verdict::of_interval(interval)
    };
    Effect { difference, interval, verdict }
}
