//! A run's progress, for a person.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Instant;

use testbay_base::sync::locked;
use testbay_base::text::{counted, printable};
use testbay_engine::run::Progress;
use testbay_runs::journal::Event;
use testbay_runs::result::{AttemptResult, Status};

use super::tally::Tally;
use crate::ui::{BAD, GOOD, Ui, WARN};

/// A run of more trials than this shows only its errors, and its progress in steps.
const MOST_LINES: usize = 100;
const STEPS: usize = 20;

pub(crate) struct Live<'a> {
    ui: &'a Ui,
    run: Mutex<Option<RunProgress>>,
    warned: Mutex<HashSet<String>>,
    /// Whether a budget or `--until-decided` may end the run before its last trial.
    pub may_stop_early: bool,
}

struct RunProgress {
    id: String,
    done: usize,
    total: usize,
    began: Instant,
    tally: Tally,
}

impl<'a> Live<'a> {
    pub fn new(ui: &'a Ui) -> Self {
        Self { ui, run: Mutex::default(), warned: Mutex::default(), may_stop_early: false }
    }

    pub fn run_id(&self) -> Option<String> {
        locked(&self.run).as_ref().map(|run| run.id.clone())
    }

    pub fn show(&self, progress: Progress<'_>) {
        match progress {
            Progress::Started { run, trials, done, reusable, jobs, .. } => {
                let tally = Tally::new(trials.saturating_sub(done + reusable), jobs);
                let started = RunProgress {
                    id: run.name(),
                    done,
                    total: trials,
                    began: Instant::now(),
                    tally,
                };
                // A run starts again when it is extended, and is announced only the first time.
                if locked(&self.run).replace(started).is_some_and(|last| last.id == run.name()) {
                    return;
                }
                let earlier = if done > 0 {
                    format!(", {done} of them finished earlier")
                } else {
                    String::new()
                };
                self.ui.status(&format!("{}: {}{earlier}", run.name(), counted(trials, "trial")));
            }
            Progress::LearningCosts => self
                .ui
                .status("To keep to the budget, few trials run at once until their cost is known."),
            Progress::GettingImages { tasks, .. } => self.ui.status(&format!(
                "Getting the images of {}. One that is not cached can take minutes.",
                counted(tasks, "task")
            )),
            Progress::Warning { message, .. } => {
                if locked(&self.warned).insert(message.to_owned()) {
                    self.ui.warn(message);
                }
            }
            Progress::Live { identity, event, .. } => {
                for line in describe(event).iter().flat_map(|text| text.lines()) {
                    self.ui.tell(&format!(
                        "{} #{} | {}",
                        identity.cell_id,
                        identity.repetition,
                        printable(line)
                    ));
                }
            }
            Progress::Attempted { result, retry_in, spent_usd, .. } => {
                // The lock is held until the line is written, so that the lines come in order.
                let mut run = locked(&self.run);
                let Some(RunProgress { done, total, began, tally, .. }) = &mut *run else { return };
                *done += usize::from(retry_in.is_none());
                let (done, total) = (*done, *total);
                tally.spent_usd = tally.spent_usd.max(spent_usd);
                if result.reused_from.is_none() && retry_in.is_none() {
                    tally.finish_trial(began.elapsed());
                }
                let is_shown =
                    total <= MOST_LINES || done.is_multiple_of(total / STEPS) || result.is_error();
                if !self.ui.is_talkative() || !is_shown {
                    return;
                }
                let total = total.to_string();
                let summary = tally.summary(self.may_stop_early);
                let separator = if summary.is_empty() { "" } else { ", " };
                let retry = retry_in
                    .map(|delay| format!(" (retrying in {} s)", delay.as_secs()))
                    .unwrap_or_default();
                self.ui.tell(&format!(
                    "[{done:>0$}/{total}{separator}{summary}] {1}{retry}",
                    total.len(),
                    verdict(result)
                ));
            }
        }
    }
}

/// One styled line about an attempt.
pub(in crate::commands) fn verdict(result: &AttemptResult) -> String {
    let style = match result.status {
        Status::Passed => GOOD,
        Status::Failed => BAD,
        Status::Error => WARN,
    };
    let status = if result.error.is_some() && !result.is_error() {
        "done".to_owned()
    } else {
        result.status.to_string()
    };
    let mut line = format!("{style}{status:<6}{style:#} {}", printable(&result.task));
    line.extend(result.agent.as_ref().map(|agent| format!(" {agent}")));
    line += &format!(" #{}", result.identity.repetition);
    line.extend(result.agent_run.as_ref().filter(|run| run.scripted).map(|_| " (scripted)"));
    line.extend(result.reused_from.as_ref().map(|_| " (reused)"));
    line.extend(
        result
            .reason
            .iter()
            .filter(|_| status != "done")
            .flat_map(|reason| reason.lines().next())
            .map(|r| format!(": {}", printable(r))),
    );
    if result.reason.is_none() && !result.restored_hooks.is_empty() {
        line += &format!(" (put back: {:.200})", printable(&result.restored_hooks.join(", ")));
    }
    line
}

fn describe(event: &Event) -> Option<String> {
    Some(match event {
        Event::PhaseStarted { phase, .. } => format!("[{phase}]"),
        Event::Message { text, .. }
        | Event::TextDelta { text, .. }
        | Event::Output { text, .. } => text.clone(),
        Event::FollowUp { text, .. } => format!("(follow-up) {text}"),
        Event::Thinking { text, .. } => format!("(thinking) {text}"),
        Event::Preview { path, text, .. } => format!("editing {path}\n{text}"),
        Event::ToolStarted { name, input, .. } => format!("{name} {:.200}", input.to_string()),
        Event::Edit { path, .. } => format!("edited {path}"),
        Event::Job { state, description, .. } => format!("job {state}: {description}"),
        Event::SubAgent { state, description, .. } => format!("sub-agent {state}: {description}"),
        Event::ServiceFailure { message, .. } => format!("service failure: {message}"),
        Event::LimitReached { message, .. } => format!("limit reached: {message}"),
        Event::NetworkRefused { host, port, .. } => {
            format!("refused a connection to {host}:{port}")
        }
        _ => return None,
    })
}
