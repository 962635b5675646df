//! What new users get wrong. Each gives the result that they meant, or says why not.

use serde_json::json;

use crate::backends::has_sandbox;
use crate::support::{ONE_TASK, Project, repository};
use crate::trials::*;

const WITH_SKILL: &str = "[[agent]]\nid = 'a'\nskills = ['skill']\n";

/// A project with a copy of the guide's example in `repo`.
fn with_example() -> Project {
    let project = Project::empty();
    project.sh(&format!("cp -R '{}/docs/example' repo", repository().display()));
    project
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
        assert_contains(project.error(&format!("prepare {arguments}"), 2), hint);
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
    assert_contains(project.error("pin", 2), "name the skill's own folder");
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
    assert_contains(project.error("pack add ../nowhere", 2), "No such file");
    project.sh("git init -q ../other");
    assert_contains(project.error("pack add ../other", 2), "has no commit");
    project.sh("cd ../other; git add .; git commit -qm a");
    assert_contains(project.error("pack add ../other", 2), "without any uncommitted change");
}

#[test]
fn a_fix_for_a_name_with_a_space_is_a_patch_that_patch_reads() {
    let project = Project::empty().file("my skill/a.sh", "mktemp\n");
    if crate::support::has_tool("patch") {
        project.sh("$TESTBAY lint-scratch --diff | patch -p1 --batch; $TESTBAY lint-scratch");
    }
}

#[test]
fn runs_are_found_from_a_subfolder_but_never_for_other_work() {
    if !has_sandbox() {
        return;
    }
    let project = with_example();
    project.sh("mkdir notes; git init -q other; git init -q repo");
    let run = Run::of(&project, "repo/skills --agent nop --repetitions 1", 0);
    let id = text(&run.0["run_id"]);
    let said = |folder: &str, arguments: &str| {
        project.sh(&format!("cd {folder}; $TESTBAY {arguments} 2>&1"))
    };

    for folder in ["notes", "repo/skills"] {
        for arguments in ["report", "runs", "grade latest", "run --resume latest"] {
            assert_contains(said(folder, arguments), id);
        }
    }
    project.sh("rm repo/testbay.toml");
    assert_contains(said("repo/skills", "report"), id);
    assert_contains(project.sh("cd other; ! $TESTBAY report 2>&1"), "there is no run");
    assert_contains(said("repo", "clean --all"), "0 runs removed");
    assert_contains(said("notes", "clean --all"), "1 run removed");
}

#[test]
fn a_dry_run_names_its_agent_or_what_is_missing() {
    let project = with_example();
    let said = project.sh("cd repo; $TESTBAY run skills --dry-run");
    assert_contains(said, "The run would use demo.");
    assert_contains(project.sh("$TESTBAY run repo/skills --dry-run"), "no agent is ready to run");
    let plan = project.json("run repo/skills --dry-run --agent codex", 0);
    assert_eq!(plan["agents"], json!(["codex"]));
    assert_contains(text(&plan["agent_problems"][0]), "has no key");
}

#[test]
fn doctor_shows_a_base_url_without_its_password() {
    for format in ["human", "json"] {
        let said = Project::empty().sh(&format!(
            "ANTHROPIC_BASE_URL=http://me:hunter2@127.0.0.1:9/v1 $TESTBAY doctor --quick --format {format} 2>&1 || true"
        ));
        assert_contains(&said, "http://***@127.0.0.1:9/v1");
        assert!(!said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_bare_list_finds_the_evals_beneath_the_current_folder() {
    let project = with_example();
    assert_contains(project.sh("cd repo; $TESTBAY list"), "commit-message:type");
    assert_contains(project.sh("$TESTBAY list"), "commit-message:type");
}
