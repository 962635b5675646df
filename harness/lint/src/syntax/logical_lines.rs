//! Splitting a script into logical lines with a scan that knows only quotes, comments and brackets.

use std::ops::Range;

use super::language::Language;
use super::parser::MAX_DEPTH;

/// A logical line: one or more physical lines, joined by open brackets, quotes or continuations.
#[derive(Debug)]
pub struct Line {
    pub range: Range<usize>,
    /// Where its code ends, before any comment.
    pub code_end: usize,
    /// How many braces are open where it starts.
    pub braces: usize,
}

/// `None` if brackets or quotes do not balance, which means that the scanner misread something.
pub(crate) fn logical_lines(language: Language, text: &str) -> Option<Vec<Line>> {
    let mut scanner = Scanner { text, language, at: 0, open: Vec::new(), heredocs: Vec::new() };
    let mut lines = Vec::new();
    while scanner.at < text.len() {
        let (start, braces) =
            (scanner.at, scanner.open.iter().filter(|open| **open == b'{').count());
        let code_end = scanner.line().filter(|_| scanner.open.len() < MAX_DEPTH)?;
        lines.push(Line { range: start..scanner.at, code_end, braces });
    }
    if scanner.open.is_empty() { Some(lines) } else { None }
}

struct Scanner<'a> {
    text: &'a str,
    language: Language,
    at: usize,
    /// The brackets and interpolating quotes that are open.
    open: Vec<u8>,
    /// The words that end the here-documents which start on the next line.
    heredocs: Vec<&'a str>,
}

impl Scanner<'_> {
    /// Moves past one logical line, and says where its code ends.
    fn line(&mut self) -> Option<usize> {
        let (bytes, is_shell) = (self.text.as_bytes(), self.language == Language::Shell);
        let has_slash_comments = !is_shell && self.language != Language::Python;
        let mut code_end = self.at;
        while let Some(&byte) = bytes.get(self.at) {
            let (before, next) = (&bytes[..self.at], bytes.get(self.at + 1).copied());
            let innermost = self.open.last().copied();
            self.at += 1;
            match (byte, innermost) {
                (b'\\', _) => {
                    self.at = (self.at + 1 + usize::from(next == Some(b'\r'))).min(bytes.len())
                }
                (b'"' | b'`', Some(quote)) if quote == byte => drop(self.open.pop()),
                (b'$', Some(b'"' | b'`')) if next == Some(if is_shell { b'(' } else { b'{' }) => {
                    self.open.push(b'(');
                    self.at += 1;
                }
                (_, Some(b'"' | b'`')) => {}
                (b'\n', _) => {
                    if self.skip_heredocs()? {
                        code_end = self.at;
                    }
                    let goes_on = is_shell
                        && [&b"&&"[..], b"|"].iter().any(|end| bytes[..code_end].ends_with(end));
                    if matches!(innermost, None | Some(b'{')) && !goes_on {
                        break;
                    }
                    continue;
                }
                (b' ' | b'\t' | b'\r', _) => continue,
                (b'#', _)
                    if !has_slash_comments
                        && (!is_shell || before.last().is_none_or(u8::is_ascii_whitespace)) =>
                {
                    self.skip_to_line_end();
                    continue;
                }
                (b'/', _) if has_slash_comments && matches!(next, Some(b'/' | b'*')) => {
                    if next == Some(b'/') {
                        self.skip_to_line_end()
                    } else {
                        self.skip_past("*/", false)?
                    }
                    continue;
                }
                (b'/', _) if has_slash_comments && starts_regex(before) => self.skip_regex(),
                (b'"', _) if is_shell => self.open.push(byte),
                (b'`', _) if has_slash_comments => self.open.push(byte),
                (b'\'', _) if is_shell => self.skip_past("'", before.ends_with(b"$"))?,
                (b'"' | b'\'', _) => {
                    let is_triple =
                        !has_slash_comments && bytes[self.at..].starts_with(&[byte, byte]);
                    let quote = &self.text[self.at - 1..self.at + if is_triple { 2 } else { 0 }];
                    self.at += quote.len() - 1;
                    self.skip_past(quote, true)?;
                }
                (b'<', _) if is_shell && next == Some(b'<') && !before.ends_with(b"<") => {
                    self.note_heredoc()
                }
                (b'(', _) => self.open.push(byte),
                (b'[' | b'{', _) if !is_shell => {
                    self.open.push(if has_slash_comments { byte } else { b'(' })
                }
                // In shell, the `)` of a `case` pattern closes nothing.
                (b')', _) if is_shell => drop(self.open.pop()),
                (b')' | b']' | b'}', _) if !is_shell => drop(self.open.pop()?),
                _ => {}
            }
            code_end = self.at;
        }
        Some(self.text.ceil_char_boundary(code_end))
    }

    fn skip_to_line_end(&mut self) {
        self.at = memchr::memchr(b'\n', &self.text.as_bytes()[self.at..])
            .map_or(self.text.len(), |length| self.at + length);
    }

    fn skip_past(&mut self, closer: &str, has_escapes: bool) -> Option<()> {
        let bytes = self.text.as_bytes();
        while !bytes.get(self.at..)?.starts_with(closer.as_bytes()) {
            self.at += if has_escapes && bytes.get(self.at) == Some(&b'\\') { 2 } else { 1 };
        }
        self.at += closer.len();
        Some(())
    }

    fn skip_regex(&mut self) {
        let (mut in_class, mut escaped) = (false, false);
        let line =
            self.text.as_bytes()[self.at..].iter().take_while(|byte| **byte != b'\n').take(1000);
        let closer = line.enumerate().find(|(_, byte)| {
            let is_plain = !escaped;
            escaped = is_plain && **byte == b'\\';
            in_class = if is_plain && b"[]".contains(byte) { **byte == b'[' } else { in_class };
            is_plain && !in_class && **byte == b'/'
        });
        self.at += closer.map_or(0, |(length, _)| length + 1);
    }

    fn note_heredoc(&mut self) {
        let rest = self.text[self.at + 1..].trim_start_matches(['-', ' ', '\'', '"', '\\']);
        let word =
            rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default();
        if word.starts_with(|c: char| !c.is_ascii_digit()) {
            self.heredocs.push(word);
        }
    }

    /// Skips the bodies of the pending here-documents, and returns whether there were any.
    fn skip_heredocs(&mut self) -> Option<bool> {
        let words = std::mem::take(&mut self.heredocs);
        for word in &words {
            let mut body = self.text[self.at..].split_inclusive('\n');
            body.find(|line| {
                self.at += line.len();
                line.trim() == *word
            })?;
        }
        Some(!words.is_empty())
    }
}

fn starts_regex(before: &[u8]) -> bool {
    let before = before.trim_ascii_end();
    before.last().is_none_or(|last| b"(,=:[!&|?{};>".contains(last)) || before.ends_with(b"return")
}
