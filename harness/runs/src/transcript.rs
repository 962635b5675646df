//! What was said and done in an attempt, in order, read back from its folder.

use std::collections::HashMap;

use serde_json::Value;
use testbay_base::error::Error;
use testbay_base::fs::{Dir, IoError, optional};

use crate::journal::{self, Event, MockCall, MockVerdict};
use crate::result::ANSWER;

const MAX_BYTES: u64 = 64 << 20;

#[derive(Debug, Default)]
pub struct Transcript {
    /// All that followed the prompt.
    pub entries: Vec<Entry>,
    /// The final reply, whole, without trailing white space.
    pub answer: String,
    /// The entry that is the final reply, if there is one.
    answer_at: Option<usize>,
    /// Whether the journal filled up, so that later entries are missing.
    pub is_truncated: bool,
}

#[derive(Debug)]
pub enum Entry {
    User(String),
    Agent(String),
    Call(ToolCall),
    Other(Event),
}

/// A call, with its result if it had one.
#[derive(Debug, Clone)]
pub struct ToolCall {
    pub name: String,
    pub input: Value,
    pub output: String,
    pub is_error: bool,
}

impl Transcript {
    /// Without `has_events`, the agent's reply is what it printed.
    pub fn read(attempt: &Dir, has_events: bool) -> Result<Self, Error> {
        let mut transcript =
            Self::of_events(journal::read(attempt.path())?.into_iter().map(|record| record.event));
        let last = transcript.entries.iter().enumerate().rev().find_map(|(index, entry)| {
            if let Entry::Agent(text) = entry { Some((index, text)) } else { None }
        });
        let answer = match read_text(attempt, ANSWER)? {
            Some(answer) => answer,
            // Attempts that were stored before `answer.txt` existed have the reply only in the journal.
            None if has_events => last.map(|(_, text)| text.clone()).unwrap_or_default(),
            None => raw_output(attempt)?,
        };
        // The journal's copy of the reply may have been cut short.
        let has_later_turn = |index: usize| {
            transcript.entries[index..].iter().any(|entry| matches!(entry, Entry::User(_)))
        };
        transcript.answer_at = last
            .filter(|(index, _)| !has_later_turn(*index))
            .filter(|(_, text)| answer.starts_with(text.trim_end_matches(journal::CUT_SHORT)))
            .map(|(index, _)| index);
        transcript.answer = answer.trim_end().to_owned();
        Ok(transcript)
    }

    pub(crate) fn of_events(events: impl Iterator<Item = Event>) -> Self {
        let (mut entries, mut open_calls) = (Vec::new(), HashMap::new());
        for event in events {
            match event {
                Event::Message { text } => entries.push(Entry::Agent(text)),
                Event::FollowUp { text } => entries.push(Entry::User(text)),
                Event::ToolStarted { id, name, input } => {
                    open_calls.insert(id, entries.len());
                    entries.push(Entry::Call(ToolCall {
                        name,
                        input,
                        output: String::new(),
                        is_error: false,
                    }));
                }
                Event::ToolFinished { id, output, is_error } if open_calls.contains_key(&id) => {
                    if let Some(Entry::Call(call)) =
                        open_calls.remove(&id).map(|index| &mut entries[index])
                    {
                        call.output = output;
                        call.is_error = is_error;
                    }
                }
                other => entries.push(Entry::Other(other)),
            }
        }
        let is_truncated =
            entries.iter().any(|entry| matches!(entry, Entry::Other(Event::Truncated)));
        Self { entries, is_truncated, ..Self::default() }
    }

    /// Every entry but the final reply.
    pub fn before_answer(&self) -> impl Iterator<Item = &Entry> {
        self.entries
            .iter()
            .enumerate()
            .filter(|(index, _)| Some(*index) != self.answer_at)
            .map(|(_, entry)| entry)
    }

    /// Whether a sub-agent may have made calls that are not among the entries.
    pub fn has_hidden_calls(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry, Entry::Other(Event::HiddenCalls)))
    }

    /// Whether a line of the agent's stream, which may have held any event, was too long to read.
    pub fn has_skipped_line(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry, Entry::Other(Event::LineSkipped)))
    }

    /// Whether such a line came after the last message, and so may have been the final reply.
    pub fn may_lack_answer(&self) -> bool {
        let mut last =
            self.entries.iter().rev().take_while(|entry| !matches!(entry, Entry::Agent(_)));
        last.any(|entry| matches!(entry, Entry::Other(Event::LineSkipped)))
    }

    pub fn follow_ups(&self) -> impl Iterator<Item = &String> {
        self.entries
            .iter()
            .filter_map(|entry| if let Entry::User(text) = entry { Some(text) } else { None })
    }

    pub fn mock_calls(&self) -> impl Iterator<Item = &MockCall> {
        self.entries.iter().filter_map(|entry| {
            if let Entry::Other(Event::MockCall(call)) = entry { Some(call) } else { None }
        })
    }

    /// The calls of stand-ins as `claude plugin eval` shows them to a grader, which is a line of JSON for each.
    pub fn mock_call_lines(&self) -> String {
        let line = |call: &MockCall| {
            let mut line = serde_json::json!({ "tool": call.tool, "input": call.input, "output": call.output });
            if call.verdict != MockVerdict::Ok {
                line["isError"] = true.into();
            }
            line["verdict"] = serde_json::json!(call.verdict);
            line.to_string()
        };
        self.mock_calls().map(line).collect::<Vec<_>>().join("\n")
    }

    pub fn has_cut_mock_call(&self) -> bool {
        self.mock_calls()
            .flat_map(|call| journal::tools::strings(&call.input))
            .any(|text| text.ends_with(journal::CUT_SHORT))
    }

    /// The agent's last message of each turn, with the user's message between one and the next.
    pub fn turns(&self) -> Vec<&str> {
        let (mut turns, mut reply) = (Vec::new(), "");
        for entry in &self.entries {
            match entry {
                Entry::Agent(text) => reply = text,
                Entry::User(text) => turns.extend([std::mem::take(&mut reply), text]),
                _ => {}
            }
        }
        turns.push(&self.answer);
        turns
    }

    /// The hosts that were refused while the agent worked, each once.
    pub fn refused_hosts(&self) -> Vec<String> {
        let is_start = |entry: &&Entry| matches!(entry, Entry::Other(Event::PhaseStarted { phase }) if phase == "agent");
        let mut hosts = Vec::new();
        for entry in self.entries.iter().skip_while(|entry| !is_start(entry)) {
            let host = match entry {
                Entry::Other(Event::PhaseFinished { .. }) => break,
                Entry::Other(Event::NetworkRefused { host, port: 80 | 443 }) => host.clone(),
                Entry::Other(Event::NetworkRefused { host, port }) if host.contains(':') => {
                    format!("[{host}]:{port}")
                }
                Entry::Other(Event::NetworkRefused { host, port }) => format!("{host}:{port}"),
                _ => continue,
            };
            crate::result::Answered::add_name(&mut hosts, &host);
        }
        hosts
    }

    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.entries
            .iter()
            .filter_map(|entry| if let Entry::Call(call) = entry { Some(call) } else { None })
    }
}

/// What the agent printed on standard output.
pub fn raw_output(attempt: &Dir) -> Result<String, IoError> {
    Ok(read_text(attempt, "logs/agent.stdout")?.unwrap_or_default())
}

fn read_text(attempt: &Dir, path: &str) -> Result<Option<String>, IoError> {
    let bytes = optional(attempt.read(path, MAX_BYTES))?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// Whether a reply or an output was too long to be kept whole.
pub fn is_cut(text: &str) -> bool {
    text.len() >= 1 << 19
        && (text.contains(journal::CUT_SHORT) || text.contains(" bytes left out]\n"))
}
