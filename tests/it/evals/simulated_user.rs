//! A simulated user: what it is shown, when it ends, and the ways in which it goes wrong.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{API_JUDGE, Fixture, vendors};
use crate::mock_model::{chat_completion, script};
use crate::server::Server;
use crate::trials::{Run, agent, assert_contains};

const ASKS_THEN_ACTS: &str =
    r#"case $TESTBAY_TURN in 1) echo "Which team, in $PWD?";; *) echo "Assigned: $(cat)";; esac"#;

fn case() -> Value {
    json!([{ "prompt": "THE-PROMPT", "user": "THE-NOTES", "expected_output": "THE-REFERENCE", "must_contain": "Assigned: docs" }])
}

/// A user whose model gives these replies in turn, and then ends.
fn fixture(cases: Value, replies: &'static [&str]) -> Option<Fixture> {
    let (mut fixture, calls) =
        (Fixture::new(cases, &(agent("a", ASKS_THEN_ACTS) + API_JUDGE))?, AtomicUsize::new(0));
    fixture.model = Server::start(move |_| {
        (
            200,
            chat_completion(replies.get(calls.fetch_add(1, Ordering::Relaxed)).unwrap_or(&"[END]")),
        )
    });
    Some(fixture)
}

#[test]
fn it_sees_neither_the_assertions_nor_the_arm_and_its_cost_is_apart() {
    let Some(fixture) = fixture(case(), &["docs", "[END]", "docs"]) else { return };
    let run = fixture.run("skills --invoke -j 1", 0);
    assert_eq!(run.verdicts(), ["a-no-skills passed", "a passed"]);
    let requests = fixture.model.requests();
    let without_path = |request: &String| {
        request.split("Which team").next().unwrap().split("\r\n\r\n").nth(1).unwrap().to_owned()
    };
    assert_eq!(without_path(&requests[0]), without_path(&requests[2]));
    ["THE-NOTES", "THE-PROMPT", "Which team"]
        .iter()
        .for_each(|part| assert_contains(&requests[0], part));
    assert!(
        ["THE-REFERENCE", "Assigned", "no-skills", "tidy"]
            .iter()
            .all(|secret| !requests[0].contains(secret) && !requests[2].contains(secret))
    );
    let spent = &run.result("a")["agent_run"];
    assert_eq!(
        [&spent["simulated_user"]["usage"]["input_tokens"], &spent["usage"]["input_tokens"]],
        [&json!(200), &Value::Null]
    );
    fixture
        .command("report --detail")
        .stdout(predicates::str::contains("Simulating the user took 4 calls"));
    assert_eq!(Run(fixture.json("grade latest", 0)).verdicts().len(), 2);
}

#[test]
fn a_user_who_agrees_and_leaves_in_one_message_is_still_answered() {
    let Some(fixture) = fixture(case(), &["docs [END]"]) else { return };
    assert_eq!(fixture.run("skills --no-ablate", 0).verdicts(), ["a passed"]);
}

#[test]
fn an_empty_reply_is_asked_for_again_and_is_then_an_error() {
    let Some(recovers) = fixture(case(), &["", "docs"]) else { return };
    assert_eq!(recovers.run("skills --no-ablate", 0).verdicts(), ["a passed"]);
    let Some(silent) = fixture(case(), &["", "", ""]) else { return };
    assert_eq!(silent.run("skills --no-ablate", 3).result("a")["error"]["cause"], "simulation");
    silent.json("grade latest", 3);
}

#[test]
fn a_user_who_never_ends_is_stopped_at_the_limit_and_the_work_is_graded() {
    let mut cases = case();
    cases[0]["user_turns"] = json!(2);
    let Some(fixture) = fixture(cases, &["more", "docs", "more", "more"]) else { return };
    assert_eq!(
        (fixture.run("skills --no-ablate", 0).verdicts(), fixture.model.requests().len()),
        (vec!["a passed".to_owned()], 2)
    );
}

const USER_COMMAND: &str = r#"[user]
command = """case $(cat) in *'"text":"docs"'*) echo '{"reply": null}';; '{"version":1,"instructions":"THE-NOTES","transcript":'*'Which team'*) echo '{"reply": "docs"}';; esac"""
"#;

#[test]
fn a_command_can_play_it_and_a_change_to_that_ends_reuse() {
    let Some(fixture) = Fixture::new(case(), &(agent("a", ASKS_THEN_ACTS) + USER_COMMAND)) else {
        return;
    };
    assert_eq!(fixture.run("skills --no-ablate", 0).verdicts(), ["a passed"]);
    fixture
        .project
        .write("testbay.toml", agent("a", ASKS_THEN_ACTS) + "[user]\ncommand = 'exit 1'");
    assert_eq!(fixture.run("skills --no-ablate --reuse", 3).verdicts(), ["a error"]);
}

#[test]
fn it_answers_the_question_tool_of_claude_code() {
    let options =
        json!([{ "label": "core", "description": "a" }, { "label": "web", "description": "b" }]);
    let question = json!({ "question": "Which team?", "header": "Team", "multiSelect": false, "options": options });
    let prompt = script(
        json!([{ "tool": "AskUserQuestion", "input": { "questions": [question] } }, { "say": "done" }]),
    );
    let Some(fixture) = vendors::fixture(
        "claude",
        json!([{ "prompt": prompt, "user": "THE-NOTES", "must_contain": "done" }]),
    ) else {
        return;
    };
    fixture.project.write("testbay.toml", USER_COMMAND);
    let run = fixture.run("skills --no-ablate --agent claude", 0);
    assert_contains(run.read("claude", "events.jsonl"), r#"\"Which team?\"=\"docs\""#);
    assert!(!fixture.model.requests().concat().contains("mcp__prompts"));
}
