//! The tables that every view for people shows.

use super::words::{NONE, percent, range, shortened};
use crate::report::{
    AgentSummary, CellSummary, CheckSummary, Report, TriggerRate, WrongQuery, checks,
};

/// A table of plain text that is not escaped yet, whose first row is its header.
pub type Sheet = Vec<Vec<String>>;

pub(super) fn sheet_of(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Sheet {
    std::iter::once(header.iter().copied().map(str::to_owned).collect()).chain(rows).collect()
}

pub(super) fn with_columns(sheet: &[Vec<String>], is_kept: impl Fn(usize) -> bool) -> Sheet {
    let kept = Vec::from_iter((0..sheet[0].len()).filter(|column| is_kept(*column)));
    sheet.iter().map(|row| kept.iter().map(|column| row[*column].clone()).collect()).collect()
}

impl Report {
    fn header(&self, before: &[&str], after: &[&str]) -> Vec<String> {
        let agents = Vec::from_iter(self.agents.iter().map(|agent| agent.agent.as_str()));
        [before, &agents[..], after].concat().into_iter().map(str::to_owned).collect()
    }

    /// A row for each task but a trigger case, and a column for each agent.
    pub fn task_sheet(&self) -> Sheet {
        let text = |cell: &CellSummary| match cell.interval {
            Some(_) => format!("{} ({})", cell.fraction(), range(cell.interval)),
            None => cell.fraction(),
        };
        let (mut sheet, mut cells) = (vec![self.header(&["task"], &[])], self.cells.iter());
        for (index, task) in self.trials.tasks.iter().enumerate() {
            // `cells` is in this same order, without those that the plan lacks.
            let of_agent =
                |agent| if self.trials.has_cell(index, agent) { cells.next() } else { None };
            let row = Vec::from_iter((0..self.agents.len()).map(of_agent));
            if task.trigger_query.is_none() && row.iter().any(Option::is_some) {
                let row = row.into_iter().map(|cell| cell.map_or(NONE.to_owned(), text));
                sheet.push(std::iter::once(task.name.clone()).chain(row).collect());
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
        let rows = self.triggers.iter().map(|triggers| {
            vec![
                triggers.skill.clone(),
                triggers.agent.clone(),
                figures(&triggers.should),
                figures(&triggers.should_not),
            ]
        });
        sheet_of(&["skill", "agent", "fired when it should", "fired when it should not"], rows)
    }

    /// A row for each query on which a skill did not always do as it should. Text is cut to `width` characters.
    pub fn wrong_query_sheet(&self, width: usize) -> Sheet {
        let row = |agent: &str, wrong: &WrongQuery| {
            let WrongQuery { task, query, should_fire, fired, total, instead } = wrong;
            let mut what = if *should_fire {
                format!("missed {}/{total}", total - fired)
            } else {
                format!("fired {fired}/{total}")
            };
            if !instead.is_empty() {
                what += ", for ";
                what += &shortened(&Vec::from_iter(instead.iter().cloned()).join(", "), width);
            }
            let query = shortened(query.as_deref().unwrap_or(NONE), width);
            vec![task.clone(), agent.to_owned(), what, query]
        };
        let rows = self.triggers.iter().flat_map(|triggers| {
            triggers.wrong.iter().map(move |wrong| row(&triggers.agent, wrong))
        });
        sheet_of(&["task", "agent", "went wrong", "query"], rows)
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
        let sheet = sheet_of(&Vec::from_iter(header.split(',')), self.agents.iter().map(row));
        with_columns(&sheet, |column| {
            column < 4 || sheet[1..].iter().any(|row| row[column] != NONE)
        })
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
