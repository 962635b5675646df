use crate::backends::{Ability, sandbox_has};
use crate::support::{ONE_TASK, Project, RUN, attempt};

#[test]
fn keeps_the_newest_and_a_dry_run_removes_nothing() {
    let project = Project::new(ONE_TASK).pinned();
    let runs: Vec<String> =
        (0..3).map(|_| project.json("prepare", 0)["run_id"].as_str().unwrap().to_owned()).collect();
    std::fs::create_dir_all(project.path(".testbay/run-20990101T000000Z-000000000000/cells"))
        .unwrap();

    assert_eq!(project.json("clean --dry-run", 0)["removed"].as_array().unwrap().len(), 4);
    assert_eq!(project.list(".testbay").len(), 5);
    project.run("clean --keep 1").success();

    assert_eq!(project.list(".testbay"), [".gitignore", &runs[2]]);
}

#[test]
fn removes_only_runs_through_no_symlink_even_when_read_only() {
    let project =
        Project::new(ONE_TASK).pinned().file(".testbay/notes/mine", "").file("precious/file", "");
    project.run(&format!("prepare --run-id {RUN}")).success();
    let linked_run = "run-20200101T000000Z-000000000000";
    project.symlink(&format!(".testbay/{linked_run}"), "../precious");
    project.symlink(&format!("{}/workspace/sub/link", attempt("t")), project.path("precious"));
    project.chmod(&format!("{}/workspace/sub", attempt("t")), 0o000);
    project.chmod(&format!(".testbay/{RUN}"), 0o500);
    let project = project.for_ordinary_user();

    project.run("clean --all").success();

    assert_eq!(project.list(".testbay"), [".gitignore", "notes", linked_run]);
    assert_eq!(project.list("precious"), ["file"]);
}

#[test]
fn does_not_reach_through_a_bind_mount() {
    let project = Project::new(ONE_TASK).pinned().file("precious/file", "");
    if !sandbox_has(Ability::Namespaces) {
        return;
    }
    project.run(&format!("prepare --run-id {RUN}")).success();
    let said = project.sh(&format!(
        "bwrap --dev-bind / / --bind precious $PWD/{}/session $TESTBAY clean 2>&1 || true",
        attempt("t")
    ));
    assert!(said.contains("unmount it first"), "{said}");
    assert_eq!(project.list("precious"), ["file"]);
}

#[test]
fn a_run_dated_in_the_future_is_not_the_newest() {
    let project = Project::new(crate::support::ONE_TASK).pinned();
    let [old, new, future] =
        ["2020", "2021", "2999"].map(|year| format!("run-{year}0101T000000Z-0123456789ab"));
    for id in [&old, &new, &future] {
        project.run(&format!("prepare --run-id {id}")).success();
        let plan = serde_json::json!({ "version": 1, "run_id": id, "repetitions": 1, "tasks": [], "agents": [] });
        project.write(&format!(".testbay/{id}/run.json"), plan.to_string());
    }
    assert_eq!(project.json("report", 0)["run_id"], new);
    project.run("clean --keep 1").success();
    assert_eq!(project.list(".testbay"), [".gitignore", &new, &future]);
}

#[test]
fn keeping_no_runs_still_keeps_reviews_and_snapshots() {
    let project = Project::new(ONE_TASK).pinned();
    project.run("prepare").success();
    project.run(&format!("prepare --run-id {RUN}")).success();
    project.write(&format!(".testbay/{RUN}/reviews.jsonl"), "");
    project.write(".testbay/.snapshots/one/file", "");

    project.run("clean --keep 0").success();

    assert_eq!(project.list(".testbay"), [".gitignore", ".snapshots", RUN]);
}
