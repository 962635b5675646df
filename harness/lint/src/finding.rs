//! What the lint reports.

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use testbay_base::tree::Checksum;

use super::lines::{Columns, Line, Lines};
use super::rule::Rule;
use super::violation::Violation;

/// How much of a long line is kept on each side of a finding.
const EXCERPT_MARGIN: usize = 120;

/// Whether a finding fails the lint.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The lint fails.
    #[default]
    Error,
    /// It is shown, and the lint still passes.
    Warning,
}

/// One fault at one place.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    /// The file, starting as the caller wrote it.
    pub path: String,
    /// The line, from 1.
    pub line: usize,
    /// The column in characters, from 1.
    pub column: usize,
    /// The column just past its end, or past the end of its first line.
    pub end_column: usize,
    pub message: String,
    /// The right form.
    pub help: String,
    /// Whether `--fix` would fix it.
    pub fixable: bool,
    /// Stays the same when the line moves or is indented.
    pub fingerprint: String,
    /// The source line, or a part of a long one.
    #[serde(skip)]
    pub excerpt: String,
    /// The bytes of `excerpt` that are at fault.
    #[serde(skip)]
    pub highlight: Range<usize>,
    /// Findings in one file with the same cause, such as one path, are shown together.
    #[serde(skip)]
    pub cause: Option<String>,
}

/// A file that was not linted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Skipped {
    pub path: String,
    pub reason: String,
    /// True for an I/O error, and false for a file that exceeds a limit or is in an unknown language.
    pub unreadable: bool,
}

/// The safe rewrites for one file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileFix {
    /// The file, starting as the caller wrote it.
    pub path: PathBuf,
    pub before: String,
    pub after: String,
    /// How many findings the rewrites fix.
    pub count: usize,
}

/// The result of one lint.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    /// The version of the JSON form.
    pub version: u32,
    pub files: usize,
    /// The findings, by path and then by position.
    pub findings: Vec<Finding>,
    /// The files that were not linted.
    pub skipped: Vec<Skipped>,
    pub baselined: usize,
    /// How many findings were fixed on disk.
    pub fixed: usize,
    /// The rewrites, when they were asked for.
    #[serde(skip)]
    pub fixes: Vec<FileFix>,
}

impl Report {
    /// Whether there is no finding of severity `error`.
    pub fn passed(&self) -> bool {
        self.findings.iter().all(|finding| finding.severity != Severity::Error)
    }
}

impl Finding {
    pub(super) fn new(
        violation: &Violation,
        severity: Severity,
        path: &str,
        lines: &Lines<'_>,
        columns: &mut Columns,
    ) -> Self {
        let line = lines.number(violation.span.start);
        let Line { start: line_start, text } = lines.get(line).unwrap_or_default();
        let start = text.floor_char_boundary(violation.span.start - line_start);
        let end = text.ceil_char_boundary(violation.span.end - line_start).max(start);
        let from = text.floor_char_boundary(start.saturating_sub(EXCERPT_MARGIN));
        let to = text.ceil_char_boundary(end.min(start + 2 * EXCERPT_MARGIN) + EXCERPT_MARGIN);
        let column = columns.at(&Line { start: line_start, text }, start);
        // A finding about a whole file has no source line, so its message is fingerprinted instead.
        let anchor = if violation.span.is_empty() { &violation.message } else { &text[from..to] };
        let anchor: Vec<&str> = anchor.split_whitespace().collect();
        Self {
            rule: violation.rule,
            severity,
            path: path.to_owned(),
            line,
            column,
            end_column: column + text[start..end].chars().count(),
            message: violation.message.clone(),
            help: violation.help.clone(),
            fixable: violation.fix.is_some(),
            fingerprint: Checksum::of(
                format!("{} {}", violation.rule, anchor.join(" ")).as_bytes(),
            )
            .short(),
            cause: violation.cause.clone(),
            excerpt: text[from..to].to_owned(),
            highlight: start - from..end.min(to) - from,
        }
    }
}
