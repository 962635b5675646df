//! What a set of paired tasks shows: a verdict that stands however the unscored trials had come out, and where a gate
//! needs more repetitions before it may pass. docs/statistics.md gives the methods.

use std::fmt;

use serde::Serialize;

use super::stats::{Count, mean};
use super::stratified::{self, Difference, Stratum};

/// A group looks worse if chance would give its fall this seldom, or if the fall is this large.
const SUSPECT_P: f64 = 0.15;
const SUSPECT_GROUP_FALL: f64 = 0.5;
const SUSPECT_TASK_FALL: f64 = 0.6;
/// What looks worse is repeated up to this often. With three tasks, that finds a fall from 90% to 20% among 50 skills.
pub(super) const CONFIRMING_REPETITIONS: usize = 8;
/// A fall that would be significant at this share of the error rate needs no more repetitions.
const EARLY_SHARE: f64 = 0.1;

/// Whether an agent did better than its baseline.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The whole interval is below zero.
    Worse,
    /// The answer depends on how the unscored trials would have come out.
    Blocked,
    /// The data cannot tell, which does not mean that they are the same.
    Inconclusive,
    /// The whole interval is above zero.
    Better,
}

impl Verdict {
    /// For a difference with this interval.
    pub(super) fn of_interval(interval: [f64; 2]) -> Self {
        match interval {
            [low, _] if low > 0.0 => Self::Better,
            [_, high] if high < 0.0 => Self::Worse,
            _ => Self::Inconclusive,
        }
    }

    pub(super) fn is_decided(self) -> bool {
        matches!(self, Self::Better | Self::Worse)
    }

    /// The verdict that holds, given the verdicts with every unscored trial counted against the agent and for it.
    pub(super) fn of_bounds(worst: Self, best: Self) -> Self {
        if worst == best { worst } else { Self::Blocked }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Inconclusive => "inconclusive",
            Self::Blocked => "blocked",
        })
    }
}

/// The agent's mean less its baseline's.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Effect {
    /// From -1 to 1, over the scored trials; none without a paired task.
    pub difference: Option<f64>,
    /// Its interval, at 95% or more. It covers every way that the unscored trials could have come out.
    pub interval: [f64; 2],
    pub verdict: Verdict,
}

impl Effect {
    fn of(difference: Option<Difference>) -> Self {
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

    /// Widens this effect to cover the worst and the best outcome of the unscored trials.
    pub(super) fn within(self, worst: Self, best: Self) -> Self {
        let interval =
            [worst.interval[0].min(self.interval[0]), best.interval[1].max(self.interval[1])];
        let is_all_unscored = self.difference.is_none() && worst.difference.is_some();
        let verdict = if is_all_unscored {
            Verdict::Blocked
        } else {
            Verdict::of_bounds(worst.verdict, best.verdict)
        };
        Self { interval, verdict, ..self }
    }
}

/// One arm's trials of one task.
#[derive(Debug, Clone, Default)]
pub(super) struct Side {
    /// Whether each scored trial passed, and its score.
    pub scored: Vec<(bool, f64)>,
    pub unscored: usize,
}

/// How unscored trials are counted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unscored {
    LeftOut,
    AgainstAgent,
    ForAgent,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Pair {
    pub baseline: Side,
    pub agent: Side,
}

type Figure = fn(&(bool, f64)) -> f64;
const PASSES: Figure = |(passed, _)| f64::from(*passed);
const SCORES: Figure = |(_, score)| *score;

impl Pair {
    fn stratum(&self, figure: Figure, unscored: Unscored) -> Option<Stratum> {
        let values = |side: &Side, passes_when| {
            let count = if unscored == Unscored::LeftOut { 0 } else { side.unscored };
            let assumed = std::iter::repeat_n(f64::from(unscored == passes_when), count);
            Some(side.scored.iter().map(figure).chain(assumed).collect::<Vec<_>>())
                .filter(|all| !all.is_empty())
        };
        Some(Stratum {
            baseline: values(&self.baseline, Unscored::AgainstAgent)?,
            agent: values(&self.agent, Unscored::ForAgent)?,
        })
    }

    /// The baseline's passes, and the agent's.
    pub fn counts(&self, unscored: Unscored) -> Option<(Count, Count)> {
        let count = |values: Vec<f64>| Count {
            passed: values.iter().sum::<f64>() as u32,
            graded: values.len() as u32,
        };
        self.stratum(PASSES, unscored)
            .map(|stratum| (count(stratum.baseline), count(stratum.agent)))
    }

    pub fn has_unscored(&self) -> bool {
        self.baseline.unscored + self.agent.unscored > 0
    }

    /// A task whose trials all came out alike cannot show a fall, and so is not counted among the tests.
    fn varies(&self) -> bool {
        let mut all =
            self.baseline.scored.iter().chain(&self.agent.scored).map(|(passed, _)| passed);
        self.has_unscored() || all.next().is_some_and(|first| all.any(|other| other != first))
    }
}

/// How often one test may be wrong.
#[derive(Debug, Clone, Copy)]
pub(super) struct ErrorRates {
    /// Two-sided, for the pass rate and again for the score.
    pub verdict: f64,
    /// One-sided, for a single task.
    pub collapse: f64,
}

impl ErrorRates {
    /// For one of a report's comparisons. `look` is the share of the rates that this look at the run may use, and `all`
    /// has the tasks of every comparison.
    pub fn of_comparison<'a>(
        look: f64,
        comparisons: usize,
        all: impl Iterator<Item = &'a Pair>,
    ) -> Self {
        let tasks = all.filter(|pair| pair.varies()).count();
        Self {
            verdict: look * stratified::ERROR_RATE / comparisons.max(1) as f64,
            collapse: look * stratified::COLLAPSE_ERROR_RATE / tasks.max(1) as f64,
        }
    }

    /// For a comparison as a whole, and for each of its groups of tasks. A lone group is the whole.
    pub fn split(self, groups: usize) -> [Self; 2] {
        let shares = if groups > 1 { [2, 2 * groups] } else { [1, 1] };
        shares.map(|share| Self { verdict: self.verdict / share as f64, ..self })
    }
}

#[derive(Debug, Clone)]
pub(super) struct Finding {
    pub pass_rate: Effect,
    pub score: Effect,
    pub verdict: Verdict,
    /// The positions of the tasks whose pass rate has clearly fallen.
    pub collapsed: Vec<usize>,
    /// The positions of the tasks that look worse, and have had too few repetitions to tell.
    pub too_few: Vec<usize>,
    /// Whether the unscored trials could have come out so that a gate would not pass.
    pub may_hide_fall: bool,
    /// For working out how many more repetitions would settle it.
    pub passes: Option<Difference>,
}

impl Finding {
    pub fn new(pairs: &[&Pair], rates: ErrorRates) -> Self {
        let mut scored = Self::counting(Unscored::LeftOut, pairs, rates);
        if !pairs.iter().any(|pair| pair.has_unscored()) {
            return scored;
        }
        let [worst, best] = [Unscored::AgainstAgent, Unscored::ForAgent]
            .map(|way| Self::counting(way, pairs, rates));
        let is_mostly_unscored = |side: &Side| side.unscored > side.scored.len();
        let lacks_a_task = pairs
            .iter()
            .any(|pair| is_mostly_unscored(&pair.agent) || is_mostly_unscored(&pair.baseline));
        scored.verdict = match Verdict::of_bounds(worst.verdict, best.verdict) {
            Verdict::Inconclusive if lacks_a_task => Verdict::Blocked,
            verdict => verdict,
        };
        Self {
            pass_rate: scored.pass_rate.within(worst.pass_rate, best.pass_rate),
            score: scored.score.within(worst.score, best.score),
            collapsed: best.collapsed,
            may_hide_fall: lacks_a_task
                || worst.verdict == Verdict::Worse
                || worst.too_few.iter().any(|task| !scored.too_few.contains(task)),
            ..scored
        }
    }

    fn counting(unscored: Unscored, pairs: &[&Pair], rates: ErrorRates) -> Self {
        let strata = |figure| {
            pairs.iter().filter_map(|pair| pair.stratum(figure, unscored)).collect::<Vec<_>>()
        };
        let [of_passes, of_scores] = [PASSES, SCORES].map(strata);
        let passes = stratified::compare(&of_passes, rates.verdict);
        let scores = if of_scores == of_passes {
            passes
        } else {
            stratified::compare(&of_scores, rates.verdict)
        };
        let p_of_task =
            |task: &usize| pairs[*task].counts(unscored).map_or(1.0, stratified::p_of_fall);
        let collapsed: Vec<usize> =
            (0..pairs.len()).filter(|task| p_of_task(task) <= rates.collapse).collect();
        let [pass_rate, score] = [passes, scores].map(Effect::of);
        let verdict = match [pass_rate.verdict, score.verdict] {
            both if both.contains(&Verdict::Worse) || !collapsed.is_empty() => Verdict::Worse,
            both if both.contains(&Verdict::Better) => Verdict::Better,
            _ => Verdict::Inconclusive,
        };

        let falls =
            || [passes, scores].into_iter().flatten().filter(|difference| difference.value < 0.0);
        let is_beyond_doubt = falls()
            .any(|fall| fall.p_of_fall <= EARLY_SHARE * rates.verdict / 2.0)
            || collapsed.iter().any(|task| p_of_task(task) <= EARLY_SHARE * rates.collapse);
        let looks_worse =
            falls().any(|fall| fall.p_of_fall <= SUSPECT_P || -fall.value >= SUSPECT_GROUP_FALL);
        let needs_more = |task: &usize| {
            let (pair, Some((before, after))) = (pairs[*task], pairs[*task].counts(unscored))
            else {
                return false;
            };
            let fall = |figure| {
                let Stratum { baseline, agent } = pair.stratum(figure, unscored)?;
                Some(mean(baseline)? - mean(agent)?)
            };
            let has_fallen =
                [PASSES, SCORES].into_iter().any(|figure| fall(figure) >= Some(SUSPECT_TASK_FALL));
            let whole_fall =
                (Count { passed: before.graded, ..before }, Count { passed: 0, ..after });
            let is_few = pair.agent.scored.len() + pair.agent.unscored < CONFIRMING_REPETITIONS;
            (is_few && (looks_worse || has_fallen))
                || (has_fallen && stratified::p_of_fall(whole_fall) > rates.collapse)
        };
        let too_few =
            (0..pairs.len()).filter(|task| !is_beyond_doubt && needs_more(task)).collect();
        Self { pass_rate, score, verdict, collapsed, too_few, may_hide_fall: false, passes }
    }
}

#[cfg(test)]
mod tests;
