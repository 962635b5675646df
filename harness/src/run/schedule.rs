//! Running a plan's trials in parallel, and retrying those that end in an error.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use super::budget::Budget;
use super::plan::{PendingTrial, Remaining, RunPlan};
use super::record::TrialIndex;
use super::reuse::{self, CellInputs};
use super::{Finished, Keep, Options, RunError, Stop, StoredRun, Trial, workers};
use crate::attempt::{AttemptError, AttemptResult, ExhaustedQuota, Status};
use crate::journal::{Cause, Event};
use crate::lifecycle::{AttemptSpec, Purpose, Runner};
use crate::manifest::Project;
use crate::progress::Monitor;
use crate::sandbox::Account;
use crate::workspace::{Identity, Prepared, Provenance, TaskSet, Testbed};

/// A step of a run. Steps arrive from any thread.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Progress<'a> {
    /// The run is on disk, and has `trials`, of which `done` were finished earlier and `reusable` will be
    /// copied from other runs.
    #[non_exhaustive]
    Started { run: &'a StoredRun, trials: usize, done: usize, reusable: usize },
    /// Something happened in an attempt. Sent only with [`Options::live`].
    #[non_exhaustive]
    Live { identity: &'a Identity, event: &'a Event },
    /// An attempt has its result. With `retry_in`, another follows after that long.
    #[non_exhaustive]
    Attempted { result: &'a AttemptResult, retry_in: Option<Duration> },
    /// This many tasks have an image, which is now pulled or built unless it is cached.
    #[non_exhaustive]
    GettingImages { tasks: usize },
    /// Something that the user should know before trials start.
    #[non_exhaustive]
    Warning { message: &'a str },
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
    run_until(project, tasks, options, listener, &|_| Ok(false), monitor)
}

/// Like [`run`]. With [`Options::until_decided`], it stops after the first repetition for which `is_decided`
/// says so. `report::Report::is_decided` allows for such repeated looks.
pub fn run_until(
    project: &Project,
    tasks: &TaskSet,
    options: &Options,
    listener: &(dyn Fn(Progress<'_>) + Sync),
    is_decided: &dyn Fn(&StoredRun) -> Result<bool, RunError>,
    monitor: &Monitor,
) -> Result<Finished, RunError> {
    let resumed =
        options.resume.as_deref().map(StoredRun::open).transpose()?.and_then(|run| run.record);
    if options.reuse.is_some()
        && (options.shard.is_some() || resumed.is_some_and(|record| record.shard.is_some()))
    {
        return Err(RunError::Request("two shards could reuse the same earlier trial, which would then count twice; leave out --reuse".to_owned()));
    }
    let with_image = tasks.tasks.iter().filter(|task| task.config.has_image()).count();
    if with_image > 0 {
        listener(Progress::GettingImages { tasks: with_image });
    }
    let (mut plan, runner) = RunPlan::new(project, tasks, options, monitor)?;
    let mut _lock = plan.run.lock()?;
    if let Some(repetitions) = options.repetitions.filter(|_| options.resume.is_some()) {
        plan.extend_to(repetitions)?;
        drop(_lock);
        _lock = plan.run.lock()?;
    }
    let Remaining { done: mut trials, pending } = plan.remaining()?;
    let inputs = reuse::inputs(&plan, &pending, &runner);
    let reusable = options
        .reuse
        .map(|max_age| reuse::find(project, &plan, &pending, &inputs, max_age))
        .transpose()?
        .unwrap_or_default();
    let (budget, unpriced) = (Budget::new(options.budget_usd), plan.unpriced());
    if options.budget_usd.is_some() && !unpriced.is_empty() {
        listener(Progress::Warning {
            message: &format!(
                "the budget cannot count what reports no cost: {}",
                unpriced.join(", ")
            ),
        });
    }
    if options.reuse.is_some() && inputs.values().any(Option::is_none) {
        let message = "nothing is reused where an agent or the judge can read the whole project, as any edit might matter; list its own files in `read`";
        listener(Progress::Warning { message });
    }
    for message in &plan.warnings {
        listener(Progress::Warning { message });
    }
    listener(Progress::Started {
        run: &plan.run,
        trials: trials.len() + pending.len(),
        done: trials.len(),
        reusable: reusable.len(),
    });
    monitor.start("running", pending.len());

    let scheduler = Scheduler {
        plan: &plan,
        runner: &runner,
        options,
        inputs,
        reusable,
        budget,
        quota: OnceLock::new(),
        listener,
        monitor,
    };
    let (mut stopped, mut last_round) = (None, 0);
    for round in pending
        .chunk_by(|a, b| !plan.record.until_decided || a.index.repetition == b.index.repetition)
    {
        trials.extend(scheduler.run_round(round)?);
        last_round = round[0].index.repetition;
        if scheduler.quota.get().is_some() {
            stopped = Some(Stop::Quota);
            break;
        }
        if scheduler.budget.has_refused() {
            stopped = Some(Stop::Budget);
            break;
        }
        // A resumed run may have results from later repetitions, which stopping now would orphan.
        let is_newest = trials.keys().all(|trial| trial.repetition <= last_round);
        if plan.record.until_decided
            && is_newest
            && last_round < plan.record.rounds()
            && is_decided(&plan.run)?
        {
            stopped = Some(Stop::Decided);
            break;
        }
    }
    let quota_resets_at = scheduler.quota.get().and_then(|quota| quota.resets_at.clone());
    if options.keep != Keep::None {
        runner.keep_lower_layers(&plan.run.dir);
    }
    if stopped == Some(Stop::Decided) {
        plan.record.stopped_after = Some(last_round);
        plan.save()?;
    }
    let trials = trials.into_values().collect();
    Ok(Finished {
        run_id: plan.record.run_id,
        run_dir: plan.run.dir,
        trials,
        stopped,
        quota_resets_at,
    })
}

struct Scheduler<'a> {
    plan: &'a RunPlan<'a>,
    runner: &'a Runner<'a>,
    options: &'a Options,
    inputs: CellInputs,
    /// The earlier attempt that stands in for a trial.
    reusable: BTreeMap<TrialIndex, PathBuf>,
    budget: Budget,
    /// Once a quota is used up no further trial starts, for any agent, so that the arms stay level.
    quota: OnceLock<ExhaustedQuota>,
    listener: &'a (dyn Fn(Progress<'_>) + Sync),
    monitor: &'a Monitor,
}

impl Scheduler<'_> {
    /// Runs these trials in parallel, as far as the budget and the quotas allow.
    fn run_round(&self, round: &[PendingTrial<'_>]) -> Result<Vec<(TrialIndex, Trial)>, RunError> {
        let group_of = |trial: &PendingTrial<'_>| (trial.index.task, trial.index.repetition);
        let mut group_sizes: HashMap<_, usize> = HashMap::new();
        for trial in round {
            *group_sizes.entry(group_of(trial)).or_default() +=
                usize::from(!self.reusable.contains_key(&trial.index));
        }
        // With a budget the first group runs alone, because nothing is known of the cost until it ends.
        let first = round
            .iter()
            .take_while(|trial| {
                self.options.budget_usd.is_some() && group_of(trial) == group_of(&round[0])
            })
            .count();
        let mut finished = Vec::new();
        for batch in [&round[..first], &round[first..]] {
            let work = |account: &Option<Account>, index: usize| {
                let trial = &batch[index];
                if self.quota.get().is_some()
                    || !self.budget.admits(trial.index, group_sizes[&group_of(trial)])
                {
                    return Ok(None);
                }
                let outcome = match self.reusable.get(&trial.index) {
                    Some(earlier) => self.reuse(trial, earlier)?,
                    None => self.run_trial(trial, account.as_ref().map(|account| account.uid))?,
                };
                Ok(Some((trial.index, outcome)))
            };
            finished.extend(
                workers::map(batch.len(), self.options.jobs, || self.runner.reserve_uid(), work)?
                    .into_iter()
                    .flatten(),
            );
        }
        Ok(finished)
    }

    fn identity(&self, trial: &PendingTrial<'_>, retries: u32) -> Identity {
        Identity {
            run_id: self.plan.record.run_id.clone(),
            cell_id: self.plan.record.cell(trial.index),
            repetition: trial.index.repetition,
            attempt: trial.next_attempt + retries,
        }
    }

    fn reuse(&self, trial: &PendingTrial<'_>, earlier: &Path) -> Result<Trial, RunError> {
        let (reused, result) = reuse::copy(
            earlier,
            self.identity(trial, 0),
            &trial.agent.config.id,
            self.runner,
            &self.monitor.silent(),
        )?;
        (self.listener)(Progress::Attempted { result: &result, retry_in: None });
        self.monitor.advance(1, 0);
        Ok(reused)
    }

    /// Attempts a trial until it has a verdict, an error that a retry cannot mend, or no retries left.
    fn run_trial(&self, trial: &PendingTrial<'_>, uid: Option<u32>) -> Result<Trial, RunError> {
        let mut retries = 0;
        loop {
            self.monitor.check()?;
            let result = self.run_attempt(trial, retries, uid)?;
            self.budget.add_cost(result.cost_usd());
            if let Some(quota) = result.exhausted_quota() {
                self.quota.get_or_init(|| quota.clone());
            }
            let may_retry = retries < self.options.retries && self.quota.get().is_none();
            let retry_in = match &result.error {
                Some(fault) if fault.cause.is_worth_retrying() && may_retry => {
                    // Only a model service needs time to recover.
                    let is_service = matches!(fault.cause, Cause::Api | Cause::RateLimit);
                    Some(if is_service {
                        self.options.retry_policy().wait(retries)
                    } else {
                        Duration::ZERO
                    })
                }
                _ => None,
            };
            (self.listener)(Progress::Attempted { result: &result, retry_in });
            let Some(delay) = retry_in else {
                self.budget.finish_trial();
                self.monitor.advance(1, 0);
                return Ok(Trial::new(
                    self.runner.staging.output().attempt_root(&result.identity),
                    result,
                ));
            };
            self.monitor.sleep(delay);
            retries += 1;
        }
    }

    /// An attempt that lacks only the judge's verdict is graded again, and its agent does not run again.
    fn run_attempt(
        &self,
        trial: &PendingTrial<'_>,
        retries: u32,
        uid: Option<u32>,
    ) -> Result<AttemptResult, AttemptError> {
        let unjudged =
            trial.unjudged.as_ref().filter(|_| retries == 0).map(Prepared::open).transpose()?;
        let identity = match &unjudged {
            Some(prepared) => prepared.identity.clone(),
            None => self.identity(trial, retries),
        };
        let show_live =
            |event: &Event| (self.listener)(Progress::Live { identity: &identity, event });
        let spec = AttemptSpec {
            task: trial.task,
            agent: trial.agent,
            judge: self.plan.judge.as_ref(),
            purpose: if unjudged.is_some() { Purpose::Manual } else { Purpose::Trial },
            uid,
            listener: if self.options.live { Some(&show_live) } else { None },
        };
        let testbed = self.confirm_testbed()?;
        let (earlier, prepared) = match unjudged {
            Some(prepared) => (AttemptResult::open(&prepared.attempt_root)?, prepared),
            None => (
                None,
                self.runner.prepare(
                    spec,
                    identity.clone(),
                    self.options.overlay,
                    self.options.needs_met,
                    testbed,
                )?,
            ),
        };
        self.runner.open(&prepared, spec, |attempt| {
            let is_judged_again = earlier.is_some();
            let mut result = attempt.complete(earlier)?.result;
            // Whatever went wrong this time, the agent's work is paid for and still lacks only its verdict.
            if let Some(fault) = result.error.as_mut().filter(|_| is_judged_again) {
                fault.cause = Cause::Judge;
            }
            result.inputs = self.inputs[&(trial.index.task, trial.index.agent)];
            trial.agent.require_unchanged(&self.monitor.silent())?;
            self.confirm_testbed()?;
            attempt.save(&result)?;
            match self.options.keep {
                // The workspace is kept, so that a resumed run can judge it without paying for the agent again.
                _ if result.error.as_ref().is_some_and(|fault| fault.cause == Cause::Judge) => {}
                Keep::None => attempt.discard_workspace()?,
                Keep::Failed if result.status == Status::Passed => attempt.discard_workspace()?,
                Keep::Failed | Keep::All => {}
            }
            Ok(result)
        })
    }

    /// Fails if the manifest's `testbed` checkout has changed since the run began.
    fn confirm_testbed(&self) -> Result<Option<Provenance>, AttemptError> {
        Ok(self.plan.testbed.as_ref().map(Testbed::confirm).transpose()?)
    }
}
