//! Conditions that a run must meet, for CI.

use super::render::percent;
use super::{Report, Verdict};
use crate::run::RunError;

/// What a run must show. The default asks nothing.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Gates {
    /// The least pass rate, from 0 to 1, of every agent but a baseline that is named or that lacks the skills.
    pub min_pass_rate: Option<f64>,
    /// Whether a comparison with the verdict `worse` fails.
    pub fail_on_regression: bool,
}

impl Report {
    /// Why the run misses these gates; nothing if it meets them. A gate is never met for want of data.
    pub fn missed(&self, gates: &Gates) -> Result<Vec<String>, RunError> {
        let mut missed = Vec::new();
        if *gates != Gates::default() && self.partial && !self.trials.accepts_gaps {
            missed.push("the run is not finished".to_owned());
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
                // A mean of thirds must still reach the figure that it equals.
                Some(rate) => (rate < least - 1e-9).then(|| {
                    format!(
                        "{} passes {:.1}%, below {}",
                        agent.agent,
                        rate * 100.0,
                        percent(Some(least))
                    )
                }),
            }));
        }
        if gates.fail_on_regression {
            if self.comparisons.is_empty() {
                return Err(RunError::Request("--fail-on-regression has nothing to compare; add --against, --ablate or a second agent".to_owned()));
            }
            missed.extend(self.comparisons.iter().filter_map(
                |comparison| match comparison.verdict {
                    Verdict::Worse => Some(comparison.sentence()),
                    _ => (comparison.tasks == 0).then(|| {
                        format!("{} has no task in common with its baseline", comparison.agent)
                    }),
                },
            ));
        }
        Ok(missed)
    }
}
