//! A comment for a pull request.

use super::Sheet;
use crate::report::Report;
use crate::text::printable;

/// GitHub takes 65,536 characters in a comment.
const MAX_TASK_TABLE_BYTES: usize = 40_000;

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

fn table(sheet: &Sheet) -> String {
    let mut text = String::new();
    for (index, row) in sheet.iter().enumerate() {
        if text.len() > MAX_TASK_TABLE_BYTES {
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
        text += &format!("{}\n", table(&self.agent_sheet()));
        text.extend(
            self.warnings.iter().map(|warning| format!("> Warning: {}\n\n", escape(warning))),
        );
        text + &format!(
            "<details><summary>Passed of graded, by task</summary>\n\n{}\n</details>\n",
            table(&self.task_sheet())
        )
    }
}
