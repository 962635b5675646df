//! Streams written to each vendor's type definitions.

use proptest::prelude::*;

use super::*;
use crate::manifest::StreamFormat;

const CLAUDE: &str = r#"{"type":"system","subtype":"init","model":"m","claude_code_version":"2.1","skills":["tidy"]}
not JSON
{"type":"later"}
{"type":"stream_event","event":{"type":"content_block_delta","delta":{"type":"text_delta","text":"He"}}}
{"type":"assistant","message":{"content":[{"type":"thinking","thinking":"Hm."},{"type":"text","text":"Hello."},{"type":"tool_use","id":"1","name":"Edit","input":{"file_path":"a"}},{"type":"tool_use","id":"2","name":"Write","input":{"file_path":"b"}}]}}
{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"1","content":[{"type":"text","text":"ok"}]},{"type":"tool_result","tool_use_id":"2","content":"no","is_error":true}]}}
{"type":"assistant","message":{"content":[{"type":"tool_use","id":"3","name":"TodoWrite","input":{"todos":[{"content":"Test","status":"completed"}]}}]}}
{"type":"system","subtype":"task_started","task_id":"s","subagent_type":"Explore","description":"Look"}
{"type":"system","subtype":"task_started","task_id":"j","task_type":"local_bash","description":"Serve"}
{"type":"system","subtype":"task_notification","task_id":"s","status":"completed","summary":"Seen"}
{"type":"result","subtype":"error_max_turns","is_error":true,"num_turns":3,"total_cost_usd":0.5,"usage":{"input_tokens":1,"cache_read_input_tokens":20,"cache_creation_input_tokens":300,"output_tokens":4}}"#;
const CODEX: &str = r#"{"type":"thread.started","thread_id":"t"}
{"type":"item.completed","item":{"id":"0","type":"reasoning","text":"Hm."}}
{"type":"item.started","item":{"id":"1","type":"command_execution","command":"ls","aggregated_output":"","status":"in_progress"}}
{"type":"item.completed","item":{"id":"1","type":"command_execution","command":"ls","aggregated_output":"no","exit_code":2,"status":"completed"}}
{"type":"item.completed","item":{"id":"2","type":"file_change","changes":[{"path":"a","kind":"add"}],"status":"completed"}}
{"type":"item.updated","item":{"id":"3","type":"todo_list","items":[{"text":"Test","completed":false}]}}
{"type":"item.completed","item":{"id":"4","type":"mcp_tool_call","server":"s","tool":"t","arguments":{},"error":{"message":"no"},"status":"failed"}}
{"type":"item.completed","item":{"id":"5","type":"agent_message","text":"Hello."}}
{"type":"turn.completed","usage":{"input_tokens":321,"cached_input_tokens":20,"output_tokens":4}}"#;
const GEMINI: &str = r#"{"type":"init","model":"m"}
{"type":"message","role":"user","content":"Go."}
{"type":"message","role":"assistant","content":"Hel","delta":true}
{"type":"message","role":"assistant","content":"lo.","delta":true}
{"type":"tool_use","tool_name":"write_file","tool_id":"1","parameters":{"file_path":"a"}}
{"type":"tool_result","tool_id":"1","status":"success"}
{"type":"message","role":"assistant","content":"Done.","delta":true}
{"type":"result","status":"success","stats":{"input_tokens":321,"cached":20,"output_tokens":4}}"#;

fn events(format: StreamFormat, stream: &str) -> Vec<Event> {
    let mut reader = crate::agent::presets::event_stream(format);
    let mut events = Vec::new();
    reader.feed(stream.as_bytes(), &mut |event| events.push(event));
    reader.finish(&mut |event| events.push(event));
    events
}

#[test]
fn each_vendors_stream_becomes_events() {
    let streams = [
        (StreamFormat::Claude, CLAUDE),
        (StreamFormat::Codex, CODEX),
        (StreamFormat::Gemini, GEMINI),
    ];
    let lines = streams.iter().flat_map(|(format, stream)| {
        events(*format, stream)
            .into_iter()
            .map(move |event| format!("{format:?} {}\n", serde_json::json!(event)))
    });
    insta::assert_snapshot!(lines.collect::<String>());
}

#[test]
fn a_services_failure_is_told_from_the_agents() {
    use StreamFormat::{Claude, Codex, Gemini};
    let claude = |error: &str, text: &str| {
        format!(
            r#"{{"type":"assistant","error":"{error}","message":{{"content":[{{"type":"text","text":"{text}"}}]}}}}
                   {{"type":"result","subtype":"success","is_error":true,"result":"{text}"}}"#
        )
    };
    let codex = |text: &str| format!(r#"{{"type":"turn.failed","error":{{"message":"{text}"}}}}"#);
    let gemini = |sort: &str, text: &str| {
        format!(
            r#"{{"type":"result","status":"error","error":{{"type":"{sort}","message":"{text}"}}}}"#
        )
    };
    for (format, stream, expected) in [
        (Claude, claude("authentication_failed", "Not logged in"), Some(Cause::Login)),
        (Claude, claude("rate_limit", "Slow down"), Some(Cause::RateLimit)),
        (Claude, claude("invalid_request", "Prompt is too long"), None),
        (Claude, claude("max_output_tokens", "Too much"), None),
        (
            Claude,
            r#"{"type":"result","subtype":"success","is_error":true,"result":"API Error: 529"}"#
                .to_owned(),
            Some(Cause::Api),
        ),
        (Codex, codex("unexpected status 401 Unauthorized"), Some(Cause::Login)),
        (Codex, codex("last status: 429 Too Many Requests"), Some(Cause::RateLimit)),
        (Codex, codex("stream disconnected, request id req_4291"), Some(Cause::Api)),
        (Codex, codex("ran out of room in the model's context window"), None),
        (Codex, r#"{"type":"error","message":"Reconnecting... 1/5"}"#.to_owned(), Some(Cause::Api)),
        (Codex, "{\"type\":\"error\"}\n{\"type\":\"turn.completed\"}".to_owned(), None),
        (
            Claude,
            claude("invalid_request", "No.")
                .replace("{\"content", "{\"stop_reason\":\"refusal\",\"content"),
            None,
        ),
        (Gemini, gemini("Error", "429: input token count per minute"), Some(Cause::RateLimit)),
        (
            Gemini,
            gemini("Error", "Check your billing details. Please retry in 20s"),
            Some(Cause::RateLimit),
        ),
        (Gemini, gemini("Error", "API key not valid"), Some(Cause::Login)),
        (Gemini, gemini("FatalTurnLimitedError", "Reached max session turns"), None),
    ] {
        let cause = |event| {
            if let Event::ServiceFailure { cause, .. } = event { Some(cause) } else { None }
        };
        assert_eq!(
            events(format, &stream).into_iter().filter_map(cause).next_back(),
            expected,
            "{stream}"
        );
    }
}

proptest! {
    #![proptest_config(crate::testkit::seeded(300))]

    #[test]
    fn a_damaged_stream_gives_only_an_agents_events(
        text in prop_oneof![crate::testkit::mutated(CLAUDE), crate::testkit::mutated(CODEX), crate::testkit::mutated(GEMINI)]
    ) {
        for format in [StreamFormat::Testbay, StreamFormat::Claude, StreamFormat::Codex, StreamFormat::Gemini] {
            prop_assert!(events(format, &text).iter().all(Event::is_from_agent));
        }
    }
}
