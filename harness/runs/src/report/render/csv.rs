//! One row for each trial, for a spreadsheet.

use std::collections::HashMap;

use testbay_base::text::printable;

use crate::report::{Report, SkillSummary};

const HEADER: [&str; 15] = [
    "task",
    "agent",
    "repetition",
    "status",
    "score",
    "scripted",
    "seconds",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "turns",
    "tool_calls",
    "reason",
    "skill",
    "skill_verdict",
];

/// A spreadsheet would run a cell that begins like a formula, quoted or not.
pub(in crate::report) fn text(value: &str) -> String {
    let value = printable(value);
    let is_formula = value.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let guard = if is_formula { "'" } else { "" };
    // A spreadsheet whose list separator is a semicolon ignores our quotes, so a semicolon would start a new cell.
    format!("{guard}{}", value.replace(';', ","))
}

pub(in crate::report) fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let mut writer =
        csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    for row in [header.map(str::to_owned)].into_iter().chain(rows) {
        writer.write_record(row).expect("memory takes any write");
    }
    String::from_utf8_lossy(&writer.into_inner().expect("memory takes any write")).into_owned()
}

fn number(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl Report {
    /// RFC 4180 CSV.
    pub fn csv(&self) -> String {
        let mut skills: HashMap<(&str, &str), &SkillSummary> = HashMap::new();
        for row in self.skills.iter().chain(&self.triggering) {
            let baseline = row.baseline.iter().filter(|_| row.baseline_run.is_none());
            for agent in baseline.chain([&row.agent]) {
                for task in &row.tasks {
                    skills.entry((&self.trials.tasks[*task].name, agent)).or_insert(row);
                }
            }
        }
        let rows = self.trials.iter().map(|(task, agent, trial)| {
            let skill = skills.get(&(task, agent.name.as_str()));
            let (run, usage) =
                (trial.run.as_ref(), trial.run.as_ref().map(|run| run.usage).unwrap_or_default());
            [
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
                text(skill.map_or("", |row| &row.skill)),
                number(skill.filter(|row| row.baseline.is_some()).map(|row| row.verdict)),
            ]
        });
        table(HEADER, rows)
    }
}
