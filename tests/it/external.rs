//! Attempts under a back end that cannot hide the project above them.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::backends::backends;
use crate::support::{Project, has_tool, skip};
use crate::trials::*;

/// The flags for each way to run without mounts.
fn without_mounts() -> Vec<String> {
    let others = backends().iter().filter(|backend| **backend != "bwrap");
    others
        .map(|backend| format!("--backend {backend}"))
        .chain(["--no-sandbox".to_owned()])
        .collect()
}

const SEARCH_ABOVE: &str = r#"for start in "$PWD" "$HOME" "$TMPDIR"; do (cd "$start"; while [ "$PWD" != / ]; do cd ..; for name in pyproject.toml .claude; do [ ! -e $name ] || exit 1; done; done) || exit 1; done"#;
/// Like a virtualenv's script, it holds the path of the workspace that `setup` ran in.
const RECORD_PATH: &str = r#"echo "cat $PWD/answer" > show"#;

fn manifest(agent_command: &str) -> String {
    format!(
        "[[task]]\nid = 't'\nprompt_text = 'Go.'\nassets = [{{ source = 'start' }}]\nsetup = {{ command = '''{SEARCH_ABOVE}; {RECORD_PATH}''' }}\n\
         [[task.check]]\ncommand = '''{SEARCH_ABOVE}; sh show | grep 42 && touch left-by-check'''\n{}",
        agent("a", agent_command)
    )
}

fn project_in(folder: &Path, agent_command: &str) -> Project {
    let project = Project::in_folder(folder)
        .file("testbay.toml", manifest(agent_command))
        .file("start/answer", "0");
    project.file("pyproject.toml", "broken").file(".claude/skills/own/SKILL.md", "").pinned()
}

fn assert_is_stored_whole(attempt: impl AsRef<Path>) {
    let workspace = attempt.as_ref().join("workspace");
    assert!(!workspace.is_symlink() && !attempt.as_ref().join("session").is_symlink());
    assert_eq!(std::fs::read_to_string(workspace.join("answer")).unwrap(), "42\n");
    assert!(!workspace.join("left-by-check").exists());
}

fn check_a_run_and_the_manual_steps(folder: &Path) {
    for flags in without_mounts() {
        let project = project_in(folder, &format!("{SEARCH_ABOVE}; pwd; {SOLVE}"));

        let run = Run::of(&project, &format!("{flags} --keep all"), 0);
        assert_eq!(run.verdicts(), ["a passed"], "{flags}: {}", run.result("a"));
        assert_is_stored_whole(run.root("a"));
        assert!(!Path::new(run.stdout("a").trim()).parent().unwrap().exists());
        assert_eq!(
            project.json(&format!("grade {} {flags}", run.root("a")), 0)["status"],
            "passed"
        );

        let attempt = project.sh("$TESTBAY prepare");
        assert_eq!(project.sh(&format!("$TESTBAY exec {attempt} {flags} -- sh -c '{SOLVE}'; $TESTBAY exec {attempt} {flags} -- sh show")), "42");
        assert_is_stored_whole(project.path(&attempt));

        let run = Run::of(&project, &format!("{flags} --keep none"), 0);
        assert!(Path::new(run.root("a")).join("workspace").symlink_metadata().is_err());
    }
}

#[test]
fn nothing_of_the_project_is_above_an_attempt_and_the_run_keeps_its_layout() {
    check_a_run_and_the_manual_steps(&std::env::temp_dir());
}

#[test]
fn the_same_holds_when_the_project_is_on_another_file_system() {
    let device = |path: &str| Path::new(path).metadata().map(|metadata| metadata.dev()).ok();
    if device("/dev/shm").is_none() || device("/dev/shm") == device("/var/tmp") {
        return skip("there is no second file system");
    }
    check_a_run_and_the_manual_steps(Path::new("/dev/shm"));
}

#[test]
fn work_survives_a_kill_during_a_command_and_during_a_check() {
    let project = project_in(&std::env::temp_dir(), "true");
    project.write(
        "testbay.toml",
        project.read("testbay.toml").replace("left-by-check", "left-by-check && sleep 60"),
    );
    let attempt = project.sh("$TESTBAY pin >/dev/null; $TESTBAY prepare");
    for (command, mark) in [
        (format!("exec {attempt} --no-sandbox -- sh -c '{SOLVE}; touch done; sleep 60'"), "done"),
        (format!("grade {attempt} --no-sandbox"), "left-by-check"),
    ] {
        project.sh(&format!(
            "$TESTBAY {command} >/dev/null 2>&1 & until [ -e {attempt}/workspace/{mark} ]; do kill -0 $!; sleep 0.02; done; kill -9 $!; wait"
        ));
        project.sh(&format!("$TESTBAY exec {attempt} --no-sandbox -- true"));
        assert_is_stored_whole(project.path(&attempt));
    }
}

#[test]
fn temp_files_work_under_every_back_end() {
    if !has_tool("zsh") || !has_tool("python3") {
        return;
    }
    let uses_temp = "set -e; mktemp; mktemp -d; zsh -fc 'cat <<< text'; python3 -c 'import multiprocessing as m; m.get_context(\"fork\").Pool(1).map(abs, [1])'";
    let Some(project) = project(&format!("{TASK}{}", agent("a", &format!("{uses_temp}; {SOLVE}"))))
    else {
        return;
    };
    let project = project.pinned();
    for backend in backends() {
        let mut command = project.command(&format!("run --format json --backend {backend}"));
        let run = Run(serde_json::from_slice(
            &command.env("PATH", "/usr/bin:/bin").output().unwrap().stdout,
        )
        .unwrap());
        assert_eq!(
            run.verdicts(),
            ["a passed"],
            "{backend}: {}",
            run.read("a", "logs/agent.stderr")
        );
    }
}

#[test]
fn a_check_that_needs_loopback_is_an_error_and_not_a_failure_where_there_is_none() {
    let check =
        "python3 -c 'import socket; socket.create_server((\"127.0.0.1\", 0))' && sh tests/run.sh";
    let manifest =
        TASK.replace("\"sh tests/run.sh\"", &format!("'''{check}'''")) + &agent("a", SOLVE);
    let Some(project) = project(&manifest).filter(|_| has_tool("python3")) else { return };
    let project = project.pinned();
    for backend in backends() {
        let mut command = project.command(&format!("run --format json --backend {backend}"));
        let run = Run(serde_json::from_slice(
            &command.env("PATH", "/usr/bin:/bin").output().unwrap().stdout,
        )
        .unwrap());
        assert_eq!(run.verdicts(), [if *backend == "bwrap" { "a passed" } else { "a error" }]);
    }
}
