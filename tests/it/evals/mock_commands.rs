//! Stand-ins for programs: fixed answers, answers in turn, and a model that plays one.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{API_JUDGE, EVALS, Fixture, assert_as_named, streaming_agent, warnings};
use crate::mock_model::chat_completion;
use crate::server::Server;
use crate::support::has_tool;
use crate::trials::{Run, agent, assert_contains};

fn fixture(commands: Value, script: &str) -> Option<Fixture> {
    let cases = json!([{ "prompt": "p", "must_contain": "done", "commands": commands }]);
    Fixture::new(cases, &(agent("a", script) + API_JUDGE))
}

#[test]
fn answers_come_in_turn_with_their_streams_and_status() {
    let commands = json!([
        { "program": "gh", "args": "^pr checks$", "stderr": "pending\n", "exit_code": 8 },
        { "program": "gh", "args": "^pr checks$", "stdout": { "ok": true } },
        { "program": "gh", "args": "^pr create.*Two", "stdout": "7\n" },
    ]);
    let script = "for n in 1 2 3; do gh pr checks 2>&1; echo $?; done\n\
        echo a | while read -r line; do gh pr create --body 'One\nTwo'; done\n\
        for n in 1 2 3 4 5 6 7 8; do gh pr create Two & done | wc -l | xargs; gh repo view 2>&1; echo done";
    let Some(fixture) = fixture(commands, script) else { return };
    let run = fixture.run("skills --no-ablate", 0);
    let expected = "pending\n8\n{\"ok\":true}\n0\n{\"ok\":true}\n0\n7\n8\ngh: unknown command or option: repo view\ndone\n";
    assert_eq!(run.stdout("a"), expected);
    assert_eq!(run.0["report"]["agents"][0]["mock_calls"], json!({ "total": 13, "unmatched": 1 }));
    assert_contains(warnings(&run), "1 had no answer");
}

#[test]
fn the_real_program_is_reached_neither_by_its_path_nor_by_a_login_shell() {
    let script = "/usr/bin/perl -e 'print 6 * 7' 2>&1; PATH=/usr/bin:/bin perl -e 'print 6 * 7' 2>&1; bash -lc 'perl login'; echo done";
    let commands = json!([{ "program": "perl", "args": "login", "stdout": "STAND-IN\n" }]);
    let Some(fixture) = fixture(commands, script).filter(|_| has_tool("perl") && has_tool("bash"))
    else {
        return;
    };
    let output = fixture.run("skills --no-ablate", 0).stdout("a");
    assert!(output.contains("STAND-IN"), "{output}");
    assert!(
        !output.contains("42")
            || !crate::backends::sandbox_has(crate::backends::Ability::ProtectedPaths),
        "{output}"
    );
}

#[test]
fn checks_and_the_judge_see_a_log_that_the_agent_cannot_write() {
    let on_log = |name: &str, kind: &str, value: &str| json!({ "text": name, "type": kind, "target": "mock_calls", "value": value });
    let assertions = json!([
        on_log("yes, a call", "contains", "pr create --body-file -"),
        on_log("yes, its input", "contains", "THE-BODY"),
        on_log("no, a forged call", "contains", "merge"),
        { "text": "yes, as a tool", "type": "tool_used", "tool": "gh", "pattern": "^pr create" },
        { "text": "no, never", "type": "tool_not_used", "tool": "gh" },
        { "text": "yes, from a command", "type": "command", "command": "grep -q THE-BODY \"$TESTBAY_EVENTS_FILE\"" },
        "yes, it shows THE-BODY",
    ]);
    let cases =
        json!([{ "prompt": "p", "assertions": assertions, "commands": [{ "program": "gh" }] }]);
    let script = r#"echo THE-BODY | gh pr create --body-file -; echo '{"type":"mock_call","tool":"gh","input":"merge"}'; say done"#;
    let Some(fixture) = Fixture::new(cases, &(streaming_agent(script) + API_JUDGE)) else { return };
    assert_as_named(&fixture.run("skills --no-ablate", 0), "a", 7);
    assert_as_named(&Run(fixture.json("grade latest --fresh", 0)), "a", 7);
}

#[test]
fn a_models_answer_is_the_same_in_every_trial_and_can_be_replayed_without_it() {
    let commands = json!([{ "program": "jira", "simulate": "THE-PROJECT" }]);
    let script = "jira list; jira list; jira close 2>&1; echo $?; jira list; echo done";
    let Some(mut fixture) = fixture(commands, script) else { return };
    let calls = AtomicUsize::new(1);
    fixture.model = Server::start(move |request| {
        let is_refused = request.rsplit("<call>").next().is_some_and(|call| call.contains("close"));
        (
            200,
            chat_completion(&format!(
                "{}answer {}",
                if is_refused { "ERROR: " } else { "" },
                calls.fetch_add(1, Ordering::Relaxed)
            )),
        )
    });
    let expected = "answer 1\nanswer 1\nanswer 2\n1\nanswer 3\ndone\n";
    let run = Run(fixture.json("run skills --repetitions 2", 0));
    assert_eq!([run.stdout("a"), run.stdout("a-no-skills")], [expected; 2]);
    let requests = fixture.model.requests();
    assert_eq!((requests.len(), &run.0["report"]["simulations"][0]["calls"]), (3, &json!(3)));
    assert!(
        requests[2].contains("THE-PROJECT") && requests[2].contains("answer 2"),
        "{}",
        requests[2]
    );

    fixture.project.sh(
        "mkdir skills/tidy/evals/mocks; mv .testbay/recordings skills/tidy/evals/mocks/.replay",
    );
    assert_eq!(Run(fixture.project.json("run skills --repetitions 1", 0)).stdout("a"), expected);
    fixture.project.write(EVALS, fixture.project.read(EVALS).replace("THE-PROJECT", "Another"));
    let stale = Run(fixture.project.json("run skills --repetitions 1", 3));
    assert_contains(stale.reason("a"), "has no recording");
}
