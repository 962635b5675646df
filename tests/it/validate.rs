//! `validate` on sound tasks and on each sort of unsound one.

use serde_json::json;

use crate::trials::*;

#[test]
fn it_shows_which_tests_the_solution_makes_pass() {
    let report = r#"grep -q 42 answer || f='<failure/>'
        echo "<s><testcase name='new'>$f</testcase><testcase name='old'/></s>" > $TESTBAY_RESULTS/r.xml"#;
    let Some(project) = project(&format!("{TASK}junit = 'r.xml'")) else { return };
    let project = project.file("hidden/run.sh", report).pinned();

    let task = &project.json("validate", 0)["tasks"][0];

    assert_eq!((&task["fail_to_pass"], &task["pass_to_pass"]), (&json!(["new"]), &json!(["old"])));
    assert!(project.list(".testbay").is_empty());
}

#[test]
fn each_fault_is_named_by_its_step() {
    let coin = r#"grep -q 42 answer || f='<failure/>'
        echo "<testcase name='t$(od -An -N4 -tu4 /dev/urandom)'>$f</testcase>" > $TESTBAY_RESULTS/r.xml"#;
    for (file, content, keys, step, words) in [
        ("hidden/run.sh", "true", "", "start-fails", "before any work"),
        ("solution/answer", "41", "", "solution-passes", "exited with status 1"),
        ("hidden/run.sh", coin, "junit = 'r.xml'", "repeatable", "differs between runs"),
        (
            "start/copy",
            "[ \"$(cat answer)\" = 42 ] # HIDDEN-MARK\n",
            "",
            "hidden-files",
            "visible as `copy`",
        ),
        ("start/.key", "42\n", "", "hidden-files", "visible as `.key`"),
        ("hidden/run.sh", "no-such-runner", "", "runs", "needs `no-such-runner`"),
    ] {
        let Some(project) = project(&format!("{TASK}{keys}")) else { return };
        let task = &project.file(file, content).pinned().json("validate", 1)["tasks"][0];
        let failed: Vec<_> =
            task["steps"].as_array().unwrap().iter().filter(|step| step["ok"] == false).collect();
        assert_eq!((failed.len(), &failed[0]["name"]), (1, &json!(step)), "{task}");
        assert_contains(text(&failed[0]["problem"]), words);
    }
}
