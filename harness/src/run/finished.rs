//! What a finished run returns.

use std::path::PathBuf;

use serde::Serialize;

use crate::attempt::{AttemptResult, Status};
use crate::journal::Cause;
use crate::manifest::Id;
use crate::workspace::RunId;

/// A run in which every trial has a result.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Finished {
    /// The run's name.
    pub run_id: RunId,
    /// Its folder.
    pub run_dir: PathBuf,
    /// By task, agent and repetition.
    pub trials: Vec<Trial>,
}

/// The result of one trial, from its last attempt.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// The task.
    pub task: String,
    /// The agent.
    pub agent: Option<Id>,
    /// The repetition, from 1.
    pub repetition: u32,
    /// The folder of its last attempt.
    pub attempt_root: PathBuf,
    /// The verdict.
    pub status: Status,
    /// From 0 to 1; none for an error.
    pub score: Option<f64>,
    /// Why it did not pass, in one line.
    pub reason: Option<String>,
    /// What kept it from a verdict, for an error.
    pub cause: Option<Cause>,
}

impl Trial {
    pub(super) fn new(attempt_root: PathBuf, result: AttemptResult) -> Self {
        let AttemptResult { task, agent, identity, status, score, reason, error, .. } = result;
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
        }
    }
}
