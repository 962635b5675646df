//! A comment for a pull request.

use testbay_base::text::escape_markdown;

use super::Sheet;
use super::words::shortened;
use crate::report::Report;

/// GitHub takes 65,536 characters in a comment. Each part has a share of that.
const COMPARISON_BYTES: usize = 8_000;
const SUMMARY_TABLE_BYTES: usize = 4_000;
const WARNING_BYTES: usize = 8_000;
const SKILL_TABLE_BYTES: usize = 8_000;
const LONG_TABLE_BYTES: usize = 18_000;
const SKILL_ROWS: usize = 10;
const TEXT_WIDTH: usize = 200;

/// As many of the parts as fit, and a note of how many do not.
fn fitted(parts: Vec<String>, max_bytes: usize, noun: &str) -> String {
    let mut text = String::new();
    for (index, part) in parts.iter().enumerate() {
        if text.len() + part.len() > max_bytes {
            return text + &format!("\n{} more {noun} are left out.\n\n", parts.len() - index);
        }
        text += part;
    }
    text
}

fn table(sheet: &Sheet, max_bytes: usize) -> String {
    let line = |(index, row): (usize, &Vec<String>)| {
        let rule =
            if index == 0 { format!("|{}\n", "---|".repeat(row.len())) } else { String::new() };
        format!(
            "| {} |\n{rule}",
            row.iter().map(|cell| escape_markdown(cell)).collect::<Vec<_>>().join(" | ")
        )
    };
    fitted(sheet.iter().enumerate().map(line).collect(), max_bytes, "rows")
}

/// Escapes a sentence, but keeps the code span around each command of testbay's that has only plain characters.
fn with_commands(sentence: &str) -> String {
    let is_plain =
        |character: char| character.is_ascii_alphanumeric() || " ._/-".contains(character);
    let command =
        sentence.split('`').find(|part| part.starts_with("testbay ") && part.chars().all(is_plain));
    match command.and_then(|command| Some((sentence.split_once(&format!("`{command}`"))?, command)))
    {
        Some(((before, after), command)) => {
            format!("{}`{command}`{}", escape_markdown(before), escape_markdown(after))
        }
        None => escape_markdown(sentence),
    }
}

impl Report {
    /// GitHub-flavoured Markdown.
    pub fn markdown(&self) -> String {
        let mut text =
            format!("### testbay: {}\n\n", escape_markdown(&shortened(&self.run_id, 100)));
        let paragraph = |line: &String| format!("{}\n\n", with_commands(&shortened(line, 500)));
        text.extend(
            self.skill_headline().map(|line| format!("**{}**\n\n", paragraph(&line).trim_end())),
        );
        let mut skills = self.skill_sheet();
        let other_skills = [&skills[..1], &skills[skills.len().min(SKILL_ROWS + 1)..]].concat();
        skills.truncate(SKILL_ROWS + 1);
        for sheet in [skills, self.triggering_sheet(), self.preference_sheet()]
            .iter()
            .filter(|sheet| sheet.len() > 1)
        {
            text += &format!("{}\n", table(sheet, SUMMARY_TABLE_BYTES));
        }
        if other_skills.len() > 1 {
            text += &format!(
                "<details><summary>The other skills</summary>\n\n{}\n</details>\n\n",
                table(&other_skills, SKILL_TABLE_BYTES)
            );
        }
        text.extend(self.provenance().iter().chain(&self.next_steps()).map(paragraph));
        if self.has_several_skills() {
            text += "#### All skills together\n\n";
        }
        let comparisons = self.comparisons.iter().map(|comparison| {
            let mut text = format!(
                "**{}**\n\n{}\n\n",
                escape_markdown(&comparison.headline()),
                escape_markdown(&shortened(&comparison.details().join(" "), 1500))
            );
            if !comparison.changed.is_empty() {
                text += &format!(
                    "Changed most: {}.\n\n",
                    escape_markdown(&comparison.changes().join("; "))
                );
            }
            text
        });
        text += &fitted(comparisons.collect(), COMPARISON_BYTES, "comparisons");
        text += &format!("{}\n", table(&self.agent_sheet(), SUMMARY_TABLE_BYTES));
        if !self.triggers.is_empty() {
            text += &format!("{}\n", table(&self.trigger_sheet(), SUMMARY_TABLE_BYTES));
        }
        text.extend(
            self.footnotes()
                .iter()
                .map(|line| format!("{}\n\n", escape_markdown(&shortened(line, 300)))),
        );
        let warnings = self
            .warnings
            .iter()
            .map(|warning| format!("> Warning: {}\n\n", escape_markdown(&shortened(warning, 600))));
        text += &fitted(warnings.collect(), WARNING_BYTES, "warnings");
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
