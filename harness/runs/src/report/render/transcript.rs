//! What an attempt's files say, as text of a bounded length.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use testbay_base::error::Error;
use testbay_base::fs::Dir;

use crate::journal::{self, Event};
use crate::transcript::{Entry, Transcript};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Start,
    End,
}

/// Up to `most` bytes of an attempt's file, or nothing if it cannot be read. No symlink is followed, because the run
/// may have been downloaded.
pub(super) fn read_part(root: &Path, name: &str, part: Part, most: usize) -> String {
    let read = || {
        let path = Path::new(name);
        let folder = Dir::open(root).ok()?.descend(path.parent()?).ok()?;
        let (mut file, stat) = folder.open_file(path.file_name()?).ok()?;
        let (excess, mut bytes) = ((stat.st_size as u64).saturating_sub(most as u64), Vec::new());
        file.seek(SeekFrom::Start(if part == Part::End { excess } else { 0 })).ok()?;
        file.take(most as u64).read_to_end(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        Some(match part {
            _ if excess == 0 => text.into_owned(),
            Part::Start => format!("{text}\n[{excess} more bytes are in {name}]"),
            Part::End => format!("[{excess} more bytes are in {name}]\n{text}"),
        })
    };
    read().unwrap_or_default()
}

/// The agent's events, each as a label and a text, in about `most` bytes.
pub(super) fn entries(root: &Path, most: usize) -> Result<Vec<(&'static str, String)>, Error> {
    let events = journal::read(root)?.into_iter().map(|record| record.event);
    let mut all =
        Vec::from_iter(Transcript::of_events(events).entries.into_iter().flat_map(labelled));
    let (each, mut room) = ((most / all.len().max(1)).max(200), most);
    let total = all.len();
    all.retain_mut(|(_, text)| {
        if text.len() > each {
            text.truncate(text.floor_char_boundary(each));
            text.push_str(journal::CUT_SHORT);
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
        Event::LineSkipped => ("More", "a line was too long to read".to_owned()),
        _ => return None,
    })
}
