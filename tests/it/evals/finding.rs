//! Which suites beneath a path run, and what is said of the rest.

use serde_json::{Value, json};

use super::{EVALS, SKILL, echo_cases, repository};
use crate::support::Project;
use crate::trials::{assert_contains, text};

fn paths(list: &Value) -> Vec<String> {
    let path = |item: &Value| {
        format!("{} {}", text(&item["path"]), item["reason"].as_str().unwrap_or_default())
    };
    list.as_array().unwrap().iter().map(|item| path(item).trim().to_owned()).collect()
}

#[test]
fn a_suite_is_known_by_its_shape_and_runs_once() {
    let (cases, queries) =
        (echo_cases(&["a"]).to_string(), r#"[{"query": "q", "should_trigger": true}]"#);
    let project = Project::empty()
        .file("skills/tidy/SKILL.md", SKILL)
        .file(EVALS, &cases)
        .file("skills/tidy/evals/quality.json", echo_cases(&["b"]).to_string())
        .file("skills/tidy/assets/starter/evals.json", &cases)
        .file("skills/tidy-workspace/skill-snapshot/SKILL.md", "old")
        .file("skills/tidy-workspace/skill-snapshot/evals/evals.json", &cases)
        .file("skills/paint/SKILL.md", "paint")
        .file("evals/sets/paint.json", queries)
        .file("evals/dust/eval.yaml", "tasks: []")
        .file("skills/bare/SKILL.md", "bare")
        .file("skills/linked/SKILL.md", "linked")
        .file("shared/evals.json", echo_cases(&["c"]).to_string())
        .file(".gitignore", "scratch/\n");
    project.symlink("skills/linked/evals", "../../shared");
    project.sh("git init -q && mkdir .agents scratch && cp -R skills/tidy .agents && cp -R skills/tidy scratch && rm -r scratch/tidy/assets scratch/tidy/evals/quality.json");

    let dry_run = project.json("run . --dry-run", 0);

    let expected = [
        "evals/sets/paint.json",
        "skills/linked/evals/evals.json",
        EVALS,
        "skills/tidy/evals/quality.json",
    ];
    assert_eq!(paths(&dry_run["suites"]), expected);
    let mut left_out = paths(&dry_run["passed_over"]["left_out"]);
    left_out.sort();
    let expected = [
        ".agents/tidy/assets/starter/evals.json sample",
        ".agents/tidy/evals/evals.json copy",
        ".agents/tidy/evals/quality.json copy",
        "scratch/tidy/evals/evals.json ignored",
        "skills/tidy-workspace/skill-snapshot/evals/evals.json snapshot",
        "skills/tidy/assets/starter/evals.json sample",
    ];
    assert_eq!(left_out, expected);
    assert_eq!(dry_run["passed_over"]["unread"], json!(["evals/dust/eval.yaml"]));
    assert_eq!(dry_run["passed_over"]["skills_without_evals"], json!(["skills/bare"]));
    assert_eq!(project.json("run scratch/tidy --dry-run", 0)["trials"], 6);
}

#[test]
fn two_skills_of_one_name_both_run_and_have_a_row_each() {
    let Some(fixture) = super::Fixture::new(echo_cases(&["colour"]), &super::reciting_agent())
    else {
        return;
    };
    for folder in ["plugins/tidy", "Skills/tidy"] {
        fixture.project.write(&format!("{folder}/SKILL.md"), folder);
        fixture
            .project
            .write(&format!("{folder}/evals/evals.json"), echo_cases(&["colour"]).to_string());
    }

    let run = fixture.run(".", 0);

    let row = |row: &Value| format!("{} {}", text(&row["skill"]), row["passed"]["trials"]);
    let mut rows: Vec<_> = run.0["report"]["skills"].as_array().unwrap().iter().map(row).collect();
    rows.sort();
    assert_eq!(rows, ["Skills/tidy 0", "plugins/tidy 0", "skills/tidy 1"]);
}

#[test]
fn the_user_can_vouch_for_an_unknown_key() {
    let cases = json!([{ "prompt": "p", "must_contain": "colour", "ticket": 7 }]);
    let project = repository(cases.clone());
    assert_contains(project.json("run . --dry-run", 1).to_string(), "--ignore-key ticket");
    project.file("testbay.toml", "ignore_keys = ['ticket']").json("run . --dry-run", 0);

    let Some(fixture) = super::Fixture::new(cases, &super::reciting_agent()) else { return };
    fixture.run(". --ignore-key ticket", 0);
    assert_eq!(
        fixture.json("run --resume latest --repetitions 2", 0)["report"]["skills"][0]["passed"]["trials"],
        2
    );
    fixture.json("grade latest", 0);
}

#[test]
fn show_prints_what_each_case_became() {
    let cases = json!([
        { "id": 1, "prompt": "Sort it.", "files": ["evals/in.txt"], "assertions": ["Sorts it", { "type": "not_contains", "value": "sorry" }] },
        { "id": 2, "prompt": "Dust it.", "limit": 3 },
    ]);
    let shown = crate::support::stdout(
        &repository(cases).file("skills/tidy/evals/in.txt", "").run("show skills/tidy").success(),
    );
    for part in [
        "tidy:1\n  user       Sort it.",
        "files      evals/in.txt",
        "judge: Sorts it",
        "sorry",
        "case 2: testbay does not know `limit`",
    ] {
        assert_contains(&shown, part);
    }
}

#[test]
fn a_skills_own_evals_run_even_if_git_ignores_them() {
    let project = repository(echo_cases(&["a"])).file(".gitignore", "evals/\n");
    project.sh("git init -q");
    for path in [".", "skills/tidy"] {
        assert_eq!(project.json(&format!("run {path} --dry-run"), 0)["trials"], 6);
    }
}

#[test]
fn a_dry_run_of_many_skills_says_what_it_could_find_for_one() {
    let cases = echo_cases(&["a", "b", "c", "d"]);
    let project = repository(cases.clone())
        .file("skills/paint/SKILL.md", "paint")
        .file("skills/paint/evals/evals.json", cases.to_string());
    let [all, one] =
        ["skills", "skills/tidy"].map(|path| project.json(&format!("run {path} --dry-run"), 0));
    assert_eq!(all["detectable_for_one_skill"], one["detectable_difference"]);
    assert!(all["detectable_difference"].as_f64() < one["detectable_difference"].as_f64());
    assert_eq!(one["detectable_for_one_skill"], Value::Null);
}
