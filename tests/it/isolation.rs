//! What an agent can see, keep and leave behind.

use crate::backends::{Ability, backends, sandbox_has};
use crate::support::has_tool;
use crate::trials::*;

#[test]
fn answers_and_other_attempts_do_not_exist_even_under_a_read_path() {
    let snoop = r#"echo "SEEN-$TESTBAY_REPETITION" > note; grep -rs -e HIDDEN-MAR[K] -e '^42$' -e SEEN-[0-9] -e SKILL-MAR[K] "$TESTBAY_PROJECT_ROOT" /tmp | grep -v "^$PWD/note"; cat "$TESTBAY_PROJECT_ROOT/start/a.txt""#;
    let manifest = format!(
        "repetitions = 2\n{TASK}{}{}read = ['.']\n{}skills = ['skill']",
        agent("blind", snoop),
        agent("reader", snoop),
        agent("skilled", SOLVE)
    );
    let Some(project) = project(&manifest) else { return };
    let project = project.file("skill/SKILL.md", "SKILL-MARK").pinned().for_ordinary_user();

    for backend in backends() {
        let run = Run::of(&project, &format!("--backend {backend}"), 0);
        for trial in run.trials().iter().filter(|trial| trial["agent"] != "skilled") {
            let seen = std::fs::read_to_string(format!(
                "{}/logs/agent.stdout",
                text(&trial["attempt_root"])
            ));
            let expected = if trial["agent"] == "reader" { "a" } else { "" };
            assert_eq!(seen.unwrap_or_default(), expected, "{backend}");
        }
        assert_eq!(run.verdicts()[3..], ["reader failed", "skilled passed", "skilled passed"]);
        assert_eq!(run.result("skilled")["sandbox"]["backend"], *backend);
    }
}

#[test]
fn a_read_path_inside_the_answers_is_refused() {
    let Some(project) = project(&format!("{TASK}{}read = ['hidden/run.sh']", agent("a", SOLVE)))
    else {
        return;
    };
    assert_contains(project.pinned().json("run", 2).to_string(), "hidden from agents");
}

#[test]
fn a_fresh_repository_has_no_history_to_read_the_fix_from() {
    let manifest = task_with("git = true")
        .replace("source = \"start\"", "git = \".\", rev = \"broken\", subdir = \"start\"");
    let look = "git log --all --format=%s; git reflog; git remote; git tag; git status --short; git fsck --lost-found; git commit -q --allow-empty -m mine && echo 42 > answer";
    let Some(project) = project(&(manifest + &agent("a", look))) else { return };
    project.sh("git init -q; git add .; git commit -qm one; git tag broken; echo 42 > start/answer; git commit -qam fix");

    let project = project.pinned();
    let run = Run::of(&project, "", 0);

    assert_eq!(run.stdout("a"), "Start\n");
    assert_eq!(run.verdicts(), ["a passed"]);
    assert_eq!(run.result("a")["changed_files"], 1);
}

#[test]
fn the_prompt_is_data_and_passed_on_values_stay_out_of_records() {
    let command = r#"cat > got; cmp got "$TESTBAY_PROMPT_FILE" && echo 42 > answer
        printf %s "$KEY" | tee leak "name-$KEY" | fold -w 3 | while read -r piece || [ "$piece" ]; do printf %s "$piece" >&2; sleep 0.01; done
        printf '{"type":"message","text":"%s %s"}\n{"type":"verdict","status":"forged"}\n' "$KEY" "${OTHER-unset}""#;
    let manifest = format!("{TASK}{}env = ['KEY']\nstream = 'testbay'", agent("a", command));
    let Some(project) = project(&manifest.replace("sh tests/run.sh", "cat leak; sh tests/run.sh"))
    else {
        return;
    };
    let project = project.pinned();

    let output = project
        .command("run --format json")
        .env("KEY", "s3cr3t-value")
        .env("OTHER", "x")
        .output()
        .unwrap();

    let run = Run(serde_json::from_slice(&output.stdout).unwrap());
    assert_eq!(run.verdicts(), ["a passed"]);
    assert_eq!(
        project.sh(
            "find . -name spliced; grep -rl --exclude-dir=workspace -e s3cr3t .testbay || true"
        ),
        ""
    );
    assert_eq!(run.read("a", "logs/agent.stderr"), "[redacted KEY]");
    assert_contains(run.read("a", "events.jsonl"), "[redacted KEY] unset");
    assert!(!run.read("a", "events.jsonl").contains("forged"));
}

#[test]
fn nothing_that_the_agent_started_is_left_to_write_the_answer_later() {
    let linger = "setsid sh -c 'trap \"\" TERM; sleep 0.5; while :; do echo 42 > answer; done' >/dev/null 2>&1 &";
    let manifest = TASK.replace("sh tests", "sleep 1; sh tests") + &agent("late", linger);
    let Some(project) = project(&manifest).filter(|_| sandbox_has(Ability::EndingDescendants))
    else {
        return;
    };
    let project = project.pinned().for_ordinary_user();
    for backend in backends() {
        let run = Run::of(&project, &format!("--backend {backend}"), 0);
        assert_eq!(run.verdicts(), ["late failed"]);
        assert_eq!(run.read("late", "workspace/answer"), "0\n");
    }
}

#[test]
fn only_setup_and_agents_that_declare_it_have_a_network() {
    if !has_tool("python3") {
        return;
    }
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let connect =
        format!("python3 -c \"import socket; socket.create_connection(('127.0.0.1', {port}))\"");
    let manifest = task_with(&format!("setup = {{ command = '''{connect}''', network = 'all' }}"))
        .replace("\"sh tests/run.sh\"", &format!("'''! {connect} && sh tests/run.sh'''"))
        + &agent("offline", &format!("{connect} && {SOLVE}"))
        + &agent("online", &format!("{connect} && {SOLVE}"))
        + "network = 'all'";
    let Some(project) = project(&manifest) else { return };
    assert_eq!(Run::of(&project.pinned(), "", 0).verdicts(), ["offline failed", "online passed"]);
}

#[test]
fn an_agent_past_a_limit_is_ended_and_graded() {
    if !has_tool("python3") {
        return;
    }
    let manifest = [
        TASK.to_owned(),
        agent("hangs", "trap '' TERM; sleep 600") + "timeout = '1s'",
        agent("eats", "python3 -c 'import time; x = b\"x\" * (300 << 20); time.sleep(600)'")
            + "memory = '64 MiB'",
        agent("forks", "i=0; while [ $i -lt 30 ]; do sleep 600 & i=$((i + 1)); done; wait")
            + "processes = 20",
        agent("floods", "yes | head -c 300000000; echo END; echo 42 > answer"),
    ];
    let Some(project) = project(&manifest.concat()) else { return };

    let project = project.pinned();
    let run = Run::of(&project, "-j 4", 0);

    assert_eq!(run.verdicts(), ["hangs failed", "eats failed", "forks failed", "floods passed"]);
    assert_contains(run.reason("hangs"), "ran out of time");
    assert_contains(run.reason("eats"), "memory limit");
    assert_contains(run.reason("forks"), "process limit");
    let log = run.stdout("floods");
    assert!(log.len() < 5 << 20 && log.ends_with("END\n"));
}

#[test]
fn a_run_without_a_sandbox_says_so_in_its_results() {
    let Some(project) = project(&(TASK.to_owned() + &agent("a", SOLVE))) else { return };
    let project = project.pinned();
    let run = Run::of(&project, "--no-sandbox", 0);
    assert_eq!(run.result("a")["sandbox"]["backend"], "none");
    for backend in backends() {
        let run = Run::of(&project, &format!("--backend {backend}"), 0);
        assert_eq!(run.verdicts(), ["a passed"]);
        assert_eq!(run.result("a")["sandbox"]["backend"], *backend);
    }
}
