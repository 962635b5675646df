//! The packages as others get them: installed, and inside another project's build.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{Project, has_tool, repository};
use crate::trials::assert_contains;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// This build's own folder. With the same profile, its compiled dependencies are reused.
fn work() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

fn profile() -> String {
    let manifest = std::fs::read_to_string(repository().join("Cargo.toml")).unwrap();
    let span = manifest.find("[profile.dev]").unwrap()..manifest.find("[profile.release]").unwrap();
    manifest[span].to_owned()
}

/// Runs a script with the caller's own cargo. Gives all that it printed, and whether it succeeded.
fn script(folder: &Path, text: &str) -> (bool, String) {
    let mut command = Command::new("sh");
    command
        .args(["-ec", &format!("exec 2>&1; {text}")])
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", work());
    let output = command.env("CARGO_TERM_COLOR", "never").output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned())
}

#[track_caller]
fn must(folder: &Path, text: &str) -> String {
    let (succeeded, printed) = script(folder, text);
    assert!(succeeded, "{text}\n{printed}");
    printed
}

/// The packages, unpacked outside this checkout, and the settings that find and build them.
static PACKAGES: LazyLock<(PathBuf, String)> = LazyLock::new(|| {
    let folder = tempfile::Builder::new().prefix("testbay-packages-").tempdir().unwrap().keep();
    must(
        repository(),
        "cargo package --workspace --exclude testbay-starter --no-verify --allow-dirty --locked",
    );
    must(
        &folder,
        &format!(
            "for file in \"$CARGO_TARGET_DIR\"/package/*-{VERSION}.crate; do tar -xmzf \"$file\"; done"
        ),
    );
    let patch = |name: &str| format!("{name}.path = '{}/{name}-{VERSION}'\n", folder.display());
    let table = format!(
        "[patch.crates-io]\n{}{}",
        ["", "-base", "-cli", "-engine", "-harness", "-lint", "-runs", "-sandbox", "-tasks"]
            .map(|part| patch(&format!("testbay{part}")))
            .concat(),
        profile()
    );
    (folder, table)
});

/// A package with this dependency, in a project that `init` has set up.
fn consumer(dependency: &str) -> Project {
    let manifest = format!(
        "[package]\nname = 'consumer'\nedition = '2024'\n[dependencies]\n{dependency}\n{}",
        PACKAGES.1
    );
    let project = Project::empty().file("Cargo.toml", manifest);
    project.sh(&format!("$TESTBAY init .; cp '{}/Cargo.lock' .", repository().display()));
    project
}

/// One test, as the steps share a build folder and would only wait for each other.
#[test]
#[ignore = "builds the packages and two other projects; `cargo xtask packages` runs it"]
fn the_packages_install_and_work_inside_other_builds() {
    installed();
    let project = consumer(
        "testbay = { version = '0', default-features = false }\ntestbay-harness = { version = '0', features = ['libtest'] }",
    );
    in_an_xtask(&project, "testbay");
    must(&project.path(""), "cargo xtask validate");
    evals_as_named_tests(&project);
    as_named_tests(&project);
    with_scratch_and_journal(&project);
    let short = consumer("testbay-cli = '0'");
    in_an_xtask(&short, "testbay_cli");
    must(
        &short.path(""),
        "cargo xtask prepare --task examples:greeter; ! cargo tree | grep -e tokio -e russh -e askama",
    );
    in_plain_tests();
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

fn with_scratch_and_journal(project: &Project) {
    let test = r#"#[test] fn reads() {
        assert!(testbay_harness::scratch::Scratch::new("../bad").is_err());
        std::fs::write("events.jsonl", r"{}").unwrap();
        assert!(testbay_harness::journal::read(".").unwrap().is_empty());
    }"#;
    project.write("tests/library.rs", test);
    assert_contains(must(&project.path(""), "cargo test --test library"), "1 passed");
}

fn in_an_xtask(project: &Project, library: &str) {
    let main = r#"fn main() -> std::process::ExitCode {
        match std::env::args().nth(1).as_deref() {
            Some("dist") => { println!("own command"); 0.into() }
            _ => testbay::run(std::env::args_os()),
        }
    }"#;
    project.write("src/main.rs", main.replace("testbay", library));
    project.write(".cargo/config.toml", "alias.xtask = 'run --quiet --'");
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

fn as_named_tests(project: &Project) {
    let lints = r#"#[test] fn clean() { testbay_harness::testing::assert_clean("fixtures/skills"); }
        #[test] #[should_panic = "mktemp-racy"] fn faulty() { testbay_harness::testing::assert_clean("racy.sh"); }"#;
    project.write(
        "Cargo.toml",
        project.read("Cargo.toml") + "[[test]]\nname = 'tasks'\nharness = false",
    );
    project.write(
        "tests/tasks.rs",
        "fn main() -> std::process::ExitCode { testbay_harness::testing::validate_tasks() }",
    );
    project.write("tests/skills.rs", lints);
    project.write("racy.sh", "mktemp -u");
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

fn evals_as_named_tests(project: &Project) {
    let (root, manifest) = (project.path(""), project.read("Cargo.toml"));
    project.write("Cargo.toml", manifest.clone() + "[[test]]\nname = 'evals'\nharness = false");
    project.write(
        "tests/evals.rs",
        r#"fn main() -> std::process::ExitCode { testbay_harness::testing::run_evals("skills") }"#,
    );
    project
        .sh(&format!("mv testbay.toml ../; cp -R '{}/docs/example/.' .", repository().display()));

    assert_contains(must(&root, "cargo test --test evals"), "0 passed; 0 failed; 6 ignored");
    assert!(!project.sh("ls .testbay/*/cells").contains("commit-message"));
    let (_, printed) = script(&root, "cargo test --test evals -- --ignored");
    for part in [
        "4 passed; 2 failed",
        "---- commit-message:breaking ----",
        "failed demo #3 \"Warns of the break\"",
    ] {
        assert_contains(&printed, part);
    }
    project.write(
        "skills/commit-message/evals/evals.json",
        r#"[{"id": "x", "prompt": "p", "files": ["gone"], "assertions": ["a"]}]"#,
    );
    assert_contains(script(&root, "cargo test --test evals").1, "0 passed; 1 failed; 3 ignored");

    project.sh("mv ../testbay.toml .; rm -r tests skills");
    project.write("Cargo.toml", manifest);
}
