//! Grading a whole stored run again, without running its agents.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Serialize;

use super::manual::task_of;
use super::stored_attempts::StoredAttempts;
use super::{Progress, RunError, StoredRun, Trial, workers};
use crate::attempt::Confinement;
use crate::manifest::Project;
use crate::progress::Monitor;
use crate::workspace::{Prepared, TaskSet};

/// How to grade a run again.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RegradeOptions {
    /// How many attempts at a time; by default, one for each processor.
    pub jobs: Option<NonZeroUsize>,
    /// The sandbox.
    pub confinement: Confinement,
}

/// What grading a run again came to.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Regraded {
    /// The trials that have a new result.
    pub trials: Vec<Trial>,
    /// Those that keep their earlier one.
    pub kept: Vec<KeptResult>,
}

/// A trial that could not be graded again.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct KeptResult {
    /// The folder of its last attempt.
    pub attempt_root: PathBuf,
    /// Why not.
    pub reason: String,
}

/// Grades the last attempt of every trial with the tasks' checks as they are now.
pub fn regrade(
    project: &Project,
    tasks: &TaskSet,
    run: &StoredRun,
    options: &RegradeOptions,
    listener: &(dyn Fn(Progress<'_>) + Sync),
    monitor: &Monitor,
) -> Result<Regraded, RunError> {
    tasks.verify(monitor)?;
    let _lock = run.record.as_ref().map(|_| run.lock()).transpose()?;
    let mut roots = Vec::new();
    run.each_result(|root, _| roots.push(root.to_owned()))?;
    let attempts = roots.iter().map(Prepared::open).collect::<Result<Vec<_>, _>>()?;
    let Some(first) = attempts.iter().max_by_key(|attempt| attempt.overlay) else {
        return Err(RunError::Request(format!("{} has no result to grade again", run.name())));
    };
    let stored = StoredAttempts::open(project, tasks, first, &options.confinement, monitor)?;
    let mut agents = HashMap::new();
    for attempt in &attempts {
        if !agents.contains_key(&attempt.agent) {
            agents.insert(&attempt.agent, stored.agent(attempt)?);
        }
    }
    let judge = stored.judge(tasks, attempts.iter().map(|attempt| &agents[&attempt.agent]))?;

    listener(Progress::Started { run, trials: attempts.len(), done: 0, reusable: 0 });
    monitor.start("grading", attempts.len());
    let outcomes = workers::map(
        attempts.len(),
        options.jobs,
        || stored.runner.reserve_uid(),
        |account, index| {
            let attempt = &attempts[index];
            let result = task_of(tasks, attempt).and_then(|task| {
                stored.regrade(
                    task,
                    &agents[&attempt.agent],
                    judge.as_ref(),
                    attempt,
                    account.as_ref(),
                )
            });
            monitor.check()?;
            monitor.advance(1, 0);
            if let Ok(result) = &result {
                listener(Progress::Attempted { result, retry_in: None });
            }
            Ok(result.map(|result| Trial::new(attempt.attempt_root.clone(), result)))
        },
    )?;
    let mut regraded = Regraded::default();
    for (attempt, outcome) in attempts.into_iter().zip(outcomes) {
        match outcome {
            Ok(trial) => regraded.trials.push(trial),
            Err(error) => regraded
                .kept
                .push(KeptResult { attempt_root: attempt.attempt_root, reason: error.to_string() }),
        }
    }
    Ok(regraded)
}
