//! What an attempt's files say, as text of a bounded length.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use testbay_base::error::Error;
use testbay_base::fs::Dir;

use crate::journal::{self, Event};
use crate::transcript::{Entry, Transcript};

/// Up to `most` bytes from the start or the end of an attempt's file. A run may come from anywhere,
/// so no symlink is followed, and what cannot be read is empty.
fn read_part(root: &Path, name: &str, most: usize, is_end: bool) -> String {
    let read = || {
        let path = Path::new(name);
        let (mut file, stat) = Dir::open(root)
            .ok()?
            .descend(path.parent()?)
            .ok()?
            .open_file(path.file_name()?)
            .ok()?;
        let (excess, mut bytes) = ((stat.st_size as u64).saturating_sub(most as u64), Vec::new());
        file.seek(SeekFrom::Start(if is_end { excess } else { 0 })).ok()?;
        file.take(most as u64).read_to_end(&mut bytes).ok()?;
        let (text, note) =
            (String::from_utf8_lossy(&bytes), format!("[{excess} more bytes are in {name}]"));
        Some(match excess {
            0 => text.into_owned(),
            _ if is_end => format!("{note}\n{text}"),
            _ => format!("{text}\n{note}"),
        })
    };
    read().unwrap_or_default()
}

pub(super) fn read_start(root: &Path, name: &str, most: usize) -> String {
    read_part(root, name, most, false)
}

pub(super) fn read_end(root: &Path, name: &str, most: usize) -> String {
    read_part(root, name, most, true)
}

/// The agent's events, each as a label and a text, in about `most` bytes.
pub(super) fn entries(root: &Path, most: usize) -> Result<Vec<(&'static str, String)>, Error> {
    let mut all: Vec<_> =
        Transcript::of_events(journal::read(root)?.into_iter().map(|record| record.event))
            .entries
            .into_iter()
            .flat_map(labelled)
            .collect();
    let (each, mut room) = ((most / all.len().max(1)).max(200), most);
    let total = all.len();
    all.retain_mut(|(_, text)| {
        if text.len() > each {
            text.truncate(text.floor_char_boundary(each));
            text.push_str(" [cut short]");
        }
        let is_kept = room > 0;
        room = room.saturating_sub(text.len() + 40);
        is_kept
    });
    all.extend(
        (all.len() < total)
            .then(|| ("More", format!("{} more events are in events.jsonl", total - all.len()))),
    );
    Ok(all)
}

fn labelled(entry: Entry) -> Vec<(&'static str, String)> {
    let result = |is_error| if is_error { "Error" } else { "Result" };
    match entry {
        Entry::User(text) => vec![("User", text)],
        Entry::Agent(text) => vec![("Agent", text)],
        Entry::Call(call) => vec![
            ("Tool call", format!("{} {}", call.name, call.input)),
            (result(call.is_error), call.output),
        ],
        Entry::Other(Event::ToolFinished { output, is_error, .. }) => {
            vec![(result(is_error), output)]
        }
        Entry::Other(event) => Vec::from_iter(describe(event)),
    }
}

fn describe(event: Event) -> Option<(&'static str, String)> {
    Some(match event {
        Event::Thinking { text } => ("Thinking", text),
        Event::Edit { path } => ("Edit", path),
        Event::Plan { steps } => (
            "Plan",
            steps
                .iter()
                .map(|step| format!("[{}] {}\n", if step.done { 'x' } else { ' ' }, step.text))
                .collect(),
        ),
        Event::Job { state, description, .. } => ("Job", format!("{state}: {description}")),
        Event::SubAgent { state, description, .. } => {
            ("Sub-agent", format!("{state}: {description}"))
        }
        Event::ServiceFailure { message, .. } => ("Model service", message),
        Event::LimitReached { limit, message } => {
            ("Limit", format!("{} {message}", limit.describe()))
        }
        Event::NetworkRefused { host, port } => ("Network refused", format!("{host}:{port}")),
        Event::MockCall(call) => {
            ("Stand-in", format!("{} {}\n{}", call.tool, call.input, call.output))
        }
        Event::HookRestored { path } => ("Hook restored", path),
        Event::Truncated => ("More", "the journal was full".to_owned()),
        _ => return None,
    })
}
