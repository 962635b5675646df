//! Having the judge say, for each pair of a stored run's trials, whose work is better.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::sync::locked;
use testbay_runs::journal::Cause;
use testbay_runs::report::WorkPair;
use testbay_runs::reviews::{Review, Reviewer, Reviews};
use testbay_runs::stored::StoredRun;
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::{Prepared, TaskSet};

use super::budget::{DEFAULT_BUDGET_USD, Item, Kind, Ledger, Limit};
use super::dispatch::{Dispatcher, jobs_for_waiting_trials};
use super::queue::Lesson;
use super::stored_attempts::StoredAttempts;
use super::{RegradeOptions, Stop};
use crate::lifecycle::{AttemptSpec, Purpose};
use crate::work::Work;

/// Each answer is saved at once, and a pair that this judge has decided is not paid for again. Returns a reason for each
/// pair that is left without an answer.
pub fn compare(
    project: &Project,
    tasks: &TaskSet,
    (run, pairs): (&StoredRun, &[WorkPair]),
    options: &RegradeOptions,
    monitor: &Monitor,
) -> Result<Vec<String>, Error> {
    let _lock = run.record.as_ref().map(|_| run.lock()).transpose()?;
    // The judge runs in the sandbox of each pair's second attempt, and its cost is charged to that attempt.
    let attempts = pairs
        .iter()
        .map(|pair| Prepared::open(&pair.attempts[1]))
        .collect::<Result<Vec<_>, _>>()?;
    let Some(first) = attempts.first() else {
        return Err(Error::usage(format!(
            "{} has no case that two arms have finished; run it without --no-ablate, or with a second agent",
            run.name()
        )));
    };
    let stored = StoredAttempts::open(project, tasks, first, &options.attempts, monitor)?;
    let agents = stored.agents(&attempts)?;
    let locks: HashMap<_, _> =
        attempts.iter().map(|attempt| (&attempt.attempt_root, Mutex::new(()))).collect();
    let judge = stored.any_judge(
        attempts.iter().map(|attempt| &agents[&attempt.agent]),
        options.judge_model.clone(),
    )?;
    let reviews = Reviews::read(&run.dir)?;
    let is_decided = |pair: &WorkPair| {
        let earlier =
            reviews.preference(Reviewer::Judge, &pair.work).and_then(|earlier| earlier.judge);
        !options.attempts.fresh && earlier.is_some() && earlier == judge.inputs()
    };
    let open = Vec::from_iter(pairs.iter().zip(&attempts).filter(|(pair, _)| !is_decided(pair)));
    let items = (1..).take(open.len()).map(|repetition| Item {
        task: 0,
        repetition,
        kind: Some(Kind::Grading),
        is_judged: true,
    });
    let limit = Limit {
        usd: options.budget_usd.unwrap_or(DEFAULT_BUDGET_USD),
        is_explicit: options.budget_usd.is_some(),
    };
    let dispatcher = Dispatcher::new(
        Ledger::new(limit, 0.0),
        options.jobs.map_or_else(jobs_for_waiting_trials, usize::from),
    );
    monitor.start("comparing", open.len());
    let outcomes = dispatcher.run(items.collect(), &stored.runner, monitor, |turn| {
        let (pair, attempt) = open[turn.position];
        // An attempt can be in several pairs, and is moved while it is open.
        let roots = BTreeSet::from_iter(&pair.attempts).into_iter();
        let _guards = Vec::from_iter(roots.filter_map(|root| locks.get(root)).map(locked));
        let (prompt, work) = Work::read_pair(&pair.attempts)?;
        let (task, agent) = (tasks.task_of(attempt)?, &agents[&attempt.agent]);
        let spec = AttemptSpec::new(task, agent, Purpose::Manual, turn.uid);
        let spec = AttemptSpec { judge: Some(&judge), payer: Some(&turn.payer), ..spec };
        let spent = Default::default();
        let answer = stored.runner.open(attempt, spec, |open| {
            judge.prefer(&prompt, &work, open.grade_context(&spent, &|_| Ok(None)))
        });
        monitor.check()?;
        monitor.advance(1, 0);
        let fault = match answer {
            Ok(preference) => {
                Review::Preference { by: Reviewer::Judge, pair: pair.work.clone(), preference }
                    .save(&run.dir)
                    .map(|()| None)?
            }
            Err(error) => Some(error.into_fault()?),
        };
        let (spent, cause) = (spent.into_inner(), fault.as_ref().map(|fault| fault.cause));
        let lesson = Lesson {
            is_complete: cause.is_none(),
            judge_answered: (cause != Some(Cause::Unseen)).then_some(cause.is_none()),
            stop: spent.refused.then_some(Stop::Refused).or(spent.quota.map(|_| Stop::Quota)),
            ..Lesson::default()
        };
        Ok((fault.map(|fault| format!("{}: {}", pair.task, fault.message)), lesson))
    })?;
    let not_reached = match dispatcher.stop() {
        Some(Stop::Budget) => {
            "the budget was spent; compare again to go on, as only what is left is paid for"
        }
        _ => "the judge had failed on earlier pairs",
    };
    let skipped = std::iter::repeat_n(not_reached.to_owned(), open.len() - outcomes.len());
    Ok(outcomes.into_iter().filter_map(|(_, fault)| fault).chain(skipped).collect())
}
