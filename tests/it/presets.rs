//! The vendors' own programs in the sandbox, each against a mock of its model service.

use serde_json::json;

use crate::backends::{Ability, sandbox_has};
use crate::mock_model::{self, KEY, script, shell_step};
use crate::server::Server;
use crate::support::{Project, has_tool};
use crate::trials::*;

/// What the mock model has the agent run.
const WORK: &str =
    "cat .*/skills/tidy/SKILL.md; echo 42 > answer; echo \"other=${OTHER_KEY-unset}\"";

fn run(project: &Project, server: &Server, [key, url]: [&str; 2], status: i32) -> Run {
    let mut command = project.command("run --format json --backoff 1ms");
    command
        .env(key, KEY)
        .env(url, format!("http://127.0.0.1:{}", server.port))
        .env("OTHER_KEY", "x");
    // Each program gives up on a refused key only after many tries, unless told otherwise.
    let output = command.env("CLAUDE_CODE_MAX_RETRIES", "0").output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{}", String::from_utf8_lossy(&output.stdout));
    Run(serde_json::from_slice(&output.stdout).unwrap())
}

fn works_end_to_end(preset: &str, variables: [&str; 2]) {
    if !sandbox_has(Ability::NetworkAllowList) {
        return;
    }
    let keys = format!(
        "[[agent]]\nid = 'a'\npreset = '{preset}'\nmodel = 'mock-model'\nskills = ['tidy']\ntimeout = '2m'\nenv = ['CLAUDE_CODE_MAX_RETRIES']"
    );
    let Some(project) = project(&format!("{TASK}{keys}")).filter(|_| has_tool(preset)) else {
        return;
    };
    let project = project
        .file(
            "prompt.md",
            format!(
                "Write the answer. $(touch spliced) {}",
                script(json!([shell_step(preset, WORK), { "say": "Done." }]))
            ),
        )
        .file("tidy/SKILL.md", "---\nname: tidy\ndescription: Be neat.\n---\nBody.\n")
        .pinned();
    let server = mock_model::start();

    let passed = run(&project, &server, variables, 0);

    let (result, journal) = (passed.result("a"), passed.read("a", "events.jsonl"));
    assert_eq!(
        (&result["status"], &result["changed_files"]),
        (&json!("passed"), &json!(1)),
        "{journal}"
    );
    let first = server.requests().into_iter().find(|request| request.starts_with("POST")).unwrap();
    [KEY, "mock-model", "Write the answer. $(touch spliced)", "tidy"]
        .iter()
        .for_each(|part| assert_contains(&first, part));
    ["tool_started", "other=unset", "Done."]
        .iter()
        .for_each(|part| assert_contains(&journal, part));
    assert!(!journal.contains("network_refused"), "telemetry or updates are on: {journal}");
    let did = &result["agent_run"];
    assert_eq!(
        [&did["usage"]["input_tokens"], &did["usage"]["output_tokens"], &did["tool_calls"]],
        [200, 20, 1]
    );
    assert_eq!(
        did["skills"][0],
        json!({ "name": "tidy", "loaded": (preset == "claude").then_some(true), "used": true })
    );

    let refusal = json!({ "type": "error", "error": { "type": "authentication_error", "code": 401, "message": "invalid API key" } });
    let refusing = Server::start(move |request| {
        (if request.starts_with("POST") { 401 } else { 426 }, refusal.to_string())
    });
    let result = run(&project, &refusing, variables, 3).result("a");
    assert_eq!(
        (&result["error"]["cause"], &result["identity"]["attempt"]),
        (&json!("login"), &json!(1)),
        "{result}"
    );
}

#[test]
fn claude_code() {
    works_end_to_end("claude", ["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"]);
}

#[test]
fn codex() {
    works_end_to_end("codex", ["OPENAI_API_KEY", "OPENAI_BASE_URL"]);
}

#[test]
fn gemini_cli() {
    works_end_to_end("gemini", ["GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"]);
}

#[test]
fn a_rate_limit_is_retried_after_a_wait_unless_the_agent_got_past_it() {
    let limited =
        r#"echo '{"type":"system","subtype":"api_retry","error":"rate_limit","error_status":429}'"#;
    let goes_on =
        r#"echo '{"type":"assistant","message":{"content":[{"type":"text","text":"Hm."}]}}'"#;
    let manifest = format!(
        "{TASK}{}stream = 'claude'{}stream = 'claude'",
        agent("stuck", limited),
        agent("recovers", &format!("{limited}; {goes_on}"))
    );
    let Some(project) = project(&manifest) else { return };
    let project = project.pinned();

    let assert = project.run("run --retries 1 --backoff 1s").code(3);

    let said = String::from_utf8_lossy(&assert.get_output().stderr);
    ["(retrying in 1 s)", "error  t stuck #1", "failed t recovers #1"]
        .iter()
        .for_each(|part| assert_contains(&said, part));
}
