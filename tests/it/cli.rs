//! What holds for every command.

use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{ONE_TASK, Project, repository};

#[test]
fn failures_are_json_when_asked_for() {
    let project = Project::empty();
    assert_eq!(project.json("prepare", 2)["error"]["kind"], "manifest");
    assert_eq!(project.json("prepare --no-such-flag", 2)["error"]["kind"], "usage");
    project.run("prepare --format sarif").code(2).stderr(contains("choose from human, json"));
}

#[test]
fn the_manifest_is_found_above_or_by_name_and_may_be_json() {
    let project = Project::new(ONE_TASK).pinned();
    project.sh("cd start/sub; $TESTBAY verify; cd /; $TESTBAY verify --manifest $OLDPWD/../../testbay.toml");
    project.write("testbay.json", r#"{"task": [{"id": "t", "assets": [{"source": "start"}]}]}"#);
    project.run("verify").code(2).stderr(contains("both"));
    project.run("verify --manifest testbay.json").success();
}

#[test]
fn file_names_cannot_drive_the_terminal() {
    let project = Project::new(ONE_TASK).pinned().file("start/\x1b[2J\u{202e}x", "");
    project
        .run("verify --color always")
        .code(1)
        .stderr(contains("\x1b[2J").not().and(contains("\\u{1b}[2J\\u{202e}x")));
    project.run("verify --format json").stdout(contains("\u{202e}").not());
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let project = Project::empty().file("a.sh", "mktemp\n".repeat(2000));
    project.sh("$TESTBAY lint-scratch -q 2> errors | head -1");
    assert_eq!(project.read("errors"), "");
}

#[test]
fn the_example_project_matches_its_lock_and_passes_the_lint() {
    for command in ["verify", "lint-scratch fixtures"] {
        let mut command = Project::empty().command(command);
        assert_cmd::assert::Assert::new(command.current_dir(repository()).output().unwrap())
            .success();
    }
}
