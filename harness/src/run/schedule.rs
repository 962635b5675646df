//! Running a plan's trials in parallel, and retrying those that end in an error.

use std::time::Duration;

use super::plan::{PendingTrial, RunPlan};
use super::{Finished, Keep, Options, RunError, StoredRun, Trial, workers};
use crate::attempt::{AttemptError, AttemptResult, Status};
use crate::journal::{Cause, Event};
use crate::lifecycle::{AttemptSpec, Purpose, Runner};
use crate::manifest::Project;
use crate::progress::Monitor;
use crate::workspace::{Identity, Prepared, Provenance, TaskSet, Testbed};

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
    let (plan, runner) = RunPlan::new(project, tasks, options, monitor)?;
    let _lock = plan.run.lock()?;
    let remaining = plan.remaining()?;
    let (done, pending) = (remaining.done.len(), &remaining.pending);
    listener(Progress::Started { run: &plan.run, trials: done + pending.len(), done });
    monitor.start("running", pending.len());

    let scheduler = Scheduler { plan: &plan, runner: &runner, options, listener, monitor };
    let mut trials = remaining.done;
    trials.extend(workers::map(
        pending.len(),
        options.jobs,
        || runner.reserve_uid(),
        |account, index| {
            let uid = account.as_ref().map(|account| account.uid);
            Ok((pending[index].index, scheduler.run_trial(&pending[index], uid)?))
        },
    )?);
    if options.keep != Keep::None {
        runner.keep_lower_layers(&plan.run.dir);
    }
    let trials = trials.into_values().collect();
    Ok(Finished { run_id: plan.record.run_id, run_dir: plan.run.dir, trials })
}

struct Scheduler<'a> {
    plan: &'a RunPlan<'a>,
    runner: &'a Runner<'a>,
    options: &'a Options,
    listener: &'a (dyn Fn(Progress<'_>) + Sync),
    monitor: &'a Monitor,
}

impl Scheduler<'_> {
    /// Attempts a trial until it has a verdict, an error that a retry cannot mend, or no retries left.
    fn run_trial(&self, trial: &PendingTrial<'_>, uid: Option<u32>) -> Result<Trial, RunError> {
        let mut retries = 0;
        loop {
            self.monitor.check()?;
            let result = self.run_attempt(trial, retries, uid)?;
            let retry_in = match &result.error {
                Some(fault)
                    if fault.cause.is_worth_retrying() && retries < self.options.retries =>
                {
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
            None => Identity {
                run_id: self.plan.record.run_id.clone(),
                cell_id: self.plan.record.cell(trial.index),
                repetition: trial.index.repetition,
                attempt: trial.next_attempt + retries,
            },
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
            None => {
                (None, self.runner.prepare(spec, identity.clone(), self.options.overlay, testbed)?)
            }
        };
        self.runner.open(&prepared, spec, |attempt| {
            let is_judged_again = earlier.is_some();
            let mut result = attempt.complete(earlier)?.result;
            // Whatever went wrong this time, the agent's work is paid for and still lacks only its verdict.
            if let Some(fault) = result.error.as_mut().filter(|_| is_judged_again) {
                fault.cause = Cause::Judge;
            }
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
