//! Claude Code's `--output-format stream-json`.

use serde_json::Value;

use super::{Edits, classify, failure, items, plan, text};
use crate::journal::{Cause, Event, Usage};

#[derive(Default)]
pub(in crate::agent) struct Stream {
    edits: Edits,
    /// The ids of the tasks that are sub-agents. The others are background jobs.
    sub_agents: Vec<String>,
    /// Whether the last message was an error, which the result then only repeats.
    has_explained: bool,
}

impl Stream {
    pub fn read(&mut self, line: &Value) -> Vec<Event> {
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
                if is_agent && self.sub_agents.len() < super::MAX_OPEN_CALLS {
                    self.sub_agents.push(format!("{:.200}", text(&line["task_id"])));
                }
                vec![self.task(line, "started".to_owned(), &line["description"])]
            }
            ("system", "task_notification") => {
                vec![self.task(line, text(&line["status"]), &line["summary"])]
            }
            ("assistant", _) => {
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
                [Event::Usage(usage(line))]
                    .into_iter()
                    .chain(has_failed.then(|| failure(said)).flatten())
                    .collect()
            }
            _ => Vec::new(),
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
                let plan = (name == "TodoWrite").then(|| plan(&input["todos"], "content"));
                [Event::ToolStarted { id: text(&block["id"]), name, input: input.clone() }]
                    .into_iter()
                    .chain(plan)
                    .collect()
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
        "unknown" | "" => classify(&message),
        // Its own account, credentials or request, unless that request was merely too long.
        _ => classify(&message).map(|_| Cause::Login),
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
