use std::io::{BufRead, BufReader};
use std::process::Stdio;

use predicates::prelude::*;
use predicates::str::contains;
use rustix::process::{Pid, Signal, kill_process};

use crate::backends::{Ability, backends, has_landlock, sandbox_has};
use crate::support::{Project, has_tool};

#[test]
fn statuses_and_streams_pass_through() {
    let project = Project::empty();
    for backend in backends() {
        let run = format!("$TESTBAY sandbox run -q --best-effort --backend {backend} --");
        assert_eq!(project.sh(&format!("echo in | {run} sh -c 'cat; exit 7' || echo $?")), "in\n7");
        assert_eq!(project.sh(&format!("{run} sh -c 'kill -9 $$' || echo $?")), "137");
        assert_eq!(project.sh(&format!("{run} no-such-program || echo $?")), "127");
        assert_eq!(project.sh(&format!("{run} true; ls -A . ../home")), ".:\n\n../home:");
    }
    project.run("sandbox run --deny-read [ -- true").code(125).stderr(contains("unclosed"));
}

#[test]
fn signals_reach_the_command_and_a_kill_takes_it_along() {
    let project = Project::empty();
    for backend in backends() {
        for (signal, status) in
            [(Signal::TERM, Some(3)), (Signal::INT, Some(4)), (Signal::KILL, None)]
        {
            let mut command = project
                .command(&format!("sandbox run -q --best-effort --backend {backend} -- sh -c"));
            command.arg("trap 'exit 3' TERM; trap 'exit 4' INT; sleep 600 & echo ready; wait");
            let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
            let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
            assert_eq!(output.next().unwrap().unwrap(), "ready");

            kill_process(Pid::from_child(&child), signal).unwrap();

            assert_eq!(child.wait().unwrap().code(), status, "{backend}");
            assert!(output.next().is_none(), "the pipe closes only once `sleep` is gone");
        }
    }
}

#[test]
fn an_interactive_shell_has_a_terminal_of_its_own_and_job_control() {
    if !has_tool("python3") || !has_tool("bash") {
        return;
    }
    let driver = r#"
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
def exchange(keys, awaited):
    os.write(terminal, keys)
    seen = b""
    while awaited not in seen:
        seen += os.read(terminal, 1000)
exchange(b"", b"bash-")
exchange(b"sh -c 'echo one$((1+1)) > /dev/tty; exec sleep 600'\n", b"one2")
exchange(b"\x1a", b"Stopped")
exchange(b"kill -9 %1; wait; sh -c 'echo two$((1+1)); exec sleep 600'\n", b"two2")
exchange(b"\x03", b"bash-")
if os.environ.get("HANG_UP"):
    os.close(terminal)
else:
    exchange(b"exit $?\n", b"exit")
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"#;
    let project = Project::empty().file("driver.py", driver);
    for backend in backends() {
        let shell =
            format!("$TESTBAY sandbox run -q --best-effort --backend {backend} -- bash --norc");
        assert_eq!(
            project.sh(&format!("timeout 60 python3 driver.py {shell}")),
            "130",
            "{backend}"
        );
        assert_ne!(
            project.sh(&format!("HANG_UP=1 timeout 60 python3 driver.py {shell}")),
            "0",
            "{backend}"
        );
    }
}

#[test]
fn a_remote_worktree_can_commit_and_nothing_more() {
    let project = Project::empty();
    if !sandbox_has(Ability::ProtectedPaths) {
        return;
    }
    project.sh("git init -q -b main ../main; cd ../main; echo a > a; git add a; git commit -qm one; git worktree add -q -b topic ../project");
    let remote = |script: &str| {
        project.command("sandbox run --profile remote -- sh -ec").arg(script).output().unwrap()
    };

    let commit = remote("echo b > b; git add b; git commit -qm two");

    assert!(commit.status.success(), "{commit:?}");
    assert_eq!(
        project.sh("git -C ../main log -1 --format=%s topic; git reflog topic | wc -l"),
        "two\n2"
    );
    let admin = "../main/.git/worktrees/project";
    for path in [
        "../main/a",
        "../main/.git/refs/heads/main",
        "../main/.git/config",
        ".git",
        &format!("{admin}/commondir"),
        &format!("{admin}/gitdir"),
        &format!("{admin}/config.worktree"),
    ] {
        assert!(!remote(&format!("echo x >> {path}")).status.success(), "{path}");
        project.run(&format!("sandbox check --profile remote write {path}")).code(1);
    }
    project.run("sandbox check write ../main/a").success().stdout(contains("main checkout"));
    project
        .run("sandbox explain --profile remote")
        .stdout(contains("cannot be as narrow as one ref"));
    project
        .run("sandbox explain --profile remote --backend seatbelt")
        .stdout(contains("topic.lock").and(contains("as narrow").not()));
}

#[test]
fn grants_are_saved_beside_other_keys_even_when_racing() {
    let project = Project::empty()
        .file("../own/sandbox.json", r#"{"editor": {"theme": 1}}"#)
        .file(".git/hooks/a", "");
    let with_home =
        |script: &str| project.sh(&format!("export TESTBAY_HOME=$PWD/../own; {script}"));

    with_home(
        "for n in 1 2 3 4 5 6 7 8; do $TESTBAY sandbox allow d$n & done; wait; $TESTBAY sandbox allow .git/hooks; $TESTBAY sandbox allow .git/hooks",
    );

    let saved: serde_json::Value = project.read("../own/sandbox.json").parse().unwrap();
    assert_eq!(
        (saved["write"].as_array().unwrap().len(), &saved["editor"]["theme"]),
        (9, &1.into())
    );
    assert!(
        with_home("$TESTBAY sandbox check write .git/hooks/a").contains("a grant in sandbox.json")
    );
    for malformed in
        ["{", "", "[]", r#"{"write": "/a"}"#, r#"{"write": ["a"]}"#, r#"{"deny-read": []}"#]
    {
        project.write("../own/sandbox.json", malformed);
        assert_eq!(
            with_home(
                "$TESTBAY sandbox check read a || echo $?; $TESTBAY sandbox allow a || echo $?"
            ),
            "2\n2",
            "{malformed}"
        );
        assert_eq!(project.read("../own/sandbox.json"), malformed);
    }
}

#[test]
fn a_project_can_tighten_but_not_grant() {
    let project = Project::empty().file("testbay.toml", "[sandbox]\nprotect = ['docs']");
    assert_eq!(project.json("sandbox check write docs/a", 1)["rule"]["origin"], "protected");
    project.write("testbay.toml", "[sandbox]\nwrite = ['/']");
    project.run("sandbox check write a").code(2).stderr(contains("can only tighten"));
}

#[test]
fn where_namespaces_are_forbidden_landlock_takes_over_and_nothing_runs_unconfined() {
    let project = Project::empty();
    if !sandbox_has(Ability::Namespaces) || !has_landlock() {
        return;
    }
    assert_eq!(project.json("doctor --quick", 0)["backend"], "bwrap");
    let confined = |command: &str| {
        project.sh(&format!("bwrap --unshare-user --disable-userns --uid 1000 --dev-bind / / $TESTBAY {command} 2>&1 || echo $?"))
    };

    assert!(
        confined("doctor --quick").contains("failed bubblewrap")
            && confined("doctor --quick").contains("run under Landlock.")
    );
    assert!(confined("sandbox run -- touch ran").ends_with("125") && !project.path("ran").exists());
    confined("sandbox run --best-effort -- touch ran");
    assert!(project.path("ran").exists());
}

#[test]
fn a_command_is_never_run_twice_when_bubblewrap_is_killed() {
    let project = Project::empty();
    if !sandbox_has(Ability::Namespaces) {
        return;
    }
    let mut command = project.command("sandbox run -- sh -c");
    let mut child = command
        .arg("echo >> log; touch ~/.cache/new; echo ready; sleep 600")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(child.stdout.take().unwrap()).lines().next();

    project.sh(&format!("kill -9 $(cat /proc/{0}/task/{0}/children)", child.id()));

    assert_eq!((child.wait().unwrap().code(), project.read("log").as_str()), (Some(137), "\n"));
}

#[test]
fn nohup_holds_and_a_bad_interpreter_is_the_commands_fault() {
    let project = Project::empty().file("script", "#!/no/such/shell");
    project.chmod("script", 0o755);
    for backend in backends() {
        let run = format!("$TESTBAY sandbox run -q --best-effort --backend {backend} --");
        assert_eq!(project.sh(&format!("nohup {run} sh -c 'kill -HUP $$; echo alive'")), "alive");
        assert_eq!(project.sh(&format!("{run} ./script || echo $?")), "126");
    }
}
