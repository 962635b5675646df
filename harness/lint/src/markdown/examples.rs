//! Recognising code that a document shows in order to warn against it.

use std::ops::Range;

use super::words::{mentions_remote_location, words};
use crate::syntax::Snippet;

const BAD: &[&str] = &[
    "bad",
    "wrong",
    "incorrect",
    "broken",
    "unsafe",
    "insecure",
    "vulnerable",
    "dangerous",
    "malicious",
    "anti-pattern",
    "anti-patterns",
    "antipattern",
    "antipatterns",
    "buggy",
    "noncompliant",
    "non-compliant",
    "mistakes",
    "pitfalls",
    "racy",
];
const GOOD: &[&str] = &[
    "good",
    "right",
    "correct",
    "safe",
    "secure",
    "better",
    "fixed",
    "fix",
    "instead",
    "prefer",
    "preferred",
    "recommended",
    "after",
    "compliant",
    "do",
    "ok",
];
const FORBIDDING: &[&str] = &["avoid", "never", "don't", "don’t", "dont"];
const EXAMPLE_NOUNS: &[&str] = &[
    "pattern",
    "patterns",
    "example",
    "examples",
    "code",
    "usage",
    "practice",
    "practices",
    "form",
    "forms",
    "version",
    "way",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ExampleLabel {
    Bad,
    Good,
}

#[derive(Clone)]
struct Section {
    level: usize,
    heading: String,
}

/// The headings, paragraph and table column around the current position, which may mark an example
/// as bad.
#[derive(Default, Clone)]
pub(super) struct DocumentContext {
    /// The open sections. Their headings are classified on demand, because few are ever needed.
    sections: Vec<Section>,
    previous_paragraph: String,
    /// For each open list, the paragraph before it.
    list_intros: Vec<String>,
    /// Inside `<bad>` or `<bad-example>`.
    in_bad_tag: bool,
    /// The header of the current table.
    columns: Vec<String>,
    column: usize,
}

impl DocumentContext {
    pub fn enter_section(&mut self, level: usize, heading: &str) {
        self.sections.retain(|outer| outer.level < level);
        self.sections.push(Section {
            level,
            heading: heading[..heading.floor_char_boundary(200)].to_owned(),
        });
        self.previous_paragraph.clear();
    }

    pub fn after_paragraph(&mut self, text: &str) {
        text.clone_into(&mut self.previous_paragraph);
    }

    pub fn enter_list(&mut self) {
        self.list_intros.push(self.previous_paragraph.clone());
    }

    pub fn leave_list(&mut self) {
        self.list_intros.pop();
    }

    /// The sentence that leads into the current list, without its colon.
    pub fn list_intro(&self) -> Option<&str> {
        self.list_intros.last()?.trim_end().strip_suffix(':')
    }

    /// Notes a `<bad>` tag that a block of HTML opens or closes. Says whether the block is inside one.
    pub fn after_html(&mut self, html: &str) -> bool {
        // A `<Badge />` is never closed, and would silence the rest of the page.
        let html = html.to_ascii_lowercase().replace("<badge", "");
        let (opened, closed) = (html.rfind("<bad"), html.rfind("</bad"));
        let is_bad = self.in_bad_tag || opened.is_some();
        self.in_bad_tag = is_bad && (closed.is_none() || opened > closed);
        is_bad
    }

    pub fn enter_table(&mut self) {
        self.columns.clear();
        self.column = 0;
    }

    /// The first row of a table is its header.
    pub fn after_cell(&mut self, text: &str) {
        if self.column == self.columns.len() {
            self.columns.push(text.to_owned());
        }
        self.column += 1;
    }

    pub fn enter_row(&mut self) {
        self.column = 0;
    }

    pub fn after_fence(&mut self) {
        self.previous_paragraph.clear();
    }

    /// The paragraph before the current block.
    pub fn intro(&self) -> &str {
        &self.previous_paragraph
    }

    pub fn is_in_table(&self) -> bool {
        !self.columns.is_empty()
    }

    /// The headings of the open sections, in one line.
    pub fn headings(&self) -> String {
        self.sections.iter().map(|section| &*section.heading).collect::<Vec<_>>().join(" / ")
    }

    pub fn is_bad_example(&self) -> bool {
        let last_sentence = self
            .previous_paragraph
            .trim_end_matches(['.', ':', ' '])
            .rsplit(". ")
            .next()
            .unwrap_or_default();
        let label_found = label(last_sentence).or_else(|| label(&self.previous_paragraph));
        label_found.map_or(self.in_bad_section(), |label_found| label_found == ExampleLabel::Bad)
            || mentions_remote_location(&last_sentence.to_lowercase())
    }

    pub fn in_bad_section(&self) -> bool {
        let column = self.columns.get(self.column).and_then(|header| label(header));
        self.in_bad_tag
            || column
                .or_else(|| self.sections.iter().rev().find_map(|section| label(&section.heading)))
                == Some(ExampleLabel::Bad)
    }
}

/// Whether a sentence or table cell opens by calling what follows bad.
pub(super) fn is_labelled_bad(text: &str) -> bool {
    label(text) == Some(ExampleLabel::Bad)
}

/// The lines of a block that are marked as bad, from outside or by their own comments.
pub(super) fn bad_lines(block: &Snippet<'_>, mut is_bad: bool) -> Vec<Range<usize>> {
    let mut bad: Vec<Range<usize>> = Vec::new();
    for (range, line) in block.lines() {
        let line = line.trim();
        let own_line = ["#", "//"].iter().find_map(|mark| line.strip_prefix(mark));
        let trailing =
            [" # ", " // "].iter().find_map(|mark| line.rsplit_once(mark)).map(|split| split.1);
        let label_found = own_line
            .or(trailing)
            .and_then(label)
            .map(|label_found| label_found == ExampleLabel::Bad);
        if own_line.is_some() {
            is_bad = label_found.unwrap_or(is_bad);
        }
        if label_found.unwrap_or(is_bad) {
            match bad.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => bad.push(range),
            }
        }
    }
    bad
}

/// Classifies `text` as a label such as "Bad:" or "Do this instead". A sentence that only contains
/// "bad" or "never" is not a label.
fn label(text: &str) -> Option<ExampleLabel> {
    let text = text[..text.floor_char_boundary(200)].trim().to_lowercase();
    match (text.contains(['❌', '✗', '✘', '🚫', '⛔']), text.contains(['✅', '✓', '✔']))
    {
        (true, false) => return Some(ExampleLabel::Bad),
        (false, true) => return Some(ExampleLabel::Good),
        _ => {}
    }
    let text = text.replace("do not", "don't").replace("not to do", "don't do");
    let split = |text: &str| -> Vec<String> {
        words(text)
            .map(|word| word.trim_matches('-').to_owned())
            .filter(|word| !word.is_empty())
            .collect()
    };
    // The label proper: what comes before a colon, a dash or a bracket.
    let head = text
        .split([':', '(', '—', '–', ',', '!'])
        .find(|head| !head.trim().is_empty())
        .unwrap_or_default();
    let (head, words) = (split(head.split(" - ").next().unwrap_or(head)), split(&text));
    let is = |list: &[&str], word: &String| list.contains(&word.as_str());
    let describes_example = |list: &[&str]| {
        let last_is = head.last().is_some_and(|last| is(list, last));
        (head.len() == 1 && last_is)
            || (last_is
                && head.len() <= 4
                && head.iter().any(|word| matches!(&**word, "is" | "are" | "this" | "common")))
            || (head.len() <= 8
                && head.last().is_some_and(|last| is(EXAMPLE_NOUNS, last))
                && head.windows(2).any(|pair| is(list, &pair[0]) && is(EXAMPLE_NOUNS, &pair[1])))
    };
    let forbids = head.iter().position(|word| is(FORBIDDING, word)).is_some_and(|at| {
        let rest: Vec<&str> = head[at + 1..].iter().map(String::as_str).collect();
        matches!(rest[..], [] | ["do"] | [.., "this" | "these" | "following"])
            && !rest.iter().any(|word| {
                matches!(*word, "forget" | "skip" | "omit" | "miss" | "change" | "modify")
            })
    });
    let ends_in_bad_tag =
        text.trim_end_matches(':').ends_with(')') && words.last().is_some_and(|word| is(BAD, word));
    if describes_example(BAD)
        || forbids
        || ends_in_bad_tag
        || matches!(&*head.join(" "), "not this" | "instead of" | "before" | "red flags")
    {
        Some(ExampleLabel::Bad)
    } else if describes_example(GOOD) || words.last().is_some_and(|word| word == "instead") {
        Some(ExampleLabel::Good)
    } else {
        None
    }
}
