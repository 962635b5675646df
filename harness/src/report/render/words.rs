//! Figures in words.

use crate::report::compare::LEAST_TASKS;
use crate::report::{AgentSummary, CellSummary, Comparison, JudgeSummary, Verdict};
use crate::text::counted;

pub(super) const NONE: &str = "-";

pub(in crate::report) fn percent(rate: Option<f64>) -> String {
    match rate.map(|rate| rate * 100.0) {
        None => NONE.to_owned(),
        // "All" and "none" are claims, which rounding must not make.
        Some(value) if value > 99.0 && value < 100.0 => format!("{:.1}%", value.min(99.9)),
        Some(value) if value > 0.0 && value < 1.0 => format!("{:.1}%", value.max(0.1)),
        Some(value) => format!("{value:.0}%"),
    }
}

fn points(difference: f64) -> String {
    let value = (difference * 1e11).round() / 1e9;
    if value == 0.0 {
        "0".to_owned()
    } else {
        format!("{value:+.*}", usize::from(value.abs() < 1.0))
    }
}

pub(super) fn range(interval: Option<[f64; 2]>) -> String {
    interval.map_or(NONE.to_owned(), |[low, high]| {
        format!("{} to {}", percent(Some(low)), percent(Some(high)))
    })
}

/// On one line, and of at most `width` characters.
pub(super) fn shortened(text: &str, width: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= width {
        return line;
    }
    line.chars().take(width.saturating_sub(1)).chain(['…']).collect()
}

impl JudgeSummary {
    /// The judge's work in words, not escaped.
    pub fn sentence(&self) -> String {
        let who: Vec<&str> = self.name.iter().chain(&self.model).map(String::as_str).collect();
        let mut text = if who.is_empty() {
            "The judge".to_owned()
        } else {
            format!("The judge ({})", who.join(", "))
        };
        text += &format!(
            " gave {} in {}",
            counted(self.verdicts, "verdict"),
            counted(self.calls as usize, "call")
        );
        if let Some((read, written)) = self.input_tokens.zip(self.output_tokens) {
            text += &format!(", with {read} tokens in and {written} out");
        }
        if let Some(cost) = self.cost_usd {
            text += &format!(", for ${cost:.3}");
        }
        if self.split_verdicts > 0 {
            text += &format!(". Its votes were split on {}", self.split_verdicts);
        }
        text + "."
    }
}

impl CellSummary {
    pub(super) fn fraction(&self) -> String {
        let errors = if self.errors > 0 {
            format!(", {}", counted(self.errors as usize, "error"))
        } else {
            String::new()
        };
        format!("{}/{}{errors}", self.passed, self.passed + self.failed)
    }
}

impl AgentSummary {
    pub(super) fn label(&self) -> String {
        format!("{}{}", self.agent, if self.scripted { " (scripted)" } else { "" })
    }
}

impl Comparison {
    pub(super) fn opponent(&self) -> String {
        self.baseline_run.as_ref().map_or(self.baseline.clone(), |run| format!("itself in {run}"))
    }

    pub(super) fn figures(&self) -> String {
        let ([low, high], tasks) = (self.interval.map(points), counted(self.tasks, "task"));
        let few = if self.tasks < LEAST_TASKS {
            format!("; a verdict takes {LEAST_TASKS}")
        } else {
            String::new()
        };
        match self.difference {
            Some(difference) => format!(
                "{} points (95% interval {low} to {high}, {tasks}{few})",
                points(difference)
            ),
            None => "no task was graded for both".to_owned(),
        }
    }

    /// The comparison in words, not escaped.
    pub fn sentence(&self) -> String {
        let (agent, opponent, figures) = (&self.agent, self.opponent(), self.figures());
        match self.verdict {
            Verdict::Inconclusive => {
                format!("{agent} against {opponent} is inconclusive: {figures}")
            }
            verdict => format!("{agent} is {verdict} than {opponent}: {figures}"),
        }
    }

    /// The tasks that changed most, in words, not escaped.
    #[doc(hidden)]
    pub fn changes(&self) -> Vec<String> {
        self.changed
            .iter()
            .map(|c| {
                format!("{}: {} to {}", c.task, percent(Some(c.baseline)), percent(Some(c.agent)))
            })
            .collect()
    }
}
