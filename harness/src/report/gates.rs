//! Conditions that a run must meet, for CI.

use super::render::percent;
use super::{Comparison, Report, TriggerSummary, Verdict};
use crate::run::RunError;
use crate::text::counted;

/// What a run must show. The default asks nothing.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Gates {
    /// The least pass rate, from 0 to 1, of every agent but a baseline that is named or that lacks the
    /// skills. A skill must also fire, and stay unused, as it should at this rate.
    pub min_pass_rate: Option<f64>,
    /// Whether a comparison fails that has any verdict `worse`, or a task that collapsed.
    pub fail_on_regression: bool,
}

impl Report {
    /// Why the run misses these gates; nothing if it meets them. A gate is never met for want of data.
    pub fn missed(&self, gates: &Gates) -> Result<Vec<String>, RunError> {
        let mut missed = Vec::new();
        if *gates != Gates::default() && self.partial && !self.trials.accepts_gaps {
            missed.push("the run is not finished".to_owned());
        }
        if *gates != Gates::default() && !self.skipped.is_empty() {
            missed.push(format!("{} could not run", counted(self.skipped.len(), "case")));
        }
        let mostly_errors = self.agents.iter().filter(|agent| {
            *gates != Gates::default() && agent.errors > agent.passed + agent.failed
        });
        missed.extend(
            mostly_errors.map(|agent| format!("most trials of {} ended in an error", agent.agent)),
        );
        if let Some(least) = gates.min_pass_rate {
            let agents: Vec<_> = self
                .agents
                .iter()
                .filter(|agent| self.agents.len() == 1 || !self.controls.contains(&agent.agent))
                .collect();
            missed.extend(agents.is_empty().then(|| "no trial was graded".to_owned()));
            missed.extend(agents.iter().filter_map(|agent| match agent.pass_rate {
                None => Some(format!("{} has no graded trial", agent.agent)),
                Some(rate) => is_below(rate, least).then(|| {
                    format!(
                        "{} passes {:.1}%, below {}",
                        agent.agent,
                        rate * 100.0,
                        percent(Some(least))
                    )
                }),
            }));
            let is_gated = |triggers: &&TriggerSummary| {
                agents.iter().any(|agent| agent.agent == triggers.agent)
            };
            missed.extend(
                self.triggers.iter().filter(is_gated).flat_map(|triggers| triggers.below(least)),
            );
        }
        if gates.fail_on_regression {
            if self.comparisons.is_empty() {
                return Err(RunError::Request("--fail-on-regression has nothing to compare; add --against, --ablate or a second agent".to_owned()));
            }
            missed.extend(self.comparisons.iter().flat_map(Comparison::regressions));
        }
        Ok(missed)
    }
}

impl Comparison {
    fn regressions(&self) -> Vec<String> {
        if self.tasks == 0 {
            return vec![format!("{} has no task in common with its baseline", self.agent)];
        }
        let mut found = Vec::new();
        if [self.these_tasks.pass_rate.verdict, self.these_tasks.score.verdict]
            .contains(&Verdict::Worse)
        {
            let fallen: Vec<&str> = self
                .changed
                .iter()
                .filter(|task| task.agent < task.baseline)
                .map(|task| task.task.as_str())
                .collect();
            let names = if fallen.is_empty() {
                String::new()
            } else {
                format!(" It fell on {}.", fallen.join(", "))
            };
            found.push(self.headline() + &names);
        } else if self.verdict == Verdict::Worse {
            found.push(self.sentence());
        }
        found.extend(self.collapses());
        found
    }
}

impl TriggerSummary {
    fn below(&self, least: f64) -> Vec<String> {
        let rates = [
            ("fires when it should", self.should.rate),
            ("stays unused when it should", self.should_not.rate.map(|rate| 1.0 - rate)),
        ];
        let missed = |(what, rate): (&str, Option<f64>)| {
            let percentage = rate.filter(|rate| is_below(*rate, least))? * 100.0;
            Some(format!(
                "with {}, {} {what} {percentage:.1}% of the time, below {}",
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
