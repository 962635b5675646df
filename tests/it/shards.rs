//! `run --shard` and `merge`.

use serde_json::Value;

use crate::support::Project;
use crate::trials::*;

/// Three tasks, three repetitions and two agents, whose verdicts depend on the trial.
fn matrix() -> Option<Project> {
    let tasks: String = (1..=3).map(|n| TASK.replace("\"t\"", &format!("\"t{n}\""))).collect();
    let some = agent("some", "[ $TESTBAY_TASK = t$TESTBAY_REPETITION ] || echo 42 > answer");
    Some(project(&format!("repetitions = 3\n{tasks}{some}{}", agent("none", "true")))?.pinned())
}

fn shard(project: &Project, arguments: &str) -> String {
    text(&Run::of(project, &format!("--shard {arguments}"), 0).0["run_dir"]).to_owned()
}

fn refusal(project: &Project, shards: &[&str]) -> String {
    project.error(&format!("merge {} --into merged", shards.join(" ")), 1)
}

#[test]
fn shards_are_balanced_paired_and_merge_into_what_one_machine_gives() {
    let Some(project) = matrix() else { return };
    let shards: Vec<_> = (1..=4)
        .map(|index| Run::of(&project, &format!("--shard {index}/4 --keep none"), 0))
        .collect();
    assert_eq!(shards.iter().map(|shard| shard.trials().len()).collect::<Vec<_>>(), [6, 4, 4, 4]);
    assert!(
        shards.iter().all(|shard| shard
            .verdicts()
            .iter()
            .filter(|v| v.starts_with("some"))
            .count()
            * 2
            == shard.trials().len())
    );
    // As a CI artifact carries them: elsewhere, with no modes, empty folders or project.
    project.sh("mkdir ../far; mv .testbay/run-* ../far; chmod -R u=rwX,go=rX ../far; find ../far -depth -type d -empty -delete");

    let merged: Value =
        project.sh("cd ../far; $TESTBAY merge run-* --into all --format json").parse().unwrap();

    let (merged, alone) = (Run(merged), Run::of(&project, "", 0));
    assert_eq!(merged.verdicts(), alone.verdicts());
    assert_contains(merged.read("some", "events.jsonl"), "verdict");
    project.sh("mv ../far/all ../moved; rm -r ../far");
    let (mut report, mut alone) = (project.json("report ../moved", 0), alone);
    for report in [&mut report, &mut alone.0["report"]] {
        report["comparisons"][0]["usage"]["seconds"].take();
    }
    for key in ["cells", "comparisons", "warnings", "partial"] {
        assert_eq!(report[key], alone.0["report"][key]);
    }
    assert_contains(project.sh("$TESTBAY report ../moved --format html"), "+42");
}

#[test]
fn merge_names_what_is_missing_repeated_unfinished_or_different() {
    let Some(project) = matrix() else { return };
    let [one, again, two] = ["1/2", "1/2", "2/2"].map(|arguments| shard(&project, arguments));
    assert_contains(refusal(&project, &[&one]), "shard 2/2 is missing");
    assert_contains(refusal(&project, &[&one, &again, &two]), "shard 1/2 is repeated");
    assert_contains(refusal(&project, &[&one, &shard(&project, "2/3")]), "the number of shards");
    assert_contains(
        refusal(&project, &[&one, &shard(&project, "2/2 --agent some")]),
        "agent `none`",
    );
    project.sh(&format!("rm {two}/cells/t1--some/*/*/result.json"));
    assert_contains(
        refusal(&project, &[&one, &two]),
        "shard 2/2 is unfinished, with no result for 1 trial",
    );
    assert!(!project.path("merged").exists());

    project.run(&format!("merge {one} {two} --partial --into merged")).success();
    let report = project.json("report merged", 0);
    assert_eq!(report["partial"], true);
    assert_contains(report["warnings"].to_string(), "merged with gaps");
    project.json(&format!("report {two} --min-pass-rate 0"), 1);
    assert_eq!(shard(&project, "2/2"), two, "an unfinished shard is resumed");
    project.json(&format!("merge {one} {two} --into merged"), 2);
}

#[test]
fn a_requeued_task_of_a_job_finds_its_own_run() {
    let Some(project) = matrix() else { return };
    let pod = "JOB_COMPLETION_INDEX=1 TESTBAY_SHARD_COUNT=9 $TESTBAY run --shard auto -q";
    project.sh(&format!("for job in a a b; do TESTBAY_JOB=$job {pod}; done"));
    assert_eq!(project.sh("ls .testbay | wc -l"), "2");
    assert_eq!(
        project.json("merge --job a --partial --into merged", 0)["trials"][0]["repetition"],
        2
    );
    for wrong in ["0/2", "3/2", "2", "auto", "1/2 --min-pass-rate 1"] {
        project.json(&format!("run --shard {wrong}"), 2);
    }
}
