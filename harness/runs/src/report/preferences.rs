//! Which arm's work a person or the judge preferred, for each skill. docs/statistics.md gives the method.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use statrs::distribution::{Beta, ContinuousCDF};

use super::matchup::{Matchup, Subject};
use super::trials::{Trial, Trials};
use super::{Verdict, stratified};
use crate::journal::Cause;
use crate::reviews::{Outcome, Reviewer, WorkId};

/// The same repetition of one task in two arms.
#[derive(Debug, Clone)]
pub struct WorkPair {
    pub task: String,
    pub agent: String,
    pub baseline: String,
    /// The baseline's, and the agent's.
    pub work: [WorkId; 2],
    pub attempts: [PathBuf; 2],
    skills: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PreferenceSummary {
    /// Null for tasks that have no skill.
    pub skill: Option<String>,
    pub agent: String,
    pub baseline: String,
    pub by: Reviewer,
    #[serde(flatten)]
    pub tally: Tally,
    /// The agent's share of wins less its share of losses, from -1 to 1. Every case weighs the same.
    pub difference: f64,
    pub interval: [f64; 2],
    pub verdict: Verdict,
    pub cases: BTreeMap<String, Tally>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub wins: u32,
    pub losses: u32,
    pub ties: u32,
}

impl Tally {
    fn add(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Win => &mut self.wins,
            Outcome::Loss => &mut self.losses,
            Outcome::Tie => &mut self.ties,
        } += 1;
    }
}

pub(super) fn pairs(trials: &Trials, matchups: &[Matchup<'_>]) -> Vec<WorkPair> {
    // Work that was cut off, or that lacked something, would lose through no fault of its arm's.
    let is_finished = |trial: &&Trial| {
        matches!(trial.cause, None | Some(Cause::Ungraded | Cause::Unseen | Cause::Judge))
    };
    let mut pairs = Vec::new();
    for matchup in matchups.iter().filter(|matchup| matchup.baseline_run.is_none()) {
        let Some(baseline) = trials.agent(&matchup.baseline) else { continue };
        for (index, task) in
            trials.tasks.iter().enumerate().filter(|(_, task)| task.trigger_query.is_none())
        {
            let skill =
                |subject| if let Subject::Skill(name) = subject { Some(name) } else { None };
            let skills =
                Vec::from_iter(matchup.subjects(trials, index).into_iter().filter_map(skill));
            let others: BTreeMap<_, _> = trials
                .all_of(index, baseline)
                .iter()
                .filter(is_finished)
                .map(|trial| (trial.repetition, trial))
                .collect();
            for own in trials.all_of(index, matchup.agent).iter().filter(is_finished) {
                pairs.extend(others.get(&own.repetition).map(|other| WorkPair {
                    task: task.name.clone(),
                    agent: trials.agents[matchup.agent].name.clone(),
                    baseline: matchup.baseline.clone(),
                    work: [other.work.clone(), own.work.clone()],
                    attempts: [other.root.clone(), own.root.clone()],
                    skills: skills.clone(),
                }));
            }
        }
    }
    pairs
}

/// Worst first.
pub(super) fn summaries(trials: &Trials, pairs: &[WorkPair]) -> Vec<PreferenceSummary> {
    let mut groups: BTreeMap<_, (Tally, BTreeMap<String, Tally>)> = BTreeMap::new();
    for (pair, by) in
        pairs.iter().flat_map(|pair| [(pair, Reviewer::Person), (pair, Reviewer::Judge)])
    {
        let Some(preference) = trials.reviews.preference(by, &pair.work) else { continue };
        for skill in pair.skills.iter().map(Some).chain(pair.skills.is_empty().then_some(None)) {
            let (all, cases) = groups.entry((skill, &pair.agent, &pair.baseline, by)).or_default();
            all.add(preference.outcome);
            cases.entry(pair.task.clone()).or_default().add(preference.outcome);
        }
    }
    let mut rows = Vec::new();
    for (&(skill, agent, baseline, by), (tally, cases)) in &groups {
        let tests = groups.keys().filter(|key| key.3 == by).count();
        let error_rate = trials.look_share() * stratified::ERROR_RATE / tests as f64;
        let (difference, interval) = estimate(&Vec::from_iter(cases.values().copied()), error_rate);
        rows.push(PreferenceSummary {
            skill: skill.cloned(),
            agent: agent.clone(),
            baseline: baseline.clone(),
            by,
            tally: *tally,
            difference,
            interval,
            verdict: Verdict::of_interval(interval),
            cases: cases.clone(),
        });
    }
    rows.sort_by(|a, b| a.verdict.cmp(&b.verdict).then(a.difference.total_cmp(&b.difference)));
    rows
}

/// The share of pairs that were not ties, times how far those lean one way. Zero is outside the interval exactly when a
/// sign test says so.
fn estimate(cases: &[Tally], error_rate: f64) -> (f64, [f64; 2]) {
    let sum = |count: fn(&Tally) -> u32, power| -> f64 {
        let weight = |case: &Tally| {
            1.0 / (cases.len() as f64 * f64::from(case.wins + case.losses + case.ties))
        };
        cases.iter().map(|case| f64::from(count(case)) * weight(case).powi(power)).sum()
    };
    let (wins, decided) = (sum(|case| case.wins, 1), sum(|case| case.wins + case.losses, 1));
    // Pairs of unequal weight are worth fewer of equal weight.
    let [least, most] = clopper_pearson(
        decided,
        1.0 / sum(|case| case.wins + case.losses + case.ties, 2),
        error_rate,
    );
    if decided == 0.0 {
        return (0.0, [-most, most]);
    }
    let worth = decided * decided / sum(|case| case.wins + case.losses, 2);
    let [low, high] =
        clopper_pearson(wins / decided, worth, error_rate).map(|share| 2.0 * share - 1.0);
    (2.0 * wins - decided, [(low * least).min(low * most), (high * least).max(high * most)])
}

fn clopper_pearson(share: f64, count: f64, error_rate: f64) -> [f64; 2] {
    let least = |hits: f64| {
        Beta::new(hits, count - hits + 1.0)
            .ok()
            .filter(|_| hits > 1e-9)
            .map_or(0.0, |beta| beta.inverse_cdf(error_rate / 2.0))
    };
    [least(share * count), 1.0 - least((1.0 - share) * count)]
}

#[test]
fn a_preference_is_a_sign_test_in_which_every_case_weighs_the_same() {
    let sign = |cases: &[(u32, u32, u32)]| {
        let cases =
            Vec::from_iter(cases.iter().map(|&(wins, losses, ties)| Tally { wins, losses, ties }));
        let (difference, [low, high]) = estimate(&cases, 0.05);
        assert!(low <= difference + 1e-9 && difference <= high + 1e-9, "{cases:?}");
        i8::from(low > 0.0) - i8::from(high < 0.0)
    };
    // The two-sided p values are 0.0625, 0.031, 0.039 and 0.070.
    assert_eq!(
        [(5, 0, 9), (6, 0, 9), (1, 8, 0), (1, 7, 0), (0, 0, 30)].map(|case| sign(&[case])),
        [0, 1, -1, 0, 0]
    );
    assert_eq!(sign(&[(3, 0, 0), (3, 0, 0)]), 1);
    assert_eq!(sign(&[(40, 0, 0), (0, 2, 0)]), 0);
}
