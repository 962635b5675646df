//! The GitHub action's steps, run as scripts with what a runner would give them.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use assert_cmd::assert::{Assert, OutputAssertExt};
use predicates::prelude::*;
use predicates::str::contains;
use rustix::process::{Pid, Signal, kill_process};

use crate::backends::has_sandbox;
use crate::support::{Project, has_tool, repository, stdout};
use crate::trials::{agent, assert_contains};

const SKILL: &str = "skills/commit-message/SKILL.md";
/// The variables of a pull request from a branch of the repository, and the action's inputs.
const VARIABLES: [(&str, &str); 22] = [
    ("RUNNER_OS", "Linux"),
    ("RUNNER_ARCH", "X64"),
    ("GITHUB_EVENT_NAME", "pull_request"),
    ("GITHUB_REPOSITORY", "team/skills"),
    ("GITHUB_BASE_REF", "main"),
    ("HEAD_REPOSITORY", "team/skills"),
    ("SECRET_SOURCE", "Actions"),
    ("BEFORE_PUSH", ""),
    ("QUEUE_BASE", ""),
    ("EVERY_SUITE", ""),
    ("DEFAULT_BRANCH", "main"),
    ("ACTION_REPOSITORY", ""),
    ("DOWNLOAD_URL", ""),
    ("GITHUB_SERVER_URL", ""),
    ("LINT", "lint-scratch"),
    ("PATHS", "."),
    ("SUITES", "skills\n"),
    ("AGENT", ""),
    ("MODEL", ""),
    ("BASE", ""),
    ("BUDGET", "5"),
    ("REPETITIONS", "5"),
];

/// Runs one step, with an empty summary and no outputs yet.
fn step(project: &Project, name: &str, variables: &[(&str, &str)]) -> Assert {
    step_command(project, name, variables).output().unwrap().assert()
}

fn step_command(project: &Project, name: &str, variables: &[(&str, &str)]) -> Command {
    let mut command = project.program("bash");
    command
        .arg(repository().join(format!("xtask/action/{name}.sh")))
        .envs(VARIABLES)
        .envs(variables.iter().copied());
    for (variable, file) in [("GITHUB_OUTPUT", "../output"), ("GITHUB_STEP_SUMMARY", "../summary")]
    {
        project.write(file, "");
        command.env(variable, project.path(file));
    }
    command.env("GITHUB_ACTION_PATH", repository()).env("RUNNER_TEMP", project.path("../runner"));
    command
}

/// A checkout of the guide's example, on a branch from `origin/main`, with testbay installed.
fn checkout() -> Option<Project> {
    let project = (has_sandbox() && has_tool("bash")).then(Project::empty)?;
    project.sh(&format!(
        "cp -R '{}/docs/example/.' .; rm skills/*/evals/triggers.json; git init -q; git add .; git commit -qm Start
        git update-ref refs/remotes/origin/main HEAD; mkdir -p ../runner/testbay/bin; ln -s $TESTBAY ../runner/testbay/bin",
        repository().display()
    ));
    Some(project)
}

/// The steps that follow the lint.
fn evaluate(project: &Project, variables: &[(&str, &str)]) -> Assert {
    step(project, "plan", &[]).success();
    let output = project.read("../output");
    step(
        project,
        "evals",
        &[&[("BASE", output.trim().strip_prefix("base=").unwrap())], variables].concat(),
    )
}

#[test]
fn each_script_is_a_step_and_gets_its_variables() {
    let action = std::fs::read_to_string(repository().join("action.yml")).unwrap();
    let mut seen = 0;
    for step in action.split("- name:").filter(|step| step.contains("xtask/action/")) {
        let path = step.split("$GITHUB_ACTION_PATH/").nth(1).unwrap().split('"').next().unwrap();
        let mut script = std::fs::read_to_string(repository().join(path)).unwrap();
        script.extend(script.contains("select_suites").then_some("$SUITES $AGENT $MODEL"));
        for (name, _) in VARIABLES
            .iter()
            .filter(|(name, _)| !name.starts_with("GITHUB_") && !name.starts_with("RUNNER_"))
        {
            let is_used =
                script.contains(&format!("${name}")) || script.contains(&format!("${{{name}"));
            assert_eq!(step.contains(&format!(" {name}: ")), is_used, "{name} in {path}");
        }
        seen += 1;
    }
    assert_eq!(seen, 5);
}

#[test]
fn the_binary_is_installed_only_if_it_matches_its_checksum() {
    let Some(project) =
        (has_tool("bash") && has_tool("curl") && has_tool("shasum")).then(Project::empty)
    else {
        return;
    };
    let (version, root) = (env!("CARGO_PKG_VERSION"), project.path("").display().to_string());
    let (name, release) = (
        format!("testbay-x86_64-unknown-linux-gnu-v{version}"),
        format!("o/testbay/releases/download/v{version}"),
    );
    project.sh(&format!(
        "mkdir -p {release}/{name}; cd {release}; printf '#!/bin/sh\\necho prebuilt' > {name}/testbay; chmod +x {name}/testbay
        tar -czf {name}.tgz {name}; shasum -a 256 {name}.tgz > {name}.tgz.sha256"
    ));
    let server = format!("file://{root}");
    let of_release = [("GITHUB_SERVER_URL", &*server), ("ACTION_REPOSITORY", "o/testbay")];

    step(&project, "install", &of_release).success().stdout("prebuilt\n");

    project.sh(&format!("rm -r ../runner; echo more >> {release}/{name}.tgz"));
    step(&project, "install", &of_release)
        .failure()
        .stdout(contains("does not match its checksum"));
    step(&project, "install", &[("DOWNLOAD_URL", &server)])
        .failure()
        .stdout(contains("download-url has no archive"));
    assert_eq!(project.list("../runner/testbay/bin"), [""; 0]);
}

#[test]
fn the_lint_annotates_the_paths_that_it_is_given() {
    let Some(project) = checkout() else { return };
    project.write("my skills/a.sh", "mktemp -u\nsed -i s/a/b/ x\n");
    let paths = ("PATHS", "\nmy skills\r\nskills\n");
    step(&project, "lint", &[paths])
        .code(1)
        .stdout(contains("::error file=my skills/a.sh,line=1").and(contains("line=2").not()));
    step(&project, "lint", &[("PATHS", "")]).code(1);
    step(&project, "lint", &[paths, ("LINT", "none")]).success();
    step(&project, "lint", &[("LINT", "clean")]).failure().stdout(contains("must be lint"));
}

#[test]
fn evals_run_only_for_a_change_by_someone_with_write_access() {
    let Some(project) = checkout() else { return };
    let is_skipped = |variables: &[(&str, &str)], reason: &str| {
        step(&project, "plan", variables).success();
        assert_eq!(project.read("../output"), "");
        assert_contains(project.read("../summary"), reason);
    };
    step(&project, "plan", &[("GITHUB_EVENT_NAME", "pull_request_target")])
        .failure()
        .stdout(contains("the base itself"));
    project.sh("git commit -q --allow-empty -m Nothing");
    is_skipped(&[], "has changed");
    project.sh("git update-ref refs/remotes/origin/main HEAD");
    project.sh(&format!("echo more >> {SKILL}; git commit -qam Edit"));

    let fork = ("HEAD_REPOSITORY", "stranger/skills");
    is_skipped(&[fork], "from a fork");
    is_skipped(&[fork, ("GITHUB_EVENT_NAME", "pull_request_target")], "from a fork");
    is_skipped(&[("HEAD_REPOSITORY", "")], "from a fork");
    is_skipped(&[("GITHUB_EVENT_NAME", "workflow_run")], "kind of event");
    is_skipped(&[("SECRET_SOURCE", "Dependabot")], "Dependabot");
    step(&project, "plan", &[("GITHUB_BASE_REF", "gone")])
        .failure()
        .stdout(contains("fetch-depth: 0"));
    let before = project.sh("git rev-parse --short HEAD^");
    for pushed_over in [&*before, "0000000000000000000000000000000000000000"] {
        step(
            &project,
            "plan",
            &[("GITHUB_EVENT_NAME", "push"), ("GITHUB_BASE_REF", ""), ("BEFORE_PUSH", pushed_over)],
        )
        .success();
        assert_eq!(project.read("../output"), format!("base={before}\n"));
    }
    let older = project.sh("git rev-parse --short HEAD~2");
    step(
        &project,
        "plan",
        &[("GITHUB_EVENT_NAME", "merge_group"), ("GITHUB_BASE_REF", ""), ("QUEUE_BASE", &older)],
    )
    .success();
    assert_eq!(project.read("../output"), format!("base={older}\n"));
}

#[test]
fn a_regression_fails_the_job_and_the_next_push_reuses_the_base() {
    let Some(project) = checkout() else { return };
    step(&project, "sandbox", &[]).success();
    project
        .sh(&format!("grep -v Closes {SKILL} > edited; mv edited {SKILL}; git commit -qam Break"));

    let printed = stdout(&evaluate(&project, &[]).code(1));

    let token = printed.lines().next().unwrap().strip_prefix("::stop-commands::").unwrap();
    assert!(token.len() == 32 && printed.ends_with(&format!("\n::{token}::\n")), "{printed}");
    assert_contains(project.read("../summary"), "collapsed");
    let report = project.read("../output");
    assert_contains(
        std::fs::read_to_string(report.trim().strip_prefix("report=").unwrap()).unwrap(),
        "Closes the issue",
    );

    // Another runner has only the commits and the cached folder.
    project.sh(&format!(
        "git checkout -q origin/main {SKILL}; echo BREAKING >> {SKILL}; git commit -qam Mend
        tar -cf ../cache.tar .testbay; rm -rf ./* .testbay; git checkout -q .; tar -xf ../cache.tar"
    ));
    evaluate(&project, &[]).success();
    assert_contains(project.read("../summary"), "reuses 15 trials");

    evaluate(&project, &[("AGENT", "missing")]).failure();
    assert_eq!(
        (project.read("../output"), project.read("../summary").contains("reuses")),
        (String::new(), false)
    );
}

#[test]
fn a_schedule_runs_every_suite_against_no_skill() {
    let Some(project) = checkout() else { return };
    let head = project.sh("git rev-parse --short HEAD");
    for event in ["schedule", "workflow_dispatch"] {
        step(&project, "plan", &[("GITHUB_EVENT_NAME", event), ("GITHUB_BASE_REF", "")]).success();
        assert_eq!(project.read("../output"), format!("base={head}\nevery-suite=true\n"));
    }
    step(&project, "evals", &[("BASE", &head), ("EVERY_SUITE", "true")]).success();
    assert_contains(project.read("../summary"), "1 better");
}

#[test]
fn a_cancelled_job_stops_its_run_and_writes_a_summary() {
    let Some(project) = checkout() else { return };
    project.write("testbay.toml", agent("slow", "sleep 600") + "stream = 'testbay'");
    let mut command = step_command(&project, "evals", &[("BASE", "HEAD"), ("EVERY_SUITE", "true")]);
    let mut job = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(job.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.ends_with(" trials")));

    // The runner sends INT and then TERM. A shell cannot trap INT where the tests were started in the background.
    kill_process(Pid::from_child(&job), Signal::TERM).unwrap();

    assert!(lines.any(|line| line.contains("Finished trials are kept")));
    lines.for_each(drop);
    assert_eq!(job.wait().unwrap().code(), Some(130));
    assert_contains(project.read("../summary"), "partial");
}
