//! Streams written to each vendor's type definitions, or shortened from what its program printed.

use proptest::prelude::*;
use testbay_tasks::model::StreamFormat;

use super::*;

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
{"type":"result","status":"success","stats":{"total_tokens":1325,"input_tokens":321,"cached":20,"output_tokens":4}}"#;

const OPENCODE: &str = r#"{"type":"step_start","part":{}}
{"type":"reasoning","part":{"text":"Hm."}}
{"type":"tool_use","part":{"tool":"bash","callID":"1","state":{"status":"completed","input":{"command":"false"},"output":"no","metadata":{"exit":1}}}}
{"type":"tool_use","part":{"tool":"write","callID":"2","state":{"status":"completed","input":{"filePath":"a"},"output":"ok"}}}
{"type":"tool_use","part":{"tool":"skill","callID":"3","state":{"status":"error","input":{"name":"x"},"error":"no"}}}
{"type":"step_finish","part":{"tokens":{"input":1,"output":4,"reasoning":50,"cache":{"write":300,"read":20}},"cost":0.5}}
{"type":"text","part":{"text":"Done."}}
{"type":"text","part":{"synthetic":true,"text":"Continue."}}
{"type":"step_finish","part":{"tokens":{"input":1000,"output":0},"cost":0}}"#;
const COPILOT: &str = r#"{"type":"session.skills_loaded","data":{"skills":[{"name":"tidy","enabled":true},{"name":"off","enabled":false}]}}
{"type":"session.tools_updated","data":{"model":"m"}}
{"type":"assistant.message","data":{"content":""}}
{"type":"tool.execution_start","data":{"toolCallId":"1","toolName":"create","arguments":{"path":"a"}}}
{"type":"tool.execution_complete","data":{"toolCallId":"1","success":true,"result":{"content":"ok"}}}
{"type":"tool.execution_complete","data":{"toolCallId":"2","success":true,"shellExecution":{"exitCode":1},"result":{"content":"no"}}}
{"type":"assistant.message","data":{"content":"Done."}}"#;
const QWEN: &str = r#"{"type":"system","subtype":"init","model":"m","qwen_code_version":"0.24"}
{"type":"assistant","message":{"content":[{"type":"tool_use","id":"1","name":"write_file","input":{"file_path":"a"}}]}}
{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"1","is_error":false,"content":"ok"}]}}
{"type":"assistant","message":{"content":[{"type":"text","text":"[API Error: 401 no]"}],"usage":{"output_tokens":0}}}
{"type":"result","is_error":true,"num_turns":2,"usage":{"input_tokens":321,"output_tokens":4,"cache_read_input_tokens":20},"error":{"message":"[API Error: 401 no]"}}"#;
const PI: &str = r#"{"type":"message_end","message":{"role":"user","content":[{"type":"text","text":"Go."}]}}
{"type":"message_end","message":{"role":"assistant","model":"m","stopReason":"error","errorMessage":"429 slow"}}
{"type":"message_end","message":{"role":"assistant","content":[{"type":"thinking","thinking":"Hm."},{"type":"text","text":"Done."}],"usage":{"input":1,"output":4,"cacheRead":20,"cacheWrite":300,"cost":{"total":0.5}}}}
{"type":"tool_execution_start","toolCallId":"1","toolName":"edit","args":{"path":"a"}}
{"type":"tool_execution_end","toolCallId":"1","result":{"content":[{"type":"text","text":"ok"}]},"isError":false}"#;
const STREAMS: [(StreamFormat, &str); 7] = [
    (StreamFormat::Claude, CLAUDE),
    (StreamFormat::Codex, CODEX),
    (StreamFormat::Gemini, GEMINI),
    (StreamFormat::OpenCode, OPENCODE),
    (StreamFormat::Copilot, COPILOT),
    (StreamFormat::Qwen, QWEN),
    (StreamFormat::Pi, PI),
];

fn events(format: StreamFormat, stream: &str) -> Vec<Event> {
    let mut reader = crate::agent::presets::event_stream(format);
    let mut events = Vec::new();
    reader.feed(Stream::Out, stream.as_bytes(), &mut |event| events.push(event));
    reader.finish(Ending::Exited(0), &mut |event| events.push(event));
    events
}

#[test]
fn each_vendors_stream_becomes_events() {
    let lines = STREAMS.iter().flat_map(|(format, stream)| {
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

/// How an agent's conversation is summed up. A line that starts with `!` is on standard error.
fn outcome(format: StreamFormat, lines: &[&str], ending: Ending) -> String {
    let mut summary = crate::agent::summary::EventSummary::default();
    let mut reader = crate::agent::presets::event_stream(format);
    for line in lines {
        let (stream, line) =
            line.strip_prefix('!').map_or((Stream::Out, *line), |line| (Stream::Err, line));
        reader.feed(stream, format!("{line}\n").as_bytes(), &mut |event| summary.add(&event));
    }
    reader.finish(ending, &mut |event| summary.add(&event));
    let resets_at = summary.quota.clone().and_then(|quota| quota.resets_at).unwrap_or_default();
    match &summary.service_failure {
        Some(fault) => format!("{:?} {resets_at}", fault.cause).trim().to_owned(),
        None => summary.problem(ending).unwrap_or_default(),
    }
}

#[test]
fn limits_quotas_and_time_outs_are_blamed_on_the_right_party() {
    use Ending::{Exited, TimedOut};
    use StreamFormat::{Claude, Codex, Copilot, Gemini, OpenCode, Pi, Qwen};
    const TOO_LARGE: &str = "sent a request too large for its model";
    let speech = r#"{"type":"message","role":"assistant","content":"Hm."}"#;
    let shell = r#"{"type":"tool_use","tool_name":"run_shell_command","tool_id":"1"}"#;
    let retry = "!Attempt 1 failed with status 429. Retrying with backoff... _ApiError: {}";
    let logged = r#"!level=ERROR message="stream error" small=false error.error="AI_APICallError: Rate limit""#;
    let gemini = |text: &str| {
        format!(
            r#"{{"type":"result","status":"error","error":{{"type":"Error","message":"{text}"}}}}"#
        )
    };
    let advice =
        "To increase your limits, request a quota increase, or switch to another /auth method";
    let rejected = r#"{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":4102444800}}"#;
    let limited = r#"{"type":"assistant","error":"rate_limit","message":{"content":[]}}"#;
    let call_failure =
        r#"{"type":"model.call_failure","data":{"source":"top_level","statusCode":429}}"#;
    let rows: [(_, &[&str], _, _); 25] = [
        (Gemini, &[speech, retry], TimedOut, "RateLimit"),
        (Gemini, &[retry, speech], TimedOut, "ran out of time"),
        (Gemini, &[shell, retry], TimedOut, "ran out of time"),
        (Gemini, &[speech, retry], Exited(0), ""),
        (Gemini, &[&gemini(advice)], Exited(1), "RateLimit"),
        (Gemini, &[&gemini("Slow down.")], Exited(173), "RateLimit"),
        (
            Gemini,
            &[&gemini(&format!("You have exhausted your daily quota. {advice}"))],
            Exited(173),
            "Quota",
        ),
        (Gemini, &[&gemini("Too many bytes.")], Exited(157), TOO_LARGE),
        (Claude, &[rejected, limited], Exited(1), "Quota 2100-01-01T00:00:00Z"),
        (
            Claude,
            &[&rejected.replace("rejected", "allowed_warning"), limited],
            Exited(1),
            "RateLimit",
        ),
        (Claude, &[&rejected.replace("4102444800", "1"), limited], Exited(1), "RateLimit"),
        (
            Claude,
            &[r#"{"type":"assistant","error":"invalid_request","api_error_status":413}"#],
            Exited(1),
            TOO_LARGE,
        ),
        (
            Claude,
            &[r#"{"type":"result","subtype":"error_max_budget_usd","is_error":true}"#],
            Exited(1),
            "ran out of budget",
        ),
        (
            Codex,
            &[r#"{"type":"turn.failed","error":{"message":"unexpected status 413"}}"#],
            Exited(1),
            TOO_LARGE,
        ),
        (
            Codex,
            &[r#"{"type":"turn.failed","error":{"message":"status 500 after 413 ms"}}"#],
            Exited(1),
            "Api",
        ),
        (OpenCode, &[logged], TimedOut, "RateLimit"),
        (OpenCode, &[logged, r#"{"type":"step_start"}"#], TimedOut, "ran out of time"),
        (OpenCode, &[&logged.replace("small=false", "small=true")], TimedOut, "ran out of time"),
        (
            OpenCode,
            &[r#"{"type":"error","error":{"name":"APIError","data":{"statusCode":401}}}"#],
            Exited(1),
            "Login",
        ),
        (Copilot, &[call_failure], TimedOut, "RateLimit"),
        (
            Copilot,
            &[call_failure, r#"{"type":"assistant.message_start"}"#],
            TimedOut,
            "ran out of time",
        ),
        (
            Copilot,
            &[r#"{"type":"session.error","data":{"errorType":"quota"}}"#],
            Exited(1),
            "Quota",
        ),
        (Qwen, &[], Exited(53), "ran out of turns"),
        (Qwen, &[r#"{"type":"system","subtype":"retry"}"#], TimedOut, "RateLimit"),
        (
            Pi,
            &[
                r#"{"type":"message_end","message":{"role":"assistant","stopReason":"error","errorMessage":"429 usage limit, resets_at: 4102444800"}}"#,
            ],
            Exited(0),
            "Quota 2100-01-01T00:00:00Z",
        ),
    ];
    for (format, lines, ending, expected) in rows {
        assert_eq!(outcome(format, lines, ending), expected, "{format:?} {lines:?}");
    }
}

#[test]
fn a_stated_wait_tells_a_quota_from_a_rate_limit() {
    for (message, expected) in [
        ("Rate limit reached for requests per day. Please try again in 8.64s.", Cause::RateLimit),
        ("Rate limit reached. Please try again in 2 hours 5 minutes.", Cause::Quota),
        ("429: your quota will reset after 3h5m10s", Cause::Quota),
        ("Request too large for this model on tokens per min", Cause::RateLimit),
        ("429 insufficient_quota", Cause::Login),
    ] {
        assert_eq!(classify_failure(message), Some(expected), "{message}");
    }
}

proptest! {
    #![proptest_config(testbay_base::testkit::seeded(300))]

    #[test]
    fn a_damaged_stream_gives_only_an_agents_events(
        text in proptest::sample::select(&STREAMS[..]).prop_flat_map(|(_, stream)| testbay_base::testkit::mutated(stream))
    ) {
        for format in STREAMS.map(|(format, _)| format).into_iter().chain([StreamFormat::Testbay]) {
            prop_assert!(events(format, &text).iter().all(Event::is_from_agent));
        }
    }
}

#[test]
fn what_is_too_long_to_keep_leaves_a_mark() {
    let piece = |bytes: usize| {
        format!(r#"{{"type":"message","role":"assistant","content":"{}"}}"#, "a".repeat(bytes))
            + "\n"
    };
    assert_eq!(events(StreamFormat::Gemini, &piece(9 << 20)), [Event::LineSkipped]);
    assert!(events(StreamFormat::Gemini, &"a".repeat(9 << 20)).is_empty());
    let last = events(StreamFormat::Gemini, &piece(4 << 20).repeat(3)).pop();
    assert!(matches!(last, Some(Event::Message { text }) if text.ends_with(CUT_SHORT)));
}
