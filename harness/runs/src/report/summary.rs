//! The figures of each cell, and of each agent.

use serde::Serialize;

use super::stats::{self, Count, mean};
use super::trials::{Trials, tally};
use crate::result::{AgentRun, MockCalls};

const MOST_KS: u32 = 10;

/// One task with one agent.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct CellSummary {
    pub task: String,
    pub agent: String,
    pub passed: u32,
    pub failed: u32,
    /// Trials that have no verdict, and are in no rate.
    pub errors: u32,
    /// None when no trial was graded.
    pub pass_rate: Option<f64>,
    /// Wilson's 95% interval.
    pub interval: Option<[f64; 2]>,
    pub score: Option<f64>,
}

/// One agent over all tasks. A mean is per graded trial, among those that reported the figure. If the run
/// has trigger cases beside other tasks, those are in the counts and the total cost, but in no rate or mean.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct AgentSummary {
    pub agent: String,
    /// Whether it is a replay, `nop` or `oracle`, and so says nothing about a model.
    pub scripted: bool,
    /// How many tasks have a graded trial.
    pub tasks: usize,
    pub passed: u32,
    pub failed: u32,
    /// Trials that have no verdict, and are in no rate.
    pub errors: u32,
    /// The mean of the tasks' pass rates.
    pub pass_rate: Option<f64>,
    /// Its 95% interval, clustered by task.
    pub interval: Option<[f64; 2]>,
    pub score: Option<f64>,
    /// For k from 1 to 10, and for the most that every task allows.
    pub pass_at: Vec<PassAt>,
    /// The agent's own time.
    pub mean_seconds: Option<f64>,
    pub mean_input_tokens: Option<f64>,
    pub mean_output_tokens: Option<f64>,
    pub mean_turns: Option<f64>,
    pub mean_tool_calls: Option<f64>,
    pub mean_cost_usd: Option<f64>,
    /// The cost of every trial's last attempt, errors included.
    pub total_cost_usd: Option<f64>,
    /// Its calls of stand-ins in all trials, if any task has one.
    pub mock_calls: Option<MockCalls>,
}

/// Unbiased estimates for `k` tries at a task, as means over the tasks.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct PassAt {
    /// The number of tries.
    pub k: u32,
    /// pass@k: the chance that at least one passes.
    pub any: f64,
    /// pass^k: the chance that all do.
    pub all: f64,
}

pub(super) fn cells(trials: &Trials) -> Vec<CellSummary> {
    let summary = |(task, agent): (usize, usize)| {
        let (cell, count) = (trials.cell(task, agent), trials.count(task, agent));
        let [passed, failed, errors] = tally(cell);
        CellSummary {
            task: trials.tasks[task].name.clone(),
            agent: trials.agents[agent].name.clone(),
            passed,
            failed,
            errors,
            pass_rate: count.map(Count::rate),
            interval: count.map(Count::interval),
            score: mean(cell.iter().filter_map(|trial| trial.score)),
        }
    };
    trials.places().filter(|(task, agent)| trials.has_cell(*task, *agent)).map(summary).collect()
}

pub(super) fn agents(trials: &Trials) -> Vec<AgentSummary> {
    (0..trials.agents.len()).map(|index| agent(trials, index)).collect()
}

fn agent(trials: &Trials, agent: usize) -> AgentSummary {
    let tasks = trials.rated_tasks();
    let counts: Vec<Count> = tasks.clone().filter_map(|task| trials.count(task, agent)).collect();
    let (estimate, [passed, failed, errors]) =
        (stats::over_tasks(&counts), tally(trials.of_agent(agent)));
    let most = counts.iter().map(|count| count.graded).min().unwrap_or(0);
    let pass_at = (1..=most).filter(|k| *k <= MOST_KS || *k == most).filter_map(|k| {
        let over_tasks =
            |chance: fn(Count, u32) -> f64| mean(counts.iter().map(|count| chance(*count, k)));
        Some(PassAt { k, any: over_tasks(Count::any_of)?, all: over_tasks(Count::all_of)? })
    });
    let graded =
        tasks.clone().flat_map(|task| trials.cell(task, agent)).filter(|trial| trial.is_scored());
    let per_trial = |figure: fn(&AgentRun) -> Option<f64>| {
        mean(graded.clone().filter_map(|trial| figure(trial.run.as_ref()?)))
    };
    let runs = trials.of_agent(agent).filter_map(|trial| trial.run.as_ref());
    AgentSummary {
        agent: trials.agents[agent].name.clone(),
        scripted: trials.agents[agent].scripted,
        tasks: counts.len(),
        passed,
        failed,
        errors,
        pass_rate: estimate.map(|(rate, _)| rate),
        interval: estimate.map(|(_, interval)| interval),
        score: trials.mean_score(agent, tasks.clone()),
        pass_at: pass_at.collect(),
        mean_seconds: per_trial(|run| Some(run.seconds)),
        mean_input_tokens: per_trial(|run| Some(run.usage.input_tokens? as f64)),
        mean_output_tokens: per_trial(|run| Some(run.usage.output_tokens? as f64)),
        mean_turns: per_trial(|run| Some(run.usage.turns? as f64)),
        mean_tool_calls: per_trial(|run| Some(run.tool_calls? as f64)),
        mean_cost_usd: per_trial(|run| run.usage.cost_usd),
        mock_calls: runs.clone().filter_map(|run| run.mock_calls).reduce(|a, b| MockCalls {
            total: a.total.saturating_add(b.total),
            unmatched: a.unmatched.saturating_add(b.unmatched),
        }),
        total_cost_usd: runs.filter_map(|run| run.usage.cost_usd).reduce(|a, b| a + b),
    }
}
