//! Rates and differences, with 95% intervals that hold for few tasks. docs/statistics.md gives the reasons.

use statrs::distribution::{ContinuousCDF, StudentsT};

const Z: f64 = 1.959_963_984_540_054;

/// One cell's graded trials. There is at least one.
#[derive(Debug, Clone, Copy)]
pub(super) struct Count {
    pub passed: u32,
    pub graded: u32,
}

/// A value, and its interval.
pub(super) type Estimate = (f64, [f64; 2]);

impl Count {
    pub fn rate(self) -> f64 {
        f64::from(self.passed) / f64::from(self.graded)
    }

    pub fn interval(self) -> [f64; 2] {
        wilson(self.rate(), self.graded.into())
    }

    /// The variance of the rate after one more pass and one more failure, which is never zero.
    fn least_variance(self) -> f64 {
        let trials = f64::from(self.graded) + 2.0;
        let rate = (f64::from(self.passed) + 1.0) / trials;
        rate * (1.0 - rate) / trials
    }

    /// The chance that `k` trials, drawn from these without replacement, all lie among `some` of them.
    fn all_among(self, some: u32, k: u32) -> f64 {
        (0..k)
            .map(|drawn| f64::from(some.saturating_sub(drawn)) / f64::from(self.graded - drawn))
            .product()
    }

    /// The unbiased estimate that one of `k` trials passes. `k` is at most the number graded.
    pub fn any_of(self, k: u32) -> f64 {
        1.0 - self.all_among(self.graded - self.passed, k)
    }

    /// The unbiased estimate that all of `k` trials pass.
    pub fn all_of(self, k: u32) -> f64 {
        self.all_among(self.passed, k)
    }
}

fn wilson(rate: f64, trials: f64) -> [f64; 2] {
    let shrink = 1.0 + Z * Z / trials;
    let centre = (rate + Z * Z / (2.0 * trials)) / shrink;
    let half = Z * (rate * (1.0 - rate) / trials + Z * Z / (4.0 * trials * trials)).sqrt() / shrink;
    // Rounding must not leave the rate outside its own interval.
    [(centre - half).clamp(0.0, rate), (centre + half).clamp(rate, 1.0)]
}

pub(super) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) =
        values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// The sample variance, and Student's quantile for its degrees of freedom. It needs at least two values.
fn spread(values: &[f64], mean: f64, error_rate: f64) -> Option<(f64, f64)> {
    let freedom = values.len() as f64 - 1.0;
    let quantile = StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(1.0 - error_rate / 2.0);
    Some((values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / freedom, quantile))
}

/// The mean of the tasks' rates. Its interval is Wilson's, for as many independent trials as these
/// clustered ones are worth: at least one for each task, and at most all of them.
pub(super) fn over_tasks(cells: &[Count]) -> Option<Estimate> {
    let rates: Vec<f64> = cells.iter().map(|cell| cell.rate()).collect();
    let (rate, tasks) = (mean(rates.iter().copied())?, cells.len() as f64);
    let Some((variance, t)) = spread(&rates, rate, 0.05) else {
        return Some((rate, cells[0].interval()));
    };
    // What the trials would be worth if tasks did not differ. A short cell weighs as much as a long one.
    let most = tasks * tasks / cells.iter().map(|cell| 1.0 / f64::from(cell.graded)).sum::<f64>();
    let worth = if rate > 0.0 && rate < 1.0 {
        (rate * (1.0 - rate) * tasks / variance).min(most)
    } else {
        tasks
    };
    Some((rate, wilson(rate, (worth * (Z / t).powi(2)).max(tasks))))
}

/// The mean of the tasks' differences, second less first, with a paired t interval. Its variance is at
/// least that of the trials themselves, so tasks that happen to agree do not give certainty.
pub(super) fn paired(pairs: &[(Count, Count)], error_rate: f64) -> Option<Estimate> {
    let differences: Vec<f64> =
        pairs.iter().map(|(first, second)| second.rate() - first.rate()).collect();
    let difference = mean(differences.iter().copied())?;
    let floor =
        mean(pairs.iter().map(|(first, second)| first.least_variance() + second.least_variance()))?;
    // One task says nothing about how tasks differ.
    let half = spread(&differences, difference, error_rate)
        .map_or(2.0, |(variance, t)| t * (variance.max(floor) / pairs.len() as f64).sqrt());
    Some((difference, [(difference - half).max(-1.0), (difference + half).min(1.0)]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::report::simulation::Simulation;

    fn counts(passed: &[u32], graded: u32) -> Vec<Count> {
        passed.iter().map(|passed| Count { passed: *passed, graded }).collect()
    }

    #[track_caller]
    fn assert_near(found: &[f64], expected: &[f64]) {
        assert!(
            found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6),
            "{found:?} is not {expected:?}"
        );
    }

    /// The figures are statsmodels' `proportion_confint`, and scipy's `ttest_rel` and `hypergeom`.
    #[test]
    fn the_figures_are_those_of_scipy_and_statsmodels() {
        let cell = Count { passed: 3, graded: 10 };
        assert_near(&cell.interval(), &[0.1077913, 0.6032219]);
        assert_near(&Count { passed: 0, graded: 3 }.interval(), &[0.0000000, 0.5614970]);
        assert_near(&[cell.any_of(4), cell.all_of(2)], &[0.8333333, 0.0666667]);
        let (first, second) = (counts(&[1, 5, 0, 9, 4, 2], 10), counts(&[8, 5, 9, 10, 3, 7], 10));
        assert_near(
            &paired(&first.iter().copied().zip(second).collect::<Vec<_>>(), 0.05).unwrap().1,
            &[-0.0788585, 0.7788585],
        );
        assert_near(&over_tasks(&first).unwrap().1, &[0.1179007, 0.6844684]);
    }

    /// Each experiment draws new tasks, as the intervals are about the tasks that these stand for.
    #[test]
    fn intervals_cover_and_equal_agents_are_rarely_told_apart() {
        const EXPERIMENTS: u32 = 2000;
        let mut simulation = Simulation::new();
        let mut uniform = || simulation.uniform();
        // A uniform draw raised to `skew`, times `range`, plus `least`: spread out, mostly hard, or alike.
        for (least, range, skew) in [(0.0, 1.0, 1.0), (0.0, 1.0, 4.0), (0.45, 0.1, 1.0)] {
            let truth = least + range / (skew + 1.0);
            for (tasks, graded) in [(5, 1), (5, 3), (5, 10), (20, 3), (50, 5)] {
                let mut hits = [0; 3];
                for _ in 0..EXPERIMENTS {
                    let mut arms = [const { Vec::new() }; 3];
                    for _ in 0..tasks {
                        let chance = least + range * uniform().powf(skew);
                        for (arm, chance) in
                            arms.iter_mut().zip([chance, chance, chance + 0.4 * (1.0 - chance)])
                        {
                            arm.push(Count {
                                passed: (0..graded).filter(|_| uniform() < chance).count() as u32,
                                graded,
                            });
                        }
                    }
                    let against = |arm: usize| {
                        let pairs = arms[0].iter().copied().zip(arms[arm].iter().copied());
                        paired(&Vec::from_iter(pairs), 0.05)
                    };
                    let cases = [
                        (over_tasks(&arms[0]), truth),
                        (against(1), 0.0),
                        (against(2), 0.4 * (1.0 - truth)),
                    ];
                    for (hit, (estimate, truth)) in hits.iter_mut().zip(cases) {
                        let [low, high] = estimate.unwrap().1;
                        *hit += u32::from((low..=high).contains(&truth));
                    }
                }
                let [rate, equal, helped] = hits.map(|hit| f64::from(hit) / f64::from(EXPERIMENTS));
                println!(
                    "{tasks} tasks x {graded}, mean {truth:.2}: rate {rate}, equal {equal}, helped {helped}"
                );
                assert!(rate > 0.925 && equal > 0.94 && helped > 0.93);
                assert!(
                    tasks < 50 || rate.max(helped) < 0.98,
                    "with many tasks they must not be needlessly wide"
                );
            }
        }
    }

    proptest! {
        #![proptest_config(testbay_base::testkit::seeded(300))]

        #[test]
        fn an_interval_holds_its_value_and_has_width(cells in prop::collection::vec((1..30_u32, 0..4_u32, 0..4_u32), 1..8)) {
            let count = |graded: u32, thirds: u32| Count { passed: graded * thirds / 3, graded };
            let pairs: Vec<_> = cells.iter().map(|(graded, a, b)| (count(*graded, *a), count(*graded, *b))).collect();
            let firsts: Vec<_> = pairs.iter().map(|pair| pair.0).collect();
            for (value, [low, high]) in [paired(&pairs, 0.05).unwrap(), over_tasks(&firsts).unwrap()] {
                prop_assert!(low <= value && value <= high && high - low > 0.01);
            }
        }
    }
}
