//! What a run would find and cost, before it is paid for.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use testbay_base::error::Error;
use testbay_tasks::manifest::Project;

use super::stats::mean;
use super::stratified;
use crate::index::RunIndex;
use crate::record::{RunRecord, TrialIndex};
use crate::result::{AttemptResult, Status};

const MAX_EARLIER_RUNS: usize = 10;

/// A run's size, statistical power and likely cost.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Forecast {
    pub trials: usize,
    /// The smallest difference in pass rate, around 50%, that it would find four times in five. There is none
    /// if it could find no difference at all.
    pub detectable_difference: Option<f64>,
    /// The same for the skill with the median number of trials, if there are several skills.
    pub detectable_for_one_skill: Option<f64>,
    /// In US dollars, with judging. There is none unless earlier runs show a cost for each of its agents.
    pub estimated_cost_usd: Option<f64>,
    /// The time of all its trials together, if they ran one at a time.
    pub estimated_seconds: Option<f64>,
}

/// What earlier trials used, by agent and then by task.
#[derive(Default)]
struct History(HashMap<String, HashMap<String, Vec<f64>>>);

impl History {
    fn add(&mut self, result: &AttemptResult, amount: Option<f64>) {
        let agent = result.agent.as_ref().map(ToString::to_string).unwrap_or_default();
        self.0.entry(agent).or_default().entry(result.task.clone()).or_default().extend(amount);
    }

    /// Goes by the same task if that was run, and otherwise by the agent's other tasks.
    fn total(&self, plan: &RunRecord) -> Option<f64> {
        let of_agent = |agent: &str, task: &str| {
            let tasks = self.0.get(agent)?;
            tasks
                .get(task)
                .and_then(|amounts| mean(amounts.iter().copied()))
                .or_else(|| mean(tasks.values().flatten().copied()))
        };
        let of_trial = |trial: TrialIndex| {
            let (agent, task) = (&plan.agents[trial.agent], &plan.tasks[trial.task].name);
            of_agent(agent.id.as_str(), task)
                .or_else(|| of_agent(agent.twin_of.as_ref()?.as_str(), task))
        };
        plan.trials().into_iter().map(of_trial).sum()
    }
}

impl Forecast {
    /// Goes by the project's latest runs.
    pub fn new(project: &Project, plan: &RunRecord) -> Result<Self, Error> {
        let (mut costs, mut times) = (History::default(), History::default());
        for run in RunIndex::open(project)?.all().take(MAX_EARLIER_RUNS) {
            // A run that cannot be read only makes the estimate rougher.
            let _ = run.each_result(|_, result| {
                if result.status != Status::Error {
                    let agent = result.agent_run.as_ref().map_or(0.0, |run| run.seconds);
                    let judge = result.judge_run.as_ref().map_or(0.0, |run| run.seconds);
                    let checks: f64 = result.checks.iter().map(|check| check.seconds).sum();
                    times.add(&result, Some(agent + judge + checks));
                    costs.add(&result, result.cost_usd());
                }
            });
        }
        let has_other_tasks = plan.tasks.iter().any(|task| task.trigger_query.is_none());
        let compared =
            plan.tasks.iter().filter(|task| task.trigger_query.is_none() || !has_other_tasks);
        let mut by_skill: BTreeMap<Vec<&String>, Vec<u32>> = BTreeMap::new();
        for task in compared {
            by_skill
                .entry(task.skills.keys().collect())
                .or_default()
                .push(plan.planned_repetitions(task));
        }
        let mut by_skill = Vec::from_iter(by_skill.into_values());
        by_skill.sort_by_key(|repetitions| repetitions.iter().sum::<u32>());
        let median = by_skill.get(by_skill.len() / 2).filter(|_| by_skill.len() > 1);
        Ok(Self {
            trials: plan.trial_count(),
            detectable_difference: stratified::detectable_difference(&by_skill.concat()),
            detectable_for_one_skill: median
                .and_then(|skill| stratified::detectable_difference(skill)),
            estimated_cost_usd: costs.total(plan),
            estimated_seconds: times.total(plan),
        })
    }
}
