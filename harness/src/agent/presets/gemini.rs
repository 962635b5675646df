//! Gemini CLI, and its `--output-format stream-json`.

use std::collections::HashMap;

use serde_json::Value;

use super::{HomeFile, PresetSpec, saved_sessions};
use crate::agent::stream::{PendingEdits, StreamReader, failure_event, plan, text};
use crate::fs::Dir;
use crate::journal::{Event, Usage};
use crate::manifest::StreamFormat;
use crate::progress::Monitor;

const MAX_MESSAGE_BYTES: usize = 1 << 20;

pub(super) const SPEC: PresetSpec = PresetSpec {
    program: "gemini",
    // `--prompt` selects headless mode. Its empty value is appended to the standard input.
    arguments: &[
        "--prompt=",
        "--output-format",
        "stream-json",
        "--approval-mode=yolo",
        "--skip-trust",
    ],
    continue_arguments: &["--resume", "latest"],
    stream: StreamFormat::Gemini,
    saved_usage: Some(saved_usage),
    key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    host: "generativelanguage.googleapis.com",
    base_url_variable: "GOOGLE_GEMINI_BASE_URL",
    state_variable: "GEMINI_CLI_HOME",
    variables: &[("GEMINI_TELEMETRY_ENABLED", "false")],
    home_files: &[HomeFile {
        path: ".gemini/settings.json",
        content: r#"{"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
 "privacy": {"usageStatisticsEnabled": false},
 "security": {"auth": {"selectedType": "gemini-api-key"}}}"#,
    }],
    ..PresetSpec::DEFAULTS
};

/// The sum over the model's messages. A message is saved again each time it grows.
fn saved_usage(state: &Dir, monitor: &Monitor) -> Option<Usage> {
    let mut by_message = HashMap::new();
    for session in saved_sessions(&state.descend(".gemini/tmp").ok()?, monitor) {
        let lines = session
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        for message in lines.filter(|line| line["tokens"].is_object()) {
            let [input_tokens, cached_tokens, output_tokens] =
                ["input", "cached", "output"].map(|key| message["tokens"][key].as_u64());
            let usage = Usage { input_tokens, cached_tokens, output_tokens, ..Usage::default() };
            by_message.insert(text(&message["id"]), usage);
        }
    }
    by_message.into_values().reduce(Usage::plus)
}

#[derive(Default)]
pub(super) struct Reader {
    edits: PendingEdits,
    /// A message comes in pieces, and ends when anything else does.
    message: String,
    /// It reports no count of turns. One begins whenever the model speaks after someone else.
    turns: u64,
    is_in_turn: bool,
}

impl StreamReader for Reader {
    fn usage_is_cumulative(&self) -> bool {
        false
    }

    fn read(&mut self, line: &Value) -> Vec<Event> {
        let kind = line["type"].as_str().unwrap_or_default();
        let is_speech = kind == "message" && line["role"] == "assistant";
        let is_from_model = is_speech || kind == "tool_use";
        if is_from_model && !self.is_in_turn {
            self.turns += 1;
        }
        self.is_in_turn = is_from_model;
        if is_speech {
            let text = text(&line["content"]);
            if self.message.len() < MAX_MESSAGE_BYTES {
                self.message += &text;
            }
            return vec![Event::TextDelta { text }];
        }
        let mut events = Vec::from_iter(self.end_message());
        match kind {
            "init" => events.push(Event::Session {
                model: line["model"].as_str().map(str::to_owned),
                agent_version: None,
                skills: None,
                scripted: false,
            }),
            "tool_use" => {
                let (name, input) = (text(&line["tool_name"]), &line["parameters"]);
                if matches!(name.as_str(), "write_file" | "replace") {
                    self.edits.begin(&line["tool_id"], &input["file_path"]);
                }
                let is_plan = name == "write_todos";
                events.push(Event::ToolStarted {
                    id: text(&line["tool_id"]),
                    name,
                    input: input.clone(),
                });
                if is_plan {
                    events.push(plan(&input["todos"], "description"));
                }
            }
            "tool_result" => {
                let output = text(line.get("output").unwrap_or(&line["error"]["message"]));
                events.extend(self.edits.finish(
                    &line["tool_id"],
                    output,
                    line["status"] == "error",
                ));
            }
            "result" => {
                let count = |name: &str| line["stats"][name].as_u64();
                let (input_tokens, cached_tokens, output_tokens) =
                    (count("input_tokens"), count("cached"), count("output_tokens"));
                events.push(Event::Usage(Usage {
                    input_tokens,
                    cached_tokens,
                    output_tokens,
                    cost_usd: None,
                    turns: Some(self.turns),
                }));
                let sort = text(&line["error"]["type"]);
                let is_agents_doing = ["TurnLimited", "Cancellation", "ToolExecution"]
                    .iter()
                    .any(|own| sort.contains(own));
                if line["status"] == "error" && !is_agents_doing {
                    events.extend(failure_event(format!(
                        "{sort} {}",
                        text(&line["error"]["message"])
                    )));
                }
            }
            _ => {}
        }
        events
    }

    fn finish(&mut self) -> Option<Event> {
        self.end_message()
    }
}

impl Reader {
    fn end_message(&mut self) -> Option<Event> {
        if self.message.is_empty() {
            return None;
        }
        Some(Event::Message { text: std::mem::take(&mut self.message) })
    }
}
