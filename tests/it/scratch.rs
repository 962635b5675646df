//! The contract itself is held by the scenarios in `guard`. These cover the rest of the command.

use predicates::str::contains;

use crate::support::Project;

fn in_own_root(project: &Project, script: &str) -> String {
    project.sh(&format!("export TESTBAY_SCRATCH_ROOT=$PWD/root; {script}"))
}

#[test]
fn find_creates_nothing_and_no_symlink_is_followed() {
    let project = Project::empty().file("elsewhere/state", "");
    assert_eq!(
        in_own_root(&project, "$TESTBAY scratch find demo a || echo $?; ls"),
        "1\nelsewhere"
    );
    assert_eq!(
        in_own_root(&project, "$TESTBAY scratch dir demo a/b"),
        project.path("root/a/b").to_str().unwrap()
    );
    project.symlink("root/link", "../elsewhere");
    assert_eq!(
        in_own_root(
            &project,
            "$TESTBAY scratch find demo link/state || echo $?; $TESTBAY scratch dir demo link/new || echo $?"
        ),
        "1\n3"
    );
    assert_eq!(project.list("elsewhere"), ["state"]);
}

#[test]
fn bad_names_and_paths_are_refused() {
    let project = Project::empty();
    project.run("scratch root ../a").code(2).stderr(contains("not a valid scratch name"));
    project.run("scratch snippet a$(b)").code(2);
    project.run("scratch dir demo ../a").code(2).stderr(contains("`..`"));
    assert!(
        project
            .sh("TESTBAY_SCRATCH_ROOT=here $TESTBAY scratch root demo 2>&1 || true")
            .contains("absolute")
    );
}

#[test]
fn the_lock_sits_beside_the_state_and_lets_one_in_at_a_time() {
    let project = Project::empty().file("count", "0");
    let increment = "$TESTBAY scratch lock demo a -- sh -c 'n=$(cat count); sleep 0.01; echo $((n + 1)) > count'";
    assert_eq!(
        in_own_root(
            &project,
            &format!("for n in 1 2 3 4 5 6 7 8; do {increment} & done; wait; cat count; ls root/a")
        ),
        "8\nstate.lock"
    );
}

#[test]
fn a_shared_temp_folder_is_never_made_private() {
    let project = Project::empty().file("root/theirs", "");
    project.chmod("root", 0o1777);
    assert_eq!(in_own_root(&project, "$TESTBAY scratch root demo || echo $?"), "1");
    assert_eq!(project.mode("root"), 0o777);
}
