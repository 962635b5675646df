//! GitHub Copilot CLI, and its `--output-format json`.

use serde_json::{Value, json};
use testbay_runs::journal::{Event, Usage};
use testbay_tasks::model::StreamFormat;

use super::PresetSpec;
use super::provider::{Configuration, Connection, Provider};
use crate::agent::stream::{
    PendingEdits, StreamReader, failure_event, items, quota_event, reply_began, session, text,
};

pub(super) const SPEC: PresetSpec = PresetSpec {
    program: "copilot",
    arguments: &[
        "--output-format",
        "json",
        "--allow-all",
        "--no-ask-user",
        "--disable-client-telemetry",
        // These would let it act on GitHub as the token's owner.
        "--disable-builtin-mcps",
    ],
    continue_arguments: &["--continue"],
    judge_arguments: &["--available-tools=view"],
    mcp: Some(|config| {
        Configuration::of_file(
            ".copilot/mcp-config.json",
            json!({ "mcpServers": super::servers_with(config, "tools", json!(["*"])) }),
        )
    }),
    stream: Some(StreamFormat::Copilot),
    providers: &[GITHUB, CUSTOM],
    state_variable: Some("COPILOT_HOME"),
    state_folder: ".copilot",
    variables: &[("COPILOT_AUTO_UPDATE", "false")],
    // It unpacks 235 MB at each first start, which would otherwise be kept with every attempt.
    temp_variable: Some("COPILOT_PKG_CACHE_HOME"),
    ..PresetSpec::DEFAULTS
};

/// It also reads `GH_TOKEN` and `GITHUB_TOKEN`, but those are often set for other work and can write to repositories.
const GITHUB: Provider = Provider {
    name: "github",
    key_variables: &["COPILOT_GITHUB_TOKEN"],
    hosts: |_| vec!["*.githubcopilot.com".to_owned()],
    other_hosts: |_| vec!["api.github.com".to_owned()],
    ..Provider::DEFAULTS
};

const CUSTOM: Provider = Provider {
    name: "custom",
    key_variables: &["COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"],
    settings: &[
        "COPILOT_MODEL",
        "COPILOT_PROVIDER_TYPE",
        "COPILOT_PROVIDER_WIRE_API",
        "COPILOT_PROVIDER_AZURE_API_VERSION",
    ],
    variables: &[("COPILOT_OFFLINE", "true")],
    base_url_variable: Some("COPILOT_PROVIDER_BASE_URL"),
    configure,
    ..Provider::DEFAULTS
};

fn configure(connection: &Connection<'_>) -> Result<Configuration, &'static str> {
    connection.base_url.ok_or("its provider has no address; set COPILOT_PROVIDER_BASE_URL")?;
    let model = connection.model.or(connection.variables.get("COPILOT_MODEL"));
    let model = model.ok_or("it has no model; pass --model, or set COPILOT_MODEL")?;
    let variables = vec![("COPILOT_MODEL", model.to_owned())];
    Ok(Configuration { variables, names_model: true, ..Configuration::default() })
}

#[derive(Default)]
pub(super) struct Reader {
    edits: PendingEdits,
    skills: Option<Vec<String>>,
    has_introduced_itself: bool,
    turns: u64,
}

impl StreamReader for Reader {
    fn usage_is_cumulative(&self) -> bool {
        false
    }

    fn read(&mut self, line: &Value) -> Vec<Event> {
        let data = &line["data"];
        match line["type"].as_str().unwrap_or_default() {
            "session.skills_loaded" => {
                let enabled =
                    items(&data["skills"]).iter().filter(|skill| skill["enabled"] != false);
                self.skills = Some(enabled.map(|skill| text(&skill["name"])).collect());
                Vec::new()
            }
            "session.tools_updated" if !self.has_introduced_itself => {
                self.has_introduced_itself = true;
                vec![session(&data["model"], &Value::Null, self.skills.take())]
            }
            "assistant.message_start" | "assistant.reasoning_delta" => vec![reply_began()],
            "assistant.reasoning" => vec![Event::Thinking { text: text(&data["content"]) }],
            "assistant.message" => {
                self.turns += 1;
                let usage = Event::Usage(Usage { turns: Some(self.turns), ..Usage::default() });
                match text(&data["content"]) {
                    text if text.is_empty() => vec![reply_began(), usage],
                    text => vec![Event::Message { text }, usage],
                }
            }
            "tool.execution_start" => {
                let (id, name, input) =
                    (&data["toolCallId"], text(&data["toolName"]), &data["arguments"]);
                if matches!(name.as_str(), "create" | "edit") {
                    self.edits.begin(id, &input["path"]);
                }
                vec![Event::ToolStarted { id: text(id), name, input: input.clone() }]
            }
            "tool.execution_complete" => {
                let is_error = data["success"] == false
                    || data["shellExecution"]["exitCode"]
                        .as_i64()
                        .is_some_and(|status| status != 0);
                let output = text(&data["result"]["content"]) + &text(&data["error"]["message"]);
                self.edits.finish(&data["toolCallId"], output, is_error)
            }
            // It may retry this one, and then the model's answer takes the failure back.
            "model.call_failure" if data["source"] == "top_level" => {
                vec![failure(data, text(&data["errorMessage"]))]
            }
            "session.error" if data["errorType"] == "quota" => {
                vec![quota_event(text(&data["message"]), None)]
            }
            "session.error" => {
                let message = format!("{}: {}", text(&data["errorType"]), text(&data["message"]));
                vec![failure(data, message)]
            }
            _ => Vec::new(),
        }
    }
}

fn failure(data: &Value, message: String) -> Event {
    match data["statusCode"].as_u64() {
        Some(status) => failure_event(format!("status {status}: {message}")),
        None => failure_event(message),
    }
}
