use serde_json::{Value, json};
use testbay_base::progress::Monitor;

use super::{Pick, Suite, find_suites, show_suites};
use crate::manifest::Project;

/// What a case with the prompt `Work.` and these keys becomes: a line for each check, or why it cannot run.
fn read(keys: Value) -> Result<Vec<String>, String> {
    let mut case = json!({ "prompt": "Work." });
    case.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    read_file(json!([case]))
}

fn suites_of(file: impl ToString) -> (tempfile::TempDir, Vec<Suite>) {
    let folder = tempfile::tempdir().unwrap();
    let skill = folder.path().join("tidy-up");
    std::fs::create_dir_all(skill.join("evals")).unwrap();
    std::fs::write(skill.join("SKILL.md"), "---\nname: tidy-up\n---\n").unwrap();
    std::fs::write(skill.join("evals/evals.json"), file.to_string()).unwrap();
    let suites = find_suites(&Project::empty(folder.path()).unwrap(), &[skill]).unwrap();
    (folder, suites)
}

fn read_file(file: impl ToString) -> Result<Vec<String>, String> {
    let (_folder, suites) = suites_of(file);
    let shown = show_suites(suites, &Monitor::default()).unwrap().remove(0);
    if let Some(problem) = shown.suite.problems.first() {
        return Err(problem.message.to_string());
    }
    let checks = shown.tasks.iter().flat_map(|case| &case.checks);
    Ok(checks.map(|check| format!("{} {}", check.kind, check.test)).collect())
}

#[test]
fn what_is_not_understood_stops_its_case_and_is_named() {
    for (keys, named) in [
        (
            json!({ "assertions": [{ "type": "file_not_missing", "path": "a" }] }),
            "file_not_missing",
        ),
        (json!({ "assertions": [{ "type": "never_omits", "value": "a" }] }), "never_omits"),
        (json!({ "assertions": [{ "text": "Is short", "max_words": 2 }] }), "max_words"),
        (json!({ "assertions": [{ "text": "Is short", "check": { "under": 2 } }] }), "under"),
        (json!({ "must_contain": ["a"], "asertions": ["Is short"] }), "asertions"),
        (json!({ "execution": { "assertions": ["Is short"] } }), "execution"),
        (json!({ "expected_skill": "another" }), "another"),
        (
            json!({ "assertions": [{ "type": "forbidden", "check": { "contains_any": ["a"] } }] }),
            "forbidden",
        ),
        (
            json!({ "assertions": [{ "type": "not_contains", "check": { "regex": "a" } }] }),
            "not_contains",
        ),
        (
            json!({ "assertions": [{ "type": "regex", "kind": "forbidden", "pattern": "a" }] }),
            "forbidden",
        ),
    ] {
        let problem = read(keys.clone()).unwrap_err();
        assert!(problem.contains(&format!("`{named}`")), "{keys}: {problem}");
    }
    let shared = json!({ "shared_assertions": ["Is short"], "evals": [{ "prompt": "p", "must_contain": "a" }] });
    assert!(read_file(shared).unwrap_err().contains("`shared_assertions`"));
}

#[test]
fn a_sentence_reaches_the_judge_as_written_and_once() {
    let labelled = json!({ "type": "failure_handling", "text": "Reports the error" });
    let read = read(json!({ "expectations": ["Sorts it"], "assertions": ["Sorts it", labelled] }));
    assert_eq!(read.unwrap(), [r#"judge "Sorts it""#, r#"judge "Reports the error""#]);
}

#[test]
fn a_prohibition_is_worded_alike_whether_or_not_it_is_negated_already() {
    let read = read(json!({ "anti_expectations": ["Does not paint it", "Paints it"] })).unwrap();
    assert_eq!(read[0].replace("Does not paint it", "Paints it"), read[1]);
    assert!(read[1].contains("prohibition"), "{read:?}");
}

#[test]
fn a_table_of_tests_is_applied_in_place_of_its_label() {
    let check = json!({ "contains_any": ["plum", "apricot"], "files_exist": ["a.txt"] });
    let read =
        read(json!({ "assertions": [{ "text": "Names a fruit", "check": check }] })).unwrap();
    let has = |kind: &str, text: &str| {
        read.iter().any(|line| line.starts_with(kind) && line.contains(text))
    };
    assert!(read.len() == 2 && has("answer", "plum|apricot") && has("file", "a.txt"), "{read:?}");
}

#[test]
fn every_list_of_a_file_is_read() {
    let file = json!({
        "behavior_evals": [{ "id": 1, "prompt": "p", "checks": ["Sorts it"] }],
        "trigger_evals": [{ "id": 1, "query": "q", "expected_skill": "Tidy Up" }],
    });
    assert_eq!(
        read_file(file).unwrap(),
        [r#"judge "Sorts it""#, r#"skill {"name":"tidy-up","used":true}"#]
    );
}

#[test]
fn a_cases_own_word_on_triggering_wins_over_the_default() {
    let file = json!({ "defaults": { "should_trigger": true }, "evals": [{ "prompt": "p", "expected_skill": null }] });
    assert_eq!(read_file(file).unwrap(), [r#"skill {"name":"tidy-up","used":false}"#]);
}

#[test]
fn a_key_that_is_given_twice_is_refused() {
    let file = r#"[{"prompt": "p", "assertions": ["Sorts it"], "assertions": ["Dusts it"]}]"#;
    assert!(read_file(file).unwrap_err().contains("`assertions` is given twice"));
}

#[test]
fn an_ignored_key_keeps_its_meaning_inside_an_assertion() {
    let mut file = json!([{ "prompt": "p", "flags": 1, "mood": 1, "assertions": [{ "flags": "i", "mood": 1 }] }]);
    super::fields::remove_keys(&mut file, &["flags".into(), "mood".into()]);
    assert_eq!(file, json!([{ "prompt": "p", "assertions": [{ "flags": "i" }] }]));
}

#[test]
fn a_case_is_picked_by_its_id_as_written() {
    let cases = ["résumé", "案例1", "测试1"]
        .map(|id| json!({ "id": id, "prompt": "p", "must_contain": "a" }));
    let (_folder, suites) = suites_of(json!(cases));
    for (pick, written) in
        [("résumé", "résumé"), ("r-sum", "résumé"), ("tidy-up:案例1", "案例1"), ("测试1", "测试1")]
    {
        let set =
            super::tasks::open(&suites, &[Pick::Id(pick.to_owned())], &Monitor::default()).unwrap();
        let picked = set.tasks.iter().map(|task| task.config.written_id.as_deref());
        assert_eq!(Vec::from_iter(picked), [Some(written)], "{pick}");
    }
}
