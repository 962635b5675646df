//! Qwen Code, and its `--output-format stream-json`, which is modelled on Claude Code's.

use serde_json::{Value, json};
use testbay_base::process::Ending;
use testbay_runs::journal::{Event, Limit, Usage};
use testbay_tasks::model::StreamFormat;

use super::provider::{Configuration, Connection, Provider};
use super::{HomeFile, PresetSpec};
use crate::agent::stream::{
    PendingEdits, StreamReader, failure_event, items, plan, session, speech, text,
};

pub(super) const SPEC: PresetSpec = PresetSpec {
    program: "qwen",
    arguments: &["--output-format", "stream-json", "--yolo"],
    continue_arguments: &["--continue"],
    mcp: Some(|config| {
        Configuration::of_file(".qwen/settings.json", json!({ "mcpServers": config.servers }))
    }),
    stream: Some(StreamFormat::Qwen),
    providers: &[
        Provider {
            name: "dashscope",
            key_variables: &["DASHSCOPE_API_KEY"],
            required_key_variable: Some("OPENAI_API_KEY"),
            hosts: |_| vec!["dashscope.aliyuncs.com".to_owned()],
            base_url_variable: Some("DASHSCOPE_BASE_URL"),
            configure,
            ..Provider::DEFAULTS
        },
        Provider { settings: &["OPENAI_MODEL"], configure, ..Provider::OPENAI },
    ],
    state_variable: Some("QWEN_HOME"),
    state_folder: ".qwen",
    variables: &[
        ("QWEN_USAGE_STATISTICS_ENABLED", "false"),
        ("QWEN_CODE_SUPPRESS_YOLO_WARNING", "1"),
    ],
    // Memories cost requests, and no later session would read them. Its HTTP client's retries would
    // multiply its own.
    home_files: &[HomeFile {
        path: ".qwen/settings.json",
        content: r#"{"general": {"enableAutoUpdate": false},
 "memory": {"enableManagedAutoMemory": false, "enableManagedAutoDream": false, "enableAutoSkill": false},
 "model": {"generationConfig": {"maxRetries": 0}}}"#,
    }],
    ..PresetSpec::DEFAULTS
};

fn configure(connection: &Connection<'_>) -> Result<Configuration, &'static str> {
    // The address is always given, because by default it would send an OpenAI key to its maker's service.
    let (url, has_default_model) = match (connection.base_url, connection.provider) {
        (Some(url), _) => (url, true),
        (None, "dashscope") => ("https://dashscope.aliyuncs.com/compatible-mode/v1", true),
        (None, _) => ("https://api.openai.com/v1", false),
    };
    let mut variables = vec![("OPENAI_BASE_URL", url.to_owned())];
    match connection.model {
        Some(model) => variables.push(("OPENAI_MODEL", model.to_owned())),
        None if has_default_model || connection.variables.get("OPENAI_MODEL").is_some() => {}
        None => return Err("it has no model; pass --model, or set OPENAI_MODEL"),
    }
    if !connection.has_key {
        // It insists on a key even for a server that needs none.
        variables.push(("OPENAI_API_KEY", "none".to_owned()));
    }
    let arguments = vec!["--auth-type".to_owned(), "openai".to_owned()];
    Ok(Configuration { arguments, variables, file: None, names_model: true })
}

#[derive(Default)]
pub(super) struct Reader {
    edits: PendingEdits,
}

impl StreamReader for Reader {
    fn read(&mut self, line: &Value) -> Vec<Event> {
        let blocks = items(&line["message"]["content"]);
        match line["type"].as_str().unwrap_or_default() {
            "system" if line["subtype"] == "init" => {
                vec![session(&line["model"], &line["qwen_code_version"], None)]
            }
            "system" if line["subtype"] == "retry" => {
                vec![failure_event(format!("rate limit, retrying: {}", line["data"]))]
            }
            // It prints an error as the model's message first, and then as its result.
            "assistant"
                if line["message"]["usage"]["output_tokens"] == 0
                    && text(&line["message"]["content"]).starts_with("[API Error") =>
            {
                Vec::new()
            }
            "assistant" => blocks.iter().flat_map(|block| self.block(block)).collect(),
            "user" => self.edits.finish_all(blocks),
            "result" => {
                let mut events = vec![Event::Usage(Usage {
                    input_tokens: line["usage"]["input_tokens"].as_u64(),
                    cached_tokens: line["usage"]["cache_read_input_tokens"].as_u64(),
                    output_tokens: line["usage"]["output_tokens"].as_u64(),
                    cost_usd: None,
                    turns: line["num_turns"].as_u64(),
                })];
                // Its other errors, such as a detected loop, are the agent's own.
                let message = text(&line["error"]["message"]);
                if message.contains("[API Error") {
                    events.push(failure_event(message));
                }
                events
            }
            _ => Vec::new(),
        }
    }

    fn finish(&mut self, ending: Ending) -> Vec<Event> {
        let limit = match ending {
            Ending::Exited(53) => Limit::Turns,
            Ending::Exited(55) => Limit::Budget,
            _ => return Vec::new(),
        };
        vec![Event::LimitReached { limit, message: String::new() }]
    }
}

impl Reader {
    fn block(&mut self, block: &Value) -> Vec<Event> {
        if block["type"] != "tool_use" {
            return speech(block).into_iter().collect();
        }
        let (name, input) = (text(&block["name"]), &block["input"]);
        if matches!(name.as_str(), "write_file" | "edit") {
            self.edits.begin(&block["id"], &input["file_path"]);
        }
        let steps = (name == "todo_write").then(|| plan(&input["todos"], "content"));
        let started = Event::ToolStarted { id: text(&block["id"]), name, input: input.clone() };
        [started].into_iter().chain(steps).collect()
    }
}
