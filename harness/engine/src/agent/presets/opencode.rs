//! OpenCode, and its `run --format json`.

use serde_json::{Value, json};
use testbay_runs::journal::{Event, Limit, Usage};
use testbay_tasks::model::StreamFormat;

use super::provider::{Configuration, Connection, Provider, with_version};
use super::{HomeFile, PresetSpec};
use crate::agent::stream::{StreamReader, failure_event, items, plan, reply_began, sum, text};

const SETTINGS: &str = ".config/opencode/opencode.json";
/// Its `openai` provider speaks only the Responses API, which few other servers have.
const CHAT_COMPLETIONS: &str = "openai-compatible";

pub(super) const SPEC: PresetSpec = PresetSpec {
    program: "opencode",
    // Without ripgrep it can neither search nor load a skill.
    helper_program: Some("rg"),
    arguments: &["run", "--format", "json", "--auto", "--thinking"],
    continue_arguments: &["--continue"],
    mcp: Some(|config| {
        let mut servers = config.servers.clone();
        for server in servers.values_mut() {
            let words =
                Vec::from_iter([&server["command"]].into_iter().chain(items(&server["args"])));
            *server = json!({ "type": "local", "command": words, "environment": server["env"] });
        }
        Configuration::of_file(SETTINGS, json!({ "mcp": servers }))
    }),
    stream: Some(StreamFormat::OpenCode),
    providers: &[
        Provider { configure, ..Provider::ANTHROPIC },
        Provider { configure, ..Provider::OPENAI },
        Provider {
            required_key_variable: Some("GOOGLE_GENERATIVE_AI_API_KEY"),
            configure,
            ..Provider::GOOGLE
        },
        Provider { configure, ..Provider::OPENROUTER },
        Provider {
            name: "opencode",
            key_variables: &["OPENCODE_API_KEY"],
            hosts: |_| vec!["opencode.ai".to_owned()],
            configure,
            ..Provider::DEFAULTS
        },
        Provider { configure, ..Provider::BEDROCK },
        Provider { configure, ..Provider::VERTEX },
    ],
    model_names_provider: true,
    variables: &[
        ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
        ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
        ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
        // Only its log shows a request that is being retried.
        ("OPENCODE_PRINT_LOGS", "1"),
        ("OPENCODE_LOG_LEVEL", "ERROR"),
    ],
    home_files: &[
        HomeFile {
            path: SETTINGS,
            content: r#"{"share": "disabled", "snapshot": false, "agent": {"title": {"disable": true}}}"#,
        },
        // Without these two it downloads its plugin library at every start.
        HomeFile { path: ".config/opencode/node_modules/.keep", content: "" },
        HomeFile {
            path: ".config/opencode/package-lock.json",
            content: r#"{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}"#,
        },
    ],
    ..PresetSpec::DEFAULTS
};

fn configure(connection: &Connection<'_>) -> Result<Configuration, &'static str> {
    let (mut name, mut provider) = (connection.provider, json!({}));
    if let Some(url) = connection.base_url {
        provider["options"]["baseURL"] = match name {
            "anthropic" => with_version(url, "v1").into(),
            "google" => with_version(url, "v1beta").into(),
            _ => url.into(),
        };
        if name == "openai" && connection.model.is_some() {
            name = CHAT_COMPLETIONS;
            provider["npm"] = "@ai-sdk/openai-compatible".into();
            provider["env"] = json!(["OPENAI_API_KEY"]);
        }
    }
    // With other providers enabled, it would default to a model of its maker's service.
    let mut settings = json!({ "enabled_providers": [name] });
    if let Some(model) = connection.model {
        // It refuses a model that is neither declared nor in its own list.
        provider["models"][model] = json!({});
        settings["model"] = format!("{name}/{model}").into();
    }
    settings["provider"][name] = provider;
    Ok(Configuration { names_model: true, ..Configuration::of_file(SETTINGS, settings) })
}

#[derive(Default)]
pub(super) struct Reader {
    usage: Usage,
}

impl StreamReader for Reader {
    fn usage_is_cumulative(&self) -> bool {
        false
    }

    fn retries_on_stderr(&self) -> bool {
        true
    }

    fn read(&mut self, line: &Value) -> Vec<Event> {
        let part = &line["part"];
        match line["type"].as_str().unwrap_or_default() {
            "step_start" => vec![reply_began()],
            // A synthetic text is one that OpenCode wrote to its model.
            "text" if part["synthetic"] != true => {
                vec![Event::Message { text: text(&part["text"]) }]
            }
            "reasoning" => vec![Event::Thinking { text: text(&part["text"]) }],
            "tool_use" => tool_call(part),
            "step_finish" => {
                let (tokens, cache) = (&part["tokens"], &part["tokens"]["cache"]);
                self.usage = self.usage.plus(Usage {
                    input_tokens: sum([&tokens["input"], &cache["read"], &cache["write"]]),
                    cached_tokens: cache["read"].as_u64(),
                    output_tokens: sum([&tokens["output"], &tokens["reasoning"]]),
                    // It gives 0 for a model whose price it does not know.
                    cost_usd: part["cost"].as_f64().filter(|cost| *cost > 0.0),
                    turns: Some(1),
                });
                vec![Event::Usage(self.usage)]
            }
            "error" => error(&line["error"]).into_iter().collect(),
            _ => Vec::new(),
        }
    }
}

/// It prints a call only once that has ended.
fn tool_call(part: &Value) -> Vec<Event> {
    let (id, name, state) = (text(&part["callID"]), text(&part["tool"]), &part["state"]);
    let input = &state["input"];
    let is_error = state["status"] == "error"
        || state["metadata"]["exit"].as_i64().is_some_and(|status| status != 0);
    let effect = match name.as_str() {
        _ if is_error => None,
        "write" | "edit" => Some(Event::Edit { path: text(&input["filePath"]) }),
        "task" => Some(Event::HiddenCalls),
        "todowrite" => Some(plan(&input["todos"], "content")),
        _ => None,
    };
    let output = text(state.get("output").unwrap_or(&state["error"]));
    let started = Event::ToolStarted { id: id.clone(), name, input: input.clone() };
    [started, Event::ToolFinished { id, output, is_error }].into_iter().chain(effect).collect()
}

fn error(error: &Value) -> Option<Event> {
    let (name, data) = (text(&error["name"]), &error["data"]);
    let message = text(&data["message"]);
    Some(match (name.as_str(), data["statusCode"].as_u64()) {
        ("MessageAbortedError", _) => return None,
        ("ContextOverflowError", _) => Event::LimitReached { limit: Limit::RequestSize, message },
        ("MessageOutputLengthError", _) => Event::LimitReached { limit: Limit::ReplySize, message },
        (_, Some(status)) => {
            failure_event(format!("status {status}: {message} {}", text(&data["responseBody"])))
        }
        (_, None) => failure_event(format!("{name}: {message}")),
    })
}
