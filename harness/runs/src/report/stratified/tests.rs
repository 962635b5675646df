use proptest::prelude::*;

use super::*;
use crate::report::simulation::Simulation;

fn stratum((before, after): (Count, Count)) -> Stratum {
    let values =
        |count: Count| (0..count.graded).map(|trial| f64::from(trial < count.passed)).collect();
    Stratum { baseline: values(before), agent: values(after) }
}

fn pair([before, of, after, out_of]: [u32; 4]) -> (Count, Count) {
    (Count { passed: before, graded: of }, Count { passed: after, graded: out_of })
}

/// The figures are those of R's `mantelhaen.test(exact = TRUE)`, as the mean of one tail and the other's
/// complement, of `mantelhaen.test(correct = FALSE)`, and of `t.test`.
#[test]
fn the_figures_are_those_of_r() {
    let strata = [[4, 10, 8, 10], [2, 7, 5, 9], [5, 10, 6, 8]].map(pair).map(stratum);
    assert!((mid_p_above(&strata) - 0.01325775828).abs() < 1e-7, "{}", mid_p_above(&strata));
    let steps = |stratum: &Stratum| {
        (
            stratum.agent.iter().chain(&stratum.baseline).map(|value| *value as usize).collect(),
            stratum.agent.len(),
        )
    };
    assert!(
        (2.0 * approximate_p_above(&strata.each_ref().map(steps), 19) - 0.02391820059).abs() < 1e-7
    );
    let amounts = Stratum { baseline: vec![10.0, 14.0, 9.0], agent: vec![20.0, 31.0, 18.0, 25.0] };
    let [low, high] = amount_interval(&[amounts]).unwrap().1.unwrap();
    assert!((low - 3.705689358).abs() < 1e-5 && (high - 21.29431064).abs() < 1e-5, "{low} {high}");
}

#[test]
fn few_repetitions_of_many_tasks_have_their_whole_sample_variance() {
    let strata = vec![stratum(pair([1, 3, 2, 3])); 200];
    let expected = (2.0 * (1.0 / 3.0) / 3.0 / 200.0_f64).sqrt();
    assert!((compare(&strata, ERROR_RATE).unwrap().standard_error - expected).abs() < 1e-4);
}

impl Simulation {
    /// The rounds that `--until-decided` takes at 4 tasks and at most 10 rounds, and whether it found a difference.
    fn until_decided(&mut self, before: f64, after: f64) -> (u32, bool) {
        let mut strata = vec![Stratum { baseline: Vec::new(), agent: Vec::new() }; 4];
        for round in 1..=10 {
            for stratum in &mut strata {
                stratum.baseline.push(f64::from(self.uniform() < before));
                stratum.agent.push(f64::from(self.uniform() < after));
            }
            if compare(&strata, sequential_error_rate(round < 10, 10)).unwrap().is_significant {
                return (round, true);
            }
        }
        (10, false)
    }
}

#[test]
fn simulated_equal_agents_are_rarely_called_different() {
    let mut simulation = Simulation::new();
    for (tasks, trials) in [(1, 3), (1, 10), (2, 5), (4, 3), (4, 10), (10, 3), (20, 1), (50, 5)] {
        for (spread, errors) in [(0.0, 0.0), (1.0, 0.0), (0.6, 0.5)] {
            let share = simulation.share(|simulation| {
                let mut task = |_| {
                    let chance = 0.5 + spread * (simulation.uniform() - 0.5);
                    (
                        simulation.count(chance, trials, 0.0),
                        simulation.count(chance, trials, errors),
                    )
                };
                let pairs: Vec<_> = (0..tasks).map(&mut task).collect();
                compare(&pairs.iter().copied().map(stratum).collect::<Vec<_>>(), ERROR_RATE)
                    .unwrap()
                    .is_significant
                    || pairs
                        .iter()
                        .any(|pair| p_of_fall(*pair) <= COLLAPSE_ERROR_RATE / f64::from(tasks))
            });
            println!(
                "{tasks} x {trials}, spread {spread}, errors {errors}: called different or collapsed {share}"
            );
            assert!(share <= 0.05 + simulation.margin(0.05));
        }
    }
}

#[test]
fn simulated_equal_scores_are_rarely_called_different_though_assertions_go_together() {
    let mut simulation = Simulation::new();
    let share = simulation.share(|simulation| {
        let mut scores = || {
            let score = |_| {
                let chance = simulation.uniform();
                simulation.count(chance, 4, 0.0).rate()
            };
            (0..3).map(score).collect()
        };
        let strata: Vec<_> =
            (0..4).map(|_| Stratum { baseline: scores(), agent: scores() }).collect();
        compare(&strata, ERROR_RATE).unwrap().is_significant
    });
    println!("4 x 3, scores: called different {share}");
    assert!(share <= 0.05 + simulation.margin(0.05));
}

#[test]
fn simulated_gains_are_found_as_often_as_promised() {
    let mut simulation = Simulation::new();
    let around_half = |tasks, trials| {
        let difference = detectable_difference(&vec![trials; tasks]).unwrap();
        (tasks, trials, 0.5 - difference / 2.0, 0.5 + difference / 2.0)
    };
    for (tasks, trials, before, after) in
        [(4, 10, 0.5, 0.8), around_half(4, 3), around_half(4, 10), around_half(20, 3)]
    {
        let mut covered = 0;
        let found = simulation.share(|simulation| {
            let strata: Vec<_> = (0..tasks)
                .map(|_| {
                    stratum((
                        simulation.count(before, trials, 0.0),
                        simulation.count(after, trials, 0.0),
                    ))
                })
                .collect();
            let difference = compare(&strata, ERROR_RATE).unwrap();
            covered += u32::from(
                (difference.interval[0]..=difference.interval[1]).contains(&(after - before)),
            );
            difference.is_significant && difference.value > 0.0
        });
        let covered = f64::from(covered) / f64::from(simulation.experiments);
        println!("{tasks} x {trials}, {before:.2} to {after:.2}: found {found}, covered {covered}");
        assert!(
            found >= 0.75 - simulation.margin(0.75) && covered >= 0.95 - simulation.margin(0.95)
        );
    }
}

#[test]
fn simulated_early_stopping_saves_half_and_stays_valid() {
    let (mut simulation, mut rounds) = (Simulation::new(), 0);
    let found = simulation.share(|simulation| {
        let (taken, is_found) = simulation.until_decided(0.15, 0.9);
        rounds += taken;
        is_found
    });
    let rounds = f64::from(rounds) / f64::from(simulation.experiments);
    let wrong = simulation.share(|simulation| simulation.until_decided(0.5, 0.5).1);
    println!(
        "until decided: 0.15 to 0.90 found {found} in {rounds} rounds; equal agents called different {wrong}"
    );
    assert!(found > 0.99 && rounds <= 5.0 && wrong <= 0.05 + simulation.margin(0.05));
}

#[test]
fn simulated_users_who_add_repetitions_until_they_get_an_answer_rarely_get_a_wrong_one() {
    let mut simulation = Simulation::new();
    let wrong = simulation.share(|simulation| {
        let mut strata = vec![Stratum { baseline: Vec::new(), agent: Vec::new() }; 4];
        (0..10).any(|extensions| {
            for stratum in &mut strata {
                for arm in [&mut stratum.baseline, &mut stratum.agent] {
                    arm.extend([0; 3].map(|_| f64::from(simulation.uniform() < 0.5)));
                }
            }
            compare(&strata, ERROR_RATE * extension_share(extensions)).unwrap().is_significant
        })
    });
    println!("4 tasks, ten looks: equal agents called different {wrong}");
    assert!(wrong <= 0.05 + simulation.margin(0.05));
}

proptest! {
    #![proptest_config(testbay_base::testkit::seeded(200))]

    #[test]
    fn the_interval_holds_its_value_and_agrees_with_the_verdict(cells in prop::collection::vec([prop::collection::vec(0..=3_u8, 1..6), prop::collection::vec(0..=3_u8, 1..6)], 1..6)) {
        let thirds = |values: &Vec<u8>| values.iter().map(|value| f64::from(*value) / 3.0).collect();
        let strata: Vec<_> = cells.iter().map(|[baseline, agent]| Stratum { baseline: thirds(baseline), agent: thirds(agent) }).collect();
        let Difference { value, interval: [low, high], is_significant, .. } = compare(&strata, ERROR_RATE).unwrap();
        prop_assert!(low <= value && value <= high && low < high);
        prop_assert_eq!(is_significant, low > 0.0 || high < 0.0);
    }
}
