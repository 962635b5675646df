//! What the judge and the simulations used, and how often the judge's votes were split.

use std::collections::BTreeSet;

use serde::Serialize;

use super::trials::Trials;
use crate::journal::Usage;
use crate::result::{AgentRun, JudgeRun};

/// The judge's work on every trial's last attempt. None of it is in an agent's figures.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct JudgeSummary {
    /// `command`, `openai`, `anthropic`, or a preset's name.
    pub name: Option<String>,
    pub model: Option<String>,
    pub models: BTreeSet<String>,
    /// How often it was asked, counting votes and retries.
    pub calls: u64,
    /// Tokens read, where it reported them.
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    /// How many verdicts it gave: one for each assertion of each trial.
    pub verdicts: usize,
    /// How many of those were not unanimous.
    pub split_verdicts: usize,
}

pub(super) fn summary(trials: &Trials) -> Option<JudgeSummary> {
    let runs = || trials.judge_runs();
    let votes =
        || trials.iter().flat_map(|(.., trial)| &trial.checks).filter_map(|check| check.votes);
    let usage = runs().map(|run| run.usage).reduce(Usage::plus)?;
    let judge = trials.latest_judge();
    Some(JudgeSummary {
        name: judge.map(|judge| judge.name.clone()),
        model: judge.and_then(|judge| judge.model.clone()),
        models: runs().flat_map(|run| run.answered.models.clone()).collect(),
        calls: runs().map(|run| u64::from(run.calls)).sum(),
        input_tokens: usage.input_tokens,
        output_tokens: usage.output_tokens,
        cost_usd: usage.cost_usd,
        verdicts: votes().count(),
        split_verdicts: votes().filter(|votes| votes.passed > 0 && votes.failed > 0).count(),
    })
}

/// What a model that played a part used, in every trial's last attempt. None of it is in an agent's figures.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SimulationSummary {
    /// `user` or `tools`.
    pub role: &'static str,
    pub models: BTreeSet<String>,
    pub calls: u64,
    pub cost_usd: Option<f64>,
}

pub(super) fn simulations(trials: &Trials) -> Vec<SimulationSummary> {
    let summary = |role, pick: fn(&AgentRun) -> Option<&JudgeRun>| {
        let runs = || trials.agent_runs().filter_map(pick);
        runs().next().map(|_| SimulationSummary {
            role,
            models: runs().flat_map(|run| run.answered.models.clone()).collect(),
            calls: runs().map(|run| u64::from(run.calls)).sum(),
            cost_usd: runs().filter_map(|run| run.usage.cost_usd).reduce(|a, b| a + b),
        })
    };
    let user = summary("user", |run| run.simulated_user.as_deref());
    let tools = summary("tools", |run| run.simulated_tools.as_deref());
    user.into_iter().chain(tools).collect()
}
