//! Claude Code, and its `--output-format stream-json`.

use std::collections::HashMap;

use serde_json::Value;

use super::PresetSpec;
use crate::agent::stream::{
    MAX_OPEN_CALLS, PendingEdits, PromptInvocation, StreamReader, classify_failure, failure_event,
    items, plan, text,
};
use crate::journal::{Cause, Event, Usage};
use crate::manifest::{ClaudeOptions, StreamFormat};

pub(super) const SPEC: PresetSpec = PresetSpec {
    program: "claude",
    arguments: &[
        "-p",
        "--verbose",
        "--output-format",
        "stream-json",
        "--permission-mode",
        "bypassPermissions",
    ],
    continue_arguments: &["--continue"],
    plugin_argument: Some("--plugin-dir"),
    case_arguments: Some(case_arguments),
    judge_arguments: &["--tools=Read", "--disable-slash-commands"],
    stream: StreamFormat::Claude,
    skills_dir: ".claude/skills",
    key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
    host: "api.anthropic.com",
    base_url_variable: "ANTHROPIC_BASE_URL",
    state_variable: "CLAUDE_CONFIG_DIR",
    state_folder: ".claude",
    variables: &[
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
        ("DISABLE_TELEMETRY", "1"),
    ],
    temp_variable: Some("CLAUDE_CODE_TMPDIR"),
    // Without this it refuses to skip its permission prompts as uid 0.
    sandboxed_variable: Some("IS_SANDBOX"),
    ..PresetSpec::DEFAULTS
};

const MAX_MESSAGES: usize = 100_000;
/// The tools that `claude plugin eval` offers in every case.
const READ_ONLY_TOOLS: [&str; 9] = [
    "Read",
    "Glob",
    "Grep",
    "NotebookRead",
    "Skill",
    "Agent",
    "TaskStop",
    "TodoWrite",
    "ToolSearch",
];

/// Starts it as `claude plugin eval` would if the operator granted the tools that the case asks for.
/// Each value is attached with `=`, so that a case's text cannot be read as an option.
fn case_arguments(options: &ClaudeOptions) -> Vec<String> {
    let mut granted: Vec<&str> = READ_ONLY_TOOLS.into();
    granted.extend(options.allowed_tools.iter().map(String::as_str));
    // One permission covers both, so granting either grants both.
    if granted.iter().any(|tool| matches!(*tool, "Write" | "Edit")) {
        granted.extend(["Write", "Edit"]);
    }
    // A grant may be narrowed by a pattern, as in `Bash(npm test:*)`.
    let offered: Vec<&str> = granted.iter().filter_map(|tool| tool.split('(').next()).collect();
    let mut arguments = vec![
        "--permission-mode=dontAsk".to_owned(),
        "--strict-mcp-config".to_owned(),
        format!("--max-turns={}", options.max_turns),
        format!("--tools={}", offered.join(",")),
        format!("--allowed-tools={}", granted.join(",")),
    ];
    if !options.disallowed_tools.is_empty() {
        arguments.push(format!("--disallowed-tools={}", options.disallowed_tools.join(",")));
    }
    arguments.extend(
        options.append_system_prompt.iter().map(|text| format!("--append-system-prompt={text}")),
    );
    arguments
}

#[derive(Default)]
pub(super) struct Reader {
    edits: PendingEdits,
    /// The ids of the tasks that are sub-agents. The others are background jobs.
    sub_agents: Vec<String>,
    /// Whether the last message was an error, which the result then only repeats.
    has_explained: bool,
    /// The tokens of each message since the last result. Every block of a message repeats them.
    open_usage: HashMap<String, Usage>,
}

impl StreamReader for Reader {
    fn prompt_invocation(&self) -> PromptInvocation {
        PromptInvocation::LeadingSlash
    }

    fn unreported_usage(&self) -> Option<Usage> {
        self.open_usage.values().copied().reduce(Usage::plus)
    }

    fn read(&mut self, line: &Value) -> Vec<Event> {
        let blocks = items(&line["message"]["content"]);
        match (
            line["type"].as_str().unwrap_or_default(),
            line["subtype"].as_str().unwrap_or_default(),
        ) {
            ("system", "init") => vec![Event::Session {
                model: line["model"].as_str().map(str::to_owned),
                agent_version: line["claude_code_version"].as_str().map(str::to_owned),
                skills: line["skills"].as_array().map(|skills| skills.iter().map(text).collect()),
                scripted: false,
            }],
            ("system", "api_retry") => api_error(
                &line["error"],
                format!("{} (status {})", text(&line["error"]), line["error_status"]),
            ),
            ("system", "task_started") => {
                let is_agent =
                    line["subagent_type"].is_string() || text(&line["task_type"]).contains("agent");
                if is_agent && self.sub_agents.len() < MAX_OPEN_CALLS {
                    self.sub_agents.push(format!("{:.200}", text(&line["task_id"])));
                }
                vec![self.task(line, "started".to_owned(), &line["description"])]
            }
            ("system", "task_notification") => {
                vec![self.task(line, text(&line["status"]), &line["summary"])]
            }
            ("assistant", _) => {
                if line["message"]["usage"].is_object() && self.open_usage.len() < MAX_MESSAGES {
                    self.open_usage.insert(
                        format!("{:.100}", text(&line["message"]["id"])),
                        usage(&line["message"]),
                    );
                }
                self.has_explained = line["error"].is_string();
                // A refusal is the model's answer, and is graded like any other.
                if self.has_explained && line["message"]["stop_reason"] != "refusal" {
                    return api_error(&line["error"], text(&line["message"]["content"]));
                }
                blocks.iter().flat_map(|block| self.block(block)).collect()
            }
            ("user", _) => {
                let results = blocks.iter().filter(|block| block["type"] == "tool_result");
                results
                    .flat_map(|r| {
                        self.edits.finish(
                            &r["tool_use_id"],
                            text(&r["content"]),
                            r["is_error"] == true,
                        )
                    })
                    .collect()
            }
            ("stream_event", _) => line["event"]["delta"]["text"]
                .as_str()
                .map(|text| Event::TextDelta { text: text.to_owned() })
                .into_iter()
                .collect(),
            ("result", subtype) => {
                // A limit on turns or cost ends the agent's work, which is then graded.
                let has_failed = line["is_error"] == true
                    && !subtype.starts_with("error_max")
                    && !self.has_explained;
                let said = format!(
                    "{}{} {}",
                    text(&line["result"]),
                    text(&line["errors"]),
                    text(&line["api_error_status"])
                );
                self.open_usage.clear();
                let mut events = vec![Event::Usage(usage(line))];
                if has_failed {
                    events.extend(failure_event(said));
                }
                events
            }
            _ => Vec::new(),
        }
    }
}

impl Reader {
    fn task(&self, line: &Value, state: String, description: &Value) -> Event {
        let (id, description) = (text(&line["task_id"]), text(description));
        if self.sub_agents.contains(&id) {
            Event::SubAgent { id, state, description }
        } else {
            Event::Job { id, state, description }
        }
    }

    fn block(&mut self, block: &Value) -> Vec<Event> {
        let (name, input) = (text(&block["name"]), &block["input"]);
        match block["type"].as_str().unwrap_or_default() {
            "text" => vec![Event::Message { text: text(&block["text"]) }],
            "thinking" => vec![Event::Thinking { text: text(&block["thinking"]) }],
            "tool_use" => {
                if ["Write", "Edit", "MultiEdit", "NotebookEdit"].contains(&name.as_str()) {
                    self.edits.begin(
                        &block["id"],
                        input.get("file_path").unwrap_or(&input["notebook_path"]),
                    );
                }
                let is_plan = name == "TodoWrite";
                let mut events =
                    vec![Event::ToolStarted { id: text(&block["id"]), name, input: input.clone() }];
                if is_plan {
                    events.push(plan(&input["todos"], "content"));
                }
                events
            }
            _ => Vec::new(),
        }
    }
}

fn api_error(error: &Value, message: String) -> Vec<Event> {
    let cause = match error.as_str().unwrap_or_default() {
        "max_output_tokens" => None,
        "rate_limit" => Some(Cause::RateLimit),
        "overloaded" | "server_error" => Some(Cause::Api),
        "unknown" | "" => classify_failure(&message),
        // The service refused the account, the key or the request. A request that was only too long is
        // the agent's doing, and is graded.
        _ => classify_failure(&message).map(|_| Cause::Login),
    };
    vec![match cause {
        Some(cause) => Event::ServiceFailure { cause, message },
        None => Event::Message { text: message },
    }]
}

/// `modelUsage` counts sub-agents too. Claude's own input figure leaves the cache out.
fn usage(result: &Value) -> Usage {
    let models: Vec<&Value> =
        result["modelUsage"].as_object().into_iter().flat_map(|models| models.values()).collect();
    let count = |by_model: &str, overall: &str| {
        models
            .iter()
            .filter_map(|model| model[by_model].as_u64())
            .reduce(u64::saturating_add)
            .or(result["usage"][overall].as_u64())
    };
    let cached_tokens = count("cacheReadInputTokens", "cache_read_input_tokens");
    let inputs = [
        count("inputTokens", "input_tokens"),
        count("cacheCreationInputTokens", "cache_creation_input_tokens"),
        cached_tokens,
    ];
    Usage {
        input_tokens: inputs.into_iter().flatten().reduce(u64::saturating_add),
        cached_tokens,
        output_tokens: count("outputTokens", "output_tokens"),
        cost_usd: result["total_cost_usd"].as_f64(),
        turns: result["num_turns"].as_u64(),
    }
}
