//! OpenAI Codex, and its `exec --json`.

use serde_json::{Value, json};
use testbay_base::process::Ending;
use testbay_runs::journal::{Cause, Event, Usage};
use testbay_tasks::model::StreamFormat;

use super::provider::{Configuration, Provider, aws_region};
use super::{HomeFile, PresetSpec};
use crate::agent::stream::{
    MAX_OPEN_CALLS, StreamReader, failure_event, items, plan, service_failure, session, text,
};

pub(super) const SPEC: PresetSpec = PresetSpec {
    program: "codex",
    arguments: &[
        "exec",
        "--json",
        "--skip-git-repo-check",
        "--dangerously-bypass-approvals-and-sandbox",
    ],
    continue_arguments: &["resume", "--last"],
    without_own_skills: &["--config", "skills.bundled.enabled=false"],
    last_arguments: &["-"],
    mcp: Some(|config| {
        // Otherwise it would not wait for a server before its first request.
        let servers = super::servers_with(config, "required", true.into());
        let option = |(name, server): (&String, &Value)| {
            Some([
                "--config".to_owned(),
                format!("mcp_servers.{name}={}", toml::Value::try_from(server).ok()?),
            ])
        };
        Configuration::of_arguments(servers.iter().filter_map(option).flatten().collect())
    }),
    stream: Some(StreamFormat::Codex),
    providers: &[OPENAI, CHATGPT, BEDROCK],
    state_variable: Some("CODEX_HOME"),
    state_folder: ".codex",
    home_files: &[HomeFile {
        path: ".codex/config.toml",
        content: "check_for_update_on_startup = false\nanalytics.enabled = false\nfeedback.enabled = false\nfeatures.plugins = false\n",
    }],
    // Codex does not install its helper programs in a temp folder.
    refuses_state_in_temp: true,
    ..PresetSpec::DEFAULTS
};

const OPENAI: Provider = Provider {
    key_variables: &["CODEX_API_KEY", "OPENAI_API_KEY"],
    required_key_variable: Some("CODEX_API_KEY"),
    configure: |connection| Ok(overrides([("openai_base_url", connection.base_url)])),
    ..Provider::OPENAI
};

const CHATGPT: Provider = Provider {
    name: "chatgpt",
    key_variables: &["CODEX_ACCESS_TOKEN"],
    decodes_jwt: true,
    hosts: |_| vec!["chatgpt.com".to_owned()],
    other_hosts: |_| vec!["auth.openai.com".to_owned()],
    ..Provider::DEFAULTS
};

const BEDROCK: Provider = Provider {
    hosts: |variables| vec![format!("bedrock-mantle.{}.api.aws", aws_region(variables))],
    base_url_variable: Some("AWS_ENDPOINT_URL_BEDROCK_MANTLE"),
    configure: |connection| {
        Ok(overrides([
            ("model_provider", Some("amazon-bedrock")),
            ("model_providers.amazon-bedrock.aws.region", Some(aws_region(connection.variables))),
            ("model_providers.amazon-bedrock.base_url", connection.base_url),
        ]))
    },
    ..Provider::BEDROCK
};

/// The arguments that set these keys of its configuration.
fn overrides<const N: usize>(settings: [(&str, Option<&str>); N]) -> Configuration {
    let option = |(key, value): (&str, Option<&str>)| {
        Some(["--config".to_owned(), format!("{key}={}", toml::Value::from(value?))])
    };
    Configuration::of_arguments(settings.into_iter().filter_map(option).flatten().collect())
}

#[derive(Default)]
pub(super) struct Reader {
    /// The calls whose start was reported. Some come only once they are complete.
    open: std::collections::HashSet<String>,
    usage: Usage,
    /// A failure that it is retrying. It counts only if nothing follows.
    unresolved: Option<Event>,
    /// What it said of the helper program that runs its tools, if that is missing.
    missing_helper: Option<String>,
    has_called_tool: bool,
}

impl StreamReader for Reader {
    fn read(&mut self, line: &Value) -> Vec<Event> {
        if line["type"] != "item.completed" || line["item"]["type"] != "error" {
            self.unresolved = None;
        }
        match line["type"].as_str().unwrap_or_default() {
            "thread.started" => vec![session(&Value::Null, &Value::Null, None)],
            "item.started" | "item.updated" => self.item(&line["item"], false),
            "item.completed" => self.item(&line["item"], true),
            "turn.completed" => {
                self.usage = self.usage.plus(Usage {
                    input_tokens: line["usage"]["input_tokens"].as_u64(),
                    cached_tokens: line["usage"]["cached_input_tokens"].as_u64(),
                    output_tokens: line["usage"]["output_tokens"].as_u64(),
                    cost_usd: None,
                    turns: Some(1),
                });
                vec![Event::Usage(self.usage)]
            }
            "turn.failed" => vec![failure_event(text(&line["error"]["message"]))],
            "error" => {
                self.unresolved = Some(failure_event(text(&line["message"])));
                Vec::new()
            }
            _ => Vec::new(),
        }
    }

    fn finish(&mut self, _: Ending) -> Vec<Event> {
        let could_not_work =
            self.missing_helper.take().filter(|_| !self.has_called_tool).map(|said| {
                let message = format!("Codex cannot run tools; install all of it again\n{said}");
                service_failure(Cause::AgentStart, message)
            });
        self.unresolved.take().into_iter().chain(could_not_work).collect()
    }
}

impl Reader {
    fn item(&mut self, item: &Value, is_complete: bool) -> Vec<Event> {
        let (id, kind) =
            (format!("{:.200}", text(&item["id"])), item["type"].as_str().unwrap_or_default());
        let (name, input, output) = match kind {
            "agent_message" if is_complete => {
                return vec![Event::Message { text: text(&item["text"]) }];
            }
            "reasoning" if is_complete => {
                return vec![Event::Thinking { text: text(&item["text"]) }];
            }
            "error" if text(&item["message"]).contains("code-mode-host") => {
                self.missing_helper = Some(text(&item["message"]));
                return Vec::new();
            }
            "todo_list" => return vec![plan(&item["items"], "text")],
            "collab_tool_call" => {
                return vec![
                    Event::SubAgent {
                        id,
                        state: text(&item["status"]),
                        description: text(&item["prompt"]),
                    },
                    Event::HiddenCalls,
                ];
            }
            "command_execution" => (
                kind.to_owned(),
                json!({ "command": item["command"] }),
                text(&item["aggregated_output"]),
            ),
            "file_change" => {
                (kind.to_owned(), json!({ "changes": item["changes"] }), String::new())
            }
            "web_search" => (kind.to_owned(), json!({ "query": item["query"] }), String::new()),
            "mcp_tool_call" => {
                let output = text(&item["result"]["content"]) + &text(&item["error"]["message"]);
                (
                    format!("{}.{}", text(&item["server"]), text(&item["tool"])),
                    item["arguments"].clone(),
                    output,
                )
            }
            _ => return Vec::new(),
        };
        self.has_called_tool = true;
        let mut events = Vec::new();
        if !self.open.remove(&id) {
            events.push(Event::ToolStarted { id: id.clone(), name, input });
        }
        if is_complete {
            let is_error = item["status"] == "failed"
                || item["exit_code"].as_i64().is_some_and(|code| code != 0);
            events.push(Event::ToolFinished { id, output, is_error });
            events.extend(
                items(&item["changes"])
                    .iter()
                    .filter(|_| !is_error)
                    .map(|change| Event::Edit { path: text(&change["path"]) }),
            );
        } else if self.open.len() < MAX_OPEN_CALLS {
            self.open.insert(id);
        }
        events
    }
}
