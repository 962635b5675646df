//! What a finished run returns.

use std::path::PathBuf;

use serde::Serialize;
use testbay_runs::journal::Cause;
use testbay_runs::result::{AttemptResult, Status};
use testbay_tasks::model::Id;
use testbay_tasks::workspace::RunId;

/// A run in which every trial has a result, unless it was asked to stop early.
#[derive(Debug, Clone, Serialize)]
pub struct Finished {
    pub run_id: RunId,
    pub run_dir: PathBuf,
    /// By task, agent and repetition.
    pub trials: Vec<Trial>,
    /// Why it did not do all its trials.
    pub stopped: Option<Stop>,
    /// What it has cost in US dollars, as far as that is known.
    pub spent_usd: f64,
    /// The budget that applied, unless there was none.
    pub budget_usd: Option<f64>,
    /// When the quota that stopped it resets, if the service said: RFC 3339, in UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota_resets_at: Option<String>,
}

/// Why a run ended before its last trial.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    Decided,
    /// More trials would have passed the budget. It can be resumed.
    Budget,
    /// The agent or the judge has used up a quota of its model service. It can be resumed once that resets.
    Quota,
    /// A service refused the agent or the judge for a reason that will last, such as a wrong key. It can be resumed
    /// once that is corrected.
    Refused,
}

/// The result of one trial, from its last attempt.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Trial {
    pub task: String,
    pub agent: Option<Id>,
    /// The repetition, from 1.
    pub repetition: u32,
    pub attempt_root: PathBuf,
    pub status: Status,
    /// From 0 to 1; none for an error.
    pub score: Option<f64>,
    /// Why it did not pass, in one line.
    pub reason: Option<String>,
    /// What kept it from a verdict, for an error.
    pub cause: Option<Cause>,
    /// Whether it was taken from an earlier run.
    pub reused: bool,
}

impl Trial {
    pub(super) fn new(attempt_root: PathBuf, result: AttemptResult) -> Self {
        let AttemptResult {
            task, agent, identity, status, score, reason, error, reused_from, ..
        } = result;
        let reason = reason.and_then(|reason| reason.lines().next().map(str::to_owned));
        Self {
            task,
            agent,
            repetition: identity.repetition,
            attempt_root,
            status,
            score,
            reason,
            cause: error.map(|fault| fault.cause),
            reused: reused_from.is_some(),
        }
    }

    /// Whether it lacks a verdict that it should have had.
    pub fn is_error(&self) -> bool {
        self.cause.is_some_and(|cause| cause != Cause::Ungraded)
    }
}
