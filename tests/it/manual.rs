//! `exec` and `grade`, with the test as the agent.

use serde_json::json;

use crate::trials::*;

#[test]
fn another_harness_can_be_the_agent() {
    let Some(project) = project(&task_with("git = true\nsetup = 'echo ran >> ~/setups'")) else {
        return;
    };
    let project = project.pinned();
    let attempt = project.sh("$TESTBAY prepare");

    let seen = project.sh(&format!(
        "echo 'head -c 5 $TESTBAY_PROMPT_FILE; git log --format=%s' | $TESTBAY exec {attempt}"
    ));
    assert_eq!(seen, "WriteStart");
    assert_eq!(project.json(&format!("grade {attempt}"), 1)["status"], "failed");
    project
        .command(&format!("exec {attempt} -- sh -c"))
        .arg("echo 42 > answer; exit 7")
        .status()
        .map(|s| assert_eq!(s.code(), Some(7)))
        .unwrap();
    assert_eq!(project.json(&format!("grade {attempt}"), 0)["score"], 1.0);
    assert_eq!(project.read(&format!("{attempt}/session/setups")), "ran\n");
    project.run(&format!("exec {attempt} -- no-such-program")).code(127);
    project.run("exec nowhere").code(125);
}

#[test]
fn edits_made_before_setup_are_still_the_agents() {
    let Some(project) = project(&task_with("setup = 'touch installed'")) else { return };
    let project = project.pinned();
    let attempt = project.sh("$TESTBAY prepare");
    project.sh(&format!("cd {attempt}/workspace; {SOLVE}; echo x > conftest.py"));

    let result = project.json(&format!("grade {attempt}"), 0);

    assert_eq!(
        (&result["restored_hooks"], &result["changed_files"]),
        (&json!(["conftest.py"]), &json!(2))
    );
}

#[test]
fn a_corrected_check_regrades_and_a_removed_workspace_keeps_its_verdict() {
    let Some(project) = project(&(TASK.to_owned() + &agent("a", "echo 41 > answer"))) else {
        return;
    };
    let project = project.pinned();
    let (kept, removed) = (Run::of(&project, "", 0), Run::of(&project, "--keep none", 0));
    let project = project.file("hidden/run.sh", "grep 41 answer").pinned();

    let result = project.json(&format!("grade {}", kept.root("a")), 0);

    assert_eq!(result["agent_run"]["exit_code"], 0);
    assert_contains(
        project.json(&format!("grade {}", removed.root("a")), 2).to_string(),
        "no workspace",
    );
    assert_eq!(removed.result("a")["status"], "failed");
}
