//! Agents that speak the Agent Client Protocol, with a script in the agent's place.

use serde_json::json;

use super::{project, run, task};
use crate::support::{Project, has_tool};
use crate::trials::{Run, assert_contains, text};

/// A mock agent that runs each prompt as Python.
const AGENT: &str = r#"
import json, os, signal, sys, time
def send(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
def update(sort, **fields): send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": sort, **fields}})
def say(text): update("agent_message_chunk", content={"type": "text", "text": text})
def ask(method, **params):
    send(id="q", method=method, params={"sessionId": "s", **params})
    return json.loads(input())
def error(code, message): reply.update(error={"code": code, "message": message}); del reply["result"]
def wait_until_stopped(): signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]); signal.sigwait([signal.SIGTERM])
print("A banner, which is not JSON")
model, is_logged_in, turn = "small", False, 0
while line := sys.stdin.readline():
    request = json.loads(line)
    method, params, reply = request["method"], request["params"], {"result": {}}
    if method == "initialize":
        reply["result"] = {"protocolVersion": 1, "authMethods": [{"id": "browser", "name": "b"}, {"id": "api-key", "name": "k"}]}
    elif method == "authenticate":
        is_logged_in = params["methodId"] == "api-key" and "ACME_KEY" in os.environ
    elif method == "session/new" and not is_logged_in:
        error(-32000, "Log in")
    elif method == "session/new":
        assert params["cwd"] == os.getcwd()
        option = {"id": "m", "name": "M", "category": "model", "type": "select", "currentValue": model, "options": []}
        reply["result"] = {"sessionId": "s", "configOptions": [option]}
    elif method == "session/set_config_option":
        model, reply["result"] = params["value"], {"configOptions": []}
        if model != "big": error(-32602, "No such model")
    else:
        turn, reply["result"] = turn + 1, {"stopReason": "end_turn"}
        exec(params["prompt"][0]["text"])
    send(id=request["id"], **reply)
time.sleep(100)
"#;
const START: &str = r#"acp = 'python3 "$TESTBAY_PROJECT_ROOT/agent.py"'"#;
const KEY: [(&str, &str); 1] = [("ACME_KEY", "acme-secret")];

fn with_agent(task: &str, keys: &str) -> Option<Project> {
    let agent = format!(
        "[[agent]]\nid = 'a'\nread = ['agent.py']\nenv = ['ACME_KEY']\nskills = ['tidy']\n{keys}"
    );
    Some(
        project(&format!("{task}{agent}")).filter(|_| has_tool("python3"))?.file("agent.py", AGENT),
    )
}

#[test]
fn a_conversation_has_turns_tools_permissions_and_a_model() {
    let first = r#"
update("a_later_kind_of_update")
assert "error" in ask("fs/read_text_file", path="a")
update("tool_call", toolCallId="1", title="Preparing", kind="execute", rawInput={})
options = [{"optionId": "no", "name": "n", "kind": "reject_once"}, {"optionId": "yes", "name": "y", "kind": "allow_once"}]
answer = ask("session/request_permission", options=options, toolCall={"toolCallId": "1", "rawInput": {"command": "git push"}})
assert answer["result"]["outcome"]["optionId"] == "yes"
update("tool_call_update", toolCallId="1", status="completed", rawOutput=os.environ["ACME_KEY"])
update("tool_call", toolCallId="2", title="Reading", kind="read", status="completed", locations=[{"path": os.environ["TESTBAY_SKILLS_DIR"] + "/tidy/SKILL.md"}])
update("usage_update", used=1, size=2, cost={"amount": 0.25, "currency": "USD"})
say("first")"#;
    let follow_ups = r#"follow_ups = ['say(f"{model} "); say(f"turn {turn}")']"#;
    let checks = "[[task.check]]\ntool = { name = 'Bash', input = 'git push' }\n[[task.check]]\nskill = { name = 'tidy', used = true }\n";
    let Some(project) = with_agent(&(task(first, follow_ups, "big turn 2") + checks), START) else {
        return;
    };

    let run = run(&project, "--model big", &KEY, 0);

    let (result, journal) = (run.result("a"), run.read("a", "events.jsonl"));
    assert_eq!(run.verdicts(), ["a passed"], "{journal}");
    assert_eq!(run.read("a", "answer.txt"), "big turn 2");
    let did = &result["agent_run"];
    assert_eq!(
        [&did["problem"], &did["tool_calls"], &did["usage"]["cost_usd"]],
        [&json!(null), &json!(2), &json!(0.25)]
    );
    assert_contains(journal, r#""output":"[redacted ACME_KEY]""#);
    assert!(!run.stdout("a").contains("acme-secret"));
}

fn outcome(run: &Run) -> String {
    let result = run.result("a");
    format!("{} {}", result["error"]["cause"].as_str().unwrap_or("graded"), text(&result["reason"]))
}

#[test]
fn each_way_of_ending_is_blamed_on_the_right_party() {
    let retrying = "print('status 429, retrying', file=sys.stderr, flush=True); time.sleep(0.3)";
    for (prompt, keys, status, expected) in [
        ("say('Hm'); error(429, 'Slow down')", "", 3, "rate_limit"),
        ("error(-32603, 'Internal error: 401 bad key')", "", 3, "login"),
        ("error(-32603, 'Your quota will reset after 3h2m. 429')", "", 3, "quota"),
        (
            "say('Hm'); error(413, 'Too many bytes')",
            "",
            0,
            "graded the agent sent a request too large",
        ),
        (
            "say('Hm'); reply['result']['stopReason'] = 'max_turn_requests'",
            "",
            0,
            "graded the agent ran out of turns",
        ),
        ("say('Hm'); reply['result']['stopReason'] = 'cancelled'", "", 3, "unfinished"),
        ("say('Hm'); sys.exit(7)", "", 0, "graded the agent exited with status 7"),
        (&format!("say('Hm'); {retrying}; time.sleep(99)"), "timeout = '3s'", 3, "rate_limit"),
        (
            &format!("{retrying}; say('Hm'); time.sleep(99)"),
            "timeout = '3s'",
            0,
            "graded the agent ran out of time",
        ),
        (
            "pass",
            "model = 'other'",
            3,
            "agent_start the agent could not use the model `other`: No such model",
        ),
        (
            "pass",
            "variables = { PATH = '/none' }",
            3,
            "agent_start the agent's program `python3` is not",
        ),
    ] {
        let task = task(prompt, "follow_ups = ['say(\"Done.\")']", "Done.");
        let Some(project) = with_agent(&task, &format!("{START}\n{keys}")) else { return };
        let outcome = outcome(&run(&project, "", &KEY, status));
        assert!(outcome.starts_with(expected), "{prompt}: {outcome}");
    }
}

#[test]
fn an_agent_that_answers_while_it_is_stopped_still_ran_out_of_time() {
    let refused = "print('status 429, retrying', file=sys.stderr, flush=True)";
    let cancelled = "reply['result']['stopReason'] = 'cancelled'";
    let graded = "graded the agent ran out of time";
    for (before, last_words, status, expected) in [
        ("pass", "pass", 0, graded),
        ("pass", cancelled, 0, graded),
        ("pass", "error(-32603, 'Aborted')", 0, graded),
        ("pass", "error(429, 'Slow down')", 3, "rate_limit"),
        (refused, cancelled, 3, "rate_limit"),
    ] {
        let prompt =
            format!("say('Hm'); time.sleep(0.3); {before}; wait_until_stopped(); {last_words}");
        // A shell would exit on the signal at once, and the agent could be killed before it answers.
        let keys = START.replace("python3", "exec python3") + "\ntimeout = '3s'";
        let Some(project) = with_agent(&task(&prompt, "", "Done."), &keys) else { return };
        let outcome = outcome(&run(&project, "", &KEY, status));
        assert!(outcome.starts_with(expected), "{prompt}: {outcome}");
    }
}

#[test]
fn an_agent_that_cannot_start_is_an_error_and_a_long_prompt_is_no_obstacle() {
    let task = task(&"#".repeat(200_000), "", "Done.");
    for (keys, expected) in
        [(START, "login"), ("acp = 'echo Done.'", "agent_start the agent exited without answering")]
    {
        let Some(project) = with_agent(&task, keys) else { return };
        let outcome = outcome(&run(&project, "", &[], 3));
        assert!(outcome.starts_with(expected), "{outcome}");
    }
    let Some(project) = with_agent(&task, START) else { return };
    assert_eq!(run(&project, "", &KEY, 0).verdicts(), ["a failed"]);
}
