//! OpenAI Codex, and its `exec --json`.

use serde_json::{Value, json};

use super::{HomeFile, PresetSpec, saved_sessions};
use crate::agent::stream::{
    MAX_OPEN_CALLS, PromptInvocation, StreamReader, failure_event, items, plan, text,
};
use crate::fs::Dir;
use crate::journal::{Event, Usage};
use crate::manifest::StreamFormat;
use crate::progress::Monitor;

pub(super) const SPEC: PresetSpec = PresetSpec {
    program: "codex",
    arguments: &[
        "exec",
        "--json",
        "--skip-git-repo-check",
        "--dangerously-bypass-approvals-and-sandbox",
    ],
    continue_arguments: &["resume", "--last"],
    last_arguments: &["-"],
    stream: StreamFormat::Codex,
    saved_usage: Some(saved_usage),
    key_variables: &["CODEX_API_KEY", "OPENAI_API_KEY"],
    required_key_variable: Some("CODEX_API_KEY"),
    host: "api.openai.com",
    base_url_variable: "OPENAI_BASE_URL",
    base_url_arguments: Some(|url| {
        vec!["--config".to_owned(), format!("openai_base_url={}", toml::Value::from(url))]
    }),
    state_variable: "CODEX_HOME",
    state_folder: ".codex",
    home_files: &[HomeFile {
        path: ".codex/config.toml",
        content: "check_for_update_on_startup = false\nanalytics.enabled = false\nfeedback.enabled = false\nfeatures.plugins = false\n",
    }],
    // It would not install its helper programs there.
    refuses_state_in_temp: true,
    ..PresetSpec::DEFAULTS
};

/// The sum of each session's last running total.
fn saved_usage(state: &Dir, monitor: &Monitor) -> Option<Usage> {
    let of_session = |bytes: Vec<u8>| {
        let lines = bytes
            .rsplit(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        let total = lines
            .map(|mut line| line.pointer_mut("/payload/info/total_token_usage").map(Value::take))
            .find(Option::is_some)??;
        let [input_tokens, cached_tokens, output_tokens] =
            ["input_tokens", "cached_input_tokens", "output_tokens"].map(|key| total[key].as_u64());
        Some(Usage { input_tokens, cached_tokens, output_tokens, ..Usage::default() })
    };
    saved_sessions(&state.child("sessions").ok()?, monitor)
        .filter_map(of_session)
        .reduce(Usage::plus)
}

#[derive(Default)]
pub(super) struct Reader {
    /// The calls whose start was reported. Some come only once they are complete.
    open: std::collections::HashSet<String>,
    usage: Usage,
    /// A failure that it is retrying. It counts only if nothing follows.
    unresolved: Option<Event>,
}

impl StreamReader for Reader {
    fn prompt_invocation(&self) -> PromptInvocation {
        PromptInvocation::Dollar
    }

    fn read(&mut self, line: &Value) -> Vec<Event> {
        if line["type"] != "item.completed" || line["item"]["type"] != "error" {
            self.unresolved = None;
        }
        match line["type"].as_str().unwrap_or_default() {
            "thread.started" => vec![Event::Session {
                model: None,
                agent_version: None,
                skills: None,
                scripted: false,
            }],
            "item.started" | "item.updated" => self.item(&line["item"], false),
            "item.completed" => self.item(&line["item"], true),
            "turn.completed" => {
                let add = |total: &mut Option<u64>, more: Option<u64>| {
                    *total = [*total, more].into_iter().flatten().reduce(u64::saturating_add)
                };
                add(&mut self.usage.input_tokens, line["usage"]["input_tokens"].as_u64());
                add(&mut self.usage.cached_tokens, line["usage"]["cached_input_tokens"].as_u64());
                add(&mut self.usage.output_tokens, line["usage"]["output_tokens"].as_u64());
                add(&mut self.usage.turns, Some(1));
                vec![Event::Usage(self.usage)]
            }
            "turn.failed" => failure_event(text(&line["error"]["message"])).into_iter().collect(),
            "error" => {
                self.unresolved = failure_event(text(&line["message"]));
                Vec::new()
            }
            _ => Vec::new(),
        }
    }

    fn finish(&mut self) -> Option<Event> {
        self.unresolved.take()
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
            "todo_list" => return vec![plan(&item["items"], "text")],
            "collab_tool_call" => {
                return vec![Event::SubAgent {
                    id,
                    state: text(&item["status"]),
                    description: text(&item["prompt"]),
                }];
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
