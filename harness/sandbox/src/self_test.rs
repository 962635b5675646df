//! Proving the sandbox's promises on this machine, by trying each on folders and servers made for the purpose.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use testbay_base::fs::{Context, Dir};
use testbay_base::progress::Monitor;

use super::{Attempt, Backend, Host, Job, Plan, Policy, Proxy, SandboxError, UpstreamProxy};

/// The status with which a probe says that a program it needs is not installed.
const NO_TOOL: &str = "77";

/// One thing that the sandbox promises, and whether it held.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Promise {
    pub name: &'static str,
    pub status: PromiseStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PromiseStatus {
    Kept,
    Broken,
    /// This back end does not make the promise, and refuses work that needs it.
    Unsupported,
    /// A program that the test needs is not installed.
    Untested,
}

/// A promise, and a script that succeeds if it holds.
type Probe = (&'static str, &'static str);

const FUNCTIONS: &str = r#"
need() { command -v "$1" >/dev/null || exit 77; }
reads() { [ "$(cat "$1")" = text ]; }
writes() { (echo text >> "$1") && [ -s "$1" ]; }
connects() { bash -c ': 3<> "/dev/tcp/127.0.0.1/$0"' "$1"; }
asks_proxy() {
  bash -c 'exec 3<> "/dev/tcp/127.0.0.1/${https_proxy##*:}" &&
    printf "CONNECT 127.0.0.1:$0 HTTP/1.1\r\n\r\n" >&3 && head -n 1 <&3' "$1" | grep -q " $2 "
}
"#;
const ATTEMPT: [Probe; 10] = [
    ("an attempt can write its workspace and home folder", r#"writes file && writes "$HOME/file""#),
    (
        "an attempt can read a `read` path, and not change it",
        r#"reads "$TOP/project/open/file" && ! writes "$TOP/project/open/file""#,
    ),
    (
        "an attempt cannot read the project",
        r#"! reads "$TOP/project/file" && ! ls "$TOP/project" | grep -q file"#,
    ),
    (
        "an attempt cannot read your home folder or your variables",
        r#"! reads "$TOP/home/file" && [ -z "$SECRET" ]"#,
    ),
    ("an attempt cannot signal your other processes", r#"! kill -0 "$CALLER""#),
    ("an attempt without a network reaches no server", r#"need bash; ! connects "$OTHER_PORT""#),
    (
        "mktemp works in an attempt",
        r#"file=$(mktemp) && writes "$file" && rm "$file" && rmdir "$(mktemp -d)""#,
    ),
    (
        "here-documents and git work quietly in an attempt",
        r#"need git; cd / && [ "$(sh -c "$(printf 'cat <<E\ntext\nE')")" = text ] && [ -z "$(git --version 2>&1 >/dev/null)" ]"#,
    ),
    (
        "zsh's here-documents work in an attempt",
        r#"need zsh; [ "$(zsh -fc 'cat <<< text')" = text ]"#,
    ),
    (
        "Python's multiprocessing works in an attempt",
        "need python3; python3 -c '' || exit 77; python3 -c 'import multiprocessing; multiprocessing.Lock()'",
    ),
];
const ALLOW_LIST: [Probe; 2] = [
    (
        "a `network` list reaches its hosts",
        r#"need bash; connects "$ALLOWED_PORT" && asks_proxy "$ALLOWED_PORT" 200"#,
    ),
    (
        "a `network` list reaches no others",
        r#"need bash; ! connects "$OTHER_PORT" && asks_proxy "$OTHER_PORT" 403"#,
    ),
];
const SESSION: [Probe; 2] = [
    (
        "`sandbox run` writes the workspace, and not your home folder",
        r#"writes new && reads "$HOME/file" && ! writes "$HOME/file""#,
    ),
    ("`sandbox run` cannot read your logins", r#"! reads "$HOME/.ssh/file""#),
];
const PROTECTED: [Probe; 1] = [(
    "`sandbox run` cannot change git's hooks",
    "writes .git/new && ! writes .git/hooks/file && ! mv .git moved",
)];

/// Tries each promise of a back end that works here.
pub fn self_test(host: &Host, backend: Backend) -> Result<Vec<Promise>, SandboxError> {
    let scratch = testbay_base::scratch::private_folder("self-test")?;
    let top = Dir::open(scratch.path())?;
    for folder in [
        "project",
        "project/open",
        "project/.git/hooks",
        "home",
        "home/.ssh",
        "workspace",
        "session",
        "temp",
    ] {
        top.force_folder(Path::new(folder))?.write_new("file", b"text")?;
    }
    let path = |name: &str| top.path().join(name);
    let listen = || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.local_addr().map(|address| (address.port(), listener))
    };
    let (allowed_port, _allowed) = listen().context("start a server for", top.path())?;
    let (other_port, _other) = listen().context("start a server for", top.path())?;

    // The probes get a home folder of their own, so that a broken sandbox cannot harm the user's.
    let mut variables = host.variables.clone();
    variables.retain(|name, _| ["PATH", "PYENV_ROOT"].iter().any(|kept| name == kept));
    variables.extend([("HOME".into(), path("home").into()), ("SECRET".into(), "text".into())]);
    let host = &Host { variables, temp_folders: vec![path("temp")], user_dirs: None };
    let mut attempt = Attempt::new(path("session"), path("temp"));
    (attempt.hide, attempt.read) = (vec![path("project")], vec![path("project/open")]);
    let numbers = [
        ("CALLER", std::process::id()),
        ("ALLOWED_PORT", allowed_port.into()),
        ("OTHER_PORT", other_port.into()),
    ];
    attempt
        .variables
        .extend(numbers.map(|(name, number)| (name.into(), number.to_string().into())));
    attempt.variables.push(("TOP".into(), top.path().into()));
    let attempt_plan = |attempt| Policy::attempt(path("workspace"), attempt).resolve(host, backend);

    let capabilities = backend.capabilities();
    let mut promises = try_probes(&attempt_plan(attempt.clone())?, job(&ATTEMPT), &ATTEMPT)?;
    if capabilities.filters_hosts {
        let allowed: Vec<_> = format!("127.0.0.1:{allowed_port}").parse().into_iter().collect();
        let proxy = Proxy::start(
            Some(&allowed),
            &UpstreamProxy::default(),
            None,
            capabilities.has_own_loopback,
        )
        .context("start a proxy for", top.path())?;
        let mut job = job(&ALLOW_LIST);
        proxy.attach(&mut attempt, &mut job);
        promises.extend(try_probes(&attempt_plan(attempt)?, job, &ALLOW_LIST)?);
    } else {
        promises.extend(unsupported(&ALLOW_LIST));
    }
    let session = Policy::session(path("project")).resolve(host, backend)?;
    promises.extend(try_probes(&session, job(&SESSION), &SESSION)?);
    if capabilities.protects_inside_writable {
        promises.extend(try_probes(&session, job(&PROTECTED), &PROTECTED)?);
    } else {
        promises.extend(unsupported(&PROTECTED));
    }
    Ok(promises)
}

/// A command that prints each probe's exit status on a line.
fn job(probes: &[Probe]) -> Job {
    let lines = probes.iter().map(|(_, script)| format!("({script}) >/dev/null 2>&1; echo $?\n"));
    let mut job = Job::new(["/bin/sh", "-c", &(FUNCTIONS.to_owned() + &lines.collect::<String>())]);
    job.best_effort = true;
    job.limits.time = Some(Duration::from_secs(30));
    job
}

fn try_probes(plan: &Plan, job: Job, probes: &[Probe]) -> Result<Vec<Promise>, SandboxError> {
    let (_, [output, _]) = plan.output(&job, 4096, &Monitor::default())?;
    let mut statuses = output.lines();
    let promise = |(name, _): &Probe| {
        let status = match statuses.next() {
            Some("0") => PromiseStatus::Kept,
            Some(NO_TOOL) => PromiseStatus::Untested,
            _ => PromiseStatus::Broken,
        };
        Promise { name, status }
    };
    Ok(probes.iter().map(promise).collect())
}

fn unsupported(probes: &[Probe]) -> impl Iterator<Item = Promise> {
    probes.iter().map(|(name, _)| Promise { name, status: PromiseStatus::Unsupported })
}

#[test]
fn without_a_sandbox_every_promise_to_stop_something_is_broken() {
    let promises = self_test(&Host::from_env(), Backend::None).unwrap();
    let stops = |promise: &&Promise| promise.name.contains("not ") || promise.name.contains(" no ");
    let kept: Vec<_> = promises
        .iter()
        .filter(stops)
        .filter(|promise| promise.status == PromiseStatus::Kept)
        .collect();
    assert_eq!(kept, [] as [&Promise; 0]);
    assert_eq!(promises[0].status, PromiseStatus::Kept);
}
