//! What new users get wrong. Each gives the result that they meant, or says why not.

use serde_json::json;

use crate::support::{ONE_TASK, Project};
use crate::trials::*;

const WITH_SKILL: &str = "[[agent]]\nid = 'a'\nskills = ['skill']\n";

fn message(project: &Project, arguments: &str) -> String {
    text(&project.json(arguments, 2)["error"]["message"]).to_owned()
}

#[test]
fn a_misnamed_manifest_is_never_passed_over_in_silence() {
    let project = Project::empty().file("testbay.toml.txt", ONE_TASK);
    for command in ["pin", "list", "prepare --task greeter"] {
        assert_contains(
            project.sh(&format!("$TESTBAY {command} 2>&1 || true")),
            "`testbay.toml.txt` is not read",
        );
    }
}

#[test]
fn a_near_miss_of_a_task_or_an_agent_gets_the_right_name() {
    let project = Project::new(ONE_TASK).pinned();
    for (arguments, hint) in [
        ("--task t/", "did you mean `t`?"),
        ("--task examples/greeter", "did you mean `examples:greeter`?"),
        ("--task examples/none", "name one with a testbay.toml"),
        ("--task t,greeter", "give one at a time"),
        ("--agent Oracle", "did you mean `oracle`?"),
    ] {
        assert_contains(message(&project, &format!("prepare {arguments}")), hint);
    }
}

#[test]
fn pinning_a_skill_is_reported_and_is_no_part_of_pinning_one_task() {
    let project =
        Project::new(&format!("{ONE_TASK}{WITH_SKILL}")).file("skill/SKILL.md", "1").pinned();
    project.write("skill/SKILL.md", "2");

    project.run("pin --task t").success();
    project.run("verify").code(1);

    let changes = json!([{ "path": "SKILL.md", "change": "changed" }]);
    assert_eq!(
        project.json("pin", 0)["skills"],
        json!([{ "path": "skill", "state": "updated", "changes": changes }])
    );
}

#[test]
fn a_skills_own_file_is_not_a_skill() {
    let manifest = format!("{ONE_TASK}{}", WITH_SKILL.replace("'skill'", "'skill/SKILL.md'"));
    let project = Project::new(&manifest).file("skill/SKILL.md", "");
    assert_contains(message(&project, "pin"), "name the skill's own folder");
}

#[test]
fn a_run_warns_of_a_visible_check_and_an_unset_variable() {
    let manifest =
        TASK.replace(r#"source = "start" }"#, r#"source = "start" }, { source = "hidden" }"#);
    let Some(project) = project(&(manifest + &agent("a", SOLVE) + "env = ['FORGOTTEN']")) else {
        return;
    };
    let project = project.pinned();

    assert_contains(
        project.sh("$TESTBAY run 2>&1"),
        "FORGOTTEN, in the `env` of agent `a`, is not set",
    );

    assert_contains(
        project.json("report", 0)["warnings"].to_string(),
        "`tests/run.sh` is visible as `run.sh`",
    );
}

#[test]
fn a_reports_file_name_chooses_its_format_and_its_folder_is_made() {
    let Some(project) = project(TASK) else { return };
    let project = project.pinned();
    project
        .sh("$TESTBAY run; $TESTBAY report -o new/a.HTML; $TESTBAY report -o b.csv --format human");
    assert!(project.read("new/a.HTML").starts_with("<!doctype html>"));
    assert!(project.read("b.csv").starts_with("run-"));
}

#[test]
fn a_pack_that_is_not_committed_is_told_so() {
    let project = Project::new(TASK).file("../other/testbay.toml", "");
    assert_contains(message(&project, "pack add ../nowhere"), "No such file");
    project.sh("git init -q ../other");
    assert_contains(message(&project, "pack add ../other"), "has no commit");
    project.sh("cd ../other; git add .; git commit -qm a");
    assert_contains(message(&project, "pack add ../other"), "without any uncommitted change");
}

#[test]
fn a_fix_for_a_name_with_a_space_is_a_patch_that_patch_reads() {
    let project = Project::empty().file("my skill/a.sh", "mktemp\n");
    if crate::support::has_tool("patch") {
        project.sh("$TESTBAY lint-scratch --diff | patch -p1 --batch; $TESTBAY lint-scratch");
    }
}
