//! A command's output, kept within bounds however much it prints.

use std::fs::File;
use std::io::Write;

use testbay_base::fs::{Dir, IoError, optional};

use super::Secrets;

pub(crate) const LOGS: &str = "logs";
const HEAD_BYTES: usize = 4 << 20;
const TAIL_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: usize = 8 << 20;

/// The start and the end of an output, in a file that exists only if there was any.
pub struct Log<'a> {
    attempt: &'a Dir,
    name: String,
    secrets: Secrets,
    file: Option<File>,
    pending: Vec<u8>,
    total: usize,
    tail: Vec<u8>,
    failure: Option<IoError>,
}

impl<'a> Log<'a> {
    /// An output up to this long is kept whole.
    pub const WHOLE_BYTES: usize = HEAD_BYTES;

    pub fn new(attempt: &'a Dir, name: &str, secrets: &Secrets) -> Result<Self, IoError> {
        if let Some(logs) = optional(attempt.child(LOGS))? {
            optional(logs.remove_file(name))?;
        }
        let (name, secrets, pending, tail) = (name.to_owned(), secrets.clone(), vec![], vec![]);
        Ok(Self { attempt, name, secrets, file: None, pending, total: 0, tail, failure: None })
    }

    /// Gives the bytes that were let through, free of secrets. A failure waits for [`Log::finish`].
    pub fn add(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.pending.extend_from_slice(bytes);
        let clean = self.secrets.release(&mut self.pending);
        self.keep(&clean);
        clean
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.write(&bytes[..bytes.len().min(HEAD_BYTES.saturating_sub(self.total))]);
        self.total = self.total.saturating_add(bytes.len());
        self.tail.extend_from_slice(bytes);
        if self.tail.len() > 4 * TAIL_BYTES {
            self.tail.drain(..self.tail.len() - TAIL_BYTES);
        }
    }

    fn write(&mut self, bytes: &[u8]) {
        if bytes.is_empty() || self.failure.is_some() {
            return;
        }
        let mut write = || {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(self.attempt.subfolder(LOGS)?.create_file(&self.name, 0o644)?),
            };
            self.attempt.run_operation("write", LOGS.as_ref(), || file.write_all(bytes))
        };
        self.failure = write().err();
    }

    /// Completes the file, and gives the end of the output.
    pub fn finish(mut self) -> Result<String, IoError> {
        let rest = self.secrets.redact(std::mem::take(&mut self.pending));
        self.keep(&rest);
        let all = std::mem::take(&mut self.tail);
        let tail = &all[all.len().saturating_sub(TAIL_BYTES)..];
        let unwritten = self.total.saturating_sub(HEAD_BYTES);
        if let Some(dropped @ 1..) = unwritten.checked_sub(tail.len()) {
            self.write(format!("\n[{dropped} bytes left out]\n").as_bytes());
        }
        self.write(&tail[tail.len().saturating_sub(unwritten)..]);
        self.failure.map_or_else(|| Ok(String::from_utf8_lossy(tail).into_owned()), Err)
    }
}

/// Splits output into lines as it comes.
#[derive(Default)]
pub struct Lines {
    line: Vec<u8>,
    is_too_long: bool,
}

pub enum Line<'a> {
    Whole(&'a [u8]),
    /// The start of a line that is past the limit.
    TooLong(&'a [u8]),
}

impl Lines {
    /// Drops a line that is past the limit.
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(&[u8])) {
        self.feed_all(bytes, |line| {
            if let Line::Whole(line) = line {
                each(line);
            }
        });
    }

    pub fn feed_all(&mut self, bytes: &[u8], mut each: impl FnMut(Line<'_>)) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = MAX_LINE_BYTES - self.line.len();
            self.is_too_long |= piece.len() > room;
            self.line.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                if std::mem::take(&mut self.is_too_long) {
                    each(Line::TooLong(&self.line));
                } else {
                    each(Line::Whole(self.line.trim_ascii_end()));
                }
                self.line.clear();
            }
        }
    }
}
