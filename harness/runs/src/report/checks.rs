//! How often each check and assertion passed.

use serde::Serialize;

use super::trials::Trials;

/// One check or assertion of one task, with one agent. Trials that ended in an error are left out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct CheckSummary {
    pub task: String,
    pub agent: String,
    /// The check's name, or the assertion's text.
    pub name: String,
    pub passed: u32,
    pub failed: u32,
    /// Whether it is only shown, and left out of verdicts and scores.
    pub unscored: bool,
}

/// For each of a task's checks, its summary with each agent that has a result for it.
pub(super) fn of_task(trials: &Trials, task: usize) -> Vec<Vec<Option<CheckSummary>>> {
    let names = &trials.tasks[task].checks;
    let mut rows = vec![vec![None; trials.agents.len()]; names.len()];
    for (agent, about) in trials.agents.iter().enumerate() {
        for outcome in trials.cell(task, agent).iter().flat_map(|trial| &trial.checks) {
            let summary = rows[outcome.check][agent].get_or_insert_with(|| CheckSummary {
                task: trials.tasks[task].name.clone(),
                agent: about.name.clone(),
                name: names[outcome.check].clone(),
                passed: 0,
                failed: 0,
                unscored: outcome.unscored,
            });
            summary.passed += u32::from(outcome.passed);
            summary.failed += u32::from(!outcome.passed);
        }
    }
    rows
}

pub(super) fn all(trials: &Trials) -> Vec<CheckSummary> {
    (0..trials.tasks.len()).flat_map(|task| of_task(trials, task)).flatten().flatten().collect()
}
