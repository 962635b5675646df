//! What `cargo xtask dist` wrote, installed where there is no cargo.

use std::path::{Path, PathBuf};

use crate::backends::has_sandbox;
use crate::support::{Project, has_tool, repository};
use crate::trials::assert_contains;

fn dist() -> PathBuf {
    let dist = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("dist");
    assert!(dist.is_dir(), "run `cargo xtask dist` first");
    dist
}

/// Runs a script in a copy of the guide's example, with `$DIST` set and only the system's programs and `tools`.
fn without_cargo(tools: &[&str], script: &str) -> Option<String> {
    let project =
        (has_sandbox() && tools.iter().all(|tool| has_tool(tool))).then(Project::empty)?;
    let (root, dist, tools) = (repository().display(), dist(), tools.join(" "));
    Some(project.sh(&format!(
        r#"cp -R '{root}/docs/example/.' .; mkdir -p ../installed/bin; cd ../installed; PREFIX=$PWD; DIST='{}'; ROOT='{root}'
        for tool in {tools}; do printf '#!/bin/sh\nexec "%s" "$@"\n' "$(command -v $tool)" > bin/$tool; chmod +x bin/$tool; done
        printf '#!/bin/sh\nexit 1\n' | tee bin/cargo > bin/rustc; chmod +x bin/cargo bin/rustc
        cd ../project; unset TESTBAY; PATH=$PREFIX/bin:/usr/bin:/bin
        {script}"#,
        dist.display()
    )))
}

fn runs_the_main_job(tools: &[&str], install: &str) {
    let job = "testbay run skills -q; testbay report -o report.html; grep -c '<html' report.html; testbay lint nowhere || echo status $?";
    let Some(printed) = without_cargo(tools, &format!("{install}\n{job}")) else { return };
    assert_contains(&printed, "demo passes more often than demo-no-skills");
    assert!(printed.ends_with("1\nstatus 2"), "{printed}");
}

const INSTALL_WHEEL: &str = r#"python3 -m venv "$PREFIX/venv"; PATH=$PREFIX/venv/bin:$PATH; pip install -q --no-index "$DIST"/*.whl"#;
const INSTALL_NPM: &str =
    r#"npm install --silent --global --offline --prefix "$PREFIX" "$DIST"/npm/*.tgz"#;

#[test]
#[ignore = "needs `cargo xtask dist`"]
fn the_wheel() {
    runs_the_main_job(&["python3"], INSTALL_WHEEL);
}

#[test]
#[ignore = "needs `cargo xtask dist`"]
fn the_npm_packages() {
    runs_the_main_job(&["node", "npm"], INSTALL_NPM);
}

#[test]
#[ignore = "needs `cargo xtask dist`"]
fn the_archive() {
    runs_the_main_job(
        &[],
        r#"(cd "$DIST"; shasum -a 256 -c ./*.sha256); tar -xzf "$DIST"/*.tgz -C "$PREFIX/bin" --strip-components 1"#,
    );
}

#[test]
#[ignore = "needs `cargo xtask dist`"]
fn the_npm_launcher_passes_on_signals_and_names_a_missing_binary() {
    let script = format!(
        r#"{INSTALL_NPM}; echo 'delete process.execve' > old.js
        for options in '' '--require ./old.js'; do
            rm -f up; NODE_OPTIONS=$options testbay sandbox run -- sh -c 'trap "exit 7" TERM; touch up; while :; do sleep 0.1; done' &
            for _ in $(seq 200); do [ -e up ] || sleep 0.1; done; kill $!; wait $! || echo status $?
        done
        rm -r "$PREFIX"/lib/node_modules/testbay-*; testbay 2>&1 || echo status $?"#
    );
    let Some(printed) = without_cargo(&["node", "npm"], &script) else { return };
    assert!(
        printed.starts_with("status 7\nstatus 7\nerror: the package testbay-")
            && printed.ends_with("status 3"),
        "{printed}"
    );
}

/// Both ways that docs/integration.md gives: the wheel in the hook's own environment, and the installed program.
#[test]
#[ignore = "needs `cargo xtask dist`"]
fn the_pre_commit_hooks() {
    let page = std::fs::read_to_string(repository().join("docs/integration.md")).unwrap();
    let mut blocks = page.split("```yaml\n").filter_map(|rest| rest.split("```").next());
    let from_wheel = blocks.find(|block| block.contains("language: python")).unwrap();
    let script = format!(
        r#"git init -q; echo 'mktemp -u' > racy.sh; git add .
        echo '{from_wheel}' | sed "s|WHEEL|$(echo "$DIST"/*.whl)|" > .pre-commit-config.yaml
        sh -c 'PIP_NO_BUILD_ISOLATION=0 pre-commit run --all-files' || echo status $?
        {INSTALL_WHEEL}
        git init -q ../hooks; cp "$ROOT/.pre-commit-hooks.yaml" ../hooks; git -C ../hooks add .; git -C ../hooks commit -qm Hooks
        for hook in lint-system lint-scratch-system; do pre-commit try-repo ../hooks $hook --all-files || echo status $?; done"#
    );
    let Some(printed) = without_cargo(&["python3", "git", "pre-commit"], &script) else { return };
    assert_eq!(
        [printed.matches("[mktemp-racy]").count(), printed.matches("status 1").count()],
        [3, 3],
        "{printed}"
    );
}
