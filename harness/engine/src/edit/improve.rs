//! Searching for a better skill on half of its cases, and confirming the best edit once on the other half.

use std::path::PathBuf;

use serde::Serialize;
use testbay_base::error::{Error, Kind};
use testbay_runs::report::{Effect, Forecast};
use testbay_runs::stored::StoredRun;
use testbay_tasks::skill::Edit;

use super::Session;
use super::search::Search;
use crate::run::Options;

#[derive(Debug, Clone, Copy, Serialize)]
pub struct ImproveOptions {
    pub only_description: bool,
    pub rounds: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Confirmed,
    NoProvenGain,
}

#[derive(Debug, Serialize)]
pub struct Improved {
    pub outcome: Outcome,
    pub reason: String,
    /// The edit, if it was confirmed, and the file that has it.
    pub patch: Option<String>,
    pub patch_file: Option<PathBuf>,
    pub applied: bool,
    /// The change in pass rate on the held-out cases, if any edit got that far, and the run that shows it.
    pub confirmation: Option<Effect>,
    pub run_id: Option<String>,
    /// The original's mean score on the training cases.
    pub training_score: f64,
    pub candidates: Vec<Candidate>,
    pub trials: usize,
    pub cost_usd: f64,
}

#[derive(Debug, Serialize)]
pub struct Candidate {
    pub round: u32,
    pub training_score: Option<f64>,
    /// Why it was not tried.
    pub dropped: Option<String>,
}

/// The size and price of the whole search, and the least gain that its confirmation could find.
pub fn forecast(session: &mut Session<'_>, options: ImproveOptions) -> Result<Forecast, Error> {
    let search = Search::new(session, options)?;
    let confirming = Options { noise: true, ..search.agent_options() };
    let record = search.plan(&search.confirming_tasks(|_| false)?, confirming)?;
    let forecast = Forecast::new(search.session.project, &record)?;
    let trials = search.split.trials(options.rounds).iter().sum();
    let scaled =
        |amount: Option<f64>| amount.map(|amount| amount * trials as f64 / forecast.trials as f64);
    Ok(Forecast {
        trials,
        estimated_cost_usd: scaled(forecast.estimated_cost_usd),
        estimated_seconds: scaled(forecast.estimated_seconds),
        ..forecast
    })
}

/// An interrupted search is resumed, unless the skill, its cases, the agents or the options have changed.
pub fn improve(
    session: &mut Session<'_>,
    options: ImproveOptions,
    applies: bool,
) -> Result<Improved, Error> {
    let mut search = Search::new(session, options)?;
    search.session.editor()?;
    let _lock = search.begin()?;
    let (mut best, mut best_run) = (Edit::new(), search.try_edit("original", &Edit::new())?);
    let training_score = search.score(&best_run)?;
    let (mut best_score, mut candidates) = (training_score, Vec::<Candidate>::new());
    let [searching, confirming] = search.split.trials(0);
    let reserve = StoredRun::open(&best_run)?.cost_usd()?.unwrap_or(0.0)
        * (searching + confirming) as f64
        / searching as f64;
    for round in 1..=options.rounds {
        // A round must leave enough of the budget for the confirmation.
        let is_affordable = search.history.finished(&format!("edit {round}")).is_some()
            || search.session.spent_usd(None) + reserve <= search.session.budget_usd();
        if best_score >= 1.0 || (!is_affordable && !best.is_empty()) {
            break;
        } else if !is_affordable {
            let needed = (search.session.spent_usd(None) + reserve * 1.5).ceil();
            let message = format!(
                "the budget cannot cover a search and its confirmation; run this again with `--budget {needed}`"
            );
            return Err(Error::new(Kind::Budget, message));
        }
        let mut candidate = Candidate { round, training_score: None, dropped: None };
        match search.propose(round, &best, &best_run, &candidates)? {
            Err(reason) => candidate.dropped = Some(reason),
            Ok(edit) => {
                let run = search.try_edit(&format!("try {round}"), &edit)?;
                let score = *candidate.training_score.insert(search.score(&run)?);
                if score > best_score {
                    (best, best_run, best_score) = (edit, run, score);
                }
            }
        }
        candidates.push(candidate);
    }
    let reason = if training_score >= 1.0 {
        "Every training case passes already, so there is nothing to learn from."
    } else {
        "No edit did better on the training cases."
    };
    let mut improved = Improved {
        outcome: Outcome::NoProvenGain,
        reason: reason.to_owned(),
        patch: None,
        patch_file: None,
        applied: false,
        confirmation: None,
        run_id: None,
        training_score,
        candidates,
        trials: 0,
        cost_usd: 0.0,
    };
    if !best.is_empty() {
        search.confirm(&best, &mut improved)?;
    }
    if applies && improved.outcome == Outcome::Confirmed {
        search.session.apply(&best)?;
        improved.applied = true;
    }
    let steps = search.history.steps().into_iter().filter(|(name, _)| !name.starts_with("edit"));
    improved.trials =
        steps.filter_map(|(_, run)| Some(StoredRun::open(run).ok()?.record?.trials().len())).sum();
    improved.cost_usd = search.session.spent_usd(None);
    // A confirmed search is kept, so that running it again with --apply costs nothing.
    if improved.outcome != Outcome::Confirmed {
        search.history.end_search()?;
    }
    Ok(improved)
}
