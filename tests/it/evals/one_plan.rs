//! `--dry-run`, `run`, `pin` and the lint agree, wherever a skill or a task was written.

use serde_json::json;

use super::{EVALS, Fixture, echo_cases, repository, streaming_agent};
use crate::support::stdout;

#[test]
fn an_agents_own_skill_is_pinned_without_a_task_and_installed_without_its_answers() {
    let agent = streaming_agent(
        r#"say "$(cd "$TESTBAY_SKILLS_DIR/tidy" && find . -type f | sort | xargs)""#,
    ) + "skills = ['skills/tidy']";
    let cases = json!([{ "prompt": "List.", "assertions": [{ "type": "regex", "pattern": r"^\./SKILL.md \./notes.md$" }] }]);
    let Some(fixture) = Fixture::new(json!([]), &agent) else { return };
    fixture.project.write("skills/tidy/tests/evals.json", cases.to_string());
    fixture
        .project
        .write("skills/tidy/triggers.json", r#"[{"query": "Tidy.", "should_trigger": true}]"#);
    fixture.project.write("skills/tidy/notes.md", "Notes.");

    fixture.command("pin").success();
    let run = fixture.run("skills/tidy/tests/evals.json --no-ablate", 0);

    assert_eq!(run.result("a")["status"], "passed");
}

#[test]
fn a_dry_run_refuses_the_case_that_a_run_would() {
    let files = json!([{ "path": "a", "content": "" }, { "path": "a/b", "content": "" }]);
    let project =
        repository(json!([{ "prompt": "Go.", "files": files, "assertions": ["It goes"] }]));

    let plan = project.json("run . --dry-run", 1);

    assert_eq!(plan["trials"], 0);
    assert!(
        plan["suites"][0]["problems"][0]["message"].as_str().unwrap().contains("cannot both be")
    );
}

#[test]
fn a_suite_that_is_named_once_for_each_case_is_read_once() {
    let Some(fixture) = Fixture::new(echo_cases(&["x", "y", "z"]), &streaming_agent("say x"))
    else {
        return;
    };
    if !crate::support::has_tool("strace") {
        return;
    }
    fixture.run("skills --no-ablate", 0);

    let opened = fixture
        .project
        .sh("strace -f -e trace=openat $TESTBAY run --resume latest 2>&1 | grep -c 'evals.json'");

    // Once as a suite, and once to leave it out of the skill.
    assert_eq!(opened.trim(), "2");
}

#[test]
fn the_lint_does_not_read_an_assertions_words_as_its_own() {
    let bad_pattern = json!({ "type": "regex", "pattern": "(", "text": "Says `x` does not exist, and is not valid JSON" });
    let project = repository(json!([{ "prompt": "Go.", "assertions": [bad_pattern] }]));

    assert!(!stdout(&project.run("lint --select broken-evals skills").success()).contains(EVALS));
}
