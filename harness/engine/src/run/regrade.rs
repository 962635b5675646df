//! Grading a whole stored run again, without running its agents.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Serialize;
use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::sync::processors;
use testbay_runs::result::AttemptResult;
use testbay_runs::stored::StoredRun;
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::{Prepared, TaskSet};

use super::budget::{DEFAULT_BUDGET_USD, Item, Kind, Ledger, Limit};
use super::dispatch::{Dispatcher, jobs_for_waiting_trials};
use super::manual::unchanged_task;
use super::queue::Lesson;
use super::stored_attempts::{Regrading, StoredAttempts};
use super::{Progress, Stop, Trial};
use crate::environment::AttemptOptions;
use crate::lifecycle::{AttemptSpec, Purpose};

/// How to grade a run again.
#[derive(Debug, Clone, Default)]
pub struct RegradeOptions {
    /// How many attempts at a time.
    pub jobs: Option<NonZeroUsize>,
    /// The most US dollars that this call may pay the judge, in place of the default.
    pub budget_usd: Option<f64>,
    /// The judge's model, in place of the run's.
    pub judge_model: Option<String>,
    pub attempts: AttemptOptions,
}

/// What grading a run again came to.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Regraded {
    /// The trials that have a new result.
    pub trials: Vec<Trial>,
    /// Those that keep their earlier one.
    pub kept: Vec<KeptResult>,
}

/// A trial that could not be graded again.
#[derive(Debug, Clone, Serialize)]
pub struct KeptResult {
    pub attempt_root: PathBuf,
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
) -> Result<Regraded, Error> {
    tasks.verify(monitor)?;
    let _lock = run.record.as_ref().map(|_| run.lock()).transpose()?;
    let mut roots = Vec::new();
    run.each_result(|root, _| roots.push(root.to_owned()))?;
    let attempts = roots.iter().map(Prepared::open).collect::<Result<Vec<_>, _>>()?;
    let Some(first) = attempts.iter().max_by_key(|attempt| attempt.overlay) else {
        return Err(Error::usage(format!("{} has no result to grade again", run.name())));
    };
    let stored = StoredAttempts::open(project, tasks, first, &options.attempts, monitor)?;
    let agents = stored.agents(&attempts)?;
    let judge = stored.judge(
        attempts.iter().map(|attempt| &agents[&attempt.agent]),
        options.judge_model.clone(),
    )?;

    let item = |attempt: &Prepared| {
        let task = tasks.task_of(attempt).ok();
        let is_judged = task.is_some_and(|task| task.config.has_judge_check());
        Item {
            task: task.and_then(|task| tasks.tasks.element_offset(task)).unwrap_or(0),
            repetition: attempt.identity.repetition,
            kind: is_judged.then_some(Kind::Grading),
            is_judged,
        }
    };
    let mut attempts: Vec<(Item, &Prepared)> =
        attempts.iter().map(|attempt| (item(attempt), attempt)).collect();
    attempts.sort_by_key(|(item, _)| item.group());
    let limit = Limit { usd: options.budget_usd.unwrap_or(DEFAULT_BUDGET_USD), is_explicit: false };
    let default_jobs = || if judge.is_some() { jobs_for_waiting_trials() } else { processors() };
    let dispatcher = Dispatcher::new(
        Ledger::new(limit, 0.0),
        options.jobs.map_or_else(default_jobs, usize::from),
    );

    listener(Progress::Started {
        run,
        trials: attempts.len(),
        done: 0,
        reusable: 0,
        jobs: dispatcher.jobs,
    });
    monitor.start("grading", attempts.len());
    let items = attempts.iter().map(|(item, _)| *item).collect();
    let outcomes = dispatcher.run(items, &stored.runner, monitor, |turn| {
        let attempt = attempts[turn.position].1;
        let regrading = unchanged_task(tasks, attempt).and_then(|task| {
            let spec = AttemptSpec::new(task, &agents[&attempt.agent], Purpose::Manual, turn.uid);
            let spec = AttemptSpec { judge: judge.as_ref(), payer: Some(&turn.payer), ..spec };
            if attempt.workspace_dir.is_dir() {
                stored.regrade(spec, attempt)
            } else {
                stored.regrade_restored(spec, attempt)
            }
        });
        monitor.check()?;
        monitor.advance(1, 0);
        let lesson =
            regrading.as_ref().map(|regrading| Lesson::of(&regrading.result)).unwrap_or_default();
        let result = regrading.and_then(Regrading::saved);
        if let Ok(result) = &result {
            listener(Progress::Attempted {
                result,
                retry_in: None,
                spent_usd: dispatcher.spent_usd(),
            });
        }
        let root = |result: &AttemptResult| {
            attempt.attempt_root.with_file_name(result.identity.attempt_folder())
        };
        Ok((result.map(|result| Trial::new(root(&result), result)), lesson))
    })?;
    let mut outcomes: HashMap<_, _> = outcomes.into_iter().collect();
    let not_reached = match dispatcher.stop() {
        Some(Stop::Budget) => {
            "the budget was spent; grade the run again to go on, as only what is left is paid for"
        }
        _ => "the judge had failed on earlier trials",
    };
    let mut regraded = Regraded::default();
    for (position, (_, attempt)) in attempts.iter().enumerate() {
        let reason = match outcomes.remove(&position) {
            Some(Ok(trial)) => {
                regraded.trials.push(trial);
                continue;
            }
            Some(Err(error)) => error.to_string(),
            None => not_reached.to_owned(),
        };
        regraded.kept.push(KeptResult { attempt_root: attempt.attempt_root.clone(), reason });
    }
    regraded.trials.sort_by(|a, b| a.attempt_root.cmp(&b.attempt_root));
    Ok(regraded)
}
