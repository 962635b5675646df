//! What an attempt's files say, as text of a bounded length.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use testbay_base::error::Error;
use testbay_base::fs::Dir;

use crate::journal::{self, Event};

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
        journal::read(root)?.into_iter().filter_map(|record| entry(record.event)).collect();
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
            .then(|| ("more", format!("{} more events are in events.jsonl", total - all.len()))),
    );
    Ok(all)
}

fn entry(event: Event) -> Option<(&'static str, String)> {
    Some(match event {
        Event::Message { text } => ("says", text),
        Event::FollowUp { text } => ("is asked", text),
        Event::Thinking { text } => ("thinks", text),
        Event::ToolStarted { name, input, .. } => ("calls", format!("{name} {input}")),
        Event::ToolFinished { output, is_error, .. } => {
            (if is_error { "fails" } else { "gets" }, output)
        }
        Event::Edit { path } => ("edits", path),
        Event::Plan { steps } => (
            "plans",
            steps
                .iter()
                .map(|step| format!("[{}] {}\n", if step.done { 'x' } else { ' ' }, step.text))
                .collect(),
        ),
        Event::Job { state, description, .. } => ("job", format!("{state}: {description}")),
        Event::SubAgent { state, description, .. } => {
            ("sub-agent", format!("{state}: {description}"))
        }
        Event::ServiceFailure { message, .. } => ("service", message),
        Event::LimitReached { limit, message } => {
            ("limit", format!("{} {message}", limit.describe()))
        }
        Event::NetworkRefused { host, port } => ("refused", format!("{host}:{port}")),
        Event::HookRestored { path } => ("put back", path),
        Event::Truncated => ("more", "the journal was full".to_owned()),
        _ => return None,
    })
}
