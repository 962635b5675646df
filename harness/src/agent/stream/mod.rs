//! Turning the lines that an agent prints into journal events. A line that is not understood is
//! passed over, and stays in the log.

mod claude;
mod codex;
mod gemini;

use serde::Deserialize;
use serde_json::Value;

use crate::journal::{Cause, Event, Step};
use crate::manifest::StreamFormat;

/// The most calls that are remembered while they run.
const MAX_OPEN_CALLS: usize = 1000;

pub(super) enum Translator {
    Testbay,
    Claude(claude::Stream),
    Codex(codex::Stream),
    Gemini(gemini::Stream),
}

impl Translator {
    pub fn new(format: StreamFormat) -> Self {
        match format {
            StreamFormat::Testbay => Self::Testbay,
            StreamFormat::Claude => Self::Claude(Default::default()),
            StreamFormat::Codex => Self::Codex(Default::default()),
            StreamFormat::Gemini => Self::Gemini(Default::default()),
        }
    }

    pub fn line(&mut self, line: &[u8]) -> Vec<Event> {
        // Checked first, as an agent may print gigabytes of other text.
        let parsed = line
            .trim_ascii_start()
            .starts_with(b"{")
            .then(|| serde_json::from_slice::<Value>(line));
        let Some(Ok(value)) = parsed else { return Vec::new() };
        match self {
            Self::Testbay => {
                Event::deserialize(value).into_iter().filter(Event::is_agents).collect()
            }
            Self::Claude(stream) => stream.read(&value),
            Self::Codex(stream) => stream.read(&value),
            Self::Gemini(stream) => stream.read(&value),
        }
    }

    /// What was still being put together when the stream ended.
    pub fn finish(self) -> Vec<Event> {
        match self {
            Self::Gemini(mut stream) => stream.end_message(),
            Self::Codex(stream) => stream.unresolved,
            _ => None,
        }
        .into_iter()
        .collect()
    }
}

/// The edits that have begun, by the id of their tool call.
#[derive(Default)]
struct Edits(std::collections::HashMap<String, String>);

impl Edits {
    fn begin(&mut self, id: &Value, path: &Value) {
        if self.0.len() < MAX_OPEN_CALLS {
            self.0.insert(format!("{:.200}", text(id)), format!("{:.4096}", text(path)));
        }
    }

    /// A tool's result, and the edit that it completes.
    fn finish(&mut self, id: &Value, output: String, is_error: bool) -> Vec<Event> {
        let edit = self.0.remove(&text(id)).filter(|_| !is_error).map(|path| Event::Edit { path });
        [Event::ToolFinished { id: text(id), output, is_error }].into_iter().chain(edit).collect()
    }
}

/// A string as it is, or the text of a list of content blocks.
fn text(value: &Value) -> String {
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

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn plan(steps: &Value, text_key: &str) -> Event {
    let step = |step: &Value| Step {
        text: text(&step[text_key]),
        done: step["completed"] == true || step["status"] == "completed",
    };
    Event::Plan { steps: items(steps).iter().map(step).collect() }
}

/// What a service's own words say went wrong. Filling the context window is the agent's doing.
pub(super) fn classify(message: &str) -> Option<Cause> {
    let message = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    // As a word of its own, so that a request id or a port cannot pass for a status.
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

fn failure(message: String) -> Option<Event> {
    classify(&message).map(|cause| Event::ServiceFailure { cause, message })
}

#[cfg(test)]
mod tests;
