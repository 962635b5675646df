//! Each skill's own verdict, the gate on it, and comparing only like with like.

use predicates::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};

use super::{EVALS, Fixture, echo_cases, reciting_agent, streaming_agent};
use crate::support::stdout;
use crate::trials::{agent, assert_contains, text};

const COMMIT: &str = "git add -A; git commit -qm work";
const GATE: &str = "run skills --skills-from main --no-ablate --fail-on-regression";
const WORDS: [&str; 3] = ["ALPHA", "BETA", "GAMMA"];

/// A repository on `main` whose skills have these names and texts, and a case for each of [`WORDS`].
fn committed(skills: &[(&str, &str)], manifest: &str) -> Option<Fixture> {
    let fixture = Fixture::new(json!([]), manifest)?;
    fixture.project.sh("rm -r .git skills");
    for (name, text) in skills {
        fixture.project.write(&format!("skills/{name}/SKILL.md"), text);
        fixture
            .project
            .write(&format!("skills/{name}/evals/evals.json"), echo_cases(&WORDS).to_string());
    }
    fixture.project.sh(&format!("git init -q -b main; {COMMIT}"));
    Some(fixture)
}

fn rows(rows: &Value) -> Vec<String> {
    let row = |row: &Value| {
        format!(
            "{} {} {}/{}",
            text(&row["skill"]),
            text(&row["verdict"]),
            row["passed"]["trials"],
            row["passed"]["of"]
        )
    };
    rows.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn one_skills_gain_does_not_hide_anothers_fall_in_any_format() {
    let all = "ALPHA BETA GAMMA";
    let Some(fixture) =
        committed(&[("mended", "x"), ("steady", all), ("was-good", all)], &reciting_agent())
    else {
        return;
    };
    fixture.project.write("skills/mended/SKILL.md", all);
    fixture.project.write("skills/was-good/SKILL.md", "x");

    let run = fixture.json(GATE, 1);

    let report = &run["report"];
    assert_eq!(
        rows(&report["skills"]),
        ["was-good worse 0/9", "steady inconclusive 9/9", "mended better 9/9"]
    );
    assert_eq!(report["comparisons"][0]["difference"], 0.0);
    assert_contains(text(&run["missed_gates"][0]), "was-good is worse with a than with a-at-main");
    assert_eq!(
        (text(&report["commit"]), &report["has_uncommitted_edits"]),
        (&*fixture.project.sh("git rev-parse HEAD"), &json!(true))
    );
    for format in ["human", "markdown", "html", "junit"] {
        let page = stdout(&fixture.command(&format!("report --format {format}")).success())
            .replace('\\', "");
        assert!(page.find("was-good").unwrap() < page.find("mended").unwrap(), "{page}");
    }
    fixture.command("report --format csv").stdout(contains(",was-good,worse\r\n"));
    let screen = stdout(&fixture.command("report"));
    assert!(screen.lines().count() <= 24 && screen.contains("--skill was-good"), "{screen}");
    fixture.command("report --detail").stdout(contains("steady:alpha"));
    fixture.command("report --skill was-good").stdout(
        contains("was-good:alpha").and(contains("testbay show")).and(contains("steady").not()),
    );
    fixture.command("report --skill was-god").code(2).stderr(contains("`was-good`"));
    fixture.command("report -o report.pdf").code(2).stderr(contains("not a format"));
}

#[test]
fn the_gate_repeats_only_what_looks_worse_and_report_says_that_there_were_too_few() {
    let Some(fixture) = committed(&[("tidy", "ALPHA BETA GAMMA")], &reciting_agent()) else {
        return;
    };
    assert_eq!(fixture.json(GATE, 0)["trials"].as_array().unwrap().len(), 18);
    fixture.project.write("skills/tidy/SKILL.md", "ALPHA GAMMA");
    fixture.command("run skills --skills-from main --no-ablate --repetitions 1").success();
    fixture
        .command("report --fail-on-regression")
        .code(1)
        .stderr(contains("too few repetitions of tidy:beta"));

    let run = fixture.json("run --resume latest --fail-on-regression", 1);

    assert_contains(text(&run["missed_gates"][0]), "tidy:beta collapsed with a, from 100% to 0%");
    let trials_of = |task: &str| {
        run["trials"].as_array().unwrap().iter().filter(|trial| trial["task"] == task).count()
    };
    assert!(trials_of("tidy:alpha") < trials_of("tidy:beta"), "{}", run["report"]["cells"]);
    assert_eq!(fixture.json("report --fail-on-regression", 1)["partial"], false);
}

#[test]
fn unscored_trials_block_a_skill_and_its_gates() {
    let script = r#"grep -q flaky "$TESTBAY_SKILLS_DIR"/*/*.md && [ $TESTBAY_REPETITION != 1 ] && exit 75; echo ALPHA BETA GAMMA"#;
    let Some(fixture) =
        committed(&[("tidy", "x")], &(agent("a", script) + "error_exit_codes = [75]"))
    else {
        return;
    };
    fixture.project.write("skills/tidy/SKILL.md", "flaky");

    let report = &fixture.json(&format!("{GATE} --retries 0"), 3)["report"];

    assert_eq!(
        (rows(&report["skills"]), &report["skills"][0]["unscored"]),
        (vec!["tidy blocked 3/3".to_owned()], &json!(6))
    );
    assert_contains(text(&report["skills"][0]["unscored_because"]), "run --resume");
    fixture.command("report --fail-on-regression").code(1).stderr(contains("tidy is blocked"));
    fixture
        .command("report --min-pass-rate 50%")
        .code(1)
        .stderr(contains("if its unscored trials failed"));
}

#[test]
fn a_sibling_that_takes_the_queries_is_named_and_fails_the_gate() {
    let script = r#"page=$(grep -l always "$TESTBAY_SKILLS_DIR"/*/SKILL.md || echo "$TESTBAY_SKILLS_DIR/tidy/SKILL.md")
        call read "{\"path\":\"$page\"}"; say done"#;
    let Some(fixture) = committed(&[("tidy", "x"), ("other", "x")], &streaming_agent(script))
    else {
        return;
    };
    let queries = WORDS.map(|word| json!({ "query": word, "should_trigger": true }));
    fixture.project.write("skills/tidy/evals/triggers.json", json!(queries).to_string());
    fixture
        .project
        .sh(&format!("rm -r skills/other/evals; {COMMIT}; echo always > skills/other/SKILL.md"));

    let run = fixture.json(&format!("{GATE} --changed-since main"), 1);

    assert_eq!(rows(&run["report"]["triggering"]), ["tidy worse 0/9"]);
    assert_contains(text(&run["missed_gates"][0]), "the triggering of tidy is worse");
    fixture.command("report --detail").stdout(contains("missed 3/3, for other"));
}

#[test]
fn a_change_is_seen_behind_links_in_submodules_and_in_the_agents_files() {
    let manifest = reciting_agent() + "read = ['rules.md']";
    let Some(fixture) =
        committed(&[("linked", "x"), ("plain", "x"), ("vendored", "ALPHA BETA GAMMA")], &manifest)
    else {
        return;
    };
    fixture.project.sh(&format!(
        "mkdir shared; echo x | tee rules.md > shared/real.md; ln -s real.md shared/style.md; ln -s ../../shared/style.md skills/linked
        mv skills/vendored ../upstream; (cd ../upstream; git init -q -b main; {COMMIT}); {COMMIT}
        git -c protocol.file.allow=always submodule -q add \"$PWD/../upstream\" skills/vendored; {COMMIT}; git switch -qc edit"
    ));
    for (edit, expected) in [
        ("echo y > shared/other.md", vec![]),
        ("echo y > shared/real.md", vec!["linked"]),
        ("rm shared/real.md", vec!["linked"]),
        ("echo y > rules.md", vec!["linked", "plain", "vendored"]),
        (&format!("cd skills/vendored; echo y > SKILL.md; {COMMIT}"), vec!["vendored"]),
    ] {
        fixture.project.sh(&format!("git checkout -q .; {edit}"));
        let plan = fixture.json("run skills --changed-since main --dry-run", 0);
        let skills = plan["suites"]
            .as_array()
            .unwrap()
            .iter()
            .map(|suite| text(&suite["path"]).split('/').nth(1).unwrap());
        assert_eq!(Vec::from_iter(skills), expected, "{edit}");
    }
    let run = fixture.json(&format!("{GATE} --changed-since main"), 1);
    assert_eq!(rows(&run["report"]["skills"]), ["vendored worse 0/9"]);
}

#[test]
fn grades_by_other_assertions_are_made_again_or_not_compared() {
    let cases = |kind: &str, value: &str| {
        json!(WORDS.map(|word| json!({ "id": word, "prompt": word, "assertions": [{ "type": kind, "value": value }] })))
    };
    let Some(fixture) =
        Fixture::new(cases("contains", "Colour"), &agent("a", "echo colour > made; echo colour"))
    else {
        return;
    };
    let first = fixture.json("run skills", 0);
    fixture.project.sh("echo more >> skills/tidy/SKILL.md");
    assert_eq!(fixture.json("run skills --reuse", 0)["report"]["reused"], 9);

    fixture.project.write(EVALS, cases("contains", "colour").to_string());
    let row = &fixture.json("grade latest", 0)["report"]["skills"][0];
    assert_eq!([&row["passed"], &row["baseline_passed"]], [&json!({ "trials": 9, "of": 9 }); 2]);

    // A command needs the whole workspace, which the reused trials no longer have anywhere.
    std::fs::remove_dir_all(text(&first["run_dir"])).unwrap();
    fixture.project.write(EVALS, cases("command", "test ! -e made").to_string());
    let report = &fixture.json("grade latest", 3)["report"];
    assert_eq!(rows(&report["skills"]), ["tidy blocked 0/9"]);
}

#[test]
fn the_judge_does_not_follow_the_model_and_another_judges_run_is_not_compared() {
    let manifest = "[[preset]]\nid = 'acme'\ncommand = ['sh', '$TESTBAY_PROJECT_ROOT/acme.sh']\nread = ['acme.sh']";
    let cases =
        json!(WORDS.map(|word| json!({ "id": word, "prompt": word, "assertions": ["Is clear"] })));
    let Some(fixture) = Fixture::new(cases, manifest) else { return };
    fixture.project.write(
        "acme.sh",
        r#"grep -q '<assertions>' || { echo 'The same reply.'; exit; }
        case "$*" in *lenient*) passed=true ;; *) passed=false ;; esac
        echo "{\"results\": [{\"evidence\": \"So.\", \"passed\": $passed}]}""#,
    );
    fixture.project.write("skills/other/SKILL.md", "x");
    fixture.project.write("skills/other/evals/evals.json", echo_cases(&["DELTA"]).to_string());
    let run =
        |arguments: &str| fixture.json(&format!("run --agent acme --no-ablate {arguments}"), 0);
    let first = run("skills/tidy --model lenient");
    assert_eq!(rows(&first["report"]["skills"]), ["tidy inconclusive 0/9"]);
    run("skills/other");

    let second = &run("skills/tidy --judge-model lenient --against previous")["report"];

    assert_eq!(
        (rows(&second["skills"]), &second["skills"][0]["baseline_run"]),
        (vec!["tidy blocked 0/0".to_owned()], &first["run_id"])
    );
    fixture.command("run --resume latest").success().stdout(contains("Judged by acme, lenient"));
    fixture
        .command(&format!("grade {} --judge-model lenient", text(&first["run_id"])))
        .success()
        .stdout(contains("Judged by acme, lenient"));
    assert_eq!(
        rows(&fixture.json("report --against previous --fail-on-regression", 0)["skills"]),
        ["tidy inconclusive 9/9"]
    );
}

#[test]
fn a_skill_that_cannot_be_compared_or_has_lost_its_page_does_not_pass_the_gate() {
    let all = "ALPHA BETA GAMMA";
    let Some(fixture) = committed(&[("one", all), ("two", "x")], &reciting_agent()) else { return };
    fixture.command("run skills/one --no-ablate").success();
    let run = fixture.json("run skills --no-ablate --against previous --fail-on-regression", 1);
    assert_contains(text(&run["missed_gates"][0]), "two is blocked");

    fixture.project.sh("git mv skills/two/SKILL.md skills/two/README.md");
    fixture
        .command(&format!("{GATE} --changed-since main"))
        .code(2)
        .stderr(contains("has no SKILL.md"));
}
