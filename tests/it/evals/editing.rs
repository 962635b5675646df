//! `draft`, `validate --review` and `improve`, with scripts as the agents.

use serde_json::{Value, json};

use super::{EVALS, Fixture, SKILL, streaming_agent};
use crate::support::stdout;
use crate::trials::{agent, assert_contains, text};

const PAGE: &str = "skills/tidy/SKILL.md";
/// A mock agent that passes a case if its skill has a rule for all cases, or the number of that one.
const WORKER: &str = r#"grep -q -e 'Always sort' -e "^$(grep -o '[0-9]*')$" .agents/skills/tidy/SKILL.md && echo sorted"#;

fn cases(count: usize) -> Value {
    (0..count).map(|id| json!({ "id": id, "prompt": format!("Please put shelf {} in order", 100 + id), "must_contain": "sorted" })).collect()
}

fn fixture(count: usize, editor: &str) -> Option<Fixture> {
    Fixture::new(cases(count), &(agent("editor", editor) + &agent("a", WORKER)))
}

fn improve(fixture: &Fixture, options: &str) -> Value {
    fixture.json(&format!("improve skills/tidy --editor editor --rounds 2 {options}"), 0)
}

#[test]
fn a_true_gain_is_confirmed_and_applied_only_when_asked() {
    let Some(fixture) = fixture(6, "cat; ls -R; echo 'Always sort.' >> SKILL.md") else { return };
    assert_eq!(improve(&fixture, "--dry-run")["trials"], 78);

    let improved = improve(&fixture, "");
    assert_eq!(
        (text(&improved["outcome"]), &improved["trials"], &improved["confirmation"]["difference"]),
        ("confirmed", &json!(72), &json!(1.0))
    );
    assert_eq!(fixture.project.read(PAGE), SKILL);
    fixture
        .project
        .sh(&format!("git init -q; git apply --check '{}'", text(&improved["patch_file"])));
    let seen = fixture.project.sh("cat .testbay/run-*/cells/improve-*/*/*/logs/agent.stdout");
    let held_out = fixture.json("report", 0)["cells"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cell| text(&cell["task"]).replace("tidy:", "shelf 10"))
        .collect::<Vec<_>>();
    assert!(
        seen.matches("shelf 10").count() == 3
            && held_out.iter().all(|case| !seen.contains(case))
            && !seen.contains("evals.json"),
        "{seen}"
    );
    assert_contains(stdout(&fixture.command("report --format html").success()), "+Always sort.");

    assert_eq!(improve(&fixture, "--apply")["run_id"], improved["run_id"]);
    assert_eq!(fixture.project.read(PAGE), format!("{SKILL}Always sort.\n"));
}

#[test]
fn learning_the_training_answers_proves_nothing_and_each_try_makes_the_test_stricter() {
    let Some(fixture) = fixture(6, "grep -o 'shelf 1..' | cut -c7- >> SKILL.md") else { return };
    let [first, second] = [(); 2].map(|()| improve(&fixture, "--apply"));
    assert_eq!(
        (text(&first["outcome"]), &first["candidates"][0]["training_score"], &first["patch"]),
        ("no_proven_gain", &json!(1.0), &Value::Null)
    );
    assert!(
        second["confirmation"]["interval"][1].as_f64()
            > first["confirmation"]["interval"][1].as_f64(),
        "{first} {second}"
    );
    assert_eq!(fixture.project.read(PAGE), SKILL);
}

#[test]
fn an_edit_that_copies_a_case_or_fails_the_lint_is_not_tried() {
    for (editor, reason) in [
        ("grep -m1 Prompt: >> SKILL.md", "it copies"),
        ("printf '```sh\\nmkdir /tmp/shared\\n```\\n' >> SKILL.md", "it fails the lint"),
        ("mkdir evals; echo [] > evals/evals.json", "it changes nothing"),
        ("echo 'Always sort.' >> SKILL.md; false", "the editor"),
    ] {
        let Some(fixture) = fixture(6, editor) else { return };
        let improved = improve(&fixture, "");
        assert_contains(text(&improved["candidates"][1]["dropped"]), reason);
        assert_eq!((&improved["trials"], &improved["confirmation"]), (&json!(6), &Value::Null));
    }
    let Some(fixture) = fixture(5, "false") else { return };
    assert_contains(
        fixture.json("improve skills/tidy --editor editor", 2)["error"].to_string(),
        "testbay draft",
    );
    assert!(!fixture.project.path(".testbay").exists());
}

#[test]
fn triggering_can_be_improved_and_must_not_get_worse() {
    let worker = r#"echo '{"type":"usage","cost_usd":0.1}'; word=$(cut -d' ' -f1)
        grep -q "^description:.*$word" .agents/skills/tidy/SKILL.md && call Skill '{"skill":"tidy"}'; say "$(grep -o sorted .agents/skills/tidy/SKILL.md)""#;
    let editor = agent(
        "editor",
        "sed -i.old 's/^description:.*/description: For a shelf./' SKILL.md; rm *.old; echo sorted >> SKILL.md",
    ) + "stream = 'testbay'\n";
    for (word, only, outcome) in
        [("shelf", "--only description", "confirmed"), ("drawer", "", "no_proven_gain")]
    {
        let Some(fixture) = Fixture::new(cases(6), &(editor.clone() + &streaming_agent(worker)))
        else {
            return;
        };
        fixture.project.write(PAGE, "---\nname: tidy\ndescription: For a drawer.\n---\nBody.\n");
        let queries: Value = (0..6)
            .map(|id| json!({ "query": format!("{word} {id}"), "should_trigger": true }))
            .collect();
        fixture.project.write("skills/tidy/evals/triggers.json", queries.to_string());

        // One budget covers every step, and a search that it stopped goes on.
        assert_eq!(
            fixture.json(&format!("improve skills/tidy --editor editor --budget 1 {only}"), 1)["error"]
                ["kind"],
            "budget"
        );
        let improved = improve(&fixture, &format!("--apply {only}"));

        assert_eq!(
            (text(&improved["outcome"]), text(&improved["confirmation"]["verdict"])),
            (outcome, "better"),
            "{improved}"
        );
        assert_eq!(
            fixture.project.read(PAGE),
            format!("---\nname: tidy\ndescription: For a {word}.\n---\nBody.\n")
        );
    }
}

#[test]
fn a_draft_goes_back_with_its_errors_and_only_adds() {
    let editor = r#"if grep -q 'Errors in what you wrote'; then mkdir -p evals/files; echo data > evals/files/in.txt; exit; fi
        echo '{"evals": [{"id": 0, "prompt": "New", "files": ["evals/files/in.txt"], "must_contain": "never"},
            {"id": 1, "prompt": "Please put shelf 100 in order", "git": true, "must_contain": "s"}]}' > evals/evals.json
        echo '[{"query": "Sort it", "should_trigger": true}]' > evals/triggers.json; echo spoiled > SKILL.md"#;
    let Some(fixture) = fixture(2, editor) else { return };

    let drafted = fixture.json("draft skills/tidy --editor editor", 0);

    assert_eq!(drafted["added"], json!(["tidy:2", "tidy:triggers-1"]));
    let evals = |fixture: &Fixture| {
        fixture.project.read(EVALS).parse::<Value>().unwrap()["evals"].as_array().unwrap().clone()
    };
    assert_eq!(
        (&evals(&fixture)[..2], fixture.project.read(PAGE)),
        (&cases(2).as_array().unwrap()[..], SKILL.to_owned())
    );
    fixture.project.sh(&format!(
        "git init -q; git apply '{}'; $TESTBAY validate skills/tidy",
        text(&drafted["patch_file"])
    ));
    assert_eq!(
        (&evals(&fixture)[0]["git"], text(&evals(&fixture)[0]["must_contain"])),
        (&json!(true), "sorted")
    );
}

#[test]
fn a_draft_that_stays_wrong_writes_nothing() {
    let Some(fixture) = fixture(
        0,
        r#"mkdir -p evals; echo '{"evals": [{"prompt": "Say 42", "must_contain": "42"}]}' > evals/evals.json"#,
    ) else {
        return;
    };
    fixture.project.sh("rm -r skills/tidy/evals");
    assert_contains(
        fixture.json("draft skills/tidy --editor editor", 3)["error"].to_string(),
        "take that out of the prompt",
    );
    assert!(!fixture.project.path("skills/tidy/evals").exists());
}

#[test]
fn a_review_finds_faults_by_rule_and_by_reading() {
    let cases = json!([{ "prompt": "Say sorted", "must_contain": "sorted" }, { "prompt": "say  SORTED!", "must_contain": "never" }]);
    let critic = agent(
        "editor",
        r#"grep -q never && echo 'Here: {"findings": [{"kind": "untested", "case": null, "message": "m"}]}'"#,
    );
    let Some(fixture) = Fixture::new(cases, &(critic + &agent("a", "cat"))) else { return };
    fixture.run("skills --agent a", 0);
    let review = fixture.json("validate skills/tidy --review --editor editor", 0)["review"].clone();
    let kinds = Vec::from_iter(review.as_array().unwrap().iter().map(|found| text(&found["kind"])));
    assert_eq!(kinds, ["leaked_answer", "duplicate", "passes_in_both", "untested"]);
}

#[test]
fn an_edit_never_writes_through_a_link_or_over_a_file_that_it_did_not_see() {
    for setup in [
        "echo mine > notes.md; echo notes.md > .gitignore",
        "echo mine > other.md; ln -s other.md notes.md",
    ] {
        let Some(fixture) = fixture(6, "echo 'Always sort.' | tee -a SKILL.md > notes.md") else {
            return;
        };
        fixture.project.sh(&format!("git init -q; cd skills/tidy; {setup}"));
        assert_contains(
            text(&improve(&fixture, "--apply")["candidates"][0]["dropped"]),
            "notes.md is reached",
        );
        assert_eq!(fixture.project.read("skills/tidy/notes.md"), "mine\n");
    }
}

#[test]
fn a_draft_cannot_take_over_an_existing_input_and_its_patch_applies_below_a_checkouts_top() {
    let editor = r#"grep -q 'belongs to existing cases' || echo other > evals/files/in.txt
        echo '{"evals": [{"prompt": "Please put shelf 100 in order", "git": true}]}' > evals/evals.json"#;
    let Some(fixture) = fixture(1, editor) else { return };
    fixture.project.write("skills/tidy/evals/files/in.txt", "mine");
    fixture.project.sh("rm -r .git; git init -q ..");
    let drafted = fixture.json("draft skills/tidy --editor editor", 0);
    fixture.project.sh(&format!("git apply '{}'", text(&drafted["patch_file"])));
    assert_contains(fixture.project.read(EVALS), "\"git\": true");
    assert_eq!(fixture.project.read("skills/tidy/evals/files/in.txt"), "mine");
}
