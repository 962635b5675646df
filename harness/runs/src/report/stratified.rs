//! Comparing two arms on the very tasks that they ran. Each task is a stratum, and each trial a unit.
//! docs/statistics.md gives the methods and the reasons.

use statrs::distribution::{ContinuousCDF, DiscreteCDF, Hypergeometric, Normal, StudentsT};

use super::stats::{Count, mean};

/// How often equal agents may be called different. With [`COLLAPSE_ERROR_RATE`] that makes 5%.
pub(super) const ERROR_RATE: f64 = 0.04;
/// The part of [`ERROR_RATE`] that all early looks of `--until-decided` share.
const EARLY_LOOKS_ERROR_RATE: f64 = 0.01;
pub(super) const COLLAPSE_ERROR_RATE: f64 = 0.01;
/// Scores are rounded to this many steps, which holds every share of up to six assertions exactly.
const SCORE_STEPS: f64 = 120.0;
/// Past this many steps of work, the normal approximation is as good as the exact distribution.
const MAX_EXACT_WORK: usize = 30_000_000;
const POWER: f64 = 0.8;

/// One task's values on both sides. Neither is empty.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Stratum {
    pub baseline: Vec<f64>,
    pub agent: Vec<f64>,
}

/// The mean of the tasks' differences, agent less baseline.
#[derive(Debug, Clone, Copy)]
pub(super) struct Difference {
    pub value: f64,
    pub interval: [f64; 2],
    pub is_significant: bool,
    /// How often chance alone would give so low a value.
    pub p_of_fall: f64,
    standard_error: f64,
}

/// The error rate for one look at a run that may stop after any of its `rounds`.
pub(super) fn sequential_error_rate(is_early: bool, rounds: u32) -> f64 {
    if is_early {
        EARLY_LOOKS_ERROR_RATE / f64::from(rounds.saturating_sub(1).max(1))
    } else {
        ERROR_RATE - EARLY_LOOKS_ERROR_RATE
    }
}

/// The share of the error rates for a run that has gained repetitions this often. Whoever adds them has seen the
/// result, so all later looks together get a quarter of the first's share, however many there are.
pub(super) fn extension_share(extensions: u32) -> f64 {
    let looks = f64::from(extensions);
    if extensions == 0 { 1.0 } else { 0.25 / (looks * (looks + 1.0)) }
}

fn normal_quantile(probability: f64) -> f64 {
    Normal::standard().inverse_cdf(probability.clamp(1e-12, 1.0 - 1e-12))
}

fn mean_difference(strata: &[Stratum]) -> Option<f64> {
    mean(strata.iter().filter_map(|stratum| {
        Some(mean(stratum.agent.iter().copied())? - mean(stratum.baseline.iter().copied())?)
    }))
}

fn squares(values: &[f64], centre: f64) -> f64 {
    values.iter().map(|value| (value - centre).powi(2)).sum()
}

/// For values from 0 to 1, such as passes or scores.
pub(super) fn compare(strata: &[Stratum], error_rate: f64) -> Option<Difference> {
    let value = mean_difference(strata)?;
    let tasks = strata.len() as f64;
    // One more 0 and one more 1 in each arm, spread over the tasks, keep trials that happen to agree from giving certainty.
    let variance = |values: &Vec<f64>| {
        let (count, extra) = (values.len() as f64, 1.0 / tasks);
        let centre = (values.iter().sum::<f64>() + extra) / (count + 2.0 * extra);
        let spread = (squares(values, centre) + extra * squares(&[0.0, 1.0], centre))
            / (count - 1.0 + 2.0 * extra);
        // The most that a sample of this size can vary.
        spread.min(0.25 * count / (count - 1.0).max(1.0)) / count
    };
    let standard_error = strata
        .iter()
        .map(|stratum| variance(&stratum.baseline) + variance(&stratum.agent))
        .sum::<f64>()
        .sqrt()
        / tasks;
    let critical = normal_quantile(1.0 - error_rate / 2.0);
    let above = mid_p_above(strata);
    let tail = if value > 0.0 { above } else { 1.0 - above };
    let is_significant = value.abs() > 1e-12 && tail <= error_rate / 2.0;

    // The test decides. The interval's end that is nearer to zero is moved if it would say otherwise.
    let half = critical * standard_error;
    let near = match value.abs() - half {
        near if !is_significant => near.min(0.0),
        near if near > 0.0 => near,
        _ => value.abs() * (1.0 - critical / normal_quantile(1.0 - tail)).max(1e-3),
    };
    let far = (value.abs() + half).min(1.0);
    let interval = if value >= 0.0 { [near.max(-1.0), far] } else { [-far, (-near).min(1.0)] };
    Some(Difference { value, interval, is_significant, p_of_fall: 1.0 - above, standard_error })
}

/// For amounts such as tokens: a t interval, if each arm has repeated trials to show their spread.
pub(super) fn amount_interval(strata: &[Stratum]) -> Option<(f64, Option<[f64; 2]>)> {
    let value = mean_difference(strata)?;
    let cells = || strata.iter().flat_map(|stratum| [&stratum.baseline, &stratum.agent]);
    if cells().any(|values| values.len() < 2) {
        return Some((value, None));
    }
    let parts = cells().map(|values| {
        let count = values.len() as f64;
        (squares(values, values.iter().sum::<f64>() / count) / (count - 1.0) / count, count - 1.0)
    });
    let (variance, denominator) = parts.fold((0.0, 0.0), |(sum, squared), (part, freedom)| {
        (sum + part, squared + part * part / freedom)
    });
    // Satterthwaite's degrees of freedom.
    let quantile = StudentsT::new(0.0, 1.0, variance * variance / denominator)
        .map_or(0.0, |t| t.inverse_cdf(0.975));
    let half = quantile * variance.sqrt() / strata.len() as f64;
    Some((value, Some([value - half, value + half])))
}

/// If the arms' labels were shuffled within each task: the chance of a higher total for the agent, plus half
/// that of the same total. For passes this is the exact Cochran-Mantel-Haenszel test.
fn mid_p_above(strata: &[Stratum]) -> f64 {
    let mut tasks: Vec<(Vec<usize>, usize)> = Vec::new();
    for Stratum { baseline, agent } in strata {
        let steps: Vec<usize> = agent
            .iter()
            .chain(baseline)
            .map(|value| (value.clamp(0.0, 1.0) * SCORE_STEPS).round() as usize)
            .collect();
        let least = steps.iter().copied().min().unwrap_or(0);
        if steps.iter().any(|step| *step != least) {
            tasks.push((steps.iter().map(|step| step - least).collect(), agent.len()));
        }
    }
    let unit =
        tasks.iter().flat_map(|(steps, _)| steps).fold(0, |unit, step| gcd(unit, *step)).max(1);
    tasks.iter_mut().flat_map(|(steps, _)| steps).for_each(|step| *step /= unit);
    let observed: usize = tasks.iter().flat_map(|(steps, drawn)| &steps[..*drawn]).sum();
    let range: usize = tasks.iter().flat_map(|(steps, _)| steps).sum();
    let work_of = |(steps, drawn): &(Vec<usize>, usize)| {
        steps.iter().sum::<usize>().saturating_mul(steps.len() * drawn + range)
    };
    if tasks.iter().map(work_of).fold(0, usize::saturating_add) > MAX_EXACT_WORK {
        return approximate_p_above(&tasks, observed);
    }
    let totals = tasks
        .iter()
        .fold(vec![1.0], |totals, (steps, drawn)| convolve(&totals, &sum_of_draws(steps, *drawn)));
    totals[observed] / 2.0 + totals[observed + 1..].iter().sum::<f64>()
}

fn approximate_p_above(tasks: &[(Vec<usize>, usize)], observed: usize) -> f64 {
    let (mut expected, mut variance) = (0.0, 0.0);
    for (steps, drawn) in tasks {
        let values: Vec<f64> = steps.iter().map(|step| *step as f64).collect();
        let (count, drawn) = (values.len() as f64, *drawn as f64);
        let centre = values.iter().sum::<f64>() / count;
        expected += drawn * centre;
        variance += drawn * (count - drawn) / (count * (count - 1.0)) * squares(&values, centre);
    }
    Normal::standard().sf((observed as f64 - expected) / variance.sqrt())
}

/// The distribution of the sum of `drawn` of these values, drawn without replacement.
fn sum_of_draws(values: &[usize], drawn: usize) -> Vec<f64> {
    let mut ways = vec![vec![0.0; values.iter().sum::<usize>() + 1]; drawn + 1];
    ways[0][0] = 1.0;
    for (index, value) in values.iter().enumerate() {
        for taken in (0..drawn.min(index + 1)).rev() {
            let (fewer, more) = ways.split_at_mut(taken + 1);
            more[0][*value..]
                .iter_mut()
                .zip(&fewer[taken])
                .for_each(|(sum, without)| *sum += without);
        }
    }
    let total: f64 = ways[drawn].iter().sum();
    ways[drawn].iter().map(|count| count / total).collect()
}

fn convolve(first: &[f64], second: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; first.len() + second.len() - 1];
    for (offset, chance) in second.iter().enumerate().filter(|(_, chance)| **chance > 0.0) {
        sums[offset..].iter_mut().zip(first).for_each(|(sum, other)| *sum += chance * other);
    }
    sums
}

fn gcd(first: usize, second: usize) -> usize {
    if second == 0 { first } else { gcd(second, first % second) }
}

/// How often chance alone would give such a fall from the first count to the second, by Fisher's exact test.
pub(super) fn p_of_fall((before, after): (Count, Count)) -> f64 {
    let [all, passed, drawn] =
        [before.graded + after.graded, before.passed + after.passed, after.graded].map(u64::from);
    Hypergeometric::new(all, passed, drawn).map_or(1.0, |draws| draws.cdf(after.passed.into()))
}

/// The smallest difference around 50% that tasks with these repetitions would find four times in five.
/// `None` if not even 0% to 100% would be.
pub(super) fn detectable_difference(repetitions: &[u32]) -> Option<f64> {
    let extreme = |count: &u32| Stratum {
        baseline: vec![0.0; *count as usize],
        agent: vec![1.0; *count as usize],
    };
    compare(&repetitions.iter().map(extreme).collect::<Vec<_>>(), ERROR_RATE)
        .filter(|difference| difference.is_significant)?;
    let trials: f64 = repetitions.iter().map(|count| f64::from(*count)).sum();
    // Shuffling within a task of few trials varies more than independent draws would.
    let widening = (2.0 * trials / (2.0 * trials - repetitions.len() as f64)).sqrt();
    let [critical, power] = [1.0 - ERROR_RATE / 2.0, POWER].map(normal_quantile);
    let is_found = |difference: &f64| {
        let (within, across) = (
            (1.0 - difference * difference) / 2.0,
            difference * difference / 2.0 * widening.powi(2),
        );
        difference * trials.sqrt() >= critical * (within + across).sqrt() + power * within.sqrt()
    };
    Some((1..100).map(|points| f64::from(points) / 100.0).find(is_found).unwrap_or(1.0))
}

impl Difference {
    /// How many times the trials so far it would take to find a true difference of this size four times in five.
    pub fn trials_needed(self, error_rate: f64) -> Option<f64> {
        let needed = normal_quantile(1.0 - error_rate / 2.0) + normal_quantile(POWER);
        Some((needed * self.standard_error / self.value).powi(2))
            .filter(|factor| factor.is_finite())
    }
}

#[cfg(test)]
mod tests;
