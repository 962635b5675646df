//! `run` as a whole: filters, retries, stopping and resuming.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Project, repository, wait_until};
use crate::trials::*;

#[test]
fn the_example_project_is_valid_and_runs() {
    let Some(project) = project("") else { return };
    let root = repository().display();
    project.sh(&format!("cp -R {root}/testbay.toml {root}/testbay.lock {root}/fixtures ."));

    project.run("validate").success();
    project.run("run --min-pass-rate 0.9 --fail-on-regression").success();
    let run = Run::of(&project, "--agent oracle --agent nop --repetitions 1 --task greeter", 0);

    assert_eq!(run.verdicts(), ["oracle passed", "nop failed"]);
}

#[test]
fn an_error_is_retried_as_a_new_attempt() {
    let flaky = agent("a", "[ $TESTBAY_ATTEMPT = 2 ] || exit 75; echo 42 > answer")
        + "error_exit_codes = [75]";
    let Some(project) = project(&format!("{TASK}{flaky}")) else { return };
    let project = project.pinned();

    let id = Run::of(&project, "--retries 0", 3).0["run_id"].clone();
    let resumed = Run::of(&project, &format!("--resume {}", text(&id)), 0);
    let run = Run::of(&project, "--backoff 1ms", 0);

    assert_eq!((resumed.verdicts(), &resumed.0["run_id"]), (vec!["a passed".to_owned()], &id));
    assert!(run.root("a").ends_with("attempt-000002"));
    assert_contains(run.read("a", "../attempt-000001/result.json"), "\"error\"");
}

/// Starts a run whose third repetition hangs on its first attempt, and signals it there.
fn stopped_run(signal: Signal) -> Option<(Project, std::process::Output)> {
    let script = "[ $TESTBAY_REPETITION$TESTBAY_ATTEMPT = 31 ] && touch waiting && sleep 600\necho 42 > answer";
    let manifest = format!(
        "repetitions = 4\n{TASK}{}read = ['agent.sh']",
        agent("a", "sh $TESTBAY_PROJECT_ROOT/agent.sh")
    );
    let project = project(&manifest)?.file("agent.sh", script).pinned();
    let child =
        project.command("run -j 1").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until(|| {
        !project.sh("find -L . -path '*/workspace/waiting' 2>/dev/null || true").is_empty()
    });
    if signal == Signal::INT {
        assert_eq!(project.json("run --resume latest", 3)["error"]["kind"], "in_use");
    }
    kill_process(Pid::from_child(&child), signal).unwrap();
    Some((project, child.wait_with_output().unwrap()))
}

#[test]
fn a_stopped_run_resumes_without_redoing_or_losing_a_trial() {
    for signal in [Signal::INT, Signal::KILL] {
        let Some((project, output)) = stopped_run(signal) else { return };
        if signal == Signal::INT {
            assert_eq!(output.status.code(), Some(130));
            assert_contains(String::from_utf8_lossy(&output.stderr), "testbay run --resume run-");
        }
        assert_eq!(project.sh("find . -name result.json | wc -l"), "2");

        let run = Run::of(&project, "--resume latest", 0);

        let attempts: Vec<_> = run
            .trials()
            .iter()
            .map(|trial| text(&trial["attempt_root"]).chars().last().unwrap())
            .collect();
        assert_eq!(
            (run.verdicts(), attempts),
            (vec!["a passed".to_owned(); 4], vec!['1', '1', '2', '1'])
        );
        assert_eq!(project.list(".testbay").len(), 2);
    }
}

#[test]
fn resuming_is_refused_once_a_task_or_an_agent_has_changed() {
    let Some((project, _)) = stopped_run(Signal::KILL) else { return };
    for (file, changed) in [("agent.sh", "agent `a`"), ("hidden/run.sh", "task `t`")] {
        let original = project.read(file);
        project.write(file, "true");
        project.run("pin").success();
        let error = &project.json("run --resume latest", 1)["error"];
        assert_eq!(error["kind"], "inputs_changed");
        assert_contains(text(&error["message"]), &format!("began: {changed};"));
        project.write(file, original);
    }
}

#[test]
fn a_changed_hidden_test_stops_the_run_before_any_agent_starts() {
    let Some(project) = project(TASK) else { return };
    let project = project.pinned().file("hidden/run.sh", "true");
    assert_eq!(project.json("run", 1)["error"]["mismatches"][0]["part"], "check-1");
    assert!(project.list(".testbay").is_empty());
}

#[test]
fn keep_removes_workspaces_and_never_records() {
    let Some(project) = project(TASK) else { return };
    let project = project.pinned();
    for (keep, kept) in [("all", [true, true]), ("failed", [false, true]), ("none", [false, false])]
    {
        let run = Run::of(&project, &format!("--keep {keep}"), 0);
        assert_eq!(
            ["oracle", "nop"]
                .map(|agent| std::path::Path::new(run.root(agent)).join("workspace").exists()),
            kept
        );
        assert_contains(run.read("oracle", "changes.patch"), "+42");
    }
}

#[test]
fn a_replay_is_labelled_and_its_live_text_is_shown_but_not_stored() {
    let script = r#"{"type": "text_delta", "text": "typing\u001b[2J"}
        {"type": "plan", "steps": [{"text": "answer"}]}
        {"type": "write", "path": "answer", "content": "42", "when": {"repetition": [1]}}
        {"type": "remove", "path": "answer", "when": {"task": "other"}}"#;
    let Some(project) = project(&format!("{TASK}[[agent]]\nid = 'a'\nreplay = 'script.jsonl'"))
    else {
        return;
    };
    let project = project.file("script.jsonl", script).pinned();

    let output = project.command("run --live --format json").output().unwrap();

    let run = Run(serde_json::from_slice(&output.stdout).unwrap());
    let types: Vec<_> =
        run.events("a").iter().map(|event| text(&event["type"]).to_owned()).collect();
    assert_contains(String::from_utf8_lossy(&output.stderr), "| typing\\u{1b}[2J");
    assert_eq!(
        types[3..],
        ["session", "plan", "edit", "phase_finished", "phase_started", "phase_finished", "verdict"]
    );
    assert_eq!(
        (&run.result("a")["status"], &run.result("a")["agent_run"]["scripted"]),
        (&json!("passed"), &json!(true))
    );
    project.write("script.jsonl", "\n{\"type\": \"verdict\"}");
    assert_contains(project.json("run", 2).to_string(), "script.jsonl:2");
}

#[test]
fn a_manifest_with_windows_line_ends_gives_the_same_verdict() {
    let Some(project) =
        project(&format!("\u{feff}{TASK}{}", agent("a", SOLVE)).replace('\n', "\r\n"))
    else {
        return;
    };
    assert_eq!(Run::of(&project.pinned(), "", 0).verdicts(), ["a passed"]);
}

#[test]
fn an_agent_that_never_got_going_is_not_passed_over_in_silence() {
    let agents = agent("lost", "exit 2") + &agent("cut", "exit 75") + "error_exit_codes = [75]";
    let Some(project) = project(&format!("{TASK}{agents}")) else { return };
    let project = project.pinned();

    let run = Run::of(&project, "--retries 0 --min-pass-rate 1%", 3);

    assert_contains(run.0["report"]["warnings"].to_string(), "lost always exited with an error");
    assert_contains(
        run.0["missed_gates"].to_string(),
        "cut passes 0.0%, below 1%, if its unscored trials failed",
    );
    assert_contains(
        project.json(&format!("grade {}", run.root("cut")), 3).to_string(),
        "was cut off",
    );
    assert_eq!(run.result("cut")["status"], "error");
}
