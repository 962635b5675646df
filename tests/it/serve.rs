//! `serve`, through OpenSSH's clients and AsyncSSH.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::backends::{Ability, sandbox_has};
use crate::server::Server;
use crate::support::{Project, has_python_module, has_tool, is_root, repository};
use crate::trials::*;

pub struct Served {
    child: Child,
    pub endpoint: Value,
}

impl Served {
    pub fn start(project: &Project, attempt: &str) -> Self {
        let mut command = project.command(&format!("serve {attempt} --format json"));
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { child, endpoint: line.parse().unwrap() }
    }

    /// Runs a script in which `ssh`, `scp` and `sftp` know the server as `box`.
    #[track_caller]
    fn sh(&self, project: &Project, script: &str) -> String {
        let settings = [
            ("HostName", "host"),
            ("Port", "port"),
            ("User", "user"),
            ("IdentityFile", "identity_file"),
            ("UserKnownHostsFile", "known_hosts_file"),
        ];
        let settings =
            settings.map(|(name, key)| format!("{name} {}\n", self.endpoint[key])).concat();
        project.write(
            "../ssh_config",
            settings + "StrictHostKeyChecking yes\nBatchMode yes\nLogLevel error\n",
        );
        let functions = ["ssh", "scp", "sftp"]
            .map(|tool| format!("{tool}() {{ command {tool} -F ../ssh_config \"$@\"; }}\n"));
        project.sh(&(functions.concat() + script))
    }

    fn end(mut self, signal: Signal) -> Option<i32> {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.child.wait().unwrap().code()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            let _ = (kill_process(Pid::from_child(&self.child), Signal::TERM), self.child.wait());
        }
    }
}

fn serve() -> Option<(Project, String, Served)> {
    let project = project(TASK).filter(|_| has_tool("ssh") && has_tool("sftp"))?.pinned();
    let attempt = project.sh("$TESTBAY prepare");
    let served = Served::start(&project, &attempt);
    Some((project, attempt, served))
}

#[test]
fn commands_have_their_streams_their_status_and_a_terminal() {
    let Some((project, _, served)) = serve() else { return };
    let sh = |script| served.sh(&project, script);

    assert_eq!(
        sh("echo in | ssh box 'cat answer -; echo error >&2; exit 7' 2> ../error || echo $?"),
        "0\nin\n7"
    );
    assert_eq!(project.read("../error"), "error\n");
    assert_eq!(sh("head -c 6000000 /dev/zero | ssh box cat | wc -c"), "6000000");
    assert_eq!(sh("echo 'echo $((6 * 7))' | ssh -T box"), "42");
    assert_eq!(sh("ssh box 'echo kept > $TMPDIR/file'; ssh box 'cat $TMPDIR/file'"), "kept");
    assert_eq!(
        sh("ssh -tt box 'test -t 0 && echo yes > /dev/tty; exit 3' < /dev/null || echo $?"),
        "yes\r\n3"
    );
    assert_eq!(sh("printf 'echo $((6 * 7))x\\nexit\\n' | ssh -tt box | grep -c 42x"), "1");
}

#[test]
fn sftp_and_scp_work_and_reach_only_what_the_agent_can() {
    let Some((project, attempt, served)) = serve() else { return };
    let hidden = project.path("hidden/run.sh");
    let hidden = hidden.display();
    served.sh(&project, &format!(
        "head -c 1000000 /dev/urandom > ../big; chmod 750 ../big
        printf '%s\\n' 'put -p ../big' 'put -r start tree' 'rename big moved' 'ln -s moved link' 'get link ../back' 'rm tree/a.txt' \\
          'ln -s {hidden} leak' '-get leak ../leak' '-get {hidden} ../leak' '-put ../big {hidden}' | sftp -b - box
        cmp ../big ../back; scp -r box:tree ../tree; scp solution/answer box:"
    ));

    assert!(
        !project.path("../leak").exists() && project.read("hidden/run.sh").contains("HIDDEN-MARK")
    );
    assert_eq!(project.list("../tree"), ["answer", "sub"]);
    assert_eq!(project.mode(&format!("{attempt}/workspace/moved")), 0o750);
    assert_eq!(served.sh(&project, "ssh box 'readlink link; cat answer'"), "moved\n42");
}

#[test]
fn only_its_own_key_logs_in_and_nothing_is_forwarded() {
    let Some((project, _, served)) = serve() else { return };
    let (other, key) =
        (Server::start(|_| (200, String::new())), text(&served.endpoint["identity_file"]));
    let refused = |script: &str| served.sh(&project, &format!("! {script} 2>&1"));

    assert_eq!(served.endpoint["host"], "127.0.0.1");
    assert_contains(refused("ssh -l root box true"), "Permission denied (publickey)");
    assert_contains(
        refused("ssh -o PubkeyAuthentication=no box true"),
        "Permission denied (publickey)",
    );
    assert_contains(
        refused(&format!("ssh -W 127.0.0.1:{} box < /dev/null", other.port)),
        "forwarding failed",
    );
    assert_contains(
        refused(&format!("ssh -o ExitOnForwardFailure=yes -R 0:127.0.0.1:{} box true", other.port)),
        "forwarding failed",
    );
    assert!(
        !refused(&format!("ssh box cat {key}")).contains("PRIVATE KEY")
            && other.requests().is_empty()
    );

    let second = Served::start(&project, &project.sh("$TESTBAY prepare"));
    let mut borrowed = second;
    borrowed.endpoint["identity_file"] = key.into();
    assert_contains(borrowed.sh(&project, "! ssh box true 2>&1"), "Permission denied");
    if is_root() && sandbox_has(Ability::Namespaces) {
        assert_ne!(served.sh(&project, "ssh box id -u"), "0");
    }
}

#[test]
fn ending_it_ends_all_that_it_started_and_the_work_is_graded() {
    if !sandbox_has(Ability::EndingDescendants) {
        return;
    }
    for (signal, status) in [(Signal::TERM, Some(0)), (Signal::KILL, None)] {
        let Some((project, attempt, served)) = serve() else { return };
        let daemon = "setsid flock answer sh -c \"touch held; sleep 600\" >/dev/null 2>&1 & until [ -e held ]; do sleep 0.01; done";
        served.sh(&project, &format!("ssh box '{SOLVE}; {daemon}'"));
        let answer = std::fs::File::open(project.path(&attempt).join("workspace/answer")).unwrap();
        assert!(answer.try_lock().is_err(), "it outlives its connection");
        assert_contains(
            project.json(&format!("grade {attempt}"), 3).to_string(),
            "another testbay is at work",
        );
        let key = text(&served.endpoint["identity_file"]).to_owned();

        assert_eq!(served.end(signal), status);

        answer.lock().unwrap();
        assert_eq!(project.json(&format!("grade {attempt}"), 0)["status"], "passed");
        assert!(status.is_none() || !Path::new(&key).exists());
    }
}

#[test]
fn asyncssh_can_signal_resize_and_reconnect() {
    let Some((project, _, served)) = serve().filter(|_| has_python_module("asyncssh")) else {
        return;
    };
    let mut client = project.program("python3");
    let output = client
        .arg(repository().join("tests/it/asyncssh_client.py"))
        .arg(served.endpoint.to_string())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
