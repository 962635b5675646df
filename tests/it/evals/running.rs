//! Running an `evals.json` in place.

use predicates::str::contains;
use serde_json::json;

use super::{API_JUDGE, EVALS, Fixture, assert_as_named, outcomes, streaming_agent, warnings};
use crate::trials::{agent, assert_contains};

#[test]
fn a_suite_runs_with_and_without_its_skill_and_nothing_of_the_authors_changes() {
    let cases = json!([{ "id": 1, "prompt": "Tidy this.", "files": ["evals/files/in.txt"], "assertions": ["It shows INPUT", "It shows SORTED"] }]);
    let script =
        "cat evals/files/in.txt > out.txt; if has_skill; then say SORTED; else say mess; fi";
    let Some(fixture) = Fixture::new(cases, &(streaming_agent(script) + API_JUDGE)) else { return };
    fixture.project.write("skills/tidy/evals/files/in.txt", "INPUT");
    let listing = "find . -path ./.testbay -prune -o -type f -exec cksum {} + | sort";
    let before = fixture.project.sh(listing);

    let run = fixture.run("skills/tidy", 0);

    assert_eq!(run.verdicts(), ["a-no-skills failed", "a passed"]);
    assert_eq!(outcomes(&run, "a-no-skills"), ["It shows INPUT true", "It shows SORTED false"]);
    assert_eq!(run.result("a-no-skills")["score"], 0.5);
    assert_eq!(run.read("a", "prompt.md"), "Tidy this.\n\nInput files:\n- evals/files/in.txt");
    assert_eq!(fixture.project.sh(listing), before);
    assert_eq!(fixture.run("skills/tidy --no-ablate", 0).verdicts(), ["a passed"]);
}

#[test]
fn no_arm_can_read_the_answer_key_and_the_baseline_cannot_read_the_skill() {
    let cases = json!([{ "prompt": "p", "files": ["SKILL.md", "evals", "references/guide.md", "skills", "copy"], "assertions": [{ "type": "contains", "value": "ANSWER-KEY" }] }]);
    let search = r#"grep -rhs -e 'ANSWER.KEY' -e 'secret.rule' -e 'the.guide' . ~ "$TESTBAY_PROJECT_ROOT/skills"; echo end"#;
    let Some(fixture) = Fixture::new(cases, &(agent("a", search) + "read = ['skills']")) else {
        return;
    };
    fixture.project.write("skills/tidy/references/guide.md", "the guide");
    fixture.project.write(
        "skills/tidy/benchmark/evals.json",
        r#"[{"prompt": "p", "expected_output": "ANSWER-KEY"}]"#,
    );
    fixture
        .project
        .write("skills/tidy/queries.json", r#"[{"query": "ANSWER-KEY", "should_trigger": true}]"#);

    fixture.project.write(
        "skills/tidy/old_cases.json",
        r#"[{"prompt": "p", "expected_output": "ANSWER-KEY"}]"#,
    );
    fixture.project.write("copy/skills/tidy/SKILL.md", super::SKILL);
    fixture.project.symlink("skills/tidy/references/key.json", "../evals/evals.json");

    let run = fixture.run(EVALS, 0);

    assert_eq!(run.verdicts(), ["a-no-skills failed", "a failed"]);
    assert_contains(run.stdout("a"), "secret rule");
    assert_eq!(run.stdout("a-no-skills").trim(), "end");
    assert_contains(warnings(&run), "list its own files as inputs");
}

#[test]
fn a_case_that_cannot_run_never_counts_as_a_pass_and_the_others_run() {
    let check = json!([{ "type": "contains", "value": "ok" }]);
    let cases = json!([{ "prompt": "p", "assertions": check, "files": ["absent"] }, { "prompt": "p", "assertions": check }]);
    let Some(fixture) = Fixture::new(cases, &agent("a", "echo ok")) else { return };

    let run = fixture.run("skills --no-ablate --min-pass-rate 0.5", 1);

    assert_eq!(run.verdicts(), ["a passed"]);
    assert_eq!(run.0["missed_gates"], json!(["1 case could not run"]));
    assert_contains(warnings(&run), "`absent` does not exist");
    fixture
        .command("report --format junit")
        .stdout(contains("<error message=\"its input `absent`"));
    fixture.command("run skills").code(1);
    fixture.command("run skills --task 1").code(2).stderr(contains("cannot run"));
    assert_eq!(fixture.json("validate skills", 1)["skipped"][0]["case"], "1");
}

#[test]
fn typed_assertions_need_no_judge() {
    let assertions = json!([
        { "text": "yes 1", "type": "contains_pattern", "pattern": "t[a-z]+y" },
        { "text": "no 2", "type": "not_contains_pattern", "pattern": "tidy" },
        { "text": "no 3", "type": "contains_phrase", "phrase": "t.dy" },
        { "text": "yes 4", "type": "not_contains", "phrase": "mess" },
        { "description": "yes 5", "type": "file_exists", "path": "out/*.txt" },
        { "description": "no 6", "type": "file-not-exists", "path": "out" },
        { "description": "yes 7", "type": "file_contains", "path": "out/a.txt", "value": "HELLO", "case_sensitive": false },
        { "description": "yes 8", "type": "command", "command": "grep -q bye out/a.txt", "exit_code": 1 },
        { "assertion": "no 9", "check": "regex", "pattern": "^tidy" },
        { "text": "yes 10", "type": "content", "pattern": "(neat|tidy)" },
        { "text": "no 11", "type": "must_not", "pattern": "(neat|tidy)" },
        { "text": "yes 12", "type": "tool_use", "tool": "Bash", "pattern": "^mkdir" },
        { "text": "no 13", "type": "tool_not_used", "tool": "Bash" },
        { "text": "no 14", "type": "not_contains", "pattern": "(net) $5" },
        { "text": "yes 15", "type": "file_exists", "path": "out/[id]" },
        { "text": "yes 16", "type": "dir_exists", "path": "empty" },
        { "text": "yes 17", "type": "any_file_exists", "values": ["out/a.txt", "out/b.txt"] },
    ]);
    let script = r#"mkdir out empty; touch 'out/[id]'; echo hello > out/a.txt; call shell '{"command":"mkdir out"}'; say 'All tidy. (net) $5'"#;
    let Some(fixture) = Fixture::new(
        json!([{ "prompt": "p", "assertions": assertions }]),
        &streaming_agent(script),
    ) else {
        return;
    };
    assert_as_named(&fixture.run("skills --no-ablate", 0), "a", 17);
    assert!(fixture.model.requests().is_empty());
}

#[test]
fn validate_finds_a_case_that_doing_nothing_passes() {
    let case =
        |kind| json!({ "id": kind, "prompt": "p", "assertions": [{ "type": kind, "value": "x" }] });
    let Some(fixture) = Fixture::new(json!([case("contains"), case("not_contains")]), "") else {
        return;
    };
    let tasks = &fixture.json("validate skills/tidy", 1)["tasks"];
    assert_eq!([&tasks[0]["valid"], &tasks[1]["valid"]], [true, false], "{tasks}");
}

#[test]
fn a_manifest_can_make_suites_part_of_its_project() {
    let cases = json!([{ "prompt": "p", "assertions": [{ "type": "contains", "value": "ok" }] }]);
    let Some(fixture) =
        Fixture::new(cases, &(agent("a", "echo ok") + "[[suite]]\npath = 'skills'"))
    else {
        return;
    };
    assert_eq!(fixture.json("run --dry-run", 0)["suites"][0]["path"], EVALS);
    assert_eq!(fixture.run("", 0).verdicts(), ["a-no-skills passed", "a passed"]);

    fixture.project.write("skills/tidy/SKILL.md", "---\nname: neat\n---\nEdited.");
    fixture.command("run --resume latest").failure().stderr(contains("changed since it began"));
}

#[test]
fn a_prompt_that_names_a_file_of_the_repository_without_providing_it_is_warned_about() {
    let case = |id: &str, prompt: &str, files: &[&str]| json!({ "id": id, "prompt": prompt, "files": files, "must_contain": ["a"] });
    let cases = json!([
        case("lacks", "Tidy `docs/a.md`.", &[]),
        case("has", "Tidy docs/a.md", &["docs"]),
        case("new", "Write docs/b.md, as skills/tidy/SKILL.md says", &[])
    ]);
    let Some(fixture) = Fixture::new(cases, &agent("a", "echo a")) else { return };
    fixture.project.write("docs/a.md", "");

    let of_suite = fixture.json("run skills --dry-run", 0)["suites"][0]["warnings"].clone();

    assert_eq!(of_suite.as_array().unwrap().len(), 1);
    assert_contains(warnings(&fixture.run("skills", 0)), "Case lacks of tidy mentions `docs/a.md`");
}

#[test]
fn the_names_that_people_type_or_copy_from_a_report_are_understood() {
    let Some(fixture) = Fixture::new(super::echo_cases(&["x"]), &agent("a", "echo x")) else {
        return;
    };
    fixture.run("skills/tidy/SKILL.md", 0);
    fixture.command("show tidy:x").success().stdout(contains("prompt"));
    fixture
        .command("show cells/tidy-x--a/repetition-0001/attempt-000001")
        .success()
        .stdout(contains("passed"));
    for mistyped in ["skills/tdiy", "tidy"] {
        fixture
            .command(&format!("run {mistyped}"))
            .code(2)
            .stderr(contains("did you mean `skills/tidy`?"));
    }
}
