//! `setup_cache_policy = "snapshot"`: set-up runs once, and each attempt starts from what it left.

use serde_json::json;

use crate::backends::{Ability, sandbox_has};
use crate::support::{Project, has_tool};
use crate::trials::*;

/// Each run of this set-up leaves another `stamp`.
const STAMP: &str = "head -c 8 /dev/urandom | od -An -tx1 > stamp; cp stamp ~/stamp; echo done";

fn with_setup(setup: &str, agents: &str) -> Option<Project> {
    let task =
        task_with(&format!("setup = {{ command = '''{setup}''', env = ['FLAVOUR', 'MY_TOKEN'] }}"));
    Some(
        project(&format!("setup_cache_policy = 'snapshot'\nrepetitions = 3\n{task}{agents}"))?
            .pinned(),
    )
}

/// The one stamp that all trials of a run saw.
#[track_caller]
fn stamp_of(project: &Project, arguments: &str, variables: &[(&str, &str)]) -> String {
    let output = project
        .command(&format!("run -j 2 --format json {arguments}"))
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let run = Run(serde_json::from_slice(&output.stdout).unwrap());
    assert_eq!(run.verdicts(), ["a passed"; 3], "{}", run.0);
    let read = |trial: &serde_json::Value| {
        std::fs::read_to_string(format!("{}/logs/agent.stdout", text(&trial["attempt_root"])))
            .unwrap()
    };
    let mut stamps: Vec<String> = run.trials().iter().map(read).collect();
    stamps.dedup();
    assert_eq!(
        (stamps.len(), run.result("a")["changed_files"].clone()),
        (1, json!(2)),
        "{stamps:?}"
    );
    stamps.remove(0)
}

fn spoiling_agent() -> String {
    agent(
        "a",
        &format!("cmp stamp ~/stamp && cat stamp && echo spoiled | tee stamp > ~/stamp && {SOLVE}"),
    )
}

#[test]
fn set_up_runs_again_only_when_what_went_into_it_has_changed() {
    let Some(project) = with_setup(STAMP, &spoiling_agent()) else { return };
    let first = stamp_of(&project, "", &[("MY_TOKEN", "first-secret")]);

    project.write("hidden/unused", "");
    project.run("pin").success();
    assert_eq!(stamp_of(&project, "", &[("MY_TOKEN", "other-secret")]), first);
    assert_eq!(project.sh("grep -rl first-secret .testbay || true"), "");
    assert_ne!(stamp_of(&project, "", &[("FLAVOUR", "other")]), first);

    let fresh = stamp_of(&project, "--fresh", &[("MY_TOKEN", "t")]);
    assert_ne!(fresh, first);
    assert_eq!(stamp_of(&project, "", &[]), fresh);
    project.write("start/a.txt", "edited");
    project.run("pin").success();
    assert_ne!(stamp_of(&project, "", &[]), fresh);

    assert_eq!(project.json("clean --all", 0)["caches"].as_array().unwrap().len(), 3);
    assert_eq!(project.list(".testbay"), [".gitignore"]);
}

#[test]
fn a_damaged_snapshot_is_made_again_and_a_stored_attempt_outlives_its_snapshot() {
    let Some(project) = with_setup(STAMP, &spoiling_agent()) else { return };
    let run = Run::of(&project, "", 0);
    let first = stamp_of(&project, "", &[]);

    project.sh("cd .testbay/.snapshots/*/ready/workspace; rm answer; echo 42 > answer");
    assert_ne!(stamp_of(&project, "", &[]), first);

    project.sh("rm -r .testbay/.snapshots");
    let graded = project.json(&format!("grade {}", run.root("a")), 0);
    assert_eq!((&graded["status"], &graded["changed_files"]), (&json!("passed"), &json!(2)));
}

#[test]
fn a_failed_set_up_leaves_no_snapshot() {
    let Some(project) = with_setup("touch half; echo no-disk; false", &agent("a", SOLVE)) else {
        return;
    };

    let run = Run::of(&project, "--retries 0", 3);

    assert_contains(run.reason("a"), "no-disk");
    assert_eq!(project.sh("find .testbay/.snapshots -mindepth 1"), "");
}

#[test]
fn commands_at_the_same_time_set_up_once() {
    let Some(project) = with_setup(&format!("sleep 0.5; {STAMP}"), &spoiling_agent()) else {
        return;
    };

    project.sh("$TESTBAY run -q & $TESTBAY run -q; wait");

    assert_eq!(project.sh("find .testbay -name setup.log").lines().count(), 1);
}

#[test]
fn a_virtualenv_works_in_every_attempt() {
    let script = r#"python3 -m venv --without-pip .venv; printf '#!%s\nimport sys; print(sys.prefix)' "$PWD/.venv/bin/python" > .venv/bin/tool; chmod +x .venv/bin/tool; echo done"#;
    let solve = format!(
        r#"[ "$(.venv/bin/tool)" = "$PWD/.venv" ] && . .venv/bin/activate && [ "$VIRTUAL_ENV" = "$PWD/.venv" ] && {SOLVE}"#
    );
    let Some(project) = with_setup(script, &agent("a", &solve)).filter(|_| has_tool("python3"))
    else {
        return;
    };

    let run = Run::of(&project, "", 0);

    assert_eq!(run.verdicts(), ["a passed"; 3], "{}", run.0);
    assert_eq!(run.result("a")["changed_files"], 1);
    assert_eq!(project.sh("find .testbay -name setup.log").lines().count(), 1);
}

#[test]
fn an_overlay_starts_from_the_snapshot() {
    let Some(project) =
        with_setup(STAMP, &spoiling_agent()).filter(|_| sandbox_has(Ability::Overlay))
    else {
        return;
    };
    assert_eq!(stamp_of(&project, "--overlay", &[]), stamp_of(&project, "", &[]));

    let project = project.for_ordinary_user();
    let run = Run::of(&project, "--overlay", 0);
    assert_eq!(project.sh(&format!("ls {}/workspace", run.root("a"))), "answer\nstamp");
    project.run(&format!("grade {}", run.root("a"))).success();
}

#[test]
fn a_check_in_a_large_workspace_can_still_change_and_rename_anything() {
    let checks = "command = 'echo x >> many/1 && rm many/2'\n[[task.check]]\ncommand = \"test ! -s many/1 && perl -e 'rename q(many), q(moved) or exit 1' && sh tests/run.sh\"\nassets = [{ source = 'hidden', workspace_path = 'tests' }]";
    let manifest = TASK.replace("command = \"sh tests/run.sh\"", checks) + &agent("a", SOLVE);
    let Some(project) = project(&manifest).filter(|_| has_tool("perl")) else { return };
    project.sh("mkdir start/many; cd start/many; seq 1100 | xargs touch");

    let run = Run::of(&project.pinned(), "--agent a --agent oracle --agent nop", 0);

    assert_eq!(run.verdicts(), ["a passed", "oracle passed", "nop failed"], "{}", run.0);
}

#[test]
fn tasks_whose_snapshots_differ_only_in_folders_or_modes_each_get_their_own() {
    let task = |id: &str, mode: &str| {
        format!(
            "[[task]]\nid = '{id}'\nassets = [{{ source = 'start' }}]\nsetup = 'mkdir {id}; chmod {mode} answer'\ncheck = [{{ command = 'test -d {id} && find answer -perm {mode} | grep .' }}]\n"
        )
    };
    let Some(project) = project(&format!(
        "setup_cache_policy = 'snapshot'\n{}{}",
        task("a", "644"),
        task("b", "600")
    )) else {
        return;
    };

    assert_eq!(Run::of(&project.pinned(), "--agent nop", 0).verdicts(), ["nop passed"; 2]);
}

#[test]
fn what_set_up_writes_in_a_folder_outside_the_workspace_reaches_each_attempt() {
    let task = task_with("folders = ['/data']\nsetup = 'echo 42 > /data/seed'");
    let manifest = format!(
        "setup_cache_policy = 'snapshot'\nrepetitions = 2\n{task}{}",
        agent("a", "mv /data/seed answer")
    );
    let Some(project) = project(&manifest).filter(|_| sandbox_has(Ability::FixedPaths)) else {
        return;
    };

    assert_eq!(Run::of(&project.pinned(), "", 0).verdicts(), ["a passed"; 2]);
}

#[test]
fn a_prepared_attempt_keeps_what_a_person_put_there() {
    let Some(project) = with_setup(STAMP, &agent("a", "true")) else { return };
    let prepared = project.json("prepare", 0);
    let [edited, with_notes, untouched] =
        [0, 1, 2].map(|index| text(&prepared["attempts"][index]["attempt_root"]));
    project.sh(&format!("echo 42 > {edited}/workspace/answer; touch {with_notes}/session/notes"));

    project.run(&format!("grade {edited}")).success();
    project.run(&format!("exec {untouched} -- cat stamp")).success();
    project.run(&format!("exec {with_notes} -- cat stamp")).success();
    project.sh(&format!("test -e {with_notes}/session/notes"));
}
