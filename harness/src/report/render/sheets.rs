//! The two tables that every view for people shows.

use super::words::{NONE, percent, range};
use crate::report::{AgentSummary, CellSummary, Report};

/// A table of plain text that is not escaped yet, whose first row is its header.
#[doc(hidden)]
pub type Sheet = Vec<Vec<String>>;

impl Report {
    /// A row for each task, and a column for each agent.
    #[doc(hidden)]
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
    #[doc(hidden)]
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
