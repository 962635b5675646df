//! Gemini CLI's `--output-format stream-json`.

use serde_json::Value;

use super::{Edits, failure, plan, text};
use crate::journal::{Event, Usage};

const MAX_MESSAGE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(in crate::agent) struct Stream {
    edits: Edits,
    /// A message comes in pieces, and ends when anything else does.
    message: String,
    /// It reports no count of turns. One begins whenever the model speaks after someone else.
    turns: u64,
    is_in_turn: bool,
}

impl Stream {
    pub fn read(&mut self, line: &Value) -> Vec<Event> {
        let kind = line["type"].as_str().unwrap_or_default();
        let is_speech = kind == "message" && line["role"] == "assistant";
        let is_models = is_speech || kind == "tool_use";
        self.turns += u64::from(is_models && !std::mem::replace(&mut self.is_in_turn, is_models));
        self.is_in_turn = is_models;
        if is_speech {
            let text = text(&line["content"]);
            self.message.extend((self.message.len() < MAX_MESSAGE_BYTES).then_some(text.as_str()));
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
                let plan = (name == "write_todos").then(|| plan(&input["todos"], "description"));
                events.push(Event::ToolStarted {
                    id: text(&line["tool_id"]),
                    name,
                    input: input.clone(),
                });
                events.extend(plan);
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
                    events.extend(failure(format!("{sort} {}", text(&line["error"]["message"]))));
                }
            }
            _ => {}
        }
        events
    }

    pub fn end_message(&mut self) -> Option<Event> {
        (!self.message.is_empty())
            .then(|| Event::Message { text: std::mem::take(&mut self.message) })
    }
}
