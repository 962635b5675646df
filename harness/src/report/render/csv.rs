//! One row for each trial, for a spreadsheet.

use crate::report::Report;
use crate::text::printable;

const HEADER: &str = "task,agent,repetition,status,score,scripted,seconds,input_tokens,output_tokens,cost_usd,turns,tool_calls,reason";

/// A spreadsheet would run a cell that begins like a formula, quoted or not.
pub(in crate::report) fn text(value: &str) -> String {
    let value = printable(value);
    let guard = if value.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    {
        "'"
    } else {
        ""
    };
    // Where the list separator is a semicolon, the quotes are not seen, and one would start a new cell.
    format!("\"{guard}{}\"", value.replace('"', "\"\"").replace(';', ","))
}

fn number(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl Report {
    /// RFC 4180 CSV.
    pub fn csv(&self) -> String {
        let rows = self.trials.iter().map(|(task, agent, trial)| {
            let (run, usage) =
                (trial.run.as_ref(), trial.run.as_ref().map(|run| run.usage).unwrap_or_default());
            let cells = [
                text(task),
                text(&agent.name),
                trial.repetition.to_string(),
                trial.status.to_string(),
                number(trial.score),
                agent.scripted.to_string(),
                number(run.map(|run| run.seconds)),
                number(usage.input_tokens),
                number(usage.output_tokens),
                number(usage.cost_usd),
                number(usage.turns),
                number(run.and_then(|run| run.tool_calls)),
                text(&trial.reason),
            ];
            cells.join(",")
        });
        [HEADER.to_owned()].into_iter().chain(rows).map(|row| row + "\r\n").collect()
    }
}
