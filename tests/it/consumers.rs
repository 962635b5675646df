//! The packages as others get them: installed, and inside another project's build.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{Project, has_tool, repository};
use crate::trials::assert_contains;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// One build folder for all of these, which lasts from run to run.
fn work() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("consumers")
}

/// Runs a script with the caller's own cargo. Gives all that it printed, and whether it succeeded.
fn script(folder: &Path, text: &str) -> (bool, String) {
    let mut command = Command::new("sh");
    command
        .args(["-ec", &format!("exec 2>&1; {text}")])
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", work());
    let output = command
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_TERM_COLOR", "never")
        .output()
        .unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned())
}

#[track_caller]
fn must(folder: &Path, text: &str) -> String {
    let (succeeded, printed) = script(folder, text);
    assert!(succeeded, "{text}\n{printed}");
    printed
}

/// The two packages, unpacked outside this checkout, and the table that finds them there.
static PACKAGES: LazyLock<(PathBuf, String)> = LazyLock::new(|| {
    let folder = tempfile::Builder::new().prefix("testbay-packages-").tempdir().unwrap().keep();
    must(repository(), "cargo package --workspace --no-verify --allow-dirty --locked");
    must(
        &folder,
        &format!(
            "for name in testbay testbay-harness; do tar -xmzf \"$CARGO_TARGET_DIR/package/$name-{VERSION}.crate\"; done"
        ),
    );
    let patch = |name: &str| format!("{name}.path = '{}/{name}-{VERSION}'\n", folder.display());
    let table = format!("[patch.crates-io]\n{}{}", patch("testbay"), patch("testbay-harness"));
    (folder, table)
});

/// A package with this dependency, in a project that `init` has set up.
fn consumer(dependency: &str) -> Project {
    let manifest = format!(
        "[package]\nname = 'consumer'\nedition = '2024'\n[dependencies]\n{dependency}\n{}",
        PACKAGES.1
    );
    let project = Project::empty().file("Cargo.toml", manifest);
    project.sh(&format!("$TESTBAY init; cp '{}/Cargo.lock' .", repository().display()));
    project
}

/// One test, as the steps share a build folder and would only wait for each other.
#[test]
#[ignore = "builds the packages and three other projects; CI runs it"]
fn the_packages_install_and_work_inside_other_builds() {
    installed();
    in_an_xtask();
    in_plain_tests();
    as_named_tests();
    std::fs::remove_dir_all(&PACKAGES.0).unwrap();
}

fn installed() {
    let (packages, table) = &*PACKAGES;
    std::fs::write(packages.join("patch.toml"), table.replace("testbay.path", "# ")).unwrap();
    must(
        packages,
        &format!("cargo install --debug --path testbay-{VERSION} --root root --config patch.toml"),
    );
    assert_eq!(must(packages, "ls root/bin"), "testbay\n");
    crate::install::first_steps_work(|| {
        Project::empty().with_binary(packages.join("root/bin/testbay"))
    });
}

fn in_an_xtask() {
    let main = r#"fn main() -> std::process::ExitCode {
        match std::env::args().nth(1).as_deref() {
            Some("dist") => { println!("own command"); 0.into() }
            _ => testbay::run(std::env::args_os()),
        }
    }"#;
    let project = consumer("testbay = '0'")
        .file("src/main.rs", main)
        .file(".cargo/config.toml", "alias.xtask = 'run --quiet --'");
    let printed = must(
        &project.path(""),
        "cargo xtask dist; cargo xtask prepare --task greeter; cargo xtask lint-scratch fixtures/skills",
    );
    ["own command", "attempt-000001", "1 file"]
        .iter()
        .for_each(|part| assert_contains(&printed, part));
}

fn in_plain_tests() {
    let tests = r#"#![cfg(test)]
        use testbay_harness::testing::workspace;
        #[test] fn passes() { let workspace = workspace("greeter"); assert!(workspace.join("greet.sh").exists()); }
        #[test] fn fails() { let _workspace = workspace("word-count"); panic!(); }
        #[test] fn errs() -> Result<(), ()> { workspace("safe-backup").check(|_| Err(())) }"#;
    let project = consumer("testbay-harness = { version = '0', default-features = false }")
        .file("src/lib.rs", tests);
    let tree = must(&project.path(""), "cargo tree --prefix none");
    assert!(
        !["tree-sitter", "hyper", "tokio", "askama"].iter().any(|heavy| tree.contains(heavy)),
        "{tree}"
    );

    let (_, printed) = script(
        &project.path(""),
        "cargo test --lib --no-run; mkdir kept; TMPDIR=$PWD/kept cargo test --lib",
    );

    assert_contains(&printed, "1 passed; 2 failed");
    let kept = project.list("kept");
    assert!(kept.len() == 2 && !kept.concat().contains("greeter"), "{kept:?}");
    kept.iter().for_each(|name| {
        assert_contains(&printed, &format!("kept at {}", project.path("kept").join(name).display()))
    });
}

fn as_named_tests() {
    let dependency = "testbay-harness = { version = '0', features = ['libtest'] }\n[[test]]\nname = 'tasks'\nharness = false";
    let lints = r#"#[test] fn clean() { testbay_harness::testing::assert_clean("fixtures/skills"); }
        #[test] #[should_panic = "mktemp-racy"] fn faulty() { testbay_harness::testing::assert_clean("racy.sh"); }"#;
    let project = consumer(dependency)
        .file(
            "tests/tasks.rs",
            "fn main() -> std::process::ExitCode { testbay_harness::testing::validate_tasks() }",
        )
        .file("tests/skills.rs", lints)
        .file("racy.sh", "mktemp -u");
    let root = project.path("");
    assert_contains(must(&root, "cargo test"), "test safe-backup ... ok");

    project.sh("echo true > fixtures/greeter/hidden/run.sh; $TESTBAY pin");
    if has_tool("cargo-nextest") {
        let (succeeded, printed) = script(&root, "cargo nextest run --no-fail-fast");
        assert!(!succeeded);
        ["4 passed, 1 failed", "consumer::tasks greeter", "start-fails"]
            .iter()
            .for_each(|part| assert_contains(&printed, part));
    }
}
