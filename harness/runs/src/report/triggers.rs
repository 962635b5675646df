//! How often each skill fired when it should, and when it should not.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::stats::{self, Count};
use super::trials::{Trials, skill_name, tally};

/// One skill with one agent. Trials that ended in an error are left out.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TriggerSummary {
    pub skill: String,
    pub agent: String,
    /// The trials that call for the skill.
    pub should: TriggerRate,
    /// The trials that do not.
    pub should_not: TriggerRate,
    /// The queries that went wrong at least once.
    pub wrong: Vec<WrongQuery>,
}

/// How often a skill fired.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TriggerRate {
    pub fired: u32,
    pub total: u32,
    /// The mean of the queries' rates.
    pub rate: Option<f64>,
    /// Its 95% interval, clustered by query.
    pub interval: Option<[f64; 2]>,
    /// The trials of these queries that ended in an error.
    pub unscored: u32,
    /// The mean rate at which the skill did as it should, with the unscored trials counted against it.
    #[serde(skip)]
    pub(super) surely_right: Option<f64>,
}

/// A query on which a skill did not always do as it should.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct WrongQuery {
    pub task: String,
    /// The prompt, if the task asks about nothing but the skill.
    pub query: Option<String>,
    pub should_fire: bool,
    pub fired: u32,
    pub total: u32,
    /// The other skills that were used in the trials that missed it.
    pub instead: BTreeSet<String>,
}

/// For each task and what it expects, how often the skill fired.
type Firings = BTreeMap<(usize, bool), Count>;

pub(super) fn all(trials: &Trials) -> Vec<TriggerSummary> {
    let mut by_skill: BTreeMap<(&str, usize), Firings> = BTreeMap::new();
    for (task, agent) in trials.places() {
        let checks = trials.cell(task, agent).iter().flat_map(|trial| &trial.checks);
        for outcome in checks.filter_map(|check| check.trigger.as_ref()) {
            let skill = trials.tasks[task].label(&outcome.skill);
            let firings = by_skill.entry((skill, agent)).or_default();
            let count = firings
                .entry((task, outcome.should_fire))
                .or_insert(Count { passed: 0, graded: 0 });
            count.passed += u32::from(outcome.fired);
            count.graded += 1;
        }
    }
    let summary = |((skill, agent), firings): ((&str, usize), Firings)| TriggerSummary {
        skill: skill.to_owned(),
        agent: trials.agents[agent].name.clone(),
        should: rate(trials, agent, &firings, true),
        should_not: rate(trials, agent, &firings, false),
        wrong: wrong_queries(trials, (skill, agent), &firings),
    };
    by_skill.into_iter().map(summary).collect()
}

fn rate(trials: &Trials, agent: usize, firings: &Firings, should_fire: bool) -> TriggerRate {
    let queries = || firings.iter().filter(|((_, expected), _)| *expected == should_fire);
    let counts: Vec<Count> = queries().map(|(_, count)| *count).collect();
    let errors = |task: usize| tally(trials.cell(task, agent))[2];
    let surely_right = |((task, _), count): (&(usize, bool), &Count)| {
        let right = if should_fire { count.passed } else { count.graded - count.passed };
        f64::from(right) / f64::from(count.graded + errors(*task))
    };
    let (rate, interval) = stats::over_tasks(&counts).unzip();
    TriggerRate {
        fired: counts.iter().map(|count| count.passed).sum(),
        total: counts.iter().map(|count| count.graded).sum(),
        rate,
        interval,
        unscored: queries().map(|((task, _), _)| errors(*task)).sum(),
        surely_right: stats::mean(queries().map(surely_right)),
    }
}

fn wrong_queries(
    trials: &Trials,
    (skill, agent): (&str, usize),
    firings: &Firings,
) -> Vec<WrongQuery> {
    let instead = |task| {
        let runs = trials.cell(task, agent).iter().filter_map(|trial| trial.run.as_ref());
        let missed = runs
            .filter(|run| !run.skills.iter().any(|own| own.used && own.name == skill_name(skill)));
        missed
            .flat_map(|run| &run.skills)
            .filter(|other| other.used)
            .map(|other| other.name.clone())
            .collect()
    };
    let queries = firings.iter().map(|(&(task, should_fire), count)| WrongQuery {
        task: trials.tasks[task].name.clone(),
        query: trials.tasks[task].trigger_query.clone(),
        should_fire,
        fired: count.passed,
        total: count.graded,
        instead: if should_fire { instead(task) } else { BTreeSet::new() },
    });
    queries.filter(|query| query.fired != if query.should_fire { query.total } else { 0 }).collect()
}
