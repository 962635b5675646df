//! An attempt as a trajectory in ATIF 1.8, the format that Harbor's viewers read.

use serde_json::{Value, json};
use testbay_base::error::Error;

use super::transcript::{Part, read_part};
use crate::journal::{self, Event};
use crate::report::Report;
use crate::report::trials::{Agent, Trial};
use crate::result::PROMPT;

impl Report {
    /// The trajectory of each trial's last attempt, with a file name for it.
    pub fn trajectories(&self) -> impl Iterator<Item = Result<(String, Value), Error>> {
        self.trials.iter().map(|(task, agent, trial)| {
            let cell =
                trial.root.ancestors().nth(2).and_then(|cell| cell.file_name()).unwrap_or_default();
            let name = format!("{}-{:04}", cell.to_string_lossy(), trial.repetition);
            Ok((
                format!("{name}.json"),
                trajectory(&format!("{}/{name}", self.run_id), task, agent, trial)?,
            ))
        })
    }
}

fn trajectory(id: &str, task: &str, agent: &Agent, trial: &Trial) -> Result<Value, Error> {
    let mut steps = vec![
        json!({ "source": "user", "message": read_part(&trial.root, PROMPT, Part::Start, 1 << 20) }),
    ];
    let mut about = json!({ "name": agent.name, "version": "unknown", "extra": { "scripted": agent.scripted } });
    let mut callers = std::collections::HashMap::new();
    for record in journal::read(&trial.root)? {
        // A step is one turn of the model: its reasoning, then its message, then its calls.
        let mut open_step = |later_fields: &[&str]| {
            let fits = |step: &Value| {
                step["source"] == "agent"
                    && later_fields.iter().all(|field| step[field].is_null() || step[field] == "")
            };
            if !steps.last().is_some_and(fits) {
                steps.push(json!({ "timestamp": record.at, "source": "agent", "message": "" }));
            }
            steps.len() - 1
        };
        match &record.event {
            Event::Session { model, agent_version, .. } => {
                about["model_name"] = json!(model);
                about["version"] = agent_version.as_deref().unwrap_or("unknown").into();
            }
            Event::Thinking { text } => {
                let step = open_step(&["reasoning_content", "message", "tool_calls"]);
                steps[step]["reasoning_content"] = json!(text);
            }
            Event::Message { text } => {
                let step = open_step(&["message", "tool_calls"]);
                steps[step]["message"] = json!(text);
            }
            Event::ToolStarted { id, name, input } => {
                let step = open_step(&["observation"]);
                let arguments =
                    if input.is_object() { input.clone() } else { json!({ "input": input }) };
                append(
                    &mut steps[step]["tool_calls"],
                    json!({ "tool_call_id": id, "function_name": name, "arguments": arguments }),
                );
                callers.insert(id.clone(), step);
            }
            Event::ToolFinished { id, output, is_error } => {
                // A result belongs to the step that made the call.
                let caller = callers.remove(id);
                let result = json!({ "source_call_id": caller.map(|_| id), "content": output, "extra": { "is_error": is_error } });
                let step = caller.unwrap_or_else(|| open_step(&[]));
                append(&mut steps[step]["observation"]["results"], result);
            }
            Event::FollowUp { text } => {
                steps.push(json!({ "timestamp": record.at, "source": "user", "message": text }))
            }
            Event::ServiceFailure { message, .. } => steps
                .push(json!({ "timestamp": record.at, "source": "system", "message": message })),
            _ => {}
        }
    }
    let printed = read_part(&trial.root, "logs/agent.stdout", Part::Start, 1 << 20);
    if steps.len() == 1 && !printed.is_empty() {
        steps.push(json!({ "source": "agent", "message": printed }));
    }
    steps.iter_mut().enumerate().for_each(|(index, step)| step["step_id"] = json!(index + 1));
    let usage = trial.run.as_ref().map(|run| run.usage).unwrap_or_default();
    Ok(json!({
        "schema_version": "ATIF-v1.8",
        "session_id": id,
        "agent": about,
        "final_metrics": {
            "total_prompt_tokens": usage.input_tokens,
            "total_completion_tokens": usage.output_tokens,
            "total_cached_tokens": usage.cached_tokens,
            "total_cost_usd": usage.cost_usd,
            "total_steps": steps.len(),
        },
        "steps": steps,
        "extra": { "task": task, "repetition": trial.repetition, "status": trial.status, "score": trial.score },
    }))
}

fn append(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}
