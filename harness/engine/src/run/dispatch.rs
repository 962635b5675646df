//! Handing a queue's trials to worker threads.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::sync::{locked, processors};
use testbay_runs::bill::Payer;
use testbay_runs::journal::Cause;
use testbay_runs::result::AttemptResult;
use testbay_sandbox::Account;

use super::budget::{Item, Ledger};
use super::queue::{Lesson, Next, Queue};
use super::{Stop, workers};
use crate::lifecycle::Runner;
use crate::models::will_last;

/// About what a vendor's agent takes while it runs a tool.
const MEMORY_PER_TRIAL: u64 = 768 << 20;
/// Starting an agent takes a processor for a second or more.
const TRIALS_PER_PROCESSOR: usize = 10;
const MOST_TRIALS: usize = 32;
/// How soon a waiting worker notices Ctrl-C, or the end of a `Retry-After`.
const TICK: Duration = Duration::from_millis(50);

/// How many trials run at once by default, when they mostly wait for a model.
pub(super) fn jobs_for_waiting_trials() -> usize {
    let Ok(mut system) = sysinfo::System::new() else { return processors() };
    system.refresh_memory();
    let of_container =
        system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    let memory = system.available_memory().min(of_container.unwrap_or(u64::MAX));
    let by_memory = usize::try_from(memory / MEMORY_PER_TRIAL).unwrap_or(usize::MAX);
    by_memory.min((TRIALS_PER_PROCESSOR * processors()).min(MOST_TRIALS.max(processors()))).max(1)
}

impl Lesson {
    pub fn of(result: &AttemptResult) -> Self {
        let cause = result.error.as_ref().map(|fault| fault.cause);
        let has_answered = result
            .agent_run
            .as_ref()
            .is_some_and(|run| run.usage.output_tokens.is_some_and(|tokens| tokens > 0));
        let is_refused = result.other_models().any(|run| run.refused)
            || result
                .error
                .as_ref()
                .is_some_and(|fault| will_last(fault.cause, &fault.message, has_answered));
        let stop = match cause {
            _ if result.exhausted_quota().is_some() => Some(Stop::Quota),
            _ if is_refused => Some(Stop::Refused),
            Some(Cause::Budget) => Some(Stop::Budget),
            _ => None,
        };
        let judge_answered = match cause {
            None | Some(Cause::Judge) => result.judge_run.as_ref().map(|_| cause.is_none()),
            Some(cause) => result.judge_run.as_ref().filter(|_| cause.is_graded()).map(|_| true),
        };
        Self {
            is_complete: cause.is_none_or(|cause| {
                cause.is_graded() || matches!(cause, Cause::Judge | Cause::Unfinished)
            }),
            is_blocked: cause == Some(Cause::Blocked),
            judge_answered,
            stop,
            most_at_once: None,
        }
    }
}

pub(super) struct Dispatcher {
    queue: Arc<Mutex<Queue>>,
    trial_ended: Condvar,
    pub jobs: usize,
}

/// Charges one trial's costs to the run's budget.
struct Share {
    queue: Arc<Mutex<Queue>>,
    position: usize,
}

impl Payer for Share {
    fn charge(&self, usd: f64) {
        locked(&self.queue).ledger.charge(self.position, usd);
    }

    fn may_go_on(&self) -> bool {
        locked(&self.queue).ledger.may_go_on(self.position)
    }
}

/// A trial that may start.
pub(super) struct Turn {
    /// In the list that was given to [`Dispatcher::run`].
    pub position: usize,
    pub payer: Arc<dyn Payer>,
    /// The unprivileged uid that the worker has reserved, when root runs testbay.
    pub uid: Option<u32>,
}

impl Dispatcher {
    pub fn new(ledger: Ledger, jobs: usize) -> Self {
        Self {
            queue: Arc::new(Mutex::new(Queue::new(ledger, jobs))),
            trial_ended: Condvar::new(),
            jobs,
        }
    }

    /// See [`Queue::first_rounds`].
    pub fn hold_repetitions(&self, first_rounds: HashMap<usize, usize>) {
        locked(&self.queue).first_rounds = first_rounds;
    }

    /// The tasks whose first round was blocked in every arm.
    pub fn blocked_tasks(&self) -> Vec<usize> {
        locked(&self.queue)
            .first_rounds
            .iter()
            .filter(|(_, left)| **left == 0)
            .map(|(task, _)| *task)
            .collect()
    }

    pub fn stop(&self) -> Option<Stop> {
        locked(&self.queue).stop
    }

    pub fn spent_usd(&self) -> f64 {
        locked(&self.queue).ledger.spent_usd
    }

    pub fn may_retry(&self) -> bool {
        let queue = locked(&self.queue);
        queue.stop.is_none() && !queue.ledger.is_spent()
    }

    /// Calls `work` for each item that the queue lets start, and gives those results with their positions, in order.
    /// After an error, calls that have started are finished and no others start.
    pub fn run<T: Send>(
        &self,
        items: Vec<Item>,
        runner: &Runner<'_>,
        monitor: &Monitor,
        work: impl Fn(Turn) -> Result<(T, Lesson), Error> + Sync,
    ) -> Result<Vec<(usize, T)>, Error> {
        let (count, has_failed) = (items.len(), AtomicBool::new(false));
        locked(&self.queue).load(items);
        let take_turn = |account: &Option<Account>, _| {
            let Some(position) = self.wait_for_turn(runner, &has_failed, monitor)? else {
                return Ok(None);
            };
            let payer = Arc::new(Share { queue: Arc::clone(&self.queue), position });
            let uid = account.as_ref().map(|account| account.uid);
            let (value, lesson) = work(Turn { position, payer, uid })
                .inspect_err(|_| has_failed.store(true, Ordering::Relaxed))?;
            locked(&self.queue).finish(position, lesson);
            self.trial_ended.notify_all();
            Ok(Some((position, value)))
        };
        let results =
            workers::map(count, NonZeroUsize::new(self.jobs), || runner.reserve_uid(), take_turn)?;
        let mut results: Vec<_> = results.into_iter().flatten().collect();
        results.sort_by_key(|(position, _)| *position);
        Ok(results)
    }

    fn wait_for_turn(
        &self,
        runner: &Runner<'_>,
        has_failed: &AtomicBool,
        monitor: &Monitor,
    ) -> Result<Option<usize>, Error> {
        while !has_failed.load(Ordering::Relaxed) {
            monitor.check()?;
            let (pressure, mut queue) = (runner.sandbox.services.pressure(), locked(&self.queue));
            let is_paused = !pressure.wait().is_zero() && queue.stop.is_none();
            match if is_paused { Next::Wait } else { queue.next(pressure.rate_limits) } {
                Next::Start(position) => return Ok(Some(position)),
                Next::Done => break,
                Next::Wait => drop(self.trial_ended.wait_timeout(queue, TICK)),
            }
        }
        Ok(None)
    }
}
