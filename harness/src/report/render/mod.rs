//! A report's views. Each escapes text in its own way, as all of it may be an agent's.

mod atif;
mod csv;
mod html;
mod junit;
mod markdown;
mod transcript;

use super::compare::LEAST_TASKS;
use super::{AgentSummary, CellSummary, Comparison, Report, Verdict};
use crate::text::counted;

/// A table of plain text that is not escaped yet, whose first row is its header.
pub type Sheet = Vec<Vec<String>>;

const NONE: &str = "-";

pub(super) fn percent(rate: Option<f64>) -> String {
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

fn range(interval: Option<[f64; 2]>) -> String {
    interval.map_or(NONE.to_owned(), |[low, high]| {
        format!("{} to {}", percent(Some(low)), percent(Some(high)))
    })
}

impl CellSummary {
    fn fraction(&self) -> String {
        let errors = if self.errors > 0 {
            format!(", {}", counted(self.errors as usize, "error"))
        } else {
            String::new()
        };
        format!("{}/{}{errors}", self.passed, self.passed + self.failed)
    }
}

impl AgentSummary {
    fn label(&self) -> String {
        format!("{}{}", self.agent, if self.scripted { " (scripted)" } else { "" })
    }
}

impl Comparison {
    fn opponent(&self) -> String {
        self.baseline_run.as_ref().map_or(self.baseline.clone(), |run| format!("itself in {run}"))
    }

    fn figures(&self) -> String {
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
    pub fn changes(&self) -> Vec<String> {
        self.changed
            .iter()
            .map(|c| {
                format!("{}: {} to {}", c.task, percent(Some(c.baseline)), percent(Some(c.agent)))
            })
            .collect()
    }
}

impl Report {
    /// A row for each task, and a column for each agent.
    pub fn task_sheet(&self) -> Sheet {
        let header = ["task".to_owned()]
            .into_iter()
            .chain(self.agents.iter().map(|agent| agent.agent.clone()));
        let cell = |cell: &CellSummary| match cell.interval {
            Some(_) => format!("{} ({})", cell.fraction(), range(cell.interval)),
            None => cell.fraction(),
        };
        let row = |cells: &[CellSummary]| {
            [cells[0].task.clone()].into_iter().chain(cells.iter().map(cell)).collect()
        };
        [header.collect()]
            .into_iter()
            .chain(self.cells.chunks(self.agents.len().max(1)).map(row))
            .collect()
    }

    /// A row for each agent. A column that no agent has a figure for is left out.
    pub fn agent_sheet(&self) -> Sheet {
        // The most tries that every agent has a figure for.
        let graded = || self.agents.iter().filter(|agent| agent.tasks > 0);
        let ks = graded().next().into_iter().flat_map(|agent| &agent.pass_at).map(|at| at.k);
        let k = ks
            .filter(|k| *k > 1 && graded().all(|agent| agent.pass_at.iter().any(|at| at.k == *k)))
            .max()
            .unwrap_or(0);
        let header = format!(
            "agent,pass rate,95% interval,errors,pass@{k},pass^{k},time,tokens in,tokens out,cost"
        );
        let row = |agent: &AgentSummary| {
            let at = agent.pass_at.iter().find(|at| at.k == k);
            let figure =
                |value: Option<f64>, show: fn(f64) -> String| value.map_or(NONE.to_owned(), show);
            vec![
                agent.label(),
                percent(agent.pass_rate),
                range(agent.interval),
                agent.errors.to_string(),
                percent(at.map(|at| at.any)),
                percent(at.map(|at| at.all)),
                figure(agent.mean_seconds, |seconds| format!("{seconds:.1} s")),
                figure(agent.mean_input_tokens, |tokens| format!("{tokens:.0}")),
                figure(agent.mean_output_tokens, |tokens| format!("{tokens:.0}")),
                figure(agent.mean_cost_usd, |cost| format!("${cost:.3}")),
            ]
        };
        let sheet: Sheet = [header.split(',').map(str::to_owned).collect()]
            .into_iter()
            .chain(self.agents.iter().map(row))
            .collect();
        let is_kept =
            |column: &usize| *column < 4 || sheet[1..].iter().any(|row| row[*column] != NONE);
        sheet
            .iter()
            .map(|row| (0..row.len()).filter(is_kept).map(|column| row[column].clone()).collect())
            .collect()
    }
}

/// Like `printable`, but lines and tabs stay, and it holds only what XML allows.
fn legible(text: &str) -> String {
    let line =
        |line: &str| line.split('\t').map(crate::text::printable).collect::<Vec<_>>().join("\t");
    text.lines()
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
