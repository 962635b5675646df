//! What an attempt leaves for people and programs to read: `events.jsonl` and bounded logs.

mod event;
mod log;
mod secrets;
pub mod tools;

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};
use testbay_base::fs::{Context, IoError, StoredError, optional, read_limited};

pub use event::{Cause, Event, Limit, MockCall, MockVerdict, Step, Usage};
pub use log::{Line, Lines, Log};
pub use secrets::{SecretVariables, Secrets};

pub const FILE_NAME: &str = "events.jsonl";
const VERSION: u32 = 1;
/// Past this, only testbay's own events are stored.
const MAX_AGENT_BYTES: u64 = 16 << 20;
pub const MAX_READ_BYTES: u64 = 64 << 20;
const MAX_TEXT_BYTES: usize = 1 << 20;
/// Ends a text that was longer than `MAX_TEXT_BYTES`.
pub const CUT_SHORT: &str = " [cut short]";

/// One line of a journal.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    /// When it was written: RFC 3339, in UTC.
    pub at: Option<String>,
    pub event: Event,
}

/// Reads an attempt's journal; an empty one where there is none.
///
/// A line that a kill left incomplete is skipped, and an event that this release does not know is
/// [`Event::Unknown`].
pub fn read(attempt: impl AsRef<Path>) -> Result<Vec<Record>, StoredError> {
    let path = attempt.as_ref().join(FILE_NAME);
    let bytes = optional(read_limited(&path, MAX_READ_BYTES))?.unwrap_or_default();
    let record = |line: Value| Record {
        at: line["at"].as_str().map(str::to_owned),
        event: Event::deserialize(line).unwrap_or(Event::Unknown),
    };
    json_lines(&path, &bytes, VERSION).map(|line| line.map(record)).collect()
}

/// The objects in a file of JSON lines, skipping any line that is damaged. A line of a newer format is an error.
pub(crate) fn json_lines(
    path: &Path,
    bytes: &[u8],
    known: u32,
) -> impl Iterator<Item = Result<Value, StoredError>> {
    let parse = |line: &[u8]| {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        serde_json::from_slice(line).ok().filter(Value::is_object)
    };
    bytes.split(|byte| *byte == b'\n').filter_map(parse).map(move |line| {
        match line["version"].as_u64().map(|found| u32::try_from(found).unwrap_or(u32::MAX)) {
            Some(found) if found > known => {
                Err(StoredError::Newer { path: path.to_owned(), found, known })
            }
            _ => Ok(line),
        }
    })
}

pub struct Journal {
    file: File,
    path: PathBuf,
    size: u64,
    is_full: bool,
    secrets: Secrets,
}

impl Journal {
    pub fn open(attempt: &Path, secrets: Secrets) -> Result<Self, IoError> {
        let path = attempt.join(FILE_NAME);
        let open = || {
            let mut file = File::options().read(true).append(true).create(true).open(&path)?;
            let (size, mut last) = (file.metadata()?.len(), [b'\n']);
            // If the last line is incomplete, the next record must not be appended to it.
            if size > 0 && file.read_at(&mut last, size - 1).is_ok() && last != [b'\n'] {
                file.write_all(b"\n")?;
            }
            std::io::Result::Ok((file, size))
        };
        let (file, size) = open().context("open", &path)?;
        Ok(Self { file, path, size, is_full: size > MAX_AGENT_BYTES, secrets })
    }

    /// `listener` is shown the event as it would be stored, with its secrets redacted.
    pub fn add(&mut self, event: &Event, listener: Option<&dyn Fn(&Event)>) -> Result<(), IoError> {
        let is_bounded = event.is_from_agent()
            || matches!(event, Event::NetworkRefused { .. } | Event::MockCall(_));
        let is_stored = !(event.is_display_only() || is_bounded && self.is_full);
        if !is_stored && listener.is_none() {
            return Ok(());
        }
        let mut record = Map::new();
        record.insert("version".to_owned(), VERSION.into());
        record.insert("at".to_owned(), format!("{:.3}", jiff::Timestamp::now()).into());
        if let Ok(Value::Object(fields)) = serde_json::to_value(event) {
            for (key, mut value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
                if !matches!(key.as_str(), "type" | "phase" | "cause" | "status" | "verdict") {
                    self.scrub(&mut value);
                }
                record.insert(key, value);
            }
        }
        let record = Value::Object(record);
        if let Some(listener) = listener {
            listener(&Event::deserialize(&record).unwrap_or(Event::Unknown));
        }
        if is_stored {
            let line = format!("{record}\n");
            self.file.write_all(line.as_bytes()).context("write", &self.path)?;
            self.size += line.len() as u64;
            if self.size > MAX_AGENT_BYTES && !std::mem::replace(&mut self.is_full, true) {
                self.add(&Event::Truncated, listener)?;
            }
        }
        Ok(())
    }

    /// Redacts before it truncates, so that the cut cannot leave part of a secret.
    fn scrub(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                *text = self.secrets.redact_text(text);
                if text.len() > MAX_TEXT_BYTES {
                    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
                    text.push_str(CUT_SHORT);
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.scrub(field));
                let renamed = |(key, field): (String, _)| (self.secrets.redact_text(&key), field);
                *fields = std::mem::take(fields).into_iter().map(renamed).collect();
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests;
