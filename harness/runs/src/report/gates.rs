//! Conditions that a run must meet, for CI. One is met only if it would be however the unscored trials had come out.

use std::collections::{BTreeMap, BTreeSet};

use testbay_base::error::Error;
use testbay_base::text::{counted, some_of};

use super::render::percent;
use super::skills::commonest_cause;
use super::stats::mean;
use super::trials::{Trial, tally};
use super::{Report, SkillSummary, TriggerSummary, Verdict};

/// Only a comparison with a small earlier run asks for more than this, and then more would not help much.
const MOST_REPETITIONS: usize = 20;

/// What a run must show. The default asks nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Gates {
    /// The least pass rate, from 0 to 1, of every agent but a baseline that is named or that lacks the
    /// skills, and of each of its skills. A skill must also fire, and stay unused, as it should at this rate.
    pub min_pass_rate: Option<f64>,
    /// Whether the run fails if any skill, its triggering or a whole comparison is worse, or may be.
    pub fail_on_regression: bool,
}

impl Report {
    /// Why the run misses these gates; nothing if it meets them. A gate is never met for want of data.
    pub fn missed(&self, gates: &Gates) -> Result<Vec<String>, Error> {
        let mut missed = Vec::new();
        if *gates != Gates::default() && self.partial && !self.trials.accepts_gaps {
            missed.push("the run is not finished".to_owned());
        }
        if *gates != Gates::default() && !self.skipped.is_empty() {
            missed.push(format!("{} could not run", counted(self.skipped.len(), "case")));
        }
        if let Some(least) = gates.min_pass_rate {
            missed.extend(self.below(least));
        }
        if gates.fail_on_regression {
            if self.comparisons.is_empty() {
                return Err(Error::usage(
                    "--fail-on-regression has nothing to compare; add --against, --ablate or a second agent",
                ));
            }
            missed.extend(self.regressions());
        }
        Ok(missed)
    }

    /// The tasks that look worse, and need another repetition before `fail_on_regression` can decide.
    pub fn tasks_to_repeat(&self) -> Vec<String> {
        let names: BTreeSet<&String> =
            self.gated_rows().flat_map(|(_, row)| &row.too_few).collect();
        let (tasks, agents) = (self.trials.tasks.iter().enumerate(), 0..self.trials.agents.len());
        let has_room = |task| {
            agents.clone().all(|agent| self.trials.cell(task, agent).len() < MOST_REPETITIONS)
        };
        tasks
            .filter(|(index, task)| names.contains(&task.name) && has_room(*index))
            .map(|(_, task)| task.name.clone())
            .collect()
    }

    /// Each row, with what a sentence calls it.
    fn gated_rows(&self) -> impl Iterator<Item = (String, &SkillSummary)> {
        let skills = self.skills.iter().map(|row| (row.skill.clone(), row));
        let triggering =
            self.triggering.iter().map(|row| (format!("the triggering of {}", row.skill), row));
        let rest = self.rest.iter().map(|row| ("the result".to_owned(), row));
        skills.chain(triggering).chain(rest).filter(|(_, row)| row.baseline.is_some())
    }

    fn regressions(&self) -> Vec<String> {
        let mut found = Vec::new();
        for (name, row) in self.gated_rows() {
            let arms = format!("with {} than with {}", row.agent, row.opponent());
            if row.verdict == Verdict::Worse {
                let mut cases: String = row
                    .collapsed
                    .iter()
                    .map(|task| format!(" {}", task.collapse(&row.agent)))
                    .collect();
                if row.fallen.len() > row.collapsed.len() {
                    cases += &format!(" It fell on {}.", some_of(&row.fallen));
                }
                found.push(format!("{name} is worse {arms}: {}.{cases}", row.figures()));
            } else if row.may_hide_fall {
                let resume = format!("--resume {}", self.run_id);
                let cause = row
                    .unscored_because
                    .as_deref()
                    .unwrap_or_default()
                    .replace(&resume, &format!("{resume} --fail-on-regression"));
                found.push(format!("{name} is blocked, and may be worse {arms}: {cause}."));
            } else if !row.too_few.is_empty() {
                let remedy = match &row.baseline_run {
                    Some(run) => format!(
                        "Add repetitions to both runs, as with `testbay run --resume {run} --repetitions 8`"
                    ),
                    None => format!(
                        "`testbay run --resume {} --fail-on-regression` repeats only those",
                        self.run_id
                    ),
                };
                found.push(format!("{name} looks worse {arms}, but there were too few repetitions of {} to tell. {remedy}.", some_of(&row.too_few)));
            }
        }
        for comparison in &self.comparisons {
            let is_own = |row: &SkillSummary| {
                row.agent == comparison.agent
                    && row.baseline.as_ref() == Some(&comparison.baseline)
                    && row.baseline_run == comparison.baseline_run
            };
            let rows: Vec<_> =
                self.gated_rows().map(|(_, row)| row).filter(|row| is_own(row)).collect();
            let is_worse = [comparison.these_tasks.pass_rate, comparison.these_tasks.score]
                .iter()
                .any(|effect| effect.verdict == Verdict::Worse);
            if rows.is_empty() {
                found.push(format!("{} has no task in common with its baseline", comparison.agent));
            } else if is_worse && rows.iter().all(|row| row.verdict != Verdict::Worse) {
                found.push(comparison.headline());
            }
        }
        found
    }

    fn below(&self, least: f64) -> Vec<String> {
        let is_gated = |name: &String| self.agents.len() == 1 || !self.controls.contains(name);
        let gated: Vec<usize> =
            (0..self.agents.len()).filter(|agent| is_gated(&self.agents[*agent].agent)).collect();
        let mut found = Vec::from_iter(gated.is_empty().then(|| "no trial was graded".to_owned()));
        for agent in gated {
            let name = &self.agents[agent].agent;
            let all: Vec<usize> = self.trials.rated_tasks().collect();
            found.extend(
                self.shortfall(agent, &all, least).map(|shortfall| format!("{name} {shortfall}")),
            );
            let mut seen = BTreeSet::new();
            let rows = self.skills.iter().filter(|row| {
                row.agent == *name
                    && row.tasks != all
                    && !row.tasks.is_empty()
                    && seen.insert(&row.skill)
            });
            let skills = rows.map(|row| (row.skill.clone(), row.tasks.clone()));
            for (subject, tasks) in skills.chain(self.with_unscored_query(agent)) {
                let shortfall = self.shortfall(agent, &tasks, least);
                found.extend(shortfall.map(|words| format!("with {name}, {subject} {words}")));
            }
        }
        let triggers = self.triggers.iter().filter(|triggers| is_gated(&triggers.agent));
        found.extend(triggers.flat_map(|triggers| triggers.below(least)));
        found
    }

    /// All the trigger queries of each skill that has a query without any scored trial. No result says whether the
    /// skill should fire on that query, so it is in neither of the skill's trigger rates.
    fn with_unscored_query(&self, agent: usize) -> BTreeMap<String, Vec<usize>> {
        let (trials, mut queries) = (&self.trials, BTreeMap::<_, Vec<_>>::new());
        for task in (0..trials.tasks.len()).filter(|task| !trials.is_rated(*task)) {
            for skill in trials.tasks[task].subjects() {
                queries.entry(format!("the triggering of {skill}")).or_default().push(task);
            }
        }
        let is_unscored = |task: &usize| {
            !trials.cell(*task, agent).is_empty() && trials.count(*task, agent).is_none()
        };
        queries.retain(|_, tasks| tasks.iter().any(is_unscored));
        queries
    }

    /// Words that follow the name of what does not pass at this rate on these tasks.
    fn shortfall(&self, agent: usize, tasks: &[usize], least: f64) -> Option<String> {
        let cells = || {
            tasks.iter().map(|task| self.trials.cell(*task, agent)).filter(|cell| !cell.is_empty())
        };
        let Some(rate) = mean(cells().map(|cell| f64::from(tally(cell)[0]) / cell.len() as f64))
        else {
            return Some("has no graded trial".to_owned());
        };
        let unscored: Vec<&Trial> = cells().flatten().filter(|trial| !trial.is_scored()).collect();
        let cause = commonest_cause(&unscored, &self.run_id)
            .map(|cause| format!(", if its unscored trials failed: {cause}"));
        let (cause, wanted) = (cause.unwrap_or_default(), percent(Some(least)));
        is_below(rate, least).then(|| format!("passes {:.1}%, below {wanted}{cause}", rate * 100.0))
    }
}

impl TriggerSummary {
    fn below(&self, least: f64) -> Vec<String> {
        let rates = [
            ("fires when it should", &self.should),
            ("stays unused when it should", &self.should_not),
        ];
        let missed = |(what, rate): (&str, &super::TriggerRate)| {
            let percentage = rate.surely_right.filter(|rate| is_below(*rate, least))? * 100.0;
            let unscored = if rate.unscored > 0 {
                format!(
                    ", with {} counted against it",
                    counted(rate.unscored as usize, "unscored trial")
                )
            } else {
                String::new()
            };
            Some(format!(
                "with {}, {} {what} {percentage:.1}% of the time, below {}{unscored}",
                self.agent,
                self.skill,
                percent(Some(least))
            ))
        };
        rates.into_iter().filter_map(missed).collect()
    }
}

/// Allows for rounding: a mean of thirds must still reach the figure that it equals.
fn is_below(rate: f64, least: f64) -> bool {
    rate < least - 1e-9
}

#[cfg(test)]
mod tests;
