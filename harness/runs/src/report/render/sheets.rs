//! The tables that every view for people shows.

use super::words::{NONE, percent, range, shortened};
use crate::report::{AgentSummary, CellSummary, CheckSummary, Report, TriggerRate, checks};

/// A table of plain text that is not escaped yet, whose first row is its header.
pub type Sheet = Vec<Vec<String>>;

impl Report {
    /// Each task's index, with its summary for each agent that attempts it.
    pub(super) fn grid(&self) -> Vec<(usize, Vec<Option<&CellSummary>>)> {
        let mut cells = self.cells.iter();
        let mut row = |task| {
            (0..self.agents.len())
                .map(|agent| if self.trials.has_cell(task, agent) { cells.next() } else { None })
                .collect()
        };
        let rows = (0..self.trials.tasks.len()).map(|task| (task, row(task)));
        rows.filter(|(_, cells): &(_, Vec<_>)| cells.iter().any(Option::is_some)).collect()
    }

    fn header(&self, before: &[&str], after: &[&str]) -> Vec<String> {
        let agents = self.agents.iter().map(|agent| agent.agent.as_str());
        before
            .iter()
            .copied()
            .chain(agents)
            .chain(after.iter().copied())
            .map(str::to_owned)
            .collect()
    }

    /// A row for each task but a trigger case, and a column for each agent.
    pub fn task_sheet(&self) -> Sheet {
        let cell = |cell: &CellSummary| match cell.interval {
            Some(_) => format!("{} ({})", cell.fraction(), range(cell.interval)),
            None => cell.fraction(),
        };
        let mut sheet = vec![self.header(&["task"], &[])];
        for (task, cells) in self.grid() {
            let task = &self.trials.tasks[task];
            if task.trigger_query.is_none() {
                sheet.push(
                    [task.name.clone()]
                        .into_iter()
                        .chain(
                            cells.into_iter().map(|summary| summary.map_or(NONE.to_owned(), cell)),
                        )
                        .collect(),
                );
            }
        }
        sheet
    }

    /// A row for each check and assertion, unless it is a manifest task's only one, whose row would
    /// repeat the task's. Text is cut to `width` characters.
    pub fn check_sheet(&self, width: usize) -> Sheet {
        let mut sheet = vec![self.header(&["task", "check"], &["note"])];
        for (index, task) in self.trials.tasks.iter().enumerate() {
            if task.trigger_query.is_some() || (task.case_id.is_none() && task.checks.len() < 2) {
                continue;
            }
            for (name, summaries) in task.checks.iter().zip(checks::of_task(&self.trials, index)) {
                let fraction = |check: &Option<CheckSummary>| {
                    check.as_ref().map_or(NONE.to_owned(), |check| {
                        format!("{}/{}", check.passed, check.passed + check.failed)
                    })
                };
                let mut row = vec![task.name.clone(), shortened(name, width)];
                row.extend(summaries.iter().map(fraction));
                row.push(
                    check_note(&summaries.into_iter().flatten().collect::<Vec<_>>()).to_owned(),
                );
                sheet.push(row);
            }
        }
        if sheet[1..].iter().all(|row| row.last().is_some_and(String::is_empty)) {
            sheet.iter_mut().for_each(|row| row.truncate(row.len() - 1));
        }
        sheet
    }

    /// A row for each skill and agent that a check asks about.
    pub fn trigger_sheet(&self) -> Sheet {
        let figures = |rate: &TriggerRate| match rate.total {
            0 => NONE.to_owned(),
            total => format!("{}/{total} ({})", rate.fired, range(rate.interval)),
        };
        let header = ["skill", "agent", "fired when it should", "fired when it should not"]
            .map(str::to_owned);
        let rows = self.triggers.iter().map(|triggers| {
            vec![
                triggers.skill.clone(),
                triggers.agent.clone(),
                figures(&triggers.should),
                figures(&triggers.should_not),
            ]
        });
        [header.into()].into_iter().chain(rows).collect()
    }

    /// A row for each query on which a skill did not always do as it should. Text is cut to `width` characters.
    pub fn wrong_query_sheet(&self, width: usize) -> Sheet {
        let mut sheet = vec![["task", "agent", "went wrong", "query"].map(str::to_owned).into()];
        for triggers in &self.triggers {
            sheet.extend(triggers.wrong.iter().map(|wrong| {
                let what = match wrong.should_fire {
                    true if wrong.instead.is_empty() => {
                        format!("missed {}/{}", wrong.total - wrong.fired, wrong.total)
                    }
                    true => format!(
                        "missed {}/{}, for {}",
                        wrong.total - wrong.fired,
                        wrong.total,
                        shortened(&Vec::from_iter(wrong.instead.iter().cloned()).join(", "), width)
                    ),
                    false => format!("fired {}/{}", wrong.fired, wrong.total),
                };
                vec![
                    wrong.task.clone(),
                    triggers.agent.clone(),
                    what,
                    shortened(wrong.query.as_deref().unwrap_or(NONE), width),
                ]
            }));
        }
        sheet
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

/// A check that comes out the same for every agent cannot tell them apart.
fn check_note(arms: &[CheckSummary]) -> &'static str {
    let always = arms.iter().all(|arm| arm.failed == 0);
    let never = arms.iter().all(|arm| arm.passed == 0);
    match arms.len() {
        _ if arms.iter().any(|arm| arm.unscored) => "not scored",
        2 if always => "passes in both",
        2 if never => "passes in neither",
        3.. if always => "passes in all",
        3.. if never => "passes in none",
        _ => "",
    }
}
