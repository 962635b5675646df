//! Taking one trial to its result: by running its agent, by grading work that exists, or by copying an earlier trial.

use std::path::Path;
use std::time::Duration;

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::sync::processors;
use testbay_runs::journal::{Cause, Event};
use testbay_runs::result::{AttemptResult, Status};
use testbay_runs::reviews::Reviews;
use testbay_tasks::workspace::{Identity, Prepared, Provenance, Testbed};

use super::dispatch::{Dispatcher, Turn};
use super::open_run::{OpenRun, PendingTrial};
use super::queue::Lesson;
use super::reuse::{self, Reused, WorkInputs};
use super::{Keep, Options, Progress, Trial};
use crate::agent::Accounting;
use crate::attempt::{AttemptError, require_room};
use crate::lifecycle::{AttemptSpec, EarlierWork, Purpose, Runner};

pub(super) struct TrialRunner<'a> {
    pub plan: &'a OpenRun<'a>,
    pub runner: &'a Runner<'a>,
    pub dispatcher: &'a Dispatcher,
    pub options: &'a Options,
    pub inputs: &'a WorkInputs,
    pub listener: &'a (dyn Fn(Progress<'_>) + Sync),
    pub monitor: &'a Monitor,
}

/// Where an attempt gets its work from.
#[derive(Clone, Copy)]
enum Work<'a> {
    Agent,
    Ungraded(&'a Prepared),
    Earlier(&'a EarlierWork),
}

impl TrialRunner<'_> {
    pub fn run(
        &self,
        trial: &PendingTrial<'_>,
        reused: Option<&Reused>,
        turn: &Turn,
    ) -> Result<(AttemptResult, Lesson), Error> {
        let ungraded = trial.ungraded.as_ref().map(Prepared::open).transpose()?;
        let mut work = match (reused, &ungraded) {
            (Some(Reused::Whole(earlier)), _) => {
                let identity = self.identity(trial, trial.next_attempt);
                let (arm, monitor) = (&trial.agent.arm.id, &self.monitor.silent());
                let result = reuse::copy(earlier, identity, arm, self.runner, monitor)?;
                self.pass_on_reviews(earlier, &result)?;
                self.announce(&result, None);
                return Ok((result, Lesson::default()));
            }
            (Some(Reused::Work(earlier)), _) => Work::Earlier(earlier),
            (None, Some(prepared)) => Work::Ungraded(prepared),
            (None, None) => Work::Agent,
        };
        let (mut number, mut retries) = (trial.next_attempt, 0);
        loop {
            self.monitor.check()?;
            require_room(self.runner.staging.dir())?;
            let result = self.attempt(trial, work, number, turn)?;
            if let Work::Earlier(earlier) = work {
                self.pass_on_reviews(&earlier.root, &result)?;
            }
            let lesson =
                Lesson { most_at_once: self.most_at_once(trial, &result), ..Lesson::of(&result) };
            let cause = result.error.as_ref().map(|fault| fault.cause);
            if cause == Some(Cause::RateLimit) {
                self.runner.sandbox.services.slow_down(None);
            }
            let is_not_restored = matches!(work, Work::Earlier(_)) && cause == Some(Cause::Machine);
            let may_retry = retries < self.options.retries && lesson.stop.is_none();
            let retry_in = match cause {
                _ if !self.dispatcher.may_retry() => None,
                _ if is_not_restored => Some(Duration::ZERO),
                // Only a model service needs time to recover.
                Some(Cause::Api | Cause::RateLimit) if may_retry => {
                    let asked = self.runner.sandbox.services.pressure().wait();
                    Some(self.options.retry_policy().wait(retries).max(asked))
                }
                Some(cause) if cause.is_worth_retrying() && may_retry => Some(Duration::ZERO),
                _ => None,
            };
            self.announce(&result, retry_in);
            let Some(delay) = retry_in else { return Ok((result, lesson)) };
            self.monitor.sleep(delay);
            retries += u32::from(!is_not_restored);
            (work, number) = (Work::Agent, result.identity.attempt + 1);
        }
    }

    /// Copies a person's reviews of a reused attempt into this run.
    fn pass_on_reviews(&self, earlier: &Path, result: &AttemptResult) -> Result<(), Error> {
        let Some(from) = AttemptResult::open(earlier)? else { return Ok(()) };
        Reviews::around(earlier)?.pass_on(&from, result, &self.plan.run.dir)
    }

    pub fn finished(&self, result: AttemptResult) -> Trial {
        Trial::new(self.runner.staging.output().attempt_root(&result.identity), result)
    }

    fn announce(&self, result: &AttemptResult, retry_in: Option<Duration>) {
        (self.listener)(Progress::Attempted {
            result,
            retry_in,
            spent_usd: self.dispatcher.spent_usd(),
        });
        self.monitor.advance(retry_in.is_none().into(), 0);
    }

    /// A model on this machine may serve one call at a time, and trials must not run out of time in its queue.
    fn most_at_once(&self, trial: &PendingTrial<'_>, result: &AttemptResult) -> Option<usize> {
        let run = result.agent_run.as_ref().filter(|run| run.usage.cost_usd == Some(0.0))?;
        let in_half_the_time = trial.agent.timeout(trial.task).as_secs_f64() / 2.0 / run.seconds;
        let applies =
            self.options.jobs.is_none() && trial.agent.accounting() == Accounting::Metered;
        Some((in_half_the_time as usize).max(processors())).filter(|_| applies)
    }

    fn identity(&self, trial: &PendingTrial<'_>, attempt: u32) -> Identity {
        Identity {
            run_id: self.plan.record.run_id.clone(),
            cell_id: self.plan.record.cell(trial.index),
            repetition: trial.index.repetition,
            attempt,
        }
    }

    fn attempt(
        &self,
        trial: &PendingTrial<'_>,
        work: Work<'_>,
        number: u32,
        turn: &Turn,
    ) -> Result<AttemptResult, AttemptError> {
        let (identity, purpose) = match work {
            Work::Ungraded(prepared) => (prepared.identity.clone(), Purpose::Manual),
            Work::Agent | Work::Earlier(_) => (self.identity(trial, number), Purpose::Trial),
        };
        let show_live =
            |event: &Event| (self.listener)(Progress::Live { identity: &identity, event });
        let spec = AttemptSpec {
            judge: self.plan.judge.as_ref(),
            simulators: Some(&self.plan.simulators),
            listener: if self.options.live { Some(&show_live) } else { None },
            payer: Some(&turn.payer),
            work_inputs: self.inputs[&(trial.index.task, trial.index.agent)],
            earlier_work: if let Work::Earlier(earlier) = work { Some(earlier) } else { None },
            ..AttemptSpec::new(trial.task, trial.agent, purpose, turn.uid)
        };
        let (testbed, Options { overlay, needs_met, .. }) = (self.confirm_testbed()?, self.options);
        let prepared = match work {
            Work::Ungraded(prepared) => prepared.clone(),
            _ => self.runner.prepare(spec, identity.clone(), *overlay, *needs_met, testbed)?,
        };
        if let Some(earlier) = spec.earlier_work {
            earlier.copy_records(&prepared.attempt_root, &self.monitor.silent())?;
        }
        self.runner.open(&prepared, spec, |attempt| {
            let mut result = attempt.complete(AttemptResult::open(&prepared.attempt_root)?)?.result;
            // Whatever went wrong this time, the agent's work is paid for and still lacks only its verdict.
            if let Some(fault) = &mut result.error
                && purpose == Purpose::Manual
                && !fault.cause.is_graded()
            {
                fault.cause = Cause::Judge;
            }
            result.inputs = reuse::inputs_of(&result, spec, self.runner);
            let is_unchanged =
                trial.agent.require_unchanged(&Monitor::default()).map_err(AttemptError::from);
            if let Err(error) = is_unchanged.and_then(|()| self.confirm_testbed()) {
                attempt.discard_checkpoint()?;
                return Err(error);
            }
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
