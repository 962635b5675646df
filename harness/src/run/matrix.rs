//! Every task with every agent, as often as asked.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::record::{FILE_NAME, Place};
use super::runner::{Order, Runner};
use super::stored::{latest, trial_folder};
use super::{Keep, Options, RunError, RunRecord, StoredRun, roster, workers};
use crate::attempt::{AttemptResult, Status};
use crate::fs::stored;
use crate::journal::{Cause, Event};
use crate::manifest::{Id, MAX_REPETITIONS, Project};
use crate::progress::Monitor;
use crate::workspace::{self, Identity, RunId, TaskSet, Testbed};

const MAX_BACKOFF: Duration = Duration::from_secs(10 * 60);

/// A step of a run. Steps arrive from any thread.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Progress<'a> {
    /// The run is on disk, and has `trials`, of which `done` were finished earlier.
    #[non_exhaustive]
    Started { run: &'a StoredRun, trials: usize, done: usize },
    /// Something happened in an attempt. Sent only with [`Options::live`].
    #[non_exhaustive]
    Live { identity: &'a Identity, event: &'a Event },
    /// An attempt has its result. With `retry_in`, another follows after that long.
    #[non_exhaustive]
    Attempted { result: &'a AttemptResult, retry_in: Option<Duration> },
}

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

/// The last word on one trial.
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
}

impl Trial {
    pub(super) fn new(attempt_root: PathBuf, result: AttemptResult) -> Self {
        let AttemptResult { task, agent, identity, status, score, reason, .. } = result;
        let reason = reason.and_then(|reason| reason.lines().next().map(str::to_owned));
        Self { task, agent, repetition: identity.repetition, attempt_root, status, score, reason }
    }
}

/// Runs and grades every trial, or with [`Options::resume`], those that have no verdict yet.
///
/// Whatever stops the call, no finished trial is lost, and the run can be resumed.
pub fn run(
    project: &Project,
    tasks: &TaskSet,
    options: &Options,
    listener: &(dyn Fn(Progress<'_>) + Sync),
    monitor: &Monitor,
) -> Result<Finished, RunError> {
    let resumed = options.resume.as_deref().map(|dir| resumable(project, dir)).transpose()?;
    let earlier = resumed.as_ref().and_then(|run| run.record.as_ref());
    let repetitions = earlier.map(|record| record.repetitions).or(options.repetitions);
    let repetitions = repetitions.unwrap_or(project.manifest().repetitions);
    if !(1..=MAX_REPETITIONS).contains(&repetitions) {
        return Err(RunError::Request(format!(
            "the repetitions must be from 1 to {MAX_REPETITIONS}"
        )));
    }
    options.shard.as_ref().map(super::Shard::check).transpose()?;
    tasks.verify(monitor)?;
    let testbed = Testbed::observe(project)?;
    let runner = Runner::new(project, tasks, &options.confinement, monitor)?;
    if options.overlay {
        runner.arena.require_overlays()?;
    }
    let players = roster::players(project, options, earlier, &runner.arena, monitor)?;
    workspace::cells(tasks, &players.iter().map(|player| &player.agent.id).collect::<Vec<_>>())?;
    let setups = tasks.stocks.iter().filter_map(|stock| Some(&stock.task.setup.as_ref()?.network));
    for reach in players.iter().map(|player| &player.reach).chain(setups) {
        runner.arena.enforces(reach)?;
    }
    roster::require_private_skills(tasks, &players)?;
    let prompts = roster::prompts(tasks, &players, monitor)?;
    let mut record = RunRecord::new(tasks, &players, repetitions, monitor)?;
    record.shard.clone_from(&options.shard);
    let resumed = resumed.map_or_else(|| earlier_start(project, &record), |run| Ok(Some(run)))?;
    if let Some(earlier) = resumed.as_ref().and_then(|run| run.record.as_ref()) {
        let changed = earlier.differences(&record);
        if !changed.is_empty() {
            return Err(RunError::Changed { run: earlier.run_id.clone(), changed });
        }
        // Its own order of tasks decides which trials are its shard's.
        record = earlier.clone();
    }
    let run = resumed.map_or_else(|| publish(&runner, &record), Ok)?;
    let _claim = run.claim()?;

    let (mut trials, mut pending) = (Vec::new(), Vec::new());
    for place in record.places() {
        let last = latest(&trial_folder(&run.dir, &record.cell(place), place.repetition))?;
        match last.result.filter(|(_, result)| result.status != Status::Error) {
            Some((root, result)) => trials.push((place, Trial::new(root, result))),
            None => pending.push((place, last.number + 1)),
        }
    }
    listener(Progress::Started {
        run: &run,
        trials: trials.len() + pending.len(),
        done: trials.len(),
    });
    monitor.start("running", pending.len());

    let stocks: HashMap<_, _> = tasks
        .stocks
        .iter()
        .zip(&prompts)
        .map(|(stock, prompt)| (&stock.name, (stock, prompt.as_deref())))
        .collect();
    let players: HashMap<_, _> = players.iter().map(|player| (&player.agent.id, player)).collect();
    let try_trial = |uid: Option<u32>, place: Place, first: u32| {
        let mut retries = 0;
        loop {
            monitor.check()?;
            let (run_id, cell_id) = (record.run_id.clone(), record.cell(place));
            let identity = Identity {
                run_id,
                cell_id,
                repetition: place.repetition,
                attempt: first + retries,
            };
            let live = |event: &Event| listener(Progress::Live { identity: &identity, event });
            let ((stock, prompt), player) =
                (stocks[&record.tasks[place.task].name], players[&record.agents[place.agent].id]);
            let order =
                Order { stock, player, prompt, uid, listener: options.live.then_some(&live) };
            let result = runner.attempt(
                order,
                identity.clone(),
                (options.overlay, options.keep),
                testbed.as_ref(),
            )?;
            let cause = result.error.as_ref().map(|fault| fault.cause);
            let retry_in = cause
                .filter(|cause| cause.is_worth_retrying() && retries < options.retries)
                .map(|cause| delay(cause, options.backoff, retries));
            listener(Progress::Attempted { result: &result, retry_in });
            let Some(delay) = retry_in else {
                monitor.advance(1, 0);
                return Ok((
                    place,
                    Trial::new(runner.stage.output().attempt_root(&identity), result),
                ));
            };
            let began = Instant::now();
            while began.elapsed() < delay && monitor.check().is_ok() {
                std::thread::sleep(Duration::from_millis(20));
            }
            retries += 1;
        }
    };
    trials.extend(workers::map(
        pending.len(),
        options.jobs,
        || runner.account(),
        |account, index| {
            try_trial(
                account.as_ref().map(|account| account.uid),
                pending[index].0,
                pending[index].1,
            )
        },
    )?);
    if options.keep != Keep::None {
        runner.keep_lowers(&run.dir);
    }
    trials.sort_by_key(|(place, _)| *place);
    let trials = trials.into_iter().map(|(_, trial)| trial).collect();
    Ok(Finished { run_id: record.run_id, run_dir: run.dir, trials })
}

/// The run that a requeued shard began before. With no job to go by, only an unfinished one counts.
fn earlier_start(project: &Project, record: &RunRecord) -> Result<Option<StoredRun>, RunError> {
    let Some(wanted) = &record.shard else { return Ok(None) };
    let is_alike = |run: &StoredRun| {
        run.record.as_ref().is_some_and(|other| other.differences(record).is_empty())
    };
    let mut same =
        StoredRun::shards(project)?.filter(|(_, shard)| shard == wanted).map(|(run, _)| run);
    match same.find(|run| wanted.job.is_some() || is_alike(run)) {
        Some(run) if wanted.job.is_some() || run.pending()? > 0 => {
            resumable(project, &run.dir).map(Some)
        }
        _ => Ok(None),
    }
}

fn resumable(project: &Project, dir: &Path) -> Result<StoredRun, RunError> {
    let run = StoredRun::open(dir)?;
    let Some(record) = &run.record else {
        let message = format!(
            "`run` did not start {}; finish its attempts with `exec` and `grade`",
            run.name()
        );
        return Err(RunError::Request(message));
    };
    let home = project.output_root().join(record.run_id.as_str());
    if run.dir != home {
        return Err(RunError::Request(format!(
            "a run is resumed in its project; move {} to {}",
            run.dir.display(),
            home.display()
        )));
    }
    Ok(run)
}

/// The run's folder appears with its record in it, or not at all.
fn publish(runner: &Runner<'_>, record: &RunRecord) -> Result<StoredRun, RunError> {
    let output = runner.stage.output().dir();
    runner.with_slot(|index, slot| {
        let file = slot.write_new(FILE_NAME, &stored::encode(slot.path(), record)?)?;
        slot.attempt("sync", FILE_NAME.as_ref(), || file.sync_data())?;
        slot.set_mode(".", 0o755)?;
        Ok(runner.stage.dir().rename(index.to_string(), output, record.run_id.as_str())?)
    })?;
    Ok(StoredRun { dir: output.path().join(record.run_id.as_str()), record: Some(record.clone()) })
}

/// Only a service needs time to recover. The jitter keeps parallel trials from returning together.
fn delay(cause: Cause, first: Duration, retries: u32) -> Duration {
    if !matches!(cause, Cause::Api | Cause::RateLimit) {
        return Duration::ZERO;
    }
    let jitter = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
    first.saturating_mul(2_u32.saturating_pow(retries)).min(MAX_BACKOFF).mul_f64(1.0 + jitter / 4.0)
}
