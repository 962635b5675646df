//! A model service on loopback that speaks the vendors' protocols.
//!
//! As an agent's model, it follows the steps that [`script`] put in the last prompt. As a judge, it passes
//! an assertion that ends in `shows X` if X is in the evidence.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::server::Server;

pub const KEY: &str = "mock-key-0123456789";

/// Each step is `{"tool", "input"}` or `{"say"}`. In the latter, `{prompts}` is how many prompts with a
/// script the model has been sent.
pub fn script(steps: Value) -> String {
    format!("DO {steps} END")
}

pub fn start() -> Server {
    Server::start(answer)
}

/// Points every vendor's client at the server.
pub fn connect<'a>(command: &'a mut Command, server: &Server) -> &'a mut Command {
    let variables = [
        ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
        ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    ];
    command.env("COPILOT_PROVIDER_BASE_URL", format!("http://127.0.0.1:{}", server.port));
    for (key, url) in variables {
        command.env(key, KEY).env(url, format!("http://127.0.0.1:{}", server.port));
    }
    command
}

pub fn answer(request: &str) -> (u16, String) {
    let (head, body) = request.split_once("\r\n\r\n").unwrap_or_default();
    let (line, body): (_, Value) =
        (head.lines().next().unwrap_or_default(), body.parse().unwrap_or_default());
    if !line.starts_with("POST") {
        // This tells Codex not to try WebSockets.
        return (426, "{}".into());
    }
    let step = next_step(&body);
    let reply = if line.contains("count_tokens") {
        json!({ "input_tokens": 1 }).to_string()
    } else if ["/messages", "/invoke", "awPredict"].iter().any(|path| line.contains(path)) {
        anthropic(&step, body["stream"] == true)
    } else if line.contains("/responses") {
        openai_responses(&step)
    } else if line.contains("/chat/completions") && body["stream"] == true {
        chat_completion_chunks(&step)
    } else if line.contains("/chat/completions") {
        chat_completion(text(&step["say"]))
    } else {
        google(&step, line.contains("stream"))
    };
    (200, reply)
}

fn next_step(body: &Value) -> Value {
    let messages = ["messages", "input", "contents"].iter().find_map(|key| body[key].as_array());
    let (mut steps, mut prompts, mut done) = (vec![json!({ "say": "Done." })], 0, 0);
    for message in messages.into_iter().flatten() {
        let content = message.get("content").or(message.get("parts")).unwrap_or(&Value::Null);
        let parts = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
        let is_result =
            |part: &&Value| part["type"] == "tool_result" || part.get("functionResponse").is_some();
        done += parts.iter().filter(is_result).count()
            + usize::from(message["type"] == "function_call_output" || message["role"] == "tool");
        let texts = parts.iter().filter_map(|part| part.as_str().or(part["text"].as_str()));
        for prompt in texts.filter(|_| message["role"] == "user") {
            if let Some(verdict) = verdict(prompt) {
                return json!({ "say": verdict });
            }
            let script = between(prompt, "DO [", " END").map(|rest| format!("[{rest}"));
            if let Some(Ok(found)) = script.as_deref().map(serde_json::from_str) {
                (steps, prompts, done) = (found, prompts + 1, 0);
            }
        }
    }
    let step = steps[done.min(steps.len() - 1)].to_string();
    step.replace("{prompts}", &prompts.to_string()).parse().unwrap()
}

fn between<'a>(whole: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(whole.split_once(start)?.1.split_once(end)?.0)
}

fn verdict(prompt: &str) -> Option<String> {
    if let Some(assertions) = between(prompt, "<assertions>\n", "\n</assertions>") {
        let record = between(prompt, "\n<record-", "\n</record-")?;
        let result = |assertion: &String| {
            let wanted = assertion.rsplit("shows ").next().unwrap_or_default();
            json!({ "evidence": format!("I looked for <{wanted}>."), "passed": record.contains(wanted) })
        };
        let assertions: Vec<String> = serde_json::from_str(assertions).ok()?;
        return Some(
            json!({ "results": assertions.iter().map(result).collect::<Vec<_>>() }).to_string(),
        );
    }
    // `claude plugin eval` asks about one criterion, and wants one word.
    let wanted = prompt
        .split_once("shows ")
        .filter(|_| prompt.contains("PASS"))?
        .1
        .split_whitespace()
        .next()?;
    Some(if prompt.matches(wanted).count() > 1 { "PASS" } else { "FAIL" }.to_owned())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn new_id() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("id_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn events(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", text(&event["type"])))
        .collect()
}

fn anthropic(step: &Value, is_streamed: bool) -> String {
    let usage = json!({ "input_tokens": 100, "output_tokens": 10 });
    let mut message = json!({ "id": new_id(), "type": "message", "role": "assistant", "model": "mock", "content": [], "usage": usage });
    if !is_streamed {
        message["content"] = json!([{ "type": "text", "text": step["say"] }]);
        return message.to_string();
    }
    let (block, delta, stop_reason) = match step.get("say") {
        Some(said) => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": said }),
            "end_turn",
        ),
        None => (
            json!({ "type": "tool_use", "id": new_id(), "name": step["tool"], "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": step["input"].to_string() }),
            "tool_use",
        ),
    };
    events(&[
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ])
}

fn openai_responses(step: &Value) -> String {
    let item = match step.get("say") {
        Some(said) => {
            json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": said }] })
        }
        None => {
            json!({ "type": "function_call", "call_id": new_id(), "name": step["tool"], "namespace": step["namespace"], "arguments": step["input"].to_string() })
        }
    };
    let usage = json!({ "input_tokens": 100, "output_tokens": 10, "total_tokens": 110 });
    events(&[
        json!({ "type": "response.created", "response": { "id": "r" } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": "r", "model": "mock", "usage": usage } }),
    ])
}

pub fn chat_completion(said: &str) -> String {
    json!({ "choices": [{ "message": { "content": said } }], "usage": { "prompt_tokens": 100, "completion_tokens": 10 } }).to_string()
}

fn chat_completion_chunks(step: &Value) -> String {
    let (delta, finish_reason) = match step.get("say") {
        Some(said) => (json!({ "role": "assistant", "content": said }), "stop"),
        None => {
            let function = json!({ "name": step["tool"], "arguments": step["input"].to_string() });
            let call =
                json!({ "index": 0, "id": new_id(), "type": "function", "function": function });
            (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
        }
    };
    let usage = json!({ "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110 });
    let id = new_id();
    let first = json!({ "id": id, "choices": [{ "index": 0, "delta": delta }] });
    let last = json!({ "id": id, "choices": [{ "index": 0, "delta": {}, "finish_reason": finish_reason }], "usage": usage });
    format!("data: {first}\n\ndata: {last}\n\ndata: [DONE]\n\n")
}

fn google(step: &Value, is_streamed: bool) -> String {
    let part = match step.get("say") {
        Some(said) => json!({ "text": said }),
        None => json!({ "functionCall": { "name": step["tool"], "args": step["input"] } }),
    };
    let usage =
        json!({ "promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110 });
    let reply = json!({ "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }], "usageMetadata": usage, "modelVersion": "mock" });
    if is_streamed { format!("data: {reply}\n\n") } else { reply.to_string() }
}

/// A step that runs a shell command, as this preset's model asks for one.
pub fn shell_step(preset: &str, command: &str) -> Value {
    match preset {
        "claude" => json!({ "tool": "Bash", "input": { "command": command } }),
        "codex" => json!({ "tool": "exec_command", "input": { "cmd": command } }),
        "opencode" | "copilot" | "pi" => {
            json!({ "tool": "bash", "input": { "command": command, "description": "Work" } })
        }
        _ => json!({ "tool": "run_shell_command", "input": { "command": command } }),
    }
}
