//! Claude Code, and its `--output-format stream-json`.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use testbay_runs::journal::{Cause, Event, Limit, Usage};
use testbay_tasks::model::{ClaudeOptions, StreamFormat};

use super::provider::{Configuration, Provider, aws_region, vertex_host};
use super::{HomeFile, PresetSpec, Purpose};
use crate::agent::stream::{
    MAX_OPEN_CALLS, PendingEdits, StreamReader, classify_failure, failure_event, items, plan,
    quota_event, service_failure, session, speech, text,
};
use crate::stand_in::{McpConfig, QUESTION_TOOL};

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
    mcp: Some(mcp),
    takes_questions: true,
    judge_arguments: &["--tools=Read", "--disable-slash-commands"],
    stream: Some(StreamFormat::Claude),
    skills_dir: ".claude/skills",
    providers: &[ANTHROPIC, BEDROCK, VERTEX],
    state_variable: Some("CLAUDE_CONFIG_DIR"),
    state_folder: ".claude",
    variables: &[
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
        ("DISABLE_TELEMETRY", "1"),
        // Otherwise Claude Code would wait for a server that it left running, or for a wake-up, and then reply again.
        ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
        ("CLAUDE_CODE_DISABLE_CRON", "1"),
        // Past this many characters it lists skills without their descriptions, the tested one among them.
        ("SLASH_COMMAND_TOOL_CHAR_BUDGET", "200000"),
    ],
    variables_for: |purpose| match purpose {
        Purpose::Trigger => &[],
        Purpose::Work => &[NO_BUNDLED_SKILLS],
        Purpose::PluginCase | Purpose::Judge => {
            &[NO_BUNDLED_SKILLS, ("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1")]
        }
    },
    // It would ask api.anthropic.com before each fetch, which is not allowed when the model is elsewhere.
    home_files: &[HomeFile {
        path: ".claude/settings.json",
        content: r#"{"skipWebFetchPreflight": true}"#,
    }],
    temp_variable: Some("CLAUDE_CODE_TMPDIR"),
    // Without this it refuses to skip its permission prompts as uid 0.
    sandboxed_variable: Some("IS_SANDBOX"),
    ..PresetSpec::DEFAULTS
};

const NO_BUNDLED_SKILLS: (&str, &str) = ("CLAUDE_CODE_DISABLE_BUNDLED_SKILLS", "1");

const ANTHROPIC: Provider = Provider {
    subscription_variable: Some("CLAUDE_CODE_OAUTH_TOKEN"),
    headers_variable: Some("ANTHROPIC_CUSTOM_HEADERS"),
    settings: &[
        "ANTHROPIC_MODEL",
        "ANTHROPIC_SMALL_FAST_MODEL",
        "ANTHROPIC_DEFAULT_OPUS_MODEL",
        "ANTHROPIC_DEFAULT_SONNET_MODEL",
        "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    ],
    key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
    ..Provider::ANTHROPIC
};

const BEDROCK: Provider = Provider {
    switch_variable: Some("CLAUDE_CODE_USE_BEDROCK"),
    settings: &[
        "AWS_REGION",
        "AWS_DEFAULT_REGION",
        "CLAUDE_CODE_SKIP_BEDROCK_AUTH",
        "ANTHROPIC_MODEL",
        "ANTHROPIC_DEFAULT_OPUS_MODEL",
        "ANTHROPIC_DEFAULT_SONNET_MODEL",
        "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    ],
    // It lists the account's inference profiles there.
    other_hosts: |variables| vec![format!("bedrock.{}.amazonaws.com", aws_region(variables))],
    headers_variable: ANTHROPIC.headers_variable,
    base_url_variable: Some("ANTHROPIC_BEDROCK_BASE_URL"),
    ..Provider::BEDROCK
};

const VERTEX: Provider = Provider {
    switch_variable: Some("CLAUDE_CODE_USE_VERTEX"),
    settings: &[
        "CLOUD_ML_REGION",
        "ANTHROPIC_VERTEX_PROJECT_ID",
        "CLAUDE_CODE_SKIP_VERTEX_AUTH",
        "ANTHROPIC_MODEL",
        "ANTHROPIC_DEFAULT_OPUS_MODEL",
        "ANTHROPIC_DEFAULT_SONNET_MODEL",
        "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    ],
    hosts: |variables| vec![vertex_host(variables.get("CLOUD_ML_REGION").unwrap_or("us-east5"))],
    headers_variable: ANTHROPIC.headers_variable,
    base_url_variable: Some("ANTHROPIC_VERTEX_BASE_URL"),
    ..Provider::VERTEX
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
fn case_arguments(options: &ClaudeOptions, has_skill_in_workspace: bool) -> Vec<String> {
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
    // This keeps a scaffold's `CLAUDE.md` and skills from loading.
    if !has_skill_in_workspace {
        arguments.push("--setting-sources=user".to_owned());
    }
    if !options.disallowed_tools.is_empty() {
        arguments.push(format!("--disallowed-tools={}", options.disallowed_tools.join(",")));
    }
    arguments.extend(
        options.append_system_prompt.iter().map(|text| format!("--append-system-prompt={text}")),
    );
    arguments
}

fn mcp(config: &McpConfig) -> Configuration {
    let mut arguments = vec![format!("--mcp-config={}", config.file)];
    arguments.extend(config.servers.keys().map(|name| format!("--allowed-tools=mcp__{name}")));
    arguments.extend(config.replaces_plugins.then(|| "--strict-mcp-config".to_owned()));
    // It offers `AskUserQuestion` only if something can answer its requests for permission.
    arguments.extend(config.has_user.then(|| format!("--permission-prompt-tool={QUESTION_TOOL}")));
    Configuration::of_arguments(arguments)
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
    /// When the subscription's limit resets, while that refuses requests.
    resets_at: Option<Timestamp>,
    /// The text of each result. Claude Code prints another each time that a background task wakes it.
    replies: Vec<String>,
}

impl StreamReader for Reader {
    fn stated_reply(&mut self) -> Option<String> {
        Some(self.replies.join("\n\n")).filter(|reply| !reply.trim().is_empty())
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
            ("system", "init") => {
                let skills =
                    line["skills"].as_array().map(|skills| skills.iter().map(text).collect());
                let session = session(&line["model"], &line["claude_code_version"], skills);
                [session].into_iter().chain(refused_plugin(line)).collect()
            }
            ("system", "api_retry") => {
                let message = format!("{} (status {})", text(&line["error"]), line["error_status"]);
                vec![self.api_error(line, message)]
            }
            ("rate_limit_event", _) => {
                let info = &line["rate_limit_info"];
                let is_refused = info["status"] == "rejected" && info["isUsingOverage"] != true;
                let second = info["resetsAt"].as_i64().filter(|_| is_refused);
                self.resets_at = second.and_then(|second| Timestamp::from_second(second).ok());
                Vec::new()
            }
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
                    return vec![self.api_error(line, text(&line["message"]["content"]))];
                }
                let events = blocks.iter().flat_map(|block| self.block(block));
                let attribute = |event| match (event, line["parent_tool_use_id"].as_str()) {
                    (Event::Message { text }, Some(id)) => Event::SubAgent {
                        id: id.to_owned(),
                        state: "said".to_owned(),
                        description: text,
                    },
                    (event, _) => event,
                };
                events.map(attribute).collect()
            }
            ("user", _) => self.edits.finish_all(blocks),
            ("stream_event", _) => line["event"]["delta"]["text"]
                .as_str()
                .map(|text| Event::TextDelta { text: text.to_owned() })
                .into_iter()
                .collect(),
            ("result", subtype) => {
                let said = format!(
                    "{}{} {}",
                    text(&line["result"]),
                    text(&line["errors"]),
                    text(&line["api_error_status"])
                );
                self.open_usage.clear();
                if line["is_error"] != true && self.replies.len() < MAX_OPEN_CALLS {
                    self.replies.extend(line["result"].as_str().map(str::to_owned));
                }
                let mut events = vec![Event::Usage(usage(line))];
                let limit = match subtype {
                    "error_max_turns" => Some(Limit::Turns),
                    "error_max_budget_usd" => Some(Limit::Budget),
                    _ if subtype.starts_with("error_max") => Some(Limit::Other),
                    _ => None,
                };
                if let Some(limit) = limit {
                    events.push(Event::LimitReached { limit, message: said.trim().to_owned() });
                } else if line["is_error"] == true && !self.has_explained {
                    events.push(match self.resets_at {
                        Some(_) => quota_event(said, self.resets_at),
                        None => failure_event(said),
                    });
                }
                events
            }
            _ => Vec::new(),
        }
    }
}

/// Claude Code goes on without a plugin that it cannot load, and both arms would then be the baseline.
fn refused_plugin(init: &Value) -> Option<Event> {
    // A plugin that was loaded, with a fault in some part, is called by its name instead.
    let is_whole = |error: &&Value| text(&error["plugin"]).starts_with("inline[");
    let reason = text(&items(&init["plugin_errors"]).iter().find(is_whole)?["message"]);
    let message = format!(
        "Claude Code refuses the plugin, for its users too; mend what `claude plugin validate` finds. {reason}"
    );
    Some(service_failure(Cause::Unsupported, message))
}

impl Reader {
    fn api_error(&self, line: &Value, message: String) -> Event {
        let status = line["api_error_status"].as_u64().or(line["error_status"].as_u64());
        match line["error"].as_str().unwrap_or_default() {
            "max_output_tokens" => Event::LimitReached { limit: Limit::ReplySize, message },
            _ if status == Some(413) || line["api_error"] == "request_too_large" => {
                Event::LimitReached { limit: Limit::RequestSize, message }
            }
            "rate_limit" => {
                let retry_at = line["retry_delay_ms"].as_f64().and_then(|delay| {
                    Timestamp::now().checked_add(SignedDuration::from_millis(delay as i64)).ok()
                });
                match self.resets_at.or(retry_at) {
                    None if line["api_error"] == "usage_limit_reached" => {
                        quota_event(message, None)
                    }
                    None if classify_failure(&message) == Some(Cause::Quota) => {
                        failure_event(message)
                    }
                    None => service_failure(Cause::RateLimit, message),
                    resets_at => quota_event(message, resets_at),
                }
            }
            "overloaded" | "server_error" => service_failure(Cause::Api, message),
            "unknown" | "" => failure_event(message),
            // The service refused the account, the key or the request.
            _ => match classify_failure(&message) {
                None | Some(Cause::Quota) => failure_event(message),
                Some(_) => service_failure(Cause::Login, message),
            },
        }
    }

    fn task(&self, line: &Value, state: String, description: &Value) -> Event {
        let (id, description) = (text(&line["task_id"]), text(description));
        if self.sub_agents.contains(&id) {
            Event::SubAgent { id, state, description }
        } else {
            Event::Job { id, state, description }
        }
    }

    fn block(&mut self, block: &Value) -> Vec<Event> {
        if block["type"] != "tool_use" {
            return speech(block).into_iter().collect();
        }
        let (name, input) = (text(&block["name"]), &block["input"]);
        if ["Write", "Edit", "MultiEdit", "NotebookEdit"].contains(&name.as_str()) {
            self.edits
                .begin(&block["id"], input.get("file_path").unwrap_or(&input["notebook_path"]));
        }
        let steps = (name == "TodoWrite").then(|| plan(&input["todos"], "content"));
        let started = Event::ToolStarted { id: text(&block["id"]), name, input: input.clone() };
        [started].into_iter().chain(steps).collect()
    }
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
