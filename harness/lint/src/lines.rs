//! Converting between byte offsets and line numbers.

/// Where each line of a text starts.
pub(super) struct Lines<'a> {
    text: &'a str,
    starts: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Line<'a> {
    pub start: usize,
    /// Without the line end.
    pub text: &'a str,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        let after_newlines = memchr::memchr_iter(b'\n', text.as_bytes()).map(|newline| newline + 1);
        Self { text, starts: [0].into_iter().chain(after_newlines).collect() }
    }

    /// The line, from 1, that holds this offset.
    pub fn number(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset)
    }

    /// The line with this number, from 1. `None` past the last line.
    pub fn get(&self, number: usize) -> Option<Line<'a>> {
        let start = *self.starts.get(number.checked_sub(1)?)?;
        let end = self.starts.get(number).copied().unwrap_or(self.text.len());
        Some(Line { start, text: self.text[start..end].trim_end_matches(['\r', '\n']) })
    }
}

/// Counts characters along a line. For ascending offsets it goes on from the last, so that many findings on
/// one long line take linear time.
#[derive(Default)]
pub(super) struct Columns {
    line_start: usize,
    offset: usize,
    characters: usize,
}

impl Columns {
    /// The column, from 1, at this offset into the line.
    pub fn at(&mut self, line: &Line<'_>, offset: usize) -> usize {
        if line.start != self.line_start || offset < self.offset {
            *self = Self { line_start: line.start, ..Self::default() };
        }
        self.characters += line.text[self.offset..offset].chars().count();
        self.offset = offset;
        self.characters + 1
    }
}
