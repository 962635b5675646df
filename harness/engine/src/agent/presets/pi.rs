//! pi, and its `--mode json`.

use serde_json::{Value, json};
use testbay_runs::journal::{Event, Limit, Usage};
use testbay_tasks::model::StreamFormat;

use super::PresetSpec;
use super::provider::{Configuration, Connection, Provider, with_version};
use crate::agent::stream::{
    PendingEdits, StreamReader, failure_event, items, reply_began, session, speech, sum, text,
};

pub(super) const SPEC: PresetSpec = PresetSpec {
    program: "pi",
    // Without `--approve` it loads no skill from the workspace.
    arguments: &["--mode", "json", "--approve"],
    continue_arguments: &["--continue"],
    judge_arguments: &["--tools", "read"],
    mcp: Some(|config| {
        Configuration::of_file(
            ".pi/agent/mcp.json",
            json!({ "mcpServers": super::servers_with(config, "exposure", "direct".into()) }),
        )
    }),
    stream: Some(StreamFormat::Pi),
    providers: &[
        Provider {
            key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_OAUTH_TOKEN"],
            configure,
            ..Provider::ANTHROPIC
        },
        Provider { configure, ..Provider::OPENAI },
        Provider { configure, ..Provider::GOOGLE },
        Provider { configure, ..Provider::OPENROUTER },
        Provider { configure, ..Provider::BEDROCK },
        Provider { key_variables: &["GOOGLE_CLOUD_API_KEY"], configure, ..Provider::VERTEX },
    ],
    model_names_provider: true,
    state_variable: Some("PI_CODING_AGENT_DIR"),
    state_folder: ".pi/agent",
    variables: &[("PI_OFFLINE", "1"), ("PI_TELEMETRY", "0")],
    ..PresetSpec::DEFAULTS
};

/// pi reads a base URL only from its settings file.
fn configure(connection: &Connection<'_>) -> Result<Configuration, &'static str> {
    let Some(url) = connection.base_url else { return Ok(Configuration::default()) };
    let name = connection.provider;
    let mut provider = json!({ "baseUrl": if name == "google" { with_version(url, "v1beta") } else { url.to_owned() } });
    if let ("openai", Some(model)) = (name, connection.model) {
        // Its default is the Responses API, which few other servers have.
        provider["models"] = json!([{ "id": model, "api": "openai-completions" }]);
    }
    if !connection.has_key {
        // It insists on a key even for a server that needs none.
        provider["apiKey"] = "none".into();
    }
    Ok(Configuration::of_file(".pi/agent/models.json", json!({ "providers": { name: provider } })))
}

#[derive(Default)]
pub(super) struct Reader {
    edits: PendingEdits,
    usage: Usage,
    has_introduced_itself: bool,
}

impl StreamReader for Reader {
    fn usage_is_cumulative(&self) -> bool {
        false
    }

    fn read(&mut self, line: &Value) -> Vec<Event> {
        match line["type"].as_str().unwrap_or_default() {
            "message_update" => vec![reply_began()],
            "message_end" if line["message"]["role"] == "assistant" => {
                self.message(&line["message"])
            }
            "tool_execution_start" => {
                let (id, name, input) =
                    (&line["toolCallId"], text(&line["toolName"]), &line["args"]);
                if matches!(name.as_str(), "write" | "edit") {
                    self.edits.begin(id, &input["path"]);
                }
                vec![Event::ToolStarted { id: text(id), name, input: input.clone() }]
            }
            "tool_execution_end" => {
                let output = text(&line["result"]["content"]);
                self.edits.finish(&line["toolCallId"], output, line["isError"] == true)
            }
            _ => Vec::new(),
        }
    }
}

impl Reader {
    fn message(&mut self, message: &Value) -> Vec<Event> {
        let mut events = Vec::new();
        if !std::mem::replace(&mut self.has_introduced_itself, true) {
            events.push(session(&message["model"], &Value::Null, None));
        }
        // It exits 0 after an error, so this is the only sign of one.
        if message["stopReason"] == "error" {
            events.push(failure_event(text(&message["errorMessage"])));
            return events;
        }
        events.extend(items(&message["content"]).iter().filter_map(speech));
        let used = &message["usage"];
        self.usage = self.usage.plus(Usage {
            input_tokens: sum([&used["input"], &used["cacheRead"], &used["cacheWrite"]]),
            cached_tokens: used["cacheRead"].as_u64(),
            output_tokens: used["output"].as_u64(),
            // It gives 0 for a model whose price it does not know.
            cost_usd: used["cost"]["total"].as_f64().filter(|cost| *cost > 0.0),
            turns: Some(1),
        });
        events.push(Event::Usage(self.usage));
        if message["stopReason"] == "length" {
            events.push(Event::LimitReached { limit: Limit::ReplySize, message: String::new() });
        }
        events
    }
}
