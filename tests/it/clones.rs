//! A lock that was made here must verify on a colleague's clone.

use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{ONE_TASK, Project};
use crate::trials::assert_contains;

const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:0000000000000000000000000000000000000000000000000000000000000000\nsize 12345\n";
const COMMIT: &str = "git init -q; git add -A; git commit -qm work";

#[test]
fn pin_warns_of_what_a_clone_would_not_have() {
    for (change, warning) in [
        (
            "mkdir start/__pycache__; touch start/__pycache__/a.pyc",
            "generated files are pinned, which a clone will lack (start/__pycache__)",
        ),
        (
            "echo '*.log' > .gitignore; touch start/sub/a.log",
            "git ignores are pinned, which a clone will lack (start/sub/a.log)",
        ),
        ("echo build/ > .gitignore; mkdir start/build; touch start/build/a", "(start/build/a)"),
        ("mkdir start/outbox", "empty folders, so a clone will lack these (outbox)"),
        (&format!("printf '{POINTER}' > start/data"), "(start/data); run `git lfs pull`"),
        (
            "rm start/lines; git -c core.autocrlf=true checkout -q start/lines",
            "other line ends than git stores (start/lines)",
        ),
    ] {
        let project =
            Project::new(ONE_TASK).file("start/lines", "a\nb\n").file("start/kept.log", "");
        project.sh(COMMIT);
        project.run("pin").success().stderr("");
        project.sh(change);
        let warnings = project.json("pin", 0)["warnings"].clone();
        assert_eq!(warnings.as_array().unwrap().len(), 1, "{warnings}");
        assert_contains(warnings.to_string(), warning);
    }
}

#[test]
fn a_mismatch_that_is_no_edit_names_its_cause_and_does_not_advise_pinning() {
    for (path, content, cause) in [
        ("start/lines", "a\r\nb\r\n", "Only the line ends differ"),
        ("start/lines", POINTER, "git lfs pull"),
        ("start/__pycache__/a.pyc", "", "generated files"),
    ] {
        let project =
            Project::new(ONE_TASK).file("start/lines", "a\nb\n").pinned().file(path, content);
        for command in ["verify", "prepare"] {
            project
                .run(command)
                .code(1)
                .stderr(contains(cause))
                .stderr(contains("If that is intended").not());
        }
        project.write("start/a.txt", "edited");
        project.run("verify").code(1).stderr(contains("If that is intended"));
    }
}

#[test]
fn the_example_verifies_in_a_clone_that_converts_line_ends() {
    for before in ["true", "echo '*.png binary' > .gitattributes"] {
        let script = format!(
            "{before}; $TESTBAY init; {COMMIT}; git clone -q -c core.autocrlf=true . ../clone; cd ../clone; $TESTBAY verify"
        );
        assert_contains(Project::empty().sh(&script), "ok greeter");
    }
}
