//! Running a plan's trials, round by round.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::sync::{locked, processors};
use testbay_runs::journal::Event;
use testbay_runs::record::TrialIndex;
use testbay_runs::result::AttemptResult;
use testbay_runs::stored::StoredRun;
use testbay_tasks::model::Reach;
use testbay_tasks::workspace::Identity;

use super::budget::{Item, Kind, Ledger, Limit};
use super::dispatch::{Dispatcher, jobs_for_waiting_trials};
use super::open_run::{OpenRun, PendingTrial, Remaining};
use super::reuse::{self, CurrentModels, Reused};
use super::trial::TrialRunner;
use super::{Finished, Keep, Options, Plan, Stop, Trial};
use crate::agent::Accounting;

/// A step of a run. Steps arrive from any thread.
#[derive(Debug, Clone, Copy)]
pub enum Progress<'a> {
    /// The run is on disk, and has `trials`, of which `done` were finished earlier and `reusable` will be
    /// taken from other runs. Up to `jobs` run at a time.
    Started { run: &'a StoredRun, trials: usize, done: usize, reusable: usize, jobs: usize },
    /// Something happened in an attempt. Sent only with [`Options::live`].
    Live { identity: &'a Identity, event: &'a Event },
    /// An attempt has its result. With `retry_in`, another follows after that long. The run has cost
    /// `spent_usd` so far.
    Attempted { result: &'a AttemptResult, retry_in: Option<Duration>, spent_usd: f64 },
    /// This many tasks have an image, which is now pulled or built unless it is cached.
    GettingImages { tasks: usize },
    /// Trials start a few at a time, until their cost is known.
    LearningCosts,
    /// Something that the user should know before trials start.
    Warning { message: &'a str },
}

/// Runs and grades every trial, or with [`Options::resume`], those that have no verdict yet.
///
/// With [`Options::until_decided`], it stops after the first repetition for which `is_decided` says so.
/// Whatever stops the call, no finished trial is lost, and the run can be resumed.
pub fn run(
    plan: Plan<'_>,
    options: &Options,
    listener: &(dyn Fn(Progress<'_>) + Sync),
    is_decided: &dyn Fn(&StoredRun) -> Result<bool, Error>,
    monitor: &Monitor,
) -> Result<Finished, Error> {
    let (project, tasks) = (plan.project, plan.tasks);
    let with_image = tasks.tasks.iter().filter(|task| task.config.has_image()).count();
    if with_image > 0 {
        listener(Progress::GettingImages { tasks: with_image });
    }
    let (mut plan, runner) = OpenRun::new(plan, options, monitor)?;
    let mut _lock = plan.run.lock()?;
    if plan.update(options)? {
        drop(_lock);
        _lock = plan.run.lock()?;
    }
    let Remaining { done: mut trials, mut pending, costs } = plan.remaining(options)?;
    let inputs = reuse::work_inputs(&pending, &plan.simulators, &runner);
    let find_reusable = |pending: &[PendingTrial<'_>], models: &CurrentModels| match options.reuse {
        Some(max_age) => reuse::find(project, (&plan, &runner), pending, &inputs, models, max_age),
        None => Ok(BTreeMap::new()),
    };
    let mut reusable = find_reusable(&pending, &CurrentModels::default())?;
    let cannot_know_inputs = inputs.values().any(Option::is_none)
        || plan.judge.as_ref().is_some_and(|judge| judge.inputs().is_none());
    if options.reuse.is_some() && cannot_know_inputs {
        let message = "nothing is reused of an agent or a judge that can read the whole project, as any edit might matter; list its own files in `read`. Nor is anything reused of one that runs through a shim, unless the version manager names the real program";
        listener(Progress::Warning { message });
    }
    for message in &plan.warnings {
        listener(Progress::Warning { message });
    }

    let budget_usd = options.budget_usd.or(plan.record.budget_usd);
    let limit = Limit {
        usd: budget_usd.unwrap_or(options.default_budget_usd),
        is_explicit: budget_usd.is_some_and(f64::is_finite),
    };
    let mut ledger = Ledger::new(limit, plan.run.cost_usd()?.unwrap_or(0.0));
    costs.iter().for_each(|(trial, usd)| ledger.learn(item(&plan, trial, None), *usd));
    let dispatcher =
        &Dispatcher::new(ledger, options.jobs.map_or_else(|| default_jobs(&pending), usize::from));
    listener(Progress::Started {
        run: &plan.run,
        trials: trials.len() + pending.len(),
        done: trials.len(),
        reusable: reusable.len(),
        jobs: dispatcher.jobs,
    });
    let is_paid = |trial: &PendingTrial<'_>| {
        matches!(item(&plan, trial, None).kind, Some(Kind::Agent(_, Accounting::Metered)))
    };
    if limit.usd.is_finite()
        && costs.is_empty()
        && pending.len() > 1
        && dispatcher.jobs > 1
        && pending.iter().any(is_paid)
    {
        listener(Progress::LearningCosts);
    }
    // Each shard's share is fixed, so a shard leaves nothing out.
    if plan.record.shard.is_none() {
        let settled = trials.keys().chain(reusable.keys()).map(|trial| trial.task).collect();
        dispatcher.hold_repetitions(first_rounds(&pending, &settled));
    }
    monitor.start("running", pending.len());

    let trial_runner = TrialRunner {
        plan: &plan,
        runner: &runner,
        dispatcher,
        options,
        inputs: &inputs,
        listener,
        monitor,
    };
    let (models, quota) = (Mutex::new(CurrentModels::default()), Mutex::new(None));
    let run_round = |round: &[PendingTrial<'_>], reusable: &BTreeMap<TrialIndex, Reused>| {
        let items =
            round.iter().map(|trial| item(&plan, trial, reusable.get(&trial.index))).collect();
        let finished = dispatcher.run(items, &runner, monitor, |turn| {
            let trial = &round[turn.position];
            let (result, lesson) = trial_runner.run(trial, reusable.get(&trial.index), &turn)?;
            locked(&models).add(plan.record.family(trial.index.agent), &result);
            if let Some(exhausted) = result.exhausted_quota() {
                locked(&quota).get_or_insert_with(|| exhausted.clone());
            }
            Ok((trial_runner.finished(result), lesson))
        })?;
        Ok::<Vec<(TrialIndex, Trial)>, Error>(
            finished.into_iter().map(|(position, trial)| (round[position].index, trial)).collect(),
        )
    };

    let probes = reuse::take_probes(&plan, &mut pending, &reusable);
    if !probes.is_empty() {
        trials.extend(run_round(&probes, &BTreeMap::new())?);
        let count =
            std::mem::replace(&mut reusable, find_reusable(&pending, &locked(&models))?).len();
        if reusable.len() < count {
            let message = &format!(
                "another model now answers to the same name, so {} of the earlier trials will run again",
                count - reusable.len()
            );
            listener(Progress::Warning { message });
        }
    }
    let (mut stopped, mut last_round) = (dispatcher.stop(), 0);
    for round in pending
        .chunk_by(|a, b| !plan.record.until_decided || a.index.repetition == b.index.repetition)
    {
        trials.extend(run_round(round, &reusable)?);
        (stopped, last_round) = (dispatcher.stop(), round[0].index.repetition);
        // A resumed run may have results from later repetitions, which stopping now would orphan.
        let may_decide = plan.record.until_decided
            && stopped.is_none()
            && options.one_more_of.is_empty()
            && plan.record.stopped_after.is_none()
            && trials.keys().all(|trial| trial.repetition <= last_round)
            && last_round < plan.record.rounds();
        if may_decide && is_decided(&plan.run)? {
            stopped = Some(Stop::Decided);
        }
        if stopped.is_some() {
            break;
        }
    }
    if options.keep != Keep::None {
        runner.keep_lower_layers(&plan.run.dir);
    }
    let blocked = dispatcher.blocked_tasks();
    let has_skipped = |task: &usize| {
        pending.iter().any(|trial| trial.index.task == *task && trial.index.repetition > 1)
    };
    let cut_short: Vec<usize> = blocked.into_iter().filter(has_skipped).collect();
    cut_short.iter().for_each(|task| plan.record.tasks[*task].blocked = true);
    if stopped == Some(Stop::Decided) {
        plan.record.stopped_after = Some(last_round);
    }
    if stopped == Some(Stop::Decided) || !cut_short.is_empty() {
        plan.save()?;
    }
    let quota_resets_at = locked(&quota).take().and_then(|quota| quota.resets_at);
    Ok(Finished {
        run_id: plan.record.run_id,
        run_dir: plan.run.dir,
        trials: trials.into_values().collect(),
        stopped,
        spent_usd: dispatcher.spent_usd(),
        budget_usd: Some(limit.usd).filter(|usd| usd.is_finite()),
        quota_resets_at,
    })
}

/// How many trials are in the first round of each task that could be blocked, and that is not `settled` by any verdict.
fn first_rounds(pending: &[PendingTrial<'_>], settled: &HashSet<usize>) -> HashMap<usize, usize> {
    let mut rounds = HashMap::new();
    for PendingTrial { index, task, agent, .. } in
        pending.iter().filter(|trial| trial.index.repetition == 1)
    {
        let config = &task.config;
        let can_lack = config.has_judge_check()
            || !config.commands.is_empty()
            || !task.lacking_hosts().is_empty()
            || matches!(agent.network_for(task), Reach::Hosts(_))
            || !task.skills.is_empty();
        let count: &mut Option<usize> = rounds.entry(index.task).or_insert(Some(0));
        *count = count
            .filter(|_| can_lack && !config.is_trigger && !agent.is_scripted())
            .map(|count| count + 1);
    }
    rounds
        .into_iter()
        .filter_map(|(task, count)| Some((task, count?)))
        .filter(|(task, _)| !settled.contains(task))
        .collect()
}

fn item(plan: &OpenRun<'_>, trial: &PendingTrial<'_>, reused: Option<&Reused>) -> Item {
    let is_judged =
        trial.task.config.has_judge_check() && !matches!(reused, Some(Reused::Whole(_)));
    let accounting = trial.agent.accounting();
    let is_played = trial.task.config.user.is_some() || super::judge::plays_tools(trial.task);
    let is_free = (accounting == Accounting::Unknown && !is_played)
        || (accounting == Accounting::Scripted && trial.agent.program().replay().is_none());
    let kind = if reused.is_some() || trial.ungraded.is_some() || is_free {
        Some(Kind::Grading).filter(|_| is_judged)
    } else {
        Some(Kind::Agent(plan.record.family(trial.index.agent), accounting))
    };
    Item { task: trial.index.task, repetition: trial.index.repetition, kind, is_judged }
}

/// An agent with no way to reach a model does its work on the processors.
fn default_jobs(pending: &[PendingTrial<'_>]) -> usize {
    let waits = |PendingTrial { agent, .. }: &PendingTrial<'_>| {
        !agent.is_scripted() && (agent.has_events() || agent.network != Reach::None)
    };
    if pending.iter().any(waits) { jobs_for_waiting_trials() } else { processors() }
}
