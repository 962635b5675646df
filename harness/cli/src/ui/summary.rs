//! A report in a terminal: the skills first, and as much of the rest as fits on a screen.

use testbay_base::text::{counted, printable};
use testbay_runs::report::{Report, Sheet, Verdict};

use super::{BAD, BOLD, GOOD, Table, WARN};

/// The most characters of an assertion or a query that a table shows.
const TEXT_WIDTH: usize = 60;
/// A report of more lines than this is shortened.
const SCREEN_LINES: usize = 40;
const SKILL_ROWS: usize = 8;
const OTHER_ROWS: usize = 4;
const WARNINGS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Length {
    Screenful,
    Whole,
}

pub(crate) fn summary(report: &Report, length: Length) -> String {
    let whole = render(report, Length::Whole);
    if length == Length::Whole || whole.lines().count() <= SCREEN_LINES {
        whole
    } else {
        render(report, length)
    }
}

fn render(report: &Report, length: Length) -> String {
    let is_whole = length == Length::Whole;
    let table = |mut sheet: Sheet, most_rows: usize| {
        let left_out = if is_whole { 0 } else { sheet.len().saturating_sub(most_rows + 1) };
        sheet.truncate(sheet.len() - left_out);
        let more = if left_out > 0 { format!("and {left_out} more\n") } else { String::new() };
        if sheet.len() > 1 { format!("{}{more}", Table::from_iter(sheet)) } else { String::new() }
    };
    let mut heading: String = report
        .skill_headline()
        .iter()
        .map(|line| format!("{BOLD}{}{BOLD:#}\n", printable(line)))
        .collect();
    heading += &lines(report.provenance());
    let mut parts = vec![
        heading,
        table(report.skill_sheet(), SKILL_ROWS),
        table(report.triggering_sheet(), OTHER_ROWS),
        table(report.preference_sheet(), OTHER_ROWS),
    ];
    if is_whole {
        parts.push(table(report.check_sheet(TEXT_WIDTH), 0));
    }
    if is_whole || report.skills.is_empty() {
        parts.extend([
            table(report.task_sheet(), SKILL_ROWS),
            table(report.wrong_query_sheet(TEXT_WIDTH), OTHER_ROWS),
        ]);
    }
    if is_whole || report.triggering.is_empty() {
        parts.push(table(report.trigger_sheet(), OTHER_ROWS));
    }
    if is_whole || !report.has_several_skills() {
        parts.extend([table(report.agent_sheet(), SKILL_ROWS), comparisons(report, length)]);
    }
    parts.push(lines(report.footnotes()));
    let shown = if is_whole { report.warnings.len() } else { WARNINGS };
    parts.push(
        report
            .warnings
            .iter()
            .take(shown)
            .map(|warning| format!("{WARN}warning{WARN:#}: {}\n", printable(warning)))
            .collect(),
    );
    let mut next_steps = report.next_steps();
    if !is_whole {
        let hidden = report.warnings.len().saturating_sub(shown);
        let warnings = if hidden > 0 {
            format!(", and {}", counted(hidden, "more warning"))
        } else {
            String::new()
        };
        next_steps.push(format!(
            "For every task and check{warnings}: `testbay report {} --detail`.",
            report.run_id
        ));
    }
    parts.push(lines(next_steps));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("{}\n", printable(&line))).collect()
}

fn comparisons(report: &Report, length: Length) -> String {
    let texts = report.comparisons.iter().map(|comparison| {
        let style = match comparison.these_tasks.pass_rate.verdict {
            Verdict::Better => GOOD,
            Verdict::Worse => BAD,
            Verdict::Blocked => WARN,
            Verdict::Inconclusive => BOLD,
        };
        let mut text = format!("{style}{}{style:#}\n", printable(&comparison.headline()));
        if length == Length::Whole || report.comparisons.len() <= 2 {
            text += &lines(
                comparison
                    .changes()
                    .iter()
                    .map(|change| format!("  {change}"))
                    .chain(comparison.details()),
            );
        }
        text
    });
    texts.collect::<Vec<_>>().join(if length == Length::Whole { "\n" } else { "" })
}
