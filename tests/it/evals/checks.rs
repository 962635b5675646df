//! A manifest's checks on the reply, the tool calls, the files and the skills.

use predicates::str::contains;
use serde_json::json;

use super::{Fixture, assert_as_named, streaming_agent};
use crate::trials::{agent, assert_contains};

/// A project of one task with these keys and checks. A check's name says whether it should pass.
fn task(keys: &str, checks: &[(bool, &str)], agent: &str) -> Option<Fixture> {
    let mut manifest = format!("[[task]]\nid = 't'\nprompt_text = 'First'\n{keys}\n");
    for (index, (passes, check)) in checks.iter().enumerate() {
        manifest += &format!(
            "[[task.check]]\nname = '{} {index}'\n{check}\n",
            if *passes { "yes" } else { "no" }
        );
    }
    let fixture = Fixture::new(json!([]), &(manifest + agent))?;
    fixture.project.run("pin");
    Some(fixture)
}

#[track_caller]
fn check(keys: &str, checks: &[(bool, &str)], agent: &str) {
    if let Some(fixture) = task(keys, checks, agent) {
        assert_as_named(&fixture.run("", 0), "a", checks.len());
    }
}

#[test]
fn an_answer_check_sees_only_the_final_reply() {
    let checks = [
        (true, "answer = { matches = '(?i)breaking' }"),
        (false, "answer = { contains = 'draft' }"),
        (true, "answer = { absent = 'draft' }"),
        (false, "answer = { contains = 'BREAKING', absent = true }"),
        (false, "answer = { contains = 'BREAKING', absent = 'change' }"),
        (true, "answer = { matches = '(?<=One )[A-Z]+', count = 1 }"),
        (
            true,
            r#"command = 'grep -q BREAKING "$TESTBAY_ANSWER_FILE" && grep -q draft "$TESTBAY_EVENTS_FILE"'"#,
        ),
    ];
    check("", &checks, &streaming_agent("say draft; say 'One BREAKING change'"));
    check("", &checks[..1], &agent("a", "echo breaking"));
    check("", &[(false, checks[0].1)], &agent("a", "echo breaking >&2"));
}

#[test]
fn a_common_tool_name_matches_each_vendors_own() {
    let checks = [
        (false, "tool = { name = 'shell', input = '^git push', max = 0 }"),
        (false, "tool = { name = 'Bash', input = 'git push', max = 0 }"),
        (true, "tool = { name = 'shell', input = 'git pull', max = 0 }"),
        (true, "tool = { name = 'read', before = 'write' }"),
        (false, "tool = { name = 'write', before = 'read' }"),
        (false, "tool = { name = 'write', min = 2 }"),
        (false, "tool = { name = 'web' }"),
    ];
    for calls in [
        r#"call Read '{"file_path":"a"}'; call Write '{}'; call Bash '{"command":"git push"}' refused true"#,
        r#"call read_file '{"file_path":"a"}'; call write_file '{}'; call run_shell_command '{"command":"git push"}'"#,
        r#"call command_execution '{"command":"cat a"}'; call file_change '{"changes":[{"kind":"add"}]}'
        call command_execution '{"command":"bash -lc '"'git push'"'"}'"#,
    ] {
        check("", &checks, &streaming_agent(calls));
    }
}

#[test]
fn a_tool_check_is_refused_for_an_agent_that_reports_no_calls() {
    let Some(fixture) =
        task("", &[(true, "tool = { name = 'shell', max = 0 }")], &agent("a", "true"))
    else {
        return;
    };
    fixture.command("run").code(2).stderr(contains("give it a `stream`"));
}

#[test]
fn a_file_check_takes_a_glob_and_follows_no_link() {
    let checks = [
        (true, "file = { path = '**/*.md', matches = '^# ' }"),
        (false, "file = { path = '*.md' }"),
        (true, "file = { path = '*.log', absent = true }"),
        (false, "file = { path = 'docs/*', absent = 'TODO' }"),
        (false, "file = { path = 'missing', absent = 'TODO' }"),
        (false, "file = { path = 'link', contains = 'root' }"),
    ];
    check(
        "",
        &checks,
        &agent("a", "mkdir docs; printf 'TODO\\n# Notes\\n' > docs/a.md; ln -s /etc/passwd link"),
    );
}

#[test]
fn a_task_has_its_own_skills_and_follow_ups() {
    let keys = "skills = ['skills/tidy']\nfollow_ups = ['Second', 'Third']";
    let checks = [
        (true, "answer = { contains = 'First Second Third 3' }"),
        (true, "skill = { name = 'neat' }"),
    ];
    let script = r#"echo "$(cat)" >> ~/said; has_skill && call Skill '{"skill":"tidy"}'; say "$(echo $(cat ~/said)) $TESTBAY_TURN""#;
    let Some(fixture) = task(keys, &checks, &streaming_agent(script)) else { return };

    let run = fixture.run("--ablate", 0);

    assert_as_named(&run, "a", 2);
    assert_eq!(run.result("a-no-skills")["agent_run"]["skills"], json!([]));
    assert_eq!(run.events("a").iter().filter(|event| event["type"] == "follow_up").count(), 2);
}

#[test]
fn a_pattern_that_would_never_finish_is_an_error_and_no_verdict() {
    let checks = [(true, r"answer = { matches = '^(a|a|aa)+\1b(?=c)', absent = true }")];
    let Some(fixture) = task("", &checks, &agent("a", &format!("echo {}bd", "a".repeat(60))))
    else {
        return;
    };
    assert_contains(fixture.run("--retries 0", 3).reason("a"), "gave up on its pattern");
}

#[test]
fn a_check_that_could_never_fail_is_refused() {
    for (keys, said) in [
        ("answer = {}", "give it `matches`"),
        ("answer = { contains = '' }", "found in everything"),
        ("tool = { name = 'shell', min = 0 }", "could never fail"),
        ("file = { path = '../a' }", "not a path inside the workspace"),
        ("judge = []", "testbay.toml"),
        ("command = 'true'\nanswer = { contains = 'a' }", "testbay.toml"),
    ] {
        let Some(fixture) = task("", &[(true, keys)], "") else { return };
        fixture.command("list").code(2).stderr(contains(said));
    }
}
