//! Finding and reading suites, which `--dry-run` shows with no agent and no sandbox.

use predicates::str::contains;
use serde_json::{Value, json};

use super::{EVALS, SKILL, repository};
use crate::support::Project;
use crate::trials::{assert_contains, text};

/// The one suite that this file makes.
#[track_caller]
fn read(content: impl AsRef<[u8]>, status: i32) -> Value {
    let project =
        repository(json!([])).file(EVALS, content).file("skills/tidy/evals/files/in.txt", "in");
    project.json("run skills/tidy --dry-run", status)["suites"][0].clone()
}

#[test]
fn each_dialect_is_counted_and_can_run() {
    let dialects = [
        (
            json!({ "evals": [{ "id": 1, "prompt": "p", "expectations": ["a b", "c d"], "files": ["evals/files/in.txt"] }] }),
            2,
        ),
        (
            json!([{ "id": "x", "question": "p", "ground_truth": null, "expected_behavior": "a b", "expected_skill": null }]),
            1,
        ),
        (
            json!({ "cases": [{ "task": "p", "assertions": [{ "id": 1, "text": "a b" }], "must_not": ["c d"] }] }),
            2,
        ),
        (
            json!({ "prompt": "p", "expected_output": "a b", "files": ["files/in.txt", { "path": "b", "content": "b" }] }),
            0,
        ),
        (
            json!([{ "prompt": "p", "assertions": [{ "name": "n", "check": "a b" }, { "name": "n", "description": "c d" }] }]),
            2,
        ),
        (json!([{ "prompt": "p", "evaluation_criteria": { "first": "a b", "second": "c d" } }]), 2),
        (
            json!([{ "prompt": "p", "should_trigger": false, "files": ["skills/tidy/evals/files"] }]),
            0,
        ),
    ];
    for (file, assertions) in dialects {
        let suite = read(file.to_string(), 0);
        let expected = json!({ "path": EVALS, "format": "evals-json", "cases": 1, "assertions": assertions, "problems": [], "warnings": [], "needs": [] });
        assert_eq!(suite, expected, "{file}");
    }
}

#[test]
fn a_file_is_read_however_an_editor_saved_it() {
    let clean = "[{\"prompt\": \"caf\u{e9}\",\n\"assertions\": [\"a b\"]}]\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in
        [format!("\u{feff}{clean}").into_bytes(), clean.replace('\n', "\r\n").into_bytes(), utf16]
    {
        assert_eq!(read(saved, 0), read(clean, 0));
    }
    assert_contains(read(b"[\n\"caf\xe9\"]", 1).to_string(), "line 2 is not valid Unicode");
    assert_contains(read("[{\"prompt\": \"p\"},\n]", 1).to_string(), "trailing comma at line 2");
}

#[test]
fn a_case_that_cannot_run_is_named_with_its_cause() {
    let faults = [
        (json!({ "files": ["absent.txt"] }), "`absent.txt` does not exist"),
        (json!({ "files": ["../../../home"] }), "outside the repository"),
        (json!({ "files": ["/etc/passwd"] }), "outside the repository"),
        (json!({ "files": ["../../.git/HEAD"] }), "outside the repository"),
        (json!({ "files": ["evals/evals.json"] }), "holds the answers"),
        (json!({ "expected_files": ["a.pdf"] }), "ignoring a key could change the verdict"),
        (
            json!({ "assertions": [{ "type": "contains", "value": "a", "expected": false }] }),
            "both `value` and `expected`",
        ),
        (
            json!({ "assertions": [{ "type": "command", "command": "cat evals/files/in.txt" }] }),
            "add it to `files`",
        ),
        (json!({ "prompt": " " }), "no `prompt`"),
        (json!({ "teardown": "make" }), "ignoring a key could change the verdict"),
        (
            json!({ "assertions": [{ "type": "word_count", "value": 3 }] }),
            "type `word_count` is not known",
        ),
        (json!({ "assertions": [{ "type": "regex", "pattern": "(" }] }), "not a valid pattern"),
        (json!({ "assertions": { "pass": "a b", "fail": "c d" } }), "does not know `pass`, `fail`"),
    ];
    for (keys, cause) in faults {
        let mut case = json!({ "id": 7, "prompt": "p", "assertions": ["a b"] });
        case.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        let suite = read(json!([{ "prompt": "p", "assertions": ["a b"] }, case]).to_string(), 1);
        assert_eq!(
            (&suite["cases"], suite["problems"].as_array().unwrap().len()),
            (&json!(2), 1),
            "{suite}"
        );
        assert_eq!(suite["problems"][0]["case"], "7");
        assert_contains(text(&suite["problems"][0]["message"]), cause);
    }
}

#[test]
fn a_link_cannot_lead_an_input_out_of_the_repository() {
    let project = repository(json!([{ "prompt": "p", "assertions": ["a b"], "files": ["key"] }]))
        .file("../home/key", "secret");
    project.symlink("skills/tidy/key", project.path("../home/key"));
    assert_contains(project.json("run . --dry-run", 1).to_string(), "outside the repository");
    project.sh(&format!("mv {EVALS} ../home; ln -s ~/evals.json {EVALS}"));
    assert_contains(project.json("run . --dry-run", 1).to_string(), "leads out of the repository");
}

#[test]
fn suites_are_found_by_shape_and_trials_are_counted() {
    let case = json!({ "prompt": "p", "assertions": ["a b"] });
    let project = repository(json!([case, case]))
        .file("skills/tidy/evals/anything.json", r#"[{"query": "q", "should_trigger": true}]"#)
        .file(
            "skills/tidy/evals/results.json",
            r#"[{"query": "q", "should_trigger": true, "trigger_rate": 1}]"#,
        )
        .file("skills/other/SKILL.md", SKILL.replace("neat", "other"))
        .file(
            "testing/other/sets/trigger-cases.json",
            r#"{"should_trigger": ["q"], "should_not_trigger": ["r"]}"#,
        )
        .file("node_modules/x/evals/evals.json", "[]")
        .file("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#)
        .file("kit/evals/one/prompt.md", "---\nruns: 2\n---\np")
        .file("kit/evals/one/graders/g.md", "---\ntype: regex\n---\nx");
    project.symlink(".claude/skills/tidy", "../../skills/tidy");

    let plan = project.json("run . --dry-run", 0);

    let suites = plan["suites"].as_array().unwrap().iter();
    assert_eq!(
        suites
            .map(|suite| format!(
                "{} {} {}",
                text(&suite["path"]),
                text(&suite["format"]),
                suite["cases"]
            ))
            .collect::<Vec<_>>(),
        [
            "kit/evals/one plugin-eval 1",
            "skills/tidy/evals/anything.json trigger-set 1",
            "skills/tidy/evals/evals.json evals-json 2",
            "testing/other/sets/trigger-cases.json trigger-set 2",
        ]
    );
    // Two arms for a case, one for a query, and three repetitions unless the case asks otherwise.
    assert_eq!(plan["trials"], 2 * 2 + 2 * 2 * 3 + 3 * 3);
    assert_eq!(project.json("run . --dry-run --no-ablate --repetitions 1", 0)["trials"], 6);
    assert_eq!(
        project.json("run skills/tidy --dry-run --task tidy:2 --model x --model y", 0)["trials"],
        12
    );
    assert_eq!(project.json("list skills", 0)["tasks"][1]["ref"], "tidy:1");
    assert_eq!(project.json("run .claude/skills --dry-run", 0)["trials"], 15);
    assert!(!project.path(".testbay").exists());
}

#[test]
fn yaml_that_expands_without_end_is_refused() {
    let levels =
        (1..30).map(|level| format!("k{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    let yaml = format!("k0: &a0 [x]\n{}", levels.collect::<String>());
    let project = repository(json!([])).file("skills/tidy/evals/bomb/case.yaml", yaml);
    assert_contains(project.json("run . --dry-run", 1).to_string(), "not valid YAML");
}

#[test]
fn finding_nothing_is_an_error_and_init_writes_a_start() {
    let project = Project::empty().file("skills/tidy/SKILL.md", SKILL);
    project.run("run skills/tidy").code(2).stderr(contains("testbay init --skill skills/tidy"));
    project.run("run").code(2).stderr(contains("name its folder"));

    project.run("init --skill skills/tidy").success();

    assert_eq!(project.json("run skills/tidy --dry-run", 0)["trials"], 12);
    assert_contains(project.read(EVALS), "Keeps a folder tidy.");
    project.run("init --skill skills/tidy").failure().stderr(contains("overwrites nothing"));
    project.run("init").success().stderr(contains("--skill"));
    assert_eq!(project.list(""), ["skills", "testbay-example"]);
}

#[test]
fn without_a_key_the_run_stops_before_any_trial_and_doctor_agrees() {
    if !crate::backends::has_sandbox() {
        return;
    }
    let project = repository(json!([{ "prompt": "p", "assertions": ["a b"] }]));
    project
        .run("run skills")
        .code(2)
        .stderr(contains("no agent is ready"))
        .stderr(contains("ANTHROPIC_API_KEY"));
    project.run("run skills --agent codex --best-effort").code(2).stderr(contains("has no key"));
    assert!(project.list(".testbay").iter().all(|name| !name.starts_with("run-")));
    let doctor = project.json("doctor --quick", 0);
    assert_eq!((&doctor["agent"], &doctor["agents"][0]["has_key"]), (&Value::Null, &json!(false)));
}
