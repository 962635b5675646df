//! The allow-list, against two servers of the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use serde_json::json;

use crate::backends::{Ability, has_landlock, landlock_has_port_rules, sandbox_has};
use crate::server::Server;
use crate::support::{has_tool, skip};
use crate::trials::*;

#[test]
fn an_agent_reaches_the_allowed_host_and_nothing_else() {
    if !sandbox_has(Ability::NetworkAllowList) {
        return;
    }
    let (model, answers) =
        (Server::start(|_| (200, "model".into())), Server::start(|_| (200, "42".into())));
    let (allowed, other) = (model.port, answers.port);
    let tries = format!(
        r#"get() {{ curl -fs -m 20 "$@" || printf no; printf ' '; }}
        for port in {allowed} {other}; do
          get http://127.0.0.1:$port/direct
          get --noproxy '' -H 'Host: elsewhere' http://127.0.0.1:$port/plain
          get --noproxy '' --proxytunnel http://127.0.0.1:$port/tunnel
        done"#
    );
    let manifest = format!("{TASK}{}network = ['127.0.0.1:{allowed}']", agent("a", &tries));
    for is_ordinary in [false, true] {
        let Some(project) = project(&manifest).filter(|_| has_tool("curl")) else { return };
        let project =
            if is_ordinary { project.pinned().for_ordinary_user() } else { project.pinned() };

        let run = Run::of(&project, "", 3);

        assert_eq!(run.stdout("a"), "model model model no no no ");
        let refused: Vec<_> = run
            .events("a")
            .into_iter()
            .filter(|event| event["type"] == "network_refused")
            .collect();
        assert_eq!((refused.len(), &refused[0]["port"]), (1, &json!(other)));
    }
    assert!(answers.requests().is_empty() && !model.requests().concat().contains("elsewhere"));
}

#[test]
fn without_a_sandbox_the_result_says_that_the_network_was_open() {
    let Some(project) = project(&format!("{TASK}{}network = ['localhost:1']", agent("a", SOLVE)))
    else {
        return;
    };
    let run = Run::of(&project.pinned(), "--no-sandbox", 0);
    assert_contains(run.0["report"]["warnings"].to_string(), "the network was open");
}

#[test]
fn under_landlock_every_socket_is_plain_tcp_and_tied_to_loopback() {
    if !has_landlock() || !has_tool("python3") {
        return;
    }
    if !landlock_has_port_rules() {
        return skip("this kernel's Landlock has no rules for ports");
    }
    let (allowed, other) =
        (Server::start(|_| (200, String::new())), Server::start(|_| (200, String::new())));
    let script = format!(
        r#"python3 - <<'END'
from socket import *
def attempt(action):
    try: action(); return "yes"
    except OSError: return "no"
print(socket().getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16).strip(b"\0").decode(), *map(attempt, [
    lambda: create_connection(("127.0.0.1", {})),
    lambda: socket().setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b""),
    lambda: socket(AF_INET, SOCK_DGRAM),
    lambda: socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP),
    lambda: socket().sendto(b"GET / HTTP/1.0\r\n\r\n", MSG_FASTOPEN, ("127.0.0.1", {})),
]))
END"#,
        allowed.port, other.port
    );
    let manifest = format!("{TASK}{}network = ['127.0.0.1:{}']", agent("a", &script), allowed.port);
    let Some(project) = project(&manifest) else { return };
    let project = project.pinned().for_ordinary_user();
    let mut command = project.command("run --format json --backend landlock");
    let output = command.env("PATH", "/usr/bin:/bin").output().unwrap();
    let run = Run(serde_json::from_slice(&output.stdout).unwrap());

    if run.result("a")["sandbox"]["gaps"].to_string().contains("open on every host") {
        return skip("seccomp's listener is taken here");
    }
    assert_eq!(run.result("a")["agent_run"]["exit_code"], 0, "{}", run.result("a"));
    assert_eq!(run.stdout("a"), "lo yes no no no no\n");
    assert!(other.requests().is_empty());
}

/// A company's proxy, which answers every request itself. Gives its port, and the head of each request.
fn company_proxy() -> (u16, mpsc::Receiver<String>) {
    let (listener, (sender, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut lines =
                BufReader::new(client.try_clone().unwrap()).lines().map_while(Result::ok);
            let mut read_head = || {
                lines.by_ref().take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
            };
            let head = read_head();
            if head.starts_with("CONNECT") {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                read_head();
            }
            sender.send(head).unwrap();
            client
                .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok")
                .unwrap();
        }
    });
    (port, heads)
}

#[test]
fn a_companys_proxy_and_certificate_are_used_and_their_secrets_stay_outside() {
    if !sandbox_has(Ability::NetworkAllowList) || !has_tool("curl") {
        return;
    }
    let tries = r#"for options in '' --proxytunnel; do
          for host in model other; do curl -fs -m 20 $options http://$host.invalid/ || printf no; done
        done
        echo; cat "$NODE_EXTRA_CA_CERTS" "$SSL_CERT_DIR"/0a1b.0; env | grep hunter2"#;
    let manifest = format!(
        "{TASK}{}network = ['model.invalid']{}network = 'all'",
        agent("listed", tries),
        agent("open", tries)
    );
    let certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    let Some(project) = project(&manifest) else { return };
    let project = project
        .file(
            "../home/ca/0a1b.0",
            format!(
                "-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----\n{certificate}"
            ),
        )
        .pinned();
    project.chmod("../home/ca/0a1b.0", 0o600);
    let (port, heads) = company_proxy();
    let run_with = |proxy: &str| {
        let mut command = project.command("run --format json");
        command.env("HTTPS_PROXY", proxy).env("http_proxy", proxy);
        command
            .env("NODE_EXTRA_CA_CERTS", project.path("../home/ca/0a1b.0"))
            .env("SSL_CERT_DIR", project.path("../home/ca"));
        Run(serde_json::from_slice(&command.output().unwrap().stdout).unwrap())
    };

    let run = run_with(&format!("http://me:hunter2@127.0.0.1:{port}"));

    assert_eq!(run.stdout("listed"), format!("oknookno\n{certificate}{certificate}"));
    assert_eq!(run.stdout("open"), format!("okokokok\n{certificate}{certificate}"));
    let heads: Vec<_> = heads.try_iter().collect();
    assert_eq!(
        heads.iter().filter(|head| head.contains("Basic bWU6aHVudGVyMg==")).count(),
        6,
        "{heads:?}"
    );
    assert_eq!(
        heads.iter().filter(|head| head.starts_with("CONNECT model.invalid:80 ")).count(),
        2
    );

    let refusal = run_with(&format!("socks5://me:hunter2@127.0.0.1:{port}")).0.to_string();
    assert_contains(&refusal, "HTTPS_PROXY must be an http:// proxy");
    assert!(!refusal.contains("hunter2"));
}
