//! Gemini CLI, and its `--output-format stream-json`.

use serde_json::{Value, json};
use testbay_base::process::Ending;
use testbay_runs::journal::{Event, Limit, Usage};
use testbay_tasks::model::StreamFormat;

use super::provider::{Configuration, Provider};
use super::{HomeFile, PresetSpec};
use crate::agent::stream::{
    PendingEdits, StreamReader, append, failure_event, plan, session, text,
};

const SETTINGS: &str = ".gemini/settings.json";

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
    mcp: Some(|config| Configuration::of_file(SETTINGS, json!({ "mcpServers": config.servers }))),
    stream: Some(StreamFormat::Gemini),
    providers: &[GOOGLE, VERTEX],
    state_variable: Some("GEMINI_CLI_HOME"),
    variables: &[("GEMINI_TELEMETRY_ENABLED", "false")],
    // In plan mode it would wait for an approval that nobody gives, and write nothing.
    home_files: &[HomeFile {
        path: SETTINGS,
        content: r#"{"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false, "plan": {"enabled": false}},
 "privacy": {"usageStatisticsEnabled": false}}"#,
    }],
    ..PresetSpec::DEFAULTS
};

const GOOGLE: Provider =
    Provider { configure: |_| Ok(login("gemini-api-key")), ..Provider::GOOGLE };

const VERTEX: Provider = Provider {
    switch_variable: Some("GOOGLE_GENAI_USE_VERTEXAI"),
    key_variables: &["GOOGLE_API_KEY"],
    base_url_variable: Some("GOOGLE_VERTEX_BASE_URL"),
    configure: |_| Ok(login("vertex-ai")),
    ..Provider::VERTEX
};

fn login(method: &str) -> Configuration {
    let settings = json!({ "security": { "auth": { "selectedType": method } } });
    Configuration::of_file(SETTINGS, settings)
}

#[derive(Default)]
pub(super) struct Reader {
    edits: PendingEdits,
    /// A message comes in pieces, and ends at the next line of another kind.
    message: String,
    /// It reports no count of turns. One begins whenever the model speaks after someone else.
    turns: u64,
    is_in_turn: bool,
    /// The error of its result, whose HTTP status comes only with the exit status.
    error: Option<String>,
}

impl StreamReader for Reader {
    fn usage_is_cumulative(&self) -> bool {
        false
    }

    fn retries_on_stderr(&self) -> bool {
        true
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
            append(&mut self.message, &text);
            return vec![Event::TextDelta { text }];
        }
        let mut events = Vec::from_iter(self.end_message());
        match kind {
            "init" => events.push(session(&line["model"], &Value::Null, None)),
            "tool_use" => {
                let (name, input) = (text(&line["tool_name"]), &line["parameters"]);
                if matches!(name.as_str(), "write_file" | "replace") {
                    self.edits.begin(&line["tool_id"], &input["file_path"]);
                }
                let effect = match name.as_str() {
                    "write_todos" => Some(plan(&input["todos"], "description")),
                    "invoke_agent" => Some(Event::HiddenCalls),
                    _ => None,
                };
                let id = text(&line["tool_id"]);
                events.push(Event::ToolStarted { id, name, input: input.clone() });
                events.extend(effect);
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
                let (input_tokens, cached_tokens) = (count("input_tokens"), count("cached"));
                // Only the total includes the model's thoughts, which are paid for as output.
                let written = count("total_tokens").zip(input_tokens);
                let output_tokens = written
                    .map(|(total, input)| total.saturating_sub(input))
                    .max(count("output_tokens"));
                events.push(Event::Usage(Usage {
                    input_tokens,
                    cached_tokens,
                    output_tokens,
                    cost_usd: None,
                    turns: Some(self.turns),
                }));
                let sort = text(&line["error"]["type"]);
                let message = text(&line["error"]["message"]);
                let is_agents_doing =
                    sort.contains("Cancellation") || sort.contains("ToolExecution");
                if sort.contains("TurnLimited") {
                    events.push(Event::LimitReached { limit: Limit::Turns, message });
                } else if line["status"] == "error" && !is_agents_doing {
                    self.error = Some(format!("{sort} {message}"));
                }
            }
            _ => {}
        }
        events
    }

    fn finish(&mut self, ending: Ending) -> Vec<Event> {
        let failure = self.error.take().map(|message| match ending {
            // It exits with the low byte of the HTTP status.
            Ending::Exited(low @ 144..=173) => {
                failure_event(format!("status {}: {message}", 256 + u16::from(low)))
            }
            _ => failure_event(message),
        });
        self.end_message().into_iter().chain(failure).collect()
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
