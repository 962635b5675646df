//! A summary of the verdicts, preferences and notes that a person gave on the page.

use std::path::PathBuf;

use serde::Serialize;

use super::WorkPair;
use super::labels::kappa;
use super::trials::Trials;
use crate::reviews::{Outcome, Reviewer};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ReviewSummary {
    /// How many of the judge's verdicts a person has checked.
    pub labelled: usize,
    /// How many of those they gave otherwise, or decided where the judge could not.
    pub replaced: usize,
    pub kappa: Option<f64>,
    /// How many pairs of work both a person and the judge have compared.
    pub compared_by_both: usize,
    /// In how many of those they chose alike.
    pub chose_alike: usize,
    pub notes: Vec<ReviewNote>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ReviewNote {
    pub task: String,
    pub agent: String,
    pub repetition: u32,
    pub text: String,
    pub attempt_root: PathBuf,
}

impl ReviewSummary {
    pub(super) fn new(trials: &Trials, pairs: &[WorkPair]) -> Option<Self> {
        let (reviews, mut notes) = (&trials.reviews, Vec::new());
        for (task, agent) in trials.places() {
            notes.extend(trials.all_of(task, agent).iter().filter_map(|trial| {
                Some(ReviewNote {
                    text: reviews.note(&trial.work)?.to_owned(),
                    task: trials.tasks[task].name.clone(),
                    agent: trials.agents[agent].name.clone(),
                    repetition: trial.repetition,
                    attempt_root: trial.root.clone(),
                })
            }));
        }
        let mut alike = Vec::new();
        for pair in pairs {
            let Some(person) = reviews.preference(Reviewer::Person, &pair.work) else { continue };
            let judge = reviews.preference(Reviewer::Judge, &pair.work);
            alike.extend(judge.map(|judge| judge.outcome == person.outcome));
            let chosen = match person.outcome {
                Outcome::Win => &pair.agent,
                Outcome::Loss => &pair.baseline,
                Outcome::Tie => "neither",
            };
            notes.extend(Some(person.reason.trim()).filter(|text| !text.is_empty()).map(|text| {
                ReviewNote {
                    task: pair.task.clone(),
                    agent: pair.agent.clone(),
                    repetition: pair.work[1].repetition,
                    text: format!("Preferred {chosen} in blind review. {text}"),
                    attempt_root: pair.attempts[1].clone(),
                }
            }));
        }
        let labels = &trials.labels;
        let decided =
            Vec::from_iter(labels.iter().filter_map(|(person, judge)| Some((*person, (*judge)?))));
        let summary = Self {
            labelled: labels.len(),
            replaced: labels.iter().filter(|(person, judge)| Some(*person) != *judge).count(),
            kappa: kappa(&decided),
            compared_by_both: alike.len(),
            chose_alike: alike.into_iter().filter(|is_alike| *is_alike).count(),
            notes,
        };
        Some(summary)
            .filter(|summary| summary.labelled + summary.compared_by_both + summary.notes.len() > 0)
    }
}
