//! Stand-ins for MCP servers, with the vendors' own programs, and beside `claude plugin eval`.

use serde_json::{Value, json};

use super::{Fixture, SKILL, outcomes, vendors};
use crate::mock_model::{script, shell_step};
use crate::support::has_tool;
use crate::trials::{agent, assert_contains, text};

/// `call` is how its model calls the tool `get` of the server `tracker`.
fn uses_mocks(preset: &str, options: &str, manifest: &str, call: Value) {
    let logged =
        |value: &str| json!({ "type": "contains", "target": "mock_calls", "value": value });
    let cases = json!([{
        "prompt": script(json!([call, shell_step(preset, "gh pr create"), { "say": "done" }])),
        "commands": [{ "program": "gh", "args": "^pr create", "stdout": "PULL-7" }],
        "assertions": [logged("BUG-A1"), logged("PULL-7"), { "type": "tool_used", "tool": "mcp__tracker__get" }],
    }]);
    let Some(fixture) = vendors::fixture(preset, cases) else { return };
    fixture.project.write("testbay.toml", manifest);
    fixture.project.write("skills/tidy/evals/mocks/tracker/get.md", "BUG-{{input.id}}");
    let run = fixture.run(&format!("skills --no-ablate {options}"), 0);
    let (arm, last) = (text(&run.trials()[0]["agent"]), fixture.model.requests().pop().unwrap());
    assert_eq!(run.verdicts(), [format!("{arm} passed")], "{}", run.read(arm, "events.jsonl"));
    assert!(last.contains("BUG-A1") && last.contains("PULL-7"), "{last}");
    assert_eq!(run.result(arm)["agent_run"]["mock_calls"], json!({ "total": 2, "unmatched": 0 }));
    assert!(!run.read(arm, "events.jsonl").contains("network_refused"));
}

fn preset_uses_mocks(preset: &str, model: &str, tool: &str) {
    uses_mocks(
        preset,
        &format!("--agent {preset} --model {model}"),
        "",
        json!({ "tool": tool, "input": { "id": "A1" } }),
    );
}

#[test]
fn claude_code() {
    preset_uses_mocks("claude", "mock-model", "mcp__tracker__get");
}

#[test]
fn codex() {
    let call = json!({ "tool": "get", "namespace": "mcp__tracker", "input": { "id": "A1" } });
    uses_mocks("codex", "--agent codex --model mock-model", "", call);
}

#[test]
fn gemini_cli() {
    preset_uses_mocks("gemini", "mock-model", "mcp_tracker_get");
}

#[test]
fn opencode() {
    preset_uses_mocks("opencode", "anthropic/claude-haiku-4-5", "tracker_get");
}

#[test]
fn qwen_code() {
    preset_uses_mocks("qwen", "mock-model", "mcp__tracker__get");
}

#[test]
fn pi() {
    preset_uses_mocks("pi", "openai/mock-model", "mcp__tracker__get");
}

#[test]
fn copilot_cli() {
    let manifest = "[[agent]]\nid = 'a'\npreset = 'copilot'\nmodel = 'mock-model'";
    uses_mocks("copilot", "", manifest, json!({ "tool": "tracker-get", "input": { "id": "A1" } }));
}

#[test]
fn an_agent_of_the_agent_client_protocol() {
    let manifest = "[[preset]]\nid = 'over-acp'\nextends = 'gemini'\nacp = ['gemini', '--acp', '--skip-trust']";
    uses_mocks(
        "gemini",
        "--agent over-acp --model mock-model",
        manifest,
        json!({ "tool": "mcp_tracker_get", "input": { "id": "A1" } }),
    );
}

fn write_plugin(fixture: &Fixture) {
    let server = json!({ "command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/server.sh"] });
    fixture.project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    fixture
        .project
        .write("kit/.mcp.json", json!({ "mcpServers": { "tracker": server } }).to_string());
    fixture.project.write("kit/server.sh", "touch real-server-ran");
    fixture.project.write("kit/skills/tidy/SKILL.md", SKILL);
}

fn write_case(fixture: &Fixture, name: &str, steps: Value, graders: Value) {
    let case = json!({ "schema_version": "1.1", "name": name, "runs": 1, "execution": { "prompt": script(steps) }, "graders": graders });
    fixture.project.write(&format!("kit/evals/{name}/case.yaml"), case.to_string());
}

#[test]
fn the_verdicts_are_those_of_claude_plugin_eval() {
    let Some(fixture) = vendors::fixture("claude", json!([])) else { return };
    write_plugin(&fixture);
    let call = |tool: &str, input: Value| json!({ "tool": format!("mcp__{tool}"), "input": input });
    let logged = |name: &str, pattern: &str| json!({ "name": name, "type": "regex", "target": "mock_calls", "pattern": pattern });
    let (get, done) =
        (call("plugin_kit_tracker__get", json!({ "id": "7" })), json!({ "say": "done" }));
    let says = json!({ "name": "says", "type": "regex", "pattern": "done" });
    write_case(
        &fixture,
        "a-own",
        json!([get, call("plugin_kit_tracker__gone", json!({})), done]),
        json!([
            says,
            logged("line", r#"^\{"tool":"mcp__plugin_kit_tracker__get","input":\{"id":"7"\},"output":"Bug 7: FILE","verdict":"ok"\}$"#),
            logged("absent", "gone"),
            { "name": "used", "type": "tool_used", "tool": "mcp__plugin_kit_tracker__get" },
        ]),
    );
    write_case(
        &fixture,
        "b-both",
        json!([call("wiki__read", json!({})), call("wiki__ask", json!({})), get, done]),
        json!([
            logged("error", r#"DOWN.*"isError":true,"verdict":"tool_error""#),
            logged("played", r#""output":"Done\.""#),
            logged("inner", "INNER"),
        ]),
    );
    write_case(
        &fixture,
        "c-broken",
        json!([call("plugin_kit_tracker__get", json!({ "id": "x" })), done]),
        json!([says]),
    );
    for (path, content) in [
        (
            "mocks/tracker/get.md",
            "---\nexpect:\n  id: /^[0-9]+$/\n---\nBug {{input.id}}: {{file:data/{input.id}.txt}}\n",
        ),
        ("mocks/tracker/data/7.txt", "FILE"),
        ("b-both/mocks/tracker/get.md", "INNER"),
        ("b-both/mocks/wiki/read.md", "---\nerror: true\n---\nDOWN"),
        ("b-both/mocks/wiki/_server.md", "---\ntype: agent\ntools: [ask, read]\n---\nA wiki."),
    ] {
        fixture.project.write(&format!("kit/evals/{path}"), content);
    }
    fixture.project.write("testbay.toml", "[judge]\napi = 'anthropic'\nmodel = 'mock'");
    let ours = fixture.run("kit", 0);

    let theirs = fixture.claude_plugin_eval("");
    for (agent, arm) in [("claude", "with"), ("claude-no-skills", "without")] {
        let runs = || theirs["cases"].as_array().unwrap().iter().map(|case| &case["arms"][arm][0]);
        let graders = runs().flat_map(|run| run["graders"].as_array().into_iter().flatten());
        let verdicts: Vec<_> = graders
            .map(|grader| format!("{} {}", text(&grader["name"]), grader["passed"]))
            .collect();
        assert_eq!(outcomes(&ours, agent), verdicts, "{theirs:#}");
        let percent = |run: &Value| (run["score"].as_f64().unwrap() * 100.0).round();
        let scores: Vec<_> =
            ours.trials().iter().filter(|trial| trial["agent"] == agent).map(percent).collect();
        assert_eq!(scores, runs().map(percent).collect::<Vec<_>>(), "{arm}");
    }
}

#[test]
fn a_plugins_real_server_starts_only_if_the_user_says_so() {
    let Some(fixture) = vendors::fixture("claude", json!([])) else { return };
    write_plugin(&fixture);
    write_case(
        &fixture,
        "one",
        json!([{ "say": "done" }]),
        json!([{ "name": "ran", "type": "file_exists", "path": "real-server-ran" }]),
    );
    assert_contains(
        fixture.json("run kit --dry-run", 0)["suites"][0]["needs"].to_string(),
        "--allow-real-servers",
    );
    assert_eq!(fixture.run("kit --no-ablate", 0).verdicts(), ["claude failed"]);
    assert_eq!(
        fixture.run("kit --allow-real-servers", 0).verdicts(),
        ["claude-no-skills failed", "claude passed"]
    );
}

#[test]
fn a_command_finds_its_servers_in_a_file_and_may_close_its_input_at_once() {
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } });
    let requests = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": { "name": "get" } }),
    ];
    let server = r#"$(python3 -c 'import json, os; print(json.load(open(os.environ["TESTBAY_MCP_CONFIG"]))["mcpServers"]["tracker"]["command"])')"#;
    let script =
        format!("{server} <<'E'\n{}\nE\n", requests.map(|request| request.to_string()).join("\n"));
    let task = "[[task]]\nid = 't'\nprompt_text = 'p'\nmocks = 'mocks'\n[[task.check]]\nanswer = { contains = 'BUG' }\n";
    let Some(fixture) =
        Fixture::new(json!([]), &(agent("a", &script) + task)).filter(|_| has_tool("python3"))
    else {
        return;
    };
    fixture.project.write("mocks/tracker/get.md", "BUG");
    fixture.command("pin").success();
    assert_eq!(fixture.run("", 0).verdicts(), ["a passed"]);
    fixture.project.write("mocks/tracker/get.md", "Changed");
    fixture.command("run").code(1).stderr(predicates::str::contains("get.md"));
}
