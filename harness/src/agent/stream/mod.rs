//! Turning the lines that an agent prints into journal events. A line that is not understood is
//! skipped, and stays in the log.

use serde::Deserialize;
use serde_json::Value;

use crate::journal::{Cause, Event, Lines, Step, Usage};

/// The most tool calls that a reader remembers while they run, which bounds its memory.
pub(super) const MAX_OPEN_CALLS: usize = 1000;

/// Reads one format of JSON lines.
pub(super) trait StreamReader {
    fn read(&mut self, line: &Value) -> Vec<Event>;

    /// An event that was still incomplete when the stream ended.
    fn finish(&mut self) -> Option<Event> {
        None
    }

    /// What this turn has used so far, if the stream ended before it gave its totals.
    fn unreported_usage(&self) -> Option<Usage> {
        None
    }

    fn prompt_invocation(&self) -> PromptInvocation {
        PromptInvocation::None
    }

    /// Whether the tokens and cost of a continued conversation include those of its earlier turns.
    fn usage_is_cumulative(&self) -> bool {
        true
    }
}

/// How a prompt can invoke a skill by name, for the agent that prints a stream.
#[derive(Clone, Copy)]
pub(super) enum PromptInvocation {
    None,
    /// It starts with `/name`.
    LeadingSlash,
    /// It has `$name` anywhere.
    Dollar,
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
    pub reader: Box<dyn StreamReader>,
}

impl EventStream {
    pub fn new(reader: impl StreamReader + 'static) -> Self {
        Self { lines: Lines::default(), reader: Box::new(reader) }
    }

    pub fn feed(&mut self, bytes: &[u8], on_event: &mut dyn FnMut(Event)) {
        self.lines.feed(bytes, |line| {
            // The cheap test comes first, because an agent may print gigabytes of other text.
            if line.trim_ascii_start().starts_with(b"{")
                && let Ok(value) = serde_json::from_slice(line)
            {
                self.reader.read(&value).into_iter().for_each(&mut *on_event);
            }
        });
    }

    pub fn finish(&mut self, on_event: &mut dyn FnMut(Event)) {
        self.feed(b"\n", on_event);
        self.reader.finish().into_iter().for_each(on_event);
    }
}

/// The edits that have begun, by the id of their tool call.
#[derive(Default)]
pub(super) struct PendingEdits(std::collections::HashMap<String, String>);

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
}

/// A string as it is, or the text of a list of content blocks.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks
            .iter()
            .filter_map(|block| block.as_str().or(block["text"].as_str()))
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

/// The cause that a model service's error message names. A full context window has none, because
/// that is the agent's doing and is graded.
pub(super) fn classify_failure(message: &str) -> Option<Cause> {
    let message = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    // Matched as a whole word, so that a request id or a port is not mistaken for a status.
    let has_status = |codes: &[&str]| {
        message.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| codes.contains(&word))
    };
    if says(&["insufficient_quota", "credit balance", "usage limit"]) {
        Some(Cause::Login)
    } else if has_status(&["429"])
        || says(&[
            "rate limit",
            "rate_limit",
            "resource_exhausted",
            "too many requests",
            "retry in",
        ])
    {
        Some(Cause::RateLimit)
    } else if says(&[
        "context window",
        "context length",
        "context_length",
        "prompt is too long",
        "input token count",
    ]) {
        None
    } else if has_status(&["400", "401", "402", "403", "404"])
        || says(&[
            "api key",
            "api_key",
            "unauthorized",
            "authentication",
            "auth method",
            "not logged in",
            "billing",
        ])
    {
        Some(Cause::Login)
    } else {
        Some(Cause::Api)
    }
}

pub(super) fn failure_event(message: String) -> Option<Event> {
    classify_failure(&message).map(|cause| Event::ServiceFailure { cause, message })
}

#[cfg(test)]
mod tests;
