//! Editing a skill, and learning whether that helped.

use predicates::str::contains;
use serde_json::{Value, json};

use super::{Fixture, SKILL, echo_cases, reciting_agent};
use crate::trials::{Run, TASK, agent, assert_contains, project};

const COMMIT: &str = "git add -A; git commit -qm work";

fn committed(words: &[&str], skill: &str) -> Option<Fixture> {
    let fixture = Fixture::new(echo_cases(words), &reciting_agent())?;
    fixture.project.write("skills/tidy/SKILL.md", skill);
    fixture.project.sh(&format!("rm -r .git; git init -q -b main; {COMMIT}"));
    Some(fixture)
}

fn comparison<'a>(run: &'a Run, baseline: &str) -> &'a Value {
    run.0["report"]["comparisons"]
        .as_array()
        .unwrap()
        .iter()
        .find(|comparison| comparison["baseline"] == baseline)
        .unwrap()
}

#[test]
fn an_edit_is_compared_with_the_skill_at_a_revision() {
    let Some(fixture) = committed(&["ALPHA", "BETA"], "nothing") else { return };
    fixture.project.write("skills/tidy/EVAL.md", "ALPHA BETA");
    fixture.project.sh(&format!("{COMMIT}; rm skills/tidy/EVAL.md"));
    fixture.project.write("skills/tidy/SKILL.md", "ALPHA BETA");

    let run = Run(fixture.json("run skills --skills-from main --no-ablate", 0));

    let against_main = comparison(&run, "a-at-main");
    assert_eq!(
        [&against_main["these_tasks"]["pass_rate"]["verdict"], &against_main["verdict"]],
        ["better", "inconclusive"]
    );
    assert_eq!(
        against_main["usage"]["tokens"],
        json!({ "baseline": 10.0, "difference": 0.0, "interval": [0.0, 0.0] })
    );
    fixture
        .command("report")
        .stdout(contains("On these 2 tasks, a passes more often than a-at-main: +100 points"));
    fixture.command("run --resume latest").success();
    fixture.command("grade latest").success();
    fixture
        .command("run skills --skills-from nowhere")
        .code(2)
        .stderr(contains("no commit `nowhere`"));
}

#[test]
fn a_pull_request_that_breaks_one_case_fails_and_names_it() {
    let Some(fixture) = committed(&["ALPHA", "BETA", "GAMMA"], "ALPHA BETA") else { return };
    fixture.project.write("skills/other/SKILL.md", SKILL);
    fixture.project.write("skills/other/evals/evals.json", echo_cases(&["DELTA"]).to_string());
    fixture.project.sh(&format!("{COMMIT}; git checkout -qb edit"));
    let gate = "run . --changed-since main --skills-from main --no-ablate --repetitions 5 --fail-on-regression";
    assert_eq!(fixture.json(gate, 0)["trials"], json!([]));
    // The gain on one case hides the loss on another.
    fixture.project.write("skills/tidy/SKILL.md", "ALPHA GAMMA");
    fixture.project.sh(COMMIT);

    let run = Run(fixture.json(gate, 1));

    assert_eq!(run.trials().iter().filter(|trial| trial["task"] != "tidy:beta").count(), 2 * 2 * 5);
    assert_contains(
        run.0["missed_gates"].to_string(),
        "tidy:beta collapsed with a, from 100% to 0%.",
    );
}

#[test]
fn each_skill_can_be_left_out_by_itself() {
    let Some(fixture) = Fixture::new(json!([]), &(reciting_agent() + "plugins = ['kit']")) else {
        return;
    };
    let project = &fixture.project;
    project.write("kit/.claude-plugin/plugin.json", "{}");
    project.write("kit/skills/useful/SKILL.md", "ALPHA");
    project.write("kit/skills/idle/SKILL.md", "nothing");
    project.write("testbay.toml", project.read("testbay.toml") + "\n[[task]]\nid = 't'\nprompt_text = 'p'\ncheck = [{ answer = { contains = 'ALPHA' } }]");

    let run = fixture.run("--ablate=each --unlocked", 0);

    assert_eq!(run.verdicts(), ["a-without-idle passed", "a-without-useful failed", "a passed"]);
    assert_eq!(fixture.json("run --ablate=each --unlocked --dry-run", 0)["trials"], 3);
}

#[test]
fn noise_and_tags_choose_arms_and_tasks() {
    let Some(fixture) = committed(&["ALPHA", "BETA"], "ALPHA") else { return };
    assert_eq!(
        fixture.run("skills --noise --tag alpha", 0).verdicts(),
        ["a-again passed", "a passed"]
    );
    assert_eq!(fixture.json("run skills --tag beta --dry-run", 0)["trials"], 6);
    fixture.command("run skills --tag none").code(2).stderr(contains("no task has the tags none"));
}

#[test]
fn unlocked_takes_files_as_they_are_and_leaves_the_lock_alone() {
    let Some(project) = project(
        &(TASK.to_owned()
            + &agent("a", "cp \"$TESTBAY_SKILLS_DIR/tidy/SKILL.md\" answer")
            + "skills = ['tidy']"),
    ) else {
        return;
    };
    let project = project
        .file("tidy/SKILL.md", "0")
        .pinned()
        .file("tidy/SKILL.md", "42")
        .file("start/new", "");
    let lock = project.read("testbay.lock");
    project.run("run").code(1);

    assert_eq!(Run::of(&project, "--unlocked", 0).verdicts(), ["a passed"]);

    project.run("run --resume latest --repetitions 2").success();
    project.run("grade latest").success();
    assert_eq!(project.read("testbay.lock"), lock);
}

#[test]
fn previous_is_the_run_before_and_a_fall_on_these_tasks_misses_the_gate() {
    let Some(fixture) = committed(&["ALPHA", "BETA", "GAMMA"], "ALPHA BETA GAMMA") else { return };
    let gate = "run skills --no-ablate --against previous --fail-on-regression";
    fixture.command(gate).code(2).stderr(contains("no earlier run"));
    fixture.command("run skills --no-ablate").success();
    fixture.command(gate).success();
    fixture.project.write("skills/tidy/SKILL.md", "ALPHA");

    assert_contains(
        fixture.json(gate, 1)["missed_gates"].to_string(),
        "It fell on tidy:beta, tidy:gamma.",
    );

    fixture.command("report --against previous --fail-on-regression").code(1);
}
