//! A comment for a pull request.

use super::Sheet;
use crate::report::Report;
use crate::text::printable;

/// GitHub takes 65,536 characters in a comment, which up to three long tables share.
const LONG_TABLE_BYTES: usize = 40_000;
const TEXT_WIDTH: usize = 200;

/// Leaves nothing that could format, link, mention someone or close an issue.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in
        printable(text).replace("://", ":\u{200b}//").replace("www.", "www\u{200b}.").chars()
    {
        escaped.extend("\\`*_[]<>|&~!$#@".contains(character).then_some('\\'));
        escaped.push(character);
        // These are found after rendering, so a backslash would not stop them.
        escaped.extend("#@".contains(character).then_some('\u{200b}'));
    }
    escaped
}

fn table(sheet: &Sheet, max_bytes: usize) -> String {
    let mut text = String::new();
    for (index, row) in sheet.iter().enumerate() {
        if text.len() > max_bytes {
            return text + &format!("\n{} more rows are left out.\n", sheet.len() - index);
        }
        text += &format!(
            "| {} |\n",
            row.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | ")
        );
        text.extend((index == 0).then(|| format!("|{}\n", "---|".repeat(row.len()))));
    }
    text
}

impl Report {
    /// GitHub-flavoured Markdown.
    pub fn markdown(&self) -> String {
        let mut text = format!("### testbay: {}\n\n", escape(&self.run_id));
        for comparison in &self.comparisons {
            text += &format!("**{}**\n\n", escape(&comparison.sentence()));
            if !comparison.changed.is_empty() {
                text += &format!("Changed most: {}.\n\n", escape(&comparison.changes().join("; ")));
            }
        }
        text += &format!("{}\n", table(&self.agent_sheet(), LONG_TABLE_BYTES));
        if !self.triggers.is_empty() {
            text += &format!("{}\n", table(&self.trigger_sheet(), LONG_TABLE_BYTES / 8));
        }
        text.extend(self.judge.iter().map(|judge| format!("{}\n\n", escape(&judge.sentence()))));
        text.extend(
            self.warnings.iter().map(|warning| format!("> Warning: {}\n\n", escape(warning))),
        );
        let mut sheets = vec![
            ("Passed of graded, by task", self.task_sheet()),
            ("Passed of graded, by check", self.check_sheet(TEXT_WIDTH)),
            ("Queries that went wrong", self.wrong_query_sheet(TEXT_WIDTH)),
        ];
        sheets.retain(|(_, sheet)| sheet.len() > 1);
        for (title, sheet) in &sheets {
            text += &format!(
                "<details><summary>{title}</summary>\n\n{}\n</details>\n",
                table(sheet, LONG_TABLE_BYTES / sheets.len())
            );
        }
        text
    }
}
