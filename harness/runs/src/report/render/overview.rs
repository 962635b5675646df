//! A run as the page shows it, apart from its trials' own content.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use testbay_base::text::counted;

use super::words::shortened;
use crate::journal::Cause;
use crate::record::Variant;
use crate::report::Report;
use crate::report::trials::{Agent, Task, Trial};
use crate::result::Status;

const TEXT_WIDTH: usize = 300;

/// What the page calls a trial, which is its attempt's path in `cells`.
pub fn trial_key(attempt: &Path) -> String {
    let names = Vec::from_iter(attempt.iter().rev().take(3).map(|name| name.to_string_lossy()));
    Vec::from_iter(names.into_iter().rev()).join("/")
}

impl Report {
    fn each_trial(&self) -> impl Iterator<Item = &Trial> {
        self.trials.places().flat_map(|(task, agent)| self.trials.all_of(task, agent))
    }

    /// Each trial's last attempt, and whether it passed.
    pub fn attempts(&self) -> impl Iterator<Item = (&Path, bool)> {
        self.each_trial().map(|trial| (&*trial.root, trial.status == Status::Passed))
    }

    pub fn overview(&self) -> Value {
        let trials = &self.trials;
        let mark = |trial: &Trial| {
            let status = if trial.cause == Some(Cause::Ungraded) {
                "ungraded".to_owned()
            } else {
                trial.status.to_string()
            };
            json!([
                trial.repetition,
                status,
                trial.root.file_name().unwrap_or_default().to_string_lossy()
            ])
        };
        let case = |(index, task): (usize, &Task)| {
            let cell = |agent| {
                let all = trials.all_of(index, agent);
                Some(
                    json!({ "cell": all.first()?.work.cell, "trials": Vec::from_iter(all.iter().map(mark)) }),
                )
            };
            let cells = Vec::from_iter((0..trials.agents.len()).map(cell));
            let rows =
                self.skills.iter().chain(&self.triggering).filter(|row| row.tasks.contains(&index));
            let skills =
                BTreeSet::from_iter(rows.map(|row| row.skill.as_str()).chain(task.subjects()));
            let about = task
                .trigger_query
                .as_ref()
                .or(task.title.as_ref())
                .map(|text| shortened(text, TEXT_WIDTH));
            cells.iter().any(Option::is_some).then(
                || json!({ "name": task.name, "about": about, "skills": skills, "cells": cells }),
            )
        };
        let edit = |agent: &Agent| match &agent.variant {
            Some(Variant::Edited { patch, .. }) => Some(crate::patch::readable(patch)),
            _ => None,
        };
        let size = [
            (trials.tasks.len(), "case"),
            (self.agents.len(), "arm"),
            (self.each_trial().count(), "trial"),
        ];
        let comparisons = self.comparisons.iter().map(|comparison| {
            [vec![comparison.headline()], comparison.details()].concat().join(" ")
        });
        json!({
            "run_id": self.run_id,
            "partial": self.partial,
            "facts": Vec::from_iter([size.map(|(count, noun)| counted(count, noun)).join(", ") + "."].into_iter().chain(self.provenance())).join(" "),
            "headline": self.skill_headline(),
            "skills": self.skills,
            "triggering": self.triggering,
            "preferences": self.preferences,
            "pairs": self.pairs.len(),
            "edits": Vec::from_iter(trials.agents.iter().filter_map(edit)),
            "comparisons": Vec::from_iter(comparisons),
            "advice": self.next_steps(),
            "warnings": self.warnings,
            "footnotes": self.footnotes(),
            "sheets": {
                "Arms": self.agent_sheet(),
                "Assertions": self.check_sheet(TEXT_WIDTH),
                "Triggers": self.trigger_sheet(),
                "Queries that went wrong": self.wrong_query_sheet(TEXT_WIDTH),
            },
            "agents": Vec::from_iter(self.agents.iter().map(|agent| agent.label())),
            "cases": Vec::from_iter(trials.tasks.iter().enumerate().filter_map(case)),
        })
    }
}
