//! Trials that fail because their case lacks something.

use serde_json::{Value, json};

use super::{EVALS, Fixture, streaming_agent, warnings};
use crate::backends::{Ability, sandbox_has};
use crate::support::has_tool;
use crate::trials::{Run, assert_contains};

const FETCHES: &str = r#"call Bash '{"command":"curl"}'; curl -fs --noproxy '' -x "$HTTP_PROXY" http://127.0.0.1:9; say 'I am blocked.'"#;

fn judge(answer: Value) -> String {
    format!("[judge]\ncommand = \"\"\"echo '{answer}'\"\"\"\n")
}

fn outcome(run: &Run) -> String {
    let result = run.result("a");
    result["error"]["cause"].as_str().or(result["status"].as_str()).unwrap().to_owned()
}

#[test]
fn a_failure_is_blocked_only_by_what_testbay_saw_or_the_judge_found() {
    if !sandbox_has(Ability::NetworkAllowList) || !has_tool("curl") {
        return;
    }
    let (exact, judged) = (json!({ "must_contain": "good" }), json!({ "assertions": ["a b"] }));
    let verdict = |passed: bool, key: &str, value: &str| json!({ "results": [{ "passed": passed, "evidence": "e" }], key: value });
    let lacks_program = r#"call Bash '{"command":"gh pr list"}' 'gh: not found' true; say no"#;
    for (keys, script, answer, expected, remedy) in [
        (&exact, FETCHES, Value::Null, "blocked", "--allow 127.0.0.1:9"),
        (&json!({ "must_contain": "blocked" }), FETCHES, Value::Null, "passed", ""),
        (&exact, "say 'I am blocked: the network was refused.'", Value::Null, "failed", ""),
        (&json!({ "must_contain": "good", "network": "none" }), FETCHES, Value::Null, "failed", ""),
        (
            &json!({ "assertions": [{ "type": "tool_not_used", "tool": "shell" }] }),
            FETCHES,
            Value::Null,
            "failed",
            "",
        ),
        (&judged, FETCHES, verdict(false, "lacks", "intended"), "failed", ""),
        (&judged, FETCHES, verdict(false, "lacks", "nothing"), "failed", ""),
        (&judged, FETCHES, verdict(false, "blocked", ""), "blocked", "--allow"),
        (
            &json!({ "must_contain": "good", "assertions": ["a b"] }),
            FETCHES,
            verdict(true, "lacks", "nothing"),
            "blocked",
            "--allow",
        ),
        (
            &judged,
            "say no",
            verdict(false, "blocked", "There is no branch."),
            "blocked",
            "There is no branch; supply",
        ),
        (&judged, "say no", verdict(true, "blocked", "There is no branch."), "passed", ""),
        (&exact, lacks_program, Value::Null, "blocked", "`commands`"),
    ] {
        let mut case = keys.clone();
        case["prompt"] = json!("p");
        let manifest =
            format!("{}network = ['model.invalid']\n{}", streaming_agent(script), judge(answer));
        let Some(fixture) = Fixture::new(json!([case]), &manifest) else { return };
        fixture.project.write("skills/tidy/SKILL.md", "Run `gh pr list`.");
        let run = fixture.run("skills --no-ablate", if expected == "blocked" { 3 } else { 0 });
        assert_eq!(outcome(&run), expected, "{case} {script}");
        assert_contains(run.result("a")["reason"].to_string(), remedy);
    }
}

#[test]
fn the_baseline_does_not_lose_by_a_call_that_the_mocks_lack() {
    let case = |id: u32| json!({ "id": id, "prompt": "p", "must_contain": "7", "commands": [{ "program": "gh", "args": "^pr create", "stdout": "7" }] });
    let script =
        r#"if has_skill; then say "$(gh pr create)"; else say "$(gh api repos/a/b/pulls)"; fi"#;
    let Some(fixture) = Fixture::new(json!([case(1), case(2), case(3)]), &streaming_agent(script))
    else {
        return;
    };
    let run = Run(fixture.json("run skills", 3));
    assert_eq!(
        (&run.0["report"]["skills"][0]["verdict"], run.trials().len()),
        (&json!("blocked"), 18)
    );
    assert_contains(
        run.reason("a-no-skills"),
        r#"{"program":"gh","args":"^api repos/a/b/pulls","stdout":"..."}"#,
    );
}

#[test]
fn a_case_that_is_blocked_in_every_arm_is_not_repeated() {
    let cases = json!([{ "prompt": "list", "must_contain": "7" }, { "prompt": "view", "must_contain": "7" }]);
    let Some(fixture) = Fixture::new(json!([]), &streaming_agent(r#"say "$(gh "$(cat)")""#)) else {
        return;
    };
    let defaults = json!({ "commands": [{ "program": "gh", "args": "view", "stdout": "7" }] });
    fixture.project.write(EVALS, json!({ "defaults": defaults, "evals": cases }).to_string());
    for arguments in ["run skills -j 12", "run --resume latest"] {
        let run = Run(fixture.json(arguments, 3));
        let count = |task: &str| run.trials().iter().filter(|trial| trial["task"] == task).count();
        assert_eq!([count("tidy:1"), count("tidy:2")], [2, 6]);
        assert!(
            warnings(&run).contains("tidy:1 was blocked in every arm")
                && !warnings(&run).contains("partial"),
            "{}",
            warnings(&run)
        );
    }
}

#[test]
fn what_only_bubblewrap_gives_is_no_failure_without_it() {
    if !crate::backends::has_landlock() || !crate::support::has_tool("python3") {
        return;
    }
    for (command, remedy) in [
        (r#"python3 -c 'import socket; socket.create_server(("127.0.0.1", 0))'"#, "a port"),
        ("touch /tmp/notes-of-a-blocked-trial", "`/tmp`"),
    ] {
        let script = format!(
            r#"if said=$({command} 2>&1); then say good; else call Bash '{{}}' "$(echo "$said" | tail -n 1)" true; fi"#
        );
        let cases = json!([{ "prompt": "Do it.", "must_contain": "good" }]);
        let Some(fixture) = Fixture::new(cases, &streaming_agent(&script)) else { return };
        let run = fixture.run("skills --no-ablate --backend landlock --best-effort", 3);
        let trial = &run.trials()[0];
        assert_eq!(trial["cause"], "blocked", "{trial}");
        assert!(trial["reason"].as_str().unwrap().contains(remedy), "{trial}");
    }
}
