//! Turning the lines that an agent prints into journal events. A line that is not understood is
//! skipped, and stays in the log.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value;
use testbay_base::process::{Ending, Stream};
use testbay_runs::journal::{CUT_SHORT, Cause, Event, Line, Lines, Step, Usage, tools};

use crate::models::retry_notice;

pub(super) use crate::models::{classify_failure, failure_event, quota_event, service_failure};

/// The most tool calls that a reader remembers while they run, which bounds its memory.
pub(super) const MAX_OPEN_CALLS: usize = 1000;
const MAX_MESSAGE_BYTES: usize = 8 << 20;

/// Reads one format of JSON lines.
pub(super) trait StreamReader {
    fn read(&mut self, line: &Value) -> Vec<Event>;

    /// The events that were still incomplete when the program ended, or that its exit status stands for.
    fn finish(&mut self, _ending: Ending) -> Vec<Event> {
        Vec::new()
    }

    /// Whether the conversation is over, for a program that does not end by itself.
    fn is_done(&self) -> bool {
        false
    }

    /// For a program that lasts for all turns. If a turn has ended, `reply` gives the next message to send.
    fn answer_with(&mut self, _reply: &mut dyn FnMut() -> Option<String>) -> Vec<Event> {
        Vec::new()
    }

    /// Whether the program may report a refused request only on standard error.
    fn retries_on_stderr(&self) -> bool {
        false
    }

    /// What this turn has used so far, if the stream ended before it gave its totals.
    fn unreported_usage(&self) -> Option<Usage> {
        None
    }

    /// The reply, where the program states it apart from its messages.
    fn stated_reply(&mut self) -> Option<String> {
        None
    }

    /// Whether the tokens and cost of a continued conversation include those of its earlier turns.
    fn usage_is_cumulative(&self) -> bool {
        true
    }
}

/// Reads the journal's own format.
pub(super) struct JournalReader;

impl StreamReader for JournalReader {
    fn read(&mut self, line: &Value) -> Vec<Event> {
        Event::deserialize(line).into_iter().filter(Event::is_from_agent).collect()
    }
}

/// Splits output into lines, and passes those that are JSON to a reader.
pub(super) struct EventStream {
    lines: Lines,
    stderr_lines: Lines,
    retries: Retries,
    pub reader: Box<dyn StreamReader>,
}

impl EventStream {
    pub fn new(reader: impl StreamReader + 'static) -> Self {
        Self {
            lines: Lines::default(),
            stderr_lines: Lines::default(),
            retries: Retries::default(),
            reader: Box::new(reader),
        }
    }

    pub fn feed(&mut self, stream: Stream, bytes: &[u8], on_event: &mut dyn FnMut(Event)) {
        match stream {
            Stream::Out => self.lines.feed_all(bytes, |line| match line {
                // The cheap test comes first, because an agent may print gigabytes of other text.
                Line::Whole(text) | Line::TooLong(text)
                    if !text.trim_ascii_start().starts_with(b"{") => {}
                Line::TooLong(_) => on_event(Event::LineSkipped),
                Line::Whole(text) => {
                    let Ok(value) = serde_json::from_slice(text) else { return };
                    for event in self.reader.read(&value) {
                        self.retries.add(&event);
                        on_event(event);
                    }
                }
            }),
            Stream::Err if self.reader.retries_on_stderr() => {
                self.stderr_lines.feed(bytes, |line| {
                    self.retries.add_stderr(&String::from_utf8_lossy(line), on_event)
                })
            }
            Stream::Err => {}
        }
    }

    /// Returns how the program ended. One that was stopped after its conversation was over counts as exiting with 0.
    pub fn finish(&mut self, ending: Ending, on_event: &mut dyn FnMut(Event)) -> Ending {
        self.feed(Stream::Out, b"\n", on_event);
        let ending = match ending {
            // A program that is stopped at a limit may end its conversation as it shuts down.
            Ending::TimedOut | Ending::OutOfMemory | Ending::TooManyProcesses => ending,
            _ if self.reader.is_done() => Ending::Exited(0),
            _ => ending,
        };
        self.reader.finish(ending).into_iter().for_each(&mut *on_event);
        if ending == Ending::TimedOut {
            self.retries.unresolved.take().into_iter().for_each(on_event);
        }
        ending
    }
}

/// Follows the refused requests that a program reports only on standard error.
#[derive(Default)]
struct Retries {
    /// The last refusal, unless the model has answered since.
    unresolved: Option<Event>,
    /// While one of these runs, the agent is not waiting for its model. A sub-agent's call is not among them.
    running_tools: HashSet<String>,
}

impl Retries {
    fn add(&mut self, event: &Event) {
        match event {
            Event::ToolStarted { id, name, .. } => {
                self.unresolved = None;
                if tools::kind_of(name).is_some() && self.running_tools.len() < MAX_OPEN_CALLS {
                    self.running_tools.insert(format!("{id:.200}"));
                }
            }
            Event::ToolFinished { id, .. } => {
                self.running_tools.remove(&format!("{id:.200}"));
            }
            // A whole message does not count, as a reader may hold one back until the program ends.
            Event::TextDelta { .. } | Event::Thinking { .. } => self.unresolved = None,
            _ => {}
        }
    }

    fn add_stderr(&mut self, line: &str, on_event: &mut dyn FnMut(Event)) {
        match retry_notice(line).filter(|_| self.running_tools.is_empty()) {
            Some(event @ Event::ServiceFailure { cause: Cause::Quota, .. }) => on_event(event),
            Some(event) => self.unresolved = Some(event),
            None => {}
        }
    }
}

/// Shows that the model has accepted a request, before it has said anything.
pub(super) fn reply_began() -> Event {
    Event::TextDelta { text: String::new() }
}

/// Adds a piece to a message or a thought. One that is too long is marked, so that no check takes it for whole.
pub(super) fn append(whole: &mut String, piece: &str) {
    if whole.len() < MAX_MESSAGE_BYTES {
        *whole += piece;
    } else if !piece.is_empty() && !whole.ends_with(CUT_SHORT) {
        *whole += CUT_SHORT;
    }
}

/// The sum of the counts that are there.
pub(super) fn sum<const N: usize>(counts: [&Value; N]) -> Option<u64> {
    counts.into_iter().filter_map(Value::as_u64).reduce(u64::saturating_add)
}

/// The event for an agent's introduction of itself.
pub(super) fn session(model: &Value, version: &Value, skills: Option<Vec<String>>) -> Event {
    let owned = |value: &Value| value.as_str().map(str::to_owned);
    Event::Session { model: owned(model), agent_version: owned(version), skills, scripted: false }
}

/// The event for a content block with text or a thought, as Anthropic's API writes one.
pub(super) fn speech(block: &Value) -> Option<Event> {
    match block["type"].as_str()? {
        "text" => Some(Event::Message { text: text(&block["text"]) }),
        "thinking" => Some(Event::Thinking { text: text(&block["thinking"]) }),
        _ => None,
    }
}

/// The paths of the edits that have begun, by the id of their tool call.
#[derive(Default)]
pub(super) struct PendingEdits(HashMap<String, String>);

impl PendingEdits {
    pub fn begin(&mut self, id: &Value, path: &Value) {
        if self.0.len() < MAX_OPEN_CALLS {
            self.0.insert(format!("{:.200}", text(id)), format!("{:.4096}", text(path)));
        }
    }

    /// A tool's result, and the edit that it completes.
    pub fn finish(&mut self, id: &Value, output: String, is_error: bool) -> Vec<Event> {
        let edit = self.0.remove(&text(id)).filter(|_| !is_error).map(|path| Event::Edit { path });
        [Event::ToolFinished { id: text(id), output, is_error }].into_iter().chain(edit).collect()
    }

    /// The same for each `tool_result` among Anthropic's content blocks.
    pub fn finish_all(&mut self, blocks: &[Value]) -> Vec<Event> {
        let results = blocks.iter().filter(|block| block["type"] == "tool_result");
        let finish = |result: &Value| {
            self.finish(
                &result["tool_use_id"],
                text(&result["content"]),
                result["is_error"] == true,
            )
        };
        results.flat_map(finish).collect()
    }
}

/// A string as it is, or the text of a list of content blocks.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks
            .iter()
            .filter_map(|block| match block["type"].as_str() {
                Some("image") => Some("[an image]"),
                Some("tool_reference") => block["tool_name"].as_str(),
                _ => block.as_str().or(block["text"].as_str()),
            })
            .collect::<Vec<_>>()
            .join("\n"),
        other => other.to_string(),
    }
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn plan(steps: &Value, text_key: &str) -> Event {
    let step = |step: &Value| Step {
        text: text(&step[text_key]),
        done: step["completed"] == true || step["status"] == "completed",
    };
    Event::Plan { steps: items(steps).iter().map(step).collect() }
}

#[cfg(test)]
mod tests;
