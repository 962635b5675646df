//! Knowing what a run will cost, and paying less for it.

use predicates::str::contains;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Fixture, echo_cases, reciting_agent};
use crate::support::Project;
use crate::trials::{Run, agent, project, task_with};

fn fixture(skill: &str) -> Option<Fixture> {
    let fixture =
        Fixture::new(echo_cases(&["ALPHA", "BETA", "GAMMA", "DELTA"]), &reciting_agent())?;
    fixture.project.write("skills/tidy/SKILL.md", skill);
    Some(fixture)
}

fn count(run: &Run, agent: &str, is_counted: impl Fn(&Value) -> bool) -> usize {
    run.trials().iter().filter(|trial| trial["agent"] == agent && is_counted(trial)).count()
}

fn reused(run: &Run) -> [usize; 2] {
    ["a-no-skills", "a"].map(|agent| count(run, agent, |trial| trial["reused"] == true))
}

fn cents(amount: &Value) -> i64 {
    (amount.as_f64().unwrap() * 100.0).round() as i64
}

#[test]
fn a_dry_run_goes_by_earlier_runs_and_an_unsettled_run_can_be_extended() {
    let Some(fixture) = fixture("ALPHA BETA") else { return };
    let plan = fixture.json("run skills --dry-run --repetitions 10", 0);
    assert_eq!(
        [&plan["trials"], &plan["estimated_cost_usd"], &plan["detectable_difference"]],
        [&json!(80), &Value::Null, &json!(0.32)]
    );
    fixture
        .command("run skills --dry-run --task alpha")
        .stdout(contains("too few to find any difference"));

    let first = fixture.run("skills", 0);

    assert_eq!(
        cents(&fixture.json("run skills --dry-run --repetitions 10", 0)["estimated_cost_usd"]),
        800
    );
    let more =
        first.0["report"]["comparisons"][0]["these_tasks"]["more_repetitions"].as_u64().unwrap();
    let advice =
        format!("run --resume {} --repetitions {}", first.0["run_id"].as_str().unwrap(), 1 + more);
    fixture.command("report").stdout(contains(&advice));
    let extended = Run(fixture.json(&advice, 0));
    let report = &extended.0["report"];
    assert_eq!(
        (&report["comparisons"][0]["these_tasks"]["pass_rate"]["verdict"], extended.root("a")),
        (&json!("better"), first.root("a"))
    );
    assert_eq!(cents(&report["total_cost_usd"]), 80 * (1 + more as i64));
    fixture
        .command("run --resume latest --repetitions 1")
        .code(2)
        .stderr(contains("give the new total"));
}

#[test]
fn after_a_skill_is_edited_the_baseline_is_free() {
    let Some(fixture) = fixture("ALPHA") else { return };
    fixture.run("skills", 0);
    fixture.project.write("skills/tidy/SKILL.md", "ALPHA BETA");

    let edited = fixture.run("skills --reuse", 0);

    assert_eq!((reused(&edited), cents(&edited.0["report"]["total_cost_usd"])), ([4, 0], 40));
    fixture
        .command(&format!("show {}", edited.root("a-no-skills")))
        .success()
        .stdout(contains("(reused)"));
    // The copies in the second run are the same trials again, and must not fill a second repetition.
    assert_eq!(reused(&Run(fixture.json("run skills --reuse --repetitions 2", 0))), [4, 4]);
    assert_eq!(reused(&fixture.run("skills --reuse --reuse-max-age 1ms", 0)), [0, 0]);
}

#[test]
fn a_trial_serves_any_arm_with_the_same_skill_but_never_two() {
    let Some(fixture) = fixture("ALPHA") else { return };
    fixture.project.sh("rm -r .git; git init -qb main; git add .; git commit -qm start");
    fixture.run("skills", 0);
    let reused_of = |run: &Run, arms: [&str; 2]| {
        arms.map(|arm| count(run, arm, |trial| trial["reused"] == true))
    };

    let same = fixture.run("skills --reuse --skills-from main", 0);
    assert_eq!(reused_of(&same, ["a", "a-at-main"]).iter().sum::<usize>(), 4);

    fixture.command("clean --all").success();
    fixture.run("skills", 0);
    fixture.project.write("skills/tidy/SKILL.md", "ALPHA BETA");
    let edited = fixture.run("skills --reuse --skills-from main", 0);

    assert_eq!(reused_of(&edited, ["a", "a-at-main"]), [0, 4]);
    assert_eq!(edited.result("a-at-main")["agent"], "a-at-main");
    assert_eq!(
        ["a", "a-at-main"].map(|arm| count(&edited, arm, |trial| trial["status"] == "passed")),
        [2, 1]
    );
}

#[test]
fn installing_the_same_version_again_keeps_trials_and_a_new_version_does_not() {
    let Some(project) = reusable_project() else { return };
    let install = |version: u32| {
        project.sh(&format!(
            "cd ..; rm -rf bin/tool node_modules; mkdir -p node_modules/tool/bin; cd node_modules/tool
            echo true > bin/tool; chmod +x bin/tool; echo '{{\"version\": \"{version}\"}}' > package.json
            ln -s $PWD/bin/tool ../../bin"
        ));
        is_reused(&project, "", "")
    };
    assert_eq!([install(1), install(1), install(2)], [false, true, false]);

    // pip writes the same launcher for every version.
    let launcher = "rm ../bin/tool; echo '#!/bin/sh' > ../bin/tool; chmod +x ../bin/tool";
    assert_eq!(
        [launcher, "true", launcher].map(|change| (
            project.sh(change),
            is_reused(&project, "", "")
        )
            .1),
        [false, true, false]
    );
    project
        .run("run --unlocked --reuse --shard 1/2")
        .code(2)
        .stderr(contains("same earlier trial"));
}

#[test]
fn progress_shows_the_cost_so_far_without_reused_trials() {
    let Some(fixture) = fixture("ALPHA") else { return };
    fixture
        .command("run skills --repetitions 1")
        .stderr(contains("[1/8, $0.10 so far"))
        .stderr(contains("[8/8, $0.80 so far]"));
    fixture.command("run skills --repetitions 2 --reuse").stderr(contains("[16/16, $0.80 so far]"));
    fixture
        .command("run skills --budget 0.05 -q")
        .stderr(contains("has cost $0.20, and more trials would exceed its budget of $0.05"));
}

const JUDGED: &str = r#"
[[task.check]]
judge = ["x"]
[judge]
command = 'sh "$TESTBAY_PROJECT_ROOT/judge.sh"'
read = ["judge.sh"]
"#;

/// Each changes one input, as a shell command and more flags or variables for the next run.
const CHANGES: [(&str, &str, &str); 15] = [
    ("echo more >> prompt.md", "", ""),
    ("echo 1 > start/answer", "", ""),
    ("chmod +x start/answer", "", ""),
    ("echo true >> hidden/run.sh", "", ""),
    ("echo more >> tidy/SKILL.md", "", ""),
    ("echo true >> agent.sh", "", ""),
    ("echo true >> judge.sh", "", ""),
    ("echo true >> ../bin/tool", "", ""),
    ("echo more >> ../home/outside", "", ""),
    ("sed -i.old 's/\"x\"/\"y\"/' testbay.toml", "", ""),
    ("sed -i.old 's/^.judge.$/& \\\nvotes = 3/' testbay.toml", "", ""),
    ("echo \"timeout = '9m'\" >> testbay.toml", "", ""),
    ("true", "MODEL=other", ""),
    ("true", "MIRROR=other", ""),
    ("true", "", "--no-sandbox"),
];

fn is_reused(project: &Project, variables: &str, flags: &str) -> bool {
    let output = project.sh(&format!("PATH=$(dirname $HOME)/bin:$PATH MODEL=m {variables} $TESTBAY run --unlocked --reuse --format json {flags}"));
    let trial = &output.parse::<Value>().unwrap()["trials"][0];
    // Work that is graded again has its workspace, which a copy of the whole trial lacks.
    trial["reused"] == true
        && !std::path::Path::new(trial["attempt_root"].as_str().unwrap()).join("workspace").exists()
}

fn reusable_project() -> Option<Project> {
    let keys =
        "skills = ['tidy']\nread = ['agent.sh', '~/outside']\nenv = ['MODEL', 'MY_API_KEY']\n";
    let task = task_with("setup = { command = 'true', env = ['MIRROR'] }");
    let project = project(&format!(
        "{task}{JUDGED}{}{keys}",
        agent("a", "tool; sh \"$TESTBAY_PROJECT_ROOT/agent.sh\"")
    ))?
    .file("agent.sh", "true\n")
    .file("judge.sh", "echo '{\"results\": [{\"passed\": true, \"evidence\": \"\"}]}'\n")
    .file("tidy/SKILL.md", "")
    .file("../bin/tool", "true\n")
    .file("../home/outside", "");
    project.chmod("../bin/tool", 0o755);
    assert!(!is_reused(&project, "", ""));
    Some(project)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::default() })]

    #[test]
    fn a_change_to_any_input_prevents_reuse_in_whatever_order(changes in Just(CHANGES.to_vec()).prop_shuffle()) {
        let Some(project) = reusable_project() else { return Ok(()) };
        for (edit, variables, flags) in changes {
            project.sh(edit);
            prop_assert!(!is_reused(&project, variables, flags), "{} {} {}", edit, variables, flags);
        }
        is_reused(&project, "", "");
        project.write("README.md", "No input.");
        prop_assert!(is_reused(&project, "MY_API_KEY=rotated", "--keep none"));
    }
}

#[test]
fn a_presets_model_and_base_url_are_inputs() {
    let Some(mut fixture) =
        super::vendors::fixture("claude", json!([{ "prompt": "p", "should_trigger": false }]))
    else {
        return;
    };
    let is_reused = |fixture: &Fixture, model| {
        fixture.run(&format!("skills --reuse --model {model}"), 0).trials()[0]["reused"] == true
    };
    assert_eq!(["x", "x", "y"].map(|model| is_reused(&fixture, model)), [false, true, false]);
    fixture.model = crate::mock_model::start();
    assert!(!is_reused(&fixture, "x"));
}

#[test]
fn until_decided_stops_early_only_when_the_answer_is_known() {
    let Some(fixture) = fixture("ALPHA BETA GAMMA DELTA") else { return };

    let run = Run(fixture.json("run skills --until-decided --repetitions 10 --min-pass-rate 1", 0));

    let report = &run.0["report"];
    assert_eq!(
        (run.trials().len(), &run.0["stopped"], &report["partial"]),
        (16, &json!("decided"), &json!(false))
    );
    assert_eq!(report["comparisons"][0]["these_tasks"]["pass_rate"]["verdict"], "better");
    assert_eq!(Run(fixture.json("run --resume latest", 0)).trials().len(), 16);
    fixture.project.write("skills/tidy/SKILL.md", "nothing");
    assert_eq!(Run(fixture.json("run skills --until-decided", 0)).trials().len(), 24);
    fixture
        .command("run skills --until-decided --no-ablate")
        .code(2)
        .stderr(contains("nothing to compare"));
}

#[test]
fn a_budget_stops_with_the_arms_balanced_and_the_run_can_be_resumed() {
    let Some(fixture) = fixture("ALPHA") else { return };

    let stopped = Run(fixture.json("run skills --budget 0.75 -j 4", 1));

    assert_eq!(["a-no-skills", "a"].map(|agent| count(&stopped, agent, |_| true)), [3, 3]);
    assert_eq!(
        (&stopped.0["stopped"], &stopped.0["report"]["partial"]),
        (&json!("budget"), &json!(true))
    );
    assert_eq!(Run(fixture.json("run --resume latest", 1)).trials().len(), 6);
    assert_eq!(Run(fixture.json("run --resume latest --budget 1.2", 1)).trials().len(), 12);
    assert_eq!(Run(fixture.json("run --resume latest --budget none", 0)).trials().len(), 24);
    fixture.project.write("testbay.toml", reciting_agent().replace("0.1", "3"));
    assert_eq!(fixture.json("run skills -j 16", 1)["spent_usd"], 18.0);
    fixture.project.write("testbay.toml", agent("a", "true"));
    fixture
        .command("run skills --budget 1 --repetitions 1")
        .code(2)
        .stderr(contains("cannot count agent `a`"));
}
