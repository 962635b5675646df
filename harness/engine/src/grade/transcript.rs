//! What an agent said and did, read back from the attempt's records.

use std::collections::HashMap;

use serde_json::Value;
use testbay_base::fs::{Dir, IoError, optional};
use testbay_runs::journal::{self, Event};
use testbay_runs::result::ANSWER;

use crate::attempt::AttemptError;

const MAX_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub(super) struct Transcript {
    /// The final reply, without trailing white space.
    pub answer: String,
    /// What the agent said before that.
    pub earlier_messages: Vec<String>,
    pub follow_ups: Vec<String>,
    pub tool_calls: Vec<ToolCall>,
    /// Whether the journal filled up, so that later calls are missing.
    pub is_truncated: bool,
}

pub(super) struct ToolCall {
    pub name: String,
    pub input: Value,
    pub output: String,
    pub is_error: bool,
}

impl Transcript {
    pub fn read(attempt: &Dir, has_events: bool) -> Result<Self, AttemptError> {
        let mut transcript = Self::default();
        let mut open_calls = HashMap::new();
        for record in journal::read(attempt.path())? {
            match record.event {
                Event::Message { text } => transcript.earlier_messages.push(text),
                Event::FollowUp { text } => transcript.follow_ups.push(text),
                Event::ToolStarted { id, name, input } => {
                    open_calls.insert(id, transcript.tool_calls.len());
                    transcript.tool_calls.push(ToolCall {
                        name,
                        input,
                        output: String::new(),
                        is_error: false,
                    });
                }
                Event::ToolFinished { id, output, is_error } => {
                    if let Some(index) = open_calls.remove(&id) {
                        transcript.tool_calls[index].output = output;
                        transcript.tool_calls[index].is_error = is_error;
                    }
                }
                Event::Truncated => transcript.is_truncated = true,
                _ => {}
            }
        }
        let messages = &mut transcript.earlier_messages;
        let answer = match read_text(attempt, ANSWER)? {
            Some(answer) => {
                // The journal's copy of the reply may have been cut short.
                messages
                    .pop_if(|last| answer.starts_with(last.trim_end_matches(journal::CUT_SHORT)));
                answer
            }
            // Attempts that were stored before `answer.txt` existed have the reply only in the journal.
            None if has_events => messages.pop().unwrap_or_default(),
            None => raw_output(attempt)?,
        };
        transcript.answer = answer.trim_end().to_owned();
        Ok(transcript)
    }
}

/// What the agent printed on standard output.
pub(super) fn raw_output(attempt: &Dir) -> Result<String, IoError> {
    Ok(read_text(attempt, "logs/agent.stdout")?.unwrap_or_default())
}

fn read_text(attempt: &Dir, path: &str) -> Result<Option<String>, IoError> {
    let bytes = optional(attempt.read(path, MAX_BYTES))?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}
