//! One file, and the text around an offset in it.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::Path;

use super::place::Place;
use crate::markdown::{Fence, Outline};
use crate::syntax::{Dialect, Language, Snippet, Span};

/// How far a line is read on each side, so that one long line does not make the time quadratic.
const REACH: usize = 600;

pub(super) struct SourceFile<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    pub dialect: Dialect,
    pub place: &'a Place,
    outline: OnceCell<Outline>,
    computed_variables: OnceCell<HashSet<String>>,
    mentions_chmod: OnceCell<bool>,
    is_about_a_project: OnceCell<bool>,
}

/// The rest of a line on each side of a span.
pub(super) struct Around<'a> {
    pub before: &'a str,
    pub after: &'a str,
}

impl<'a> SourceFile<'a> {
    pub fn new(path: &'a Path, text: &'a str, dialect: Dialect, place: &'a Place) -> Self {
        Self {
            path,
            text,
            dialect,
            place,
            outline: OnceCell::new(),
            computed_variables: OnceCell::new(),
            mentions_chmod: OnceCell::new(),
            is_about_a_project: OnceCell::new(),
        }
    }

    pub fn is_markdown(&self) -> bool {
        self.dialect.language == Language::Markdown
    }

    pub fn snippet(&self) -> Snippet<'a> {
        Snippet::whole(self.text, self.dialect.is_template)
    }

    /// Empty unless the file is Markdown.
    pub fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| {
            if self.is_markdown() { Outline::of(&self.snippet()) } else { Outline::default() }
        })
    }

    /// Whether the file computes this variable itself, which may then be any folder.
    pub fn assigns(&self, variable: &str) -> bool {
        let computed = self.computed_variables.get_or_init(|| {
            let assignments =
                self.text.lines().filter_map(|line| line.trim_start().split_once('='));
            assignments
                .filter(|(_, value)| value.contains("$("))
                .map(|(name, _)| name.to_owned())
                .collect()
        });
        computed.contains(variable)
    }

    pub fn mentions_chmod(&self) -> bool {
        *self.mentions_chmod.get_or_init(|| self.text.contains("chmod"))
    }

    /// Whether the page speaks of the user's project, whose files it may then name.
    pub fn is_about_a_project(&self) -> bool {
        *self.is_about_a_project.get_or_init(|| {
            has_word(
                &self.text.to_lowercase(),
                &["repo", "repository", "project", "codebase", "checkout", "upstream"],
            )
        })
    }

    pub fn is_ignored(&self, offset: usize) -> bool {
        self.outline().is_ignored(&self.snippet(), offset)
    }

    pub fn fence_at(&self, span: &Span) -> Option<&Fence> {
        self.outline().fence_at(span.start)
    }

    pub fn around(&self, span: &Span) -> Around<'a> {
        let before =
            &self.text[self.text.ceil_char_boundary(span.start.saturating_sub(REACH))..span.start];
        let after = &self.text[span.end..self.text.floor_char_boundary(span.end + REACH)];
        Around {
            before: before.rsplit('\n').next().unwrap_or(before),
            after: after.lines().next().unwrap_or_default(),
        }
    }

    /// Up to `count` lines before the one that holds `offset`, and that one up to it.
    pub fn lines_before(&self, offset: usize, count: usize) -> &'a str {
        let before = &self.text[self.text.ceil_char_boundary(offset.saturating_sub(REACH))..offset];
        &before[before.rmatch_indices('\n').nth(count).map_or(0, |(at, _)| at + 1)..]
    }
}

impl Around<'_> {
    pub fn is_in_code_span(&self) -> bool {
        self.before.matches('`').count() % 2 == 1
    }

    pub fn is_in_comment(&self) -> bool {
        let start = self.before.trim_start();
        (["#", "//", "*", "/*"].iter().any(|mark| start.starts_with(mark))
            && !start.starts_with("#!"))
            || [" # ", " // "].iter().any(|mark| self.before.contains(mark))
    }
}

/// Whether lower-case `text` has one of these words or phrases, and not as a part of a longer word.
pub(super) fn has_word(text: &str, words: &[&str]) -> bool {
    // `contains` is far cheaper to start than `match_indices`, and most words are absent.
    words.iter().filter(|word| text.contains(**word)).any(|word| {
        text.match_indices(word).any(|(at, _)| {
            let continues = |edge: Option<char>, next: Option<char>| {
                edge.is_some_and(char::is_alphanumeric) && next.is_some_and(char::is_alphanumeric)
            };
            !continues(word.chars().next(), text[..at].chars().next_back())
                && !continues(word.chars().next_back(), text[at + word.len()..].chars().next())
        })
    })
}

/// The line that a parser's message names, where the parser began after `skipped` lines of `text`.
pub(super) fn line_named_in(message: &str, text: &str, skipped: usize) -> Span {
    let number = message
        .split("line ")
        .skip(1)
        .find_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok());
    let mut lines = text.split_inclusive('\n');
    let start: usize = lines
        .by_ref()
        .take(number.map_or(0, |number| number.saturating_sub(1).saturating_add(skipped)))
        .map(str::len)
        .sum();
    lines.next().map_or(0..0, |line| start..start + line.trim_end().len())
}
