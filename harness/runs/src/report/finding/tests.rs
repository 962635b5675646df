use proptest::prelude::*;

use super::*;
use crate::report::simulation::Simulation;

/// `1` passed, `0` failed and `?` has no score.
fn side(trials: &str) -> Side {
    let scored =
        trials.chars().filter_map(|trial| Some((trial == '1', f64::from(trial.to_digit(2)?))));
    Side { scored: scored.collect(), unscored: trials.matches('?').count() }
}

fn finding<T: AsRef<str>>(tasks: &[(T, T)]) -> Finding {
    let pairs: Vec<Pair> = tasks
        .iter()
        .map(|(baseline, agent)| Pair {
            baseline: side(baseline.as_ref()),
            agent: side(agent.as_ref()),
        })
        .collect();
    Finding::new(&Vec::from_iter(&pairs), ErrorRates::of_comparison(1.0, 1, pairs.iter()))
}

#[test]
fn a_fall_is_not_excused_by_a_gain_and_too_few_trials_are_no_pass() {
    let mut tasks = vec![("11111", "11111"); 49];
    tasks.extend([("11111", "00000"), ("00000", "11111")]);
    let masked = finding(&tasks);
    assert_eq!((masked.verdict, masked.collapsed), (Verdict::Worse, vec![49]));

    for broken in [("111", "000"), ("1", "0")] {
        let few = finding(&[("1111", "1111"), ("0000", "1111"), broken]);
        assert_eq!((few.verdict, few.too_few), (Verdict::Inconclusive, vec![2]));
    }
    assert!(finding(&[("111", "000"); 3]).too_few.is_empty());
}

#[test]
fn unscored_trials_block_only_what_they_could_change() {
    for (tasks, verdict, may_hide_fall) in [
        ([("0101", "1?1?"); 4], Verdict::Blocked, false),
        ([("0000", "111?"); 4], Verdict::Better, false),
        ([("1111", "000?"); 4], Verdict::Worse, true),
        (
            [("1111", "1111"), ("1111", "1111"), ("1111", "1111"), ("1111", "111?")],
            Verdict::Inconclusive,
            false,
        ),
        (
            [("1111", "1111"), ("1111", "1111"), ("1111", "1111"), ("???", "???")],
            Verdict::Blocked,
            true,
        ),
    ] {
        let found = finding(&tasks);
        assert_eq!((found.verdict, found.may_hide_fall), (verdict, may_hide_fall), "{tasks:?}");
    }
}

proptest! {
    #![proptest_config(testbay_base::testkit::seeded(400))]

    #[test]
    fn a_verdict_stands_however_the_unscored_trials_come_out(
        tasks in prop_oneof![prop::collection::vec(("[0001?]{4}0", "[01?]11[1?]1"), 1..5), prop::collection::vec(("[01?]11[1?]1", "[01?]00[0?]0"), 1..5)],
        outcomes in prop::collection::vec(prop_oneof![Just('0'), Just('1')], 40),
    ) {
        let mut outcomes = outcomes.into_iter();
        let mut fill = |trials: &String| trials.chars().map(|trial| if trial == '?' { outcomes.next().unwrap() } else { trial }).collect::<String>();
        let filled: Vec<_> = tasks.iter().map(|(baseline, agent)| (fill(baseline), fill(agent))).collect();
        let verdict = finding(&tasks).pass_rate.verdict;
        prop_assert!(verdict == Verdict::Blocked || verdict == finding(&filled).pass_rate.verdict);
    }
}

/// Draws one trial of a case for an arm, which is the baseline or not.
type Draw<'a> = &'a dyn Fn(&mut Simulation, usize, bool) -> (bool, f64);

/// Plays `run --fail-on-regression` on skills of three cases. Gives the skills that are called worse, whether the gate
/// is missed, and the cost as a multiple of the plain run's.
fn play_gate(
    simulation: &mut Simulation,
    skills: usize,
    repetitions: usize,
    draw: Draw<'_>,
) -> (Vec<usize>, bool, f64) {
    let mut pairs = vec![Pair::default(); 3 * skills];
    let mut wanted: Vec<usize> =
        (0..pairs.len()).flat_map(|case| vec![case; repetitions]).collect();
    let (planned, mut run) = (wanted.len(), 0);
    loop {
        run += wanted.len();
        for case in wanted {
            pairs[case].baseline.scored.push(draw(simulation, case, true));
            pairs[case].agent.scored.push(draw(simulation, case, false));
        }
        let [whole, each] = ErrorRates::of_comparison(1.0, 1, pairs.iter()).split(skills);
        let findings: Vec<_> =
            pairs.chunks(3).map(|cases| Finding::new(&Vec::from_iter(cases), each)).collect();
        wanted = findings
            .iter()
            .enumerate()
            .flat_map(|(skill, found)| found.too_few.iter().map(move |case| 3 * skill + case))
            .collect();
        if wanted.is_empty() {
            let worse: Vec<usize> =
                (0..skills).filter(|skill| findings[*skill].verdict == Verdict::Worse).collect();
            let is_missed = !worse.is_empty()
                || Finding::new(&Vec::from_iter(&pairs), whole).verdict == Verdict::Worse;
            return (worse, is_missed, run as f64 / planned as f64);
        }
    }
}

type RateOfUniform = fn(f64) -> f64;

/// Each case's pass rate is near 0 or 1 as real ones are, or is 90%, or is a coin's.
const KINDS_OF_RATE: [(&str, RateOfUniform); 3] = [
    ("near 0 and 1", |uniform| 1.0 / (1.0 + ((1.0 - uniform) / uniform).powi(3))),
    ("90%", |_| 0.9),
    ("50%", |_| 0.5),
];

#[test]
fn simulated_gates_catch_a_fall_and_rarely_fail_for_nothing() {
    for (skills, (kind, rate_of)) in
        [1, 12, 50].into_iter().flat_map(|skills| KINDS_OF_RATE.map(|kind| (skills, kind)))
    {
        let mut simulation = Simulation::fewer(4 * skills as u32);
        // `changed` gives the rates of the first skill's cases. The other skills stay as they are, or all improve.
        let mut share = |changed: &[[f64; 2]]| {
            let mut cost = 0.0;
            let share = simulation.share(|simulation| {
                let rates: Vec<f64> =
                    (0..3 * skills).map(|_| rate_of(simulation.uniform())).collect();
                let others_improve = !changed.is_empty() && simulation.uniform() < 0.5;
                let draw = |simulation: &mut Simulation, case: usize, is_baseline: bool| {
                    let unchanged = if others_improve && !is_baseline { 1.0 } else { rates[case] };
                    let passed = simulation.uniform()
                        < changed
                            .get(case)
                            .map_or(unchanged, |rates| rates[usize::from(!is_baseline)]);
                    (passed, f64::from(passed))
                };
                let (worse, is_missed, spent) = play_gate(simulation, skills, 3, &draw);
                cost += spent;
                if changed.is_empty() { is_missed } else { worse.contains(&0) }
            });
            (share, cost / f64::from(simulation.experiments))
        };
        let [(skill, _), (case, _), (false_alarms, cost)] =
            [&[[0.9, 0.2]; 3][..], &[[1.0, 0.0]], &[]].map(&mut share);
        println!(
            "{skills} skills, rates {kind}: skill caught {skill:.3}, case caught {case:.3}, false alarms {false_alarms:.3}, cost {cost:.2}"
        );
        assert!(
            skill.min(case) >= 0.9 - simulation.margin(0.9)
                && false_alarms <= 0.05 + simulation.margin(0.05)
                && cost <= 1.5
        );
    }
}

/// `TESTBAY_SCORE_PAIRS` names a JSON file: for each skill a list of cases, each with its scores from 0 to 1 `with` and
/// `without` the skill. Trials are drawn from those, and one passes from a score of 0.8.
#[test]
#[ignore = "needs a file of real scores"]
fn simulated_gates_on_real_scores() {
    let text = std::fs::read_to_string(std::env::var("TESTBAY_SCORE_PAIRS").unwrap()).unwrap();
    let skills: Vec<Vec<std::collections::HashMap<String, Vec<f64>>>> =
        serde_json::from_str(&text).unwrap();
    let mut simulation = Simulation::fewer(4);
    for loses_skill in [false, true] {
        let mut cost = 0.0;
        let share = simulation.share(|simulation| {
            let lost = loses_skill.then(|| (simulation.uniform() * skills.len() as f64) as usize);
            let draw = |simulation: &mut Simulation, case: usize, is_baseline: bool| {
                let scores = &skills[case / 3][case % 3]
                    [if lost == Some(case / 3) && !is_baseline { "without" } else { "with" }];
                let score =
                    scores[(simulation.uniform() * scores.len() as f64) as usize % scores.len()];
                (score >= 0.8, score)
            };
            let (worse, is_missed, spent) = play_gate(simulation, skills.len(), 3, &draw);
            cost += spent;
            lost.map_or(is_missed, |lost| worse.contains(&lost))
        });
        println!(
            "{} skills, one removed {loses_skill}: missed {share:.3}, cost {:.2}",
            skills.len(),
            cost / f64::from(simulation.experiments)
        );
        assert!(loses_skill || share <= 0.05 + simulation.margin(0.05));
    }
}
