//! The allow-list, against two servers of the test's own.

use serde_json::json;

use crate::backends::{Ability, has_landlock, sandbox_has};
use crate::server::Server;
use crate::support::has_tool;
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

        let run = Run::of(&project, "", 0);

        assert_eq!(run.read("a", "logs/agent.stdout"), "model model model no no no ");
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
fn a_back_end_that_cannot_enforce_a_list_says_so() {
    if !has_landlock() {
        return;
    }
    let Some(project) = project(&format!("{TASK}{}network = ['localhost:1']", agent("a", SOLVE)))
    else {
        return;
    };
    let project = project.pinned();
    assert_contains(
        project.json("run --backend landlock", 3).to_string(),
        "cannot be limited to localhost:1",
    );
    assert!(project.list(".testbay").is_empty());
    let run = Run::of(&project, "--backend landlock --best-effort", 0);
    assert_contains(run.0["report"]["warnings"].to_string(), "the network was open");
}
