//! One step of an attempt at a time, for when a person or another harness is the agent.

use std::ffi::OsString;

use super::runner::{Order, Runner};
use super::verdict::{conclude, save};
use super::{RunError, roster};
use crate::attempt::{AttemptResult, Confinement, Halt, PROMPT, Site, make_ready};
use crate::journal::Cause;
use crate::manifest::Project;
use crate::process::{Ending, Streams};
use crate::progress::Monitor;
use crate::sandbox::Job;
use crate::workspace::{Prepared, Stock, TaskSet};

/// Makes a prepared attempt ready for its agent, unless it is already: its repository, the task's
/// `setup`, the skills and the prompt. [`exec`] and [`grade`] do this too.
pub fn set_up(
    project: &Project,
    tasks: &TaskSet,
    attempt: &Prepared,
    confinement: &Confinement,
    monitor: &Monitor,
) -> Result<(), RunError> {
    if is_ready(attempt) {
        return Ok(());
    }
    enter(project, tasks, attempt, confinement, monitor, |_, site, order| ready(site, order))
}

/// Runs a command in an attempt's sandbox, with what its agent would have, but for the time limit.
///
/// `tasks` must hold the attempt's task.
pub fn exec(
    project: &Project,
    tasks: &TaskSet,
    attempt: &Prepared,
    command: &[OsString],
    streams: Streams<'_>,
    confinement: &Confinement,
    monitor: &Monitor,
) -> Result<Ending, RunError> {
    enter(project, tasks, attempt, confinement, monitor, |_, site, order| {
        ready(site, order)?;
        let mut enclosure = order.player.enclose(site)?;
        enclosure.limits.time = None;
        enclosure.run(Job::new(command), streams)
    })
}

/// Grades an attempt's workspace as it is now, and replaces any earlier result.
pub fn grade(
    project: &Project,
    tasks: &TaskSet,
    attempt: &Prepared,
    confinement: &Confinement,
    monitor: &Monitor,
) -> Result<AttemptResult, RunError> {
    roster::require_checks(stock_of(tasks, attempt)?)?;
    tasks.verify(monitor)?;
    enter(project, tasks, attempt, confinement, monitor, |runner, site, order| {
        let earlier = AttemptResult::open(&attempt.attempt_root).ok().flatten();
        if let Some(fault) = earlier.iter().flat_map(|earlier| &earlier.error).find(|fault| {
            matches!(fault.cause, Cause::Api | Cause::RateLimit | Cause::Login | Cause::AgentStart)
        }) {
            let message = "its agent was cut off, so a verdict would be unfair; resume the run, or remove its result.json to grade it anyway";
            return Err(Halt::fault(fault.cause, message));
        }
        let graded = runner.check_needs(order).and_then(|()| ready(site, order));
        let graded = graded.and_then(|()| runner.grade(site, order));
        let had_verdict = earlier.as_ref().is_some_and(|earlier| earlier.error.is_none());
        let result = conclude(site, graded, earlier.and_then(|earlier| earlier.agent_run))?;
        match result.error {
            // A verdict is not given up for the lack of one.
            Some(fault) if had_verdict => Err(Halt::Fault(fault)),
            _ => save(site, &result).map(|()| result),
        }
    })
}

fn stock_of<'a>(tasks: &'a TaskSet, attempt: &Prepared) -> Result<&'a Stock, RunError> {
    let (task, root) = (&attempt.task, attempt.attempt_root.display());
    let refuse = |message| Err(RunError::Request(message));
    match tasks.stock_of(attempt)? {
        stock if stock.workspace().checksum() != attempt.workspace_checksum => refuse(format!(
            "the assets of task `{task}` have changed since {root} was prepared; restore them, or prepare it again"
        )),
        _ if !attempt.workspace_dir.is_dir() => {
            refuse(format!("{root} has no workspace any more; run it again with `--keep all`"))
        }
        stock => Ok(stock),
    }
}

fn enter<T>(
    project: &Project,
    tasks: &TaskSet,
    attempt: &Prepared,
    confinement: &Confinement,
    monitor: &Monitor,
    work: impl FnOnce(&Runner<'_>, &Site<'_>, Order<'_>) -> Result<T, Halt>,
) -> Result<T, RunError> {
    let stock = stock_of(tasks, attempt)?;
    // So that `clean` leaves the run alone meanwhile.
    let run =
        attempt.attempt_root.ancestors().nth(4).and_then(|run| crate::fs::Dir::open(run).ok());
    run.as_ref().map(|run| run.lock(crate::fs::Share::Shared)).transpose()?;
    let runner = Runner::new(project, tasks, confinement, monitor)?;
    if attempt.overlay {
        runner.arena.require_overlays()?;
    }
    let player = roster::player_named(project, attempt.agent.as_ref(), &runner.arena, monitor)?;
    let (prompt, account) = (stock.prompt(monitor)?, runner.account());
    let uid = account.as_ref().map(|account| account.uid);
    let order = Order { stock, player: &player, prompt: prompt.as_deref(), uid, listener: None };
    Ok(runner.visit(attempt, order, |site| work(&runner, site, order))?)
}

/// The prompt is written last.
fn is_ready(attempt: &Prepared) -> bool {
    attempt.attempt_root.join(PROMPT).exists()
}

fn ready(site: &Site<'_>, order: Order<'_>) -> Result<(), Halt> {
    if is_ready(site.record) {
        return Ok(());
    }
    site.phase("setup", || {
        make_ready(site, true).and_then(|()| order.player.equip(site, order.prompt))
    })
}
