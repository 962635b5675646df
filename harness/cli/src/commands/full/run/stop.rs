//! Saying why a run stopped before its last trial, and how to go on.

use std::time::{Duration, SystemTime};

use testbay_base::text::printable;
use testbay_engine::run::{Finished, Stop};
use testbay_runs::journal::Cause;

use super::resume::flags_to_repeat;
use crate::ui::Ui;

pub(super) fn explain(finished: &Finished, missing_trials: usize, ui: &Ui) {
    let resume = |except| {
        format!(
            "testbay run --resume {}{}",
            finished.run_id,
            flags_to_repeat(&ui.arguments, except)
        )
    };
    let Finished { spent_usd, budget_usd, .. } = finished;
    let budget = budget_usd.unwrap_or(f64::INFINITY);
    let graded = finished.trials.iter().filter(|trial| !trial.is_error()).count();
    let planned = finished.trials.len() + missing_trials;
    // The margin is for trials that cost more than those so far.
    let for_all_trials = 1.25 * spent_usd * planned as f64 / graded.max(1) as f64;
    match finished.stopped {
        Some(Stop::Budget) => ui.warn(&format!(
            "the run is unfinished: it has cost ${spent_usd:.2}, and more trials would exceed its budget of ${budget:.2}; to go on, raise that with `{} --budget {}`",
            resume(&["budget"]),
            for_all_trials.max(2.0 * budget).ceil()
        )),
        Some(Stop::Quota) => ui.warn(&format!(
            "the run stopped, as a quota of a model service is used up; {}, go on with `{}`",
            when_quota_resets(finished),
            resume(&[])
        )),
        Some(Stop::Refused) => {
            let errors = || finished.trials.iter().filter(|trial| trial.is_error());
            let refused = errors().find(|trial| matches!(trial.cause, Some(Cause::Login | Cause::Judge)));
            let reason = refused.or(errors().next()).and_then(|trial| trial.reason.as_deref());
            let is_judge = refused.is_some_and(|trial| trial.cause == Some(Cause::Judge));
            let model = if is_judge { "the judge's model (--judge-model)" } else { "the model" };
            ui.warn(&format!(
                "the run stopped, as every trial would fail like this: {:.400}\nCorrect the key, {model} or the account, and go on with `{}`",
                printable(reason.unwrap_or_default()),
                resume(&[])
            ));
        }
        _ if *spent_usd > budget + 0.005 => ui.warn(&format!(
            "the run cost ${spent_usd:.2}, which is over its budget of ${budget:.2}, as its last trials cost more than the others"
        )),
        _ => {}
    }
}

fn when_quota_resets(finished: &Finished) -> String {
    let reset = finished.quota_resets_at.as_deref().and_then(|time| {
        let wait = humantime::parse_rfc3339(time).ok()?.duration_since(SystemTime::now()).ok()?;
        let wait =
            humantime::format_duration(Duration::from_secs(wait.as_secs().div_ceil(60) * 60));
        Some(format!("after {time}, which is in {wait}"))
    });
    // Some agents give the time only in words.
    reset.unwrap_or_else(|| {
        let trial = finished.trials.iter().find(|trial| trial.cause == Some(Cause::Quota));
        match trial.and_then(|trial| trial.reason.as_deref()) {
            Some(reason) => format!("when it resets ({})", printable(reason)),
            None => "when it resets".to_owned(),
        }
    })
}
