//! What a run would find and cost, before it is paid for.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use testbay_base::error::Error;
use testbay_tasks::manifest::{Id, Project};

use super::stats::mean;
use super::stratified;
use crate::result::{AttemptResult, Status};
use crate::stored::StoredRun;

const MAX_EARLIER_RUNS: usize = 10;

/// One task with one agent, in a run that has not started.
#[derive(Debug, Clone)]
pub struct PlannedCell {
    pub task: String,
    pub agent: Id,
    pub twin_of: Option<Id>,
    pub repetitions: u32,
    pub is_trigger: bool,
}

/// The size, the reach and the likely price of a run.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Forecast {
    /// How many trials it has.
    pub trials: usize,
    /// The smallest difference in pass rate, around 50%, that it would find four times in five. There is none
    /// if it could find no difference at all.
    pub detectable_difference: Option<f64>,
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
    fn total(&self, cells: &[PlannedCell]) -> Option<f64> {
        let of_agent = |agent: &str, task: &str| {
            let tasks = self.0.get(agent)?;
            tasks
                .get(task)
                .and_then(|amounts| mean(amounts.iter().copied()))
                .or_else(|| mean(tasks.values().flatten().copied()))
        };
        let of_cell = |cell: &PlannedCell| {
            let each = of_agent(cell.agent.as_str(), &cell.task)
                .or_else(|| of_agent(cell.twin_of.as_ref()?.as_str(), &cell.task))?;
            Some(each * f64::from(cell.repetitions))
        };
        cells.iter().map(of_cell).sum()
    }
}

impl Forecast {
    /// Goes by the project's latest runs.
    pub fn new(project: &Project, cells: &[PlannedCell]) -> Result<Self, Error> {
        let (mut costs, mut times) = (History::default(), History::default());
        for run in StoredRun::all(project)?.take(MAX_EARLIER_RUNS) {
            // A run that cannot be read only makes the estimate rougher.
            let _ = run.each_result(|_, result| {
                if result.status != Status::Error {
                    let agent = result.agent_run.as_ref().map_or(0.0, |run| run.seconds);
                    let judge = result.judge_run.as_ref().map_or(0.0, |run| run.seconds);
                    times.add(
                        &result,
                        Some(
                            agent
                                + judge
                                + result.checks.iter().map(|check| check.seconds).sum::<f64>(),
                        ),
                    );
                    costs.add(&result, result.cost_usd());
                }
            });
        }
        let has_other_tasks = cells.iter().any(|cell| !cell.is_trigger);
        let compared: BTreeMap<&str, u32> = cells
            .iter()
            .filter(|cell| !(cell.is_trigger && has_other_tasks))
            .map(|cell| (cell.task.as_str(), cell.repetitions))
            .collect();
        Ok(Self {
            trials: cells.iter().map(|cell| cell.repetitions as usize).sum(),
            detectable_difference: stratified::detectable_difference(
                &compared.into_values().collect::<Vec<_>>(),
            ),
            estimated_cost_usd: costs.total(cells).filter(|_| !cells.is_empty()),
            estimated_seconds: times.total(cells).filter(|_| !cells.is_empty()),
        })
    }
}
