//! How often each skill fired when it should, and when it should not.

use std::collections::BTreeMap;

use serde::Serialize;

use super::stats::{self, Count};
use super::trials::Trials;

/// One skill with one agent. Trials that ended in an error are left out.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TriggerSummary {
    /// The skill.
    pub skill: String,
    /// The agent.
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
#[non_exhaustive]
pub struct TriggerRate {
    /// The trials in which it did.
    pub fired: u32,
    /// All the trials.
    pub total: u32,
    /// The mean of the queries' rates.
    pub rate: Option<f64>,
    /// Its 95% interval, clustered by query.
    pub interval: Option<[f64; 2]>,
}

/// A query on which a skill did not always do as it should.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WrongQuery {
    /// Its task.
    pub task: String,
    /// The prompt, if the task asks about nothing but the skill.
    pub query: Option<String>,
    /// Whether it calls for the skill.
    pub should_fire: bool,
    /// The trials in which the skill fired.
    pub fired: u32,
    /// All its trials.
    pub total: u32,
}

/// For each task and what it expects, how often the skill fired.
type Firings = BTreeMap<(usize, bool), Count>;

pub(super) fn all(trials: &Trials) -> Vec<TriggerSummary> {
    let mut by_skill: BTreeMap<(&str, usize), Firings> = BTreeMap::new();
    for task in 0..trials.tasks.len() {
        for agent in 0..trials.agents.len() {
            let checks = trials.cell(task, agent).iter().flat_map(|trial| &trial.checks);
            for outcome in checks.filter_map(|check| check.trigger.as_ref()) {
                let firings = by_skill.entry((&outcome.skill, agent)).or_default();
                let count = firings
                    .entry((task, outcome.should_fire))
                    .or_insert(Count { passed: 0, graded: 0 });
                count.passed += u32::from(outcome.fired);
                count.graded += 1;
            }
        }
    }
    let summary = |((skill, agent), firings): ((&str, usize), Firings)| TriggerSummary {
        skill: skill.to_owned(),
        agent: trials.agents[agent].name.clone(),
        should: rate(&firings, true),
        should_not: rate(&firings, false),
        wrong: wrong_queries(trials, &firings),
    };
    by_skill.into_iter().map(summary).collect()
}

fn rate(firings: &Firings, should_fire: bool) -> TriggerRate {
    let counts: Vec<Count> = firings
        .iter()
        .filter(|((_, expected), _)| *expected == should_fire)
        .map(|(_, count)| *count)
        .collect();
    let (rate, interval) = stats::over_tasks(&counts).unzip();
    TriggerRate {
        fired: counts.iter().map(|count| count.passed).sum(),
        total: counts.iter().map(|count| count.graded).sum(),
        rate,
        interval,
    }
}

fn wrong_queries(trials: &Trials, firings: &Firings) -> Vec<WrongQuery> {
    let queries = firings.iter().map(|(&(task, should_fire), count)| WrongQuery {
        task: trials.tasks[task].name.clone(),
        query: trials.tasks[task].trigger_query.clone(),
        should_fire,
        fired: count.passed,
        total: count.graded,
    });
    queries.filter(|query| query.fired != if query.should_fire { query.total } else { 0 }).collect()
}
