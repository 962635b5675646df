//! A piece of code, and where each of its bytes is in the file.

use std::borrow::Cow;
use std::ops::Range;

/// Bytes of the file's decoded text.
pub type Span = Range<usize>;

#[derive(Debug, Clone)]
pub struct Snippet<'a> {
    pub text: Cow<'a, str>,
    runs: Vec<Run>,
    /// Whether text can be replaced in place. Inside a string with escapes it cannot.
    pub is_rewritable: bool,
    /// Whether this is from a document or template, where `<name>` and `{name}` stand for values.
    pub has_placeholders: bool,
}

/// A part of a snippet that is contiguous in the file.
#[derive(Debug, Clone, Copy)]
struct Run {
    start: usize,
    file_start: usize,
}

impl<'a> Snippet<'a> {
    pub fn whole(text: &'a str, has_placeholders: bool) -> Self {
        Self {
            text: Cow::Borrowed(text),
            runs: vec![Run { start: 0, file_start: 0 }],
            is_rewritable: true,
            has_placeholders,
        }
    }

    /// The given parts of this snippet, one after the other.
    pub fn gather(&self, ranges: impl IntoIterator<Item = Range<usize>>) -> Snippet<'static> {
        let (mut text, mut runs) = (String::new(), Vec::new());
        for range in ranges {
            let Some(piece) = self.text.get(range.clone()).filter(|piece| !piece.is_empty()) else {
                continue;
            };
            runs.push(Run { start: text.len(), file_start: self.file_offset(range.start) });
            let inner = self.runs[self.run_at(range.start) + 1..]
                .iter()
                .take_while(|run| run.start < range.end);
            runs.extend(
                inner.map(|run| Run { start: text.len() + run.start - range.start, ..*run }),
            );
            text.push_str(piece);
        }
        if runs.is_empty() {
            runs.push(Run { start: 0, file_start: self.file_offset(0) });
        }
        Snippet {
            text: Cow::Owned(text),
            runs,
            is_rewritable: self.is_rewritable,
            has_placeholders: self.has_placeholders,
        }
    }

    pub fn slice(&self, range: Range<usize>) -> Snippet<'static> {
        self.gather([range])
    }

    /// The content of a quoted string: `range` without the backslash before each of `escapable`.
    pub fn unescaped(&self, range: Range<usize>, escapable: &str) -> Snippet<'static> {
        let (mut pieces, mut start) = (Vec::new(), range.start);
        let mut characters = self.text.get(range.clone()).unwrap_or_default().char_indices();
        while let Some((index, character)) = characters.next() {
            if character == '\\'
                && characters.next().is_some_and(|(_, next)| escapable.contains(next))
            {
                pieces.push(start..range.start + index);
                start = range.start + index + 1;
            }
        }
        pieces.push(start..range.end);
        Snippet { is_rewritable: false, ..self.gather(pieces) }
    }

    /// This snippet without the bytes at these ascending offsets, which are escapes. It cannot be rewritten.
    pub fn without_bytes(&self, offsets: impl IntoIterator<Item = usize>) -> Snippet<'static> {
        let mut start = 0;
        let kept = offsets
            .into_iter()
            .chain([self.text.len()])
            .map(|end| std::mem::replace(&mut start, end + 1)..end);
        Snippet { is_rewritable: false, ..self.gather(kept) }
    }

    /// Removes the CR of each CRLF, which the shell grammar does not accept.
    pub fn with_unix_line_ends(&self) -> Cow<'_, Snippet<'a>> {
        if !self.text.contains('\r') {
            return Cow::Borrowed(self);
        }
        let returns = self.text.match_indices("\r\n").map(|(index, _)| index);
        Cow::Owned(Snippet { is_rewritable: self.is_rewritable, ..self.without_bytes(returns) })
    }

    /// Each line's range, line end included.
    pub fn lines(&self) -> impl Iterator<Item = (Range<usize>, &str)> {
        let mut start = 0;
        self.text.split_inclusive('\n').map(move |line| {
            start += line.len();
            (start - line.len()..start, line)
        })
    }

    /// Where `range` is in the file.
    pub fn span(&self, range: Range<usize>) -> Span {
        let start = self.file_offset(range.start);
        if range.is_empty() { start..start } else { start..self.file_offset(range.end - 1) + 1 }
    }

    /// Whether `range` can be rewritten as one piece.
    pub fn is_editable(&self, range: &Range<usize>) -> bool {
        self.is_rewritable && self.span(range.clone()).len() == range.len()
    }

    fn run_at(&self, offset: usize) -> usize {
        self.runs.partition_point(|run| run.start <= offset).saturating_sub(1)
    }

    fn file_offset(&self, offset: usize) -> usize {
        let run = self.runs[self.run_at(offset)];
        run.file_start + offset - run.start
    }
}
