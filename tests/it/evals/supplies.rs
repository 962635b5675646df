//! What a case is supplied with, and what `--dry-run` says that it lacks.

use serde_json::{Value, json};

use super::{EVALS, Fixture, SKILL, repository};
use crate::backends::{Ability, sandbox_has};
use crate::server::Server;
use crate::support::has_tool;
use crate::trials::{Run, agent, assert_contains, text};

fn printed(run: &Run, agent: &str) -> String {
    run.stdout(agent).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_nearest_key_wins_and_both_arms_get_the_same() {
    let script =
        "cat list.txt own.txt; echo $A $B $C; git log --format=%s; git status --short; cat stamp";
    let table = "[[suite]]\npath = 'skills'\nfixture = 'other'\nvariables = { A = 'manifest', B = 'manifest', C = 'manifest' }\nsetup = 'false'\n";
    let Some(fixture) = Fixture::new(json!([]), &(table.to_owned() + &agent("a", script))) else {
        return;
    };
    let case = json!({
        "prompt": "p", "must_contain": "atlas", "fixture": "oak", "env": { "C": "case" },
        "files": [{ "path": "own.txt", "content": "own\n" }],
        "setup": ["git commit -q --allow-empty -m Second", "od -An -N8 -tx8 /dev/urandom > stamp"],
    });
    let defaults = json!({ "git": true, "variables": { "B": "file", "C": "file" } });
    fixture.project.write(EVALS, json!({ "defaults": defaults, "evals": [case] }).to_string());
    fixture.project.write("skills/tidy/evals/fixtures/oak/list.txt", "atlas\n");
    fixture.project.write("skills/tidy/evals/fixtures/oak/own.txt", "replaced\n");
    let run = fixture.run("skills", 0);
    assert_contains(printed(&run, "a"), "atlas own manifest file case Second Start ?? stamp");
    assert_eq!(printed(&run, "a"), printed(&run, "a-no-skills"));

    let reused = |run: Run| run.trials().iter().filter(|trial| trial["reused"] == true).count();
    assert_eq!(reused(fixture.run("skills --reuse", 0)), 2);
    assert_eq!(reused(fixture.run("skills --reuse --allow example.com --best-effort", 0)), 0);
    fixture.project.write("skills/tidy/evals/fixtures/oak/list.txt", "atlas, edited\n");
    assert_eq!(reused(fixture.run("skills --reuse", 0)), 0);
}

#[test]
fn the_manifest_supplies_some_cases_of_a_checkout_inside_the_project() {
    let table = "[[suite]]\npath = 'vendor'\ncases = [2]\nfixture = 'app'\n";
    let Some(fixture) =
        Fixture::new(json!([]), &(table.to_owned() + &agent("a", "cat a.txt b.txt")))
    else {
        return;
    };
    let case = json!({ "prompt": "p", "files": ["evals/b.txt"], "setup": "evals/seed.sh", "must_contain": ["OURS", "THEIRS"] });
    for (path, content) in [
        ("app/a.txt", "OURS"),
        ("vendor/.git/HEAD", ""),
        ("vendor/dust/SKILL.md", SKILL),
        ("vendor/dust/evals/b.txt", "THEIRS"),
        ("vendor/dust/evals/seed.sh", r#"cp "$(dirname "$0")/b.txt" ."#),
        ("vendor/dust/evals/evals.json", &json!([case, case]).to_string()),
    ] {
        fixture.project.write(path, content);
    }
    assert_eq!(fixture.run("--no-ablate", 0).verdicts(), ["a failed", "a passed"]);
}

#[test]
fn the_repository_as_a_fixture_is_what_git_tracks_less_the_skill_and_the_answers() {
    let cases = json!([{ "prompt": "Name the fish.", "must_contain": "swordfish", "fixture": "repository" }]);
    let task = "[[task]]\nid = 't'\nprompt_text = 'p'\nfixture = 'repository'\nskills = ['skills/tidy']\n[[task.check]]\ncommand = 'true'\n";
    let Some(fixture) = Fixture::new(cases, &(agent("a", "git ls-files") + task)) else { return };
    for path in ["src/a.txt", "skills/other/SKILL.md", "skills/other/evals/evals.json"] {
        fixture.project.write(path, "[]");
    }
    fixture
        .project
        .sh("rm -r .git; git init -q; git add -A; git commit -qm one; echo KEY=1 > untracked");
    for arguments in ["skills/tidy", "--unlocked"] {
        assert_eq!(
            printed(&fixture.run(&format!("{arguments} --no-ablate"), 0), "a"),
            "skills/other/SKILL.md src/a.txt"
        );
    }
}

#[test]
fn only_the_user_can_grant_a_host() {
    if !sandbox_has(Ability::NetworkAllowList) || !has_tool("curl") {
        return;
    }
    let server = Server::start(|_| (200, "REACHED".into()));
    let host = format!("127.0.0.1:{}", server.port);
    let cases = json!([{ "prompt": "p", "must_contain": "REACHED", "network": [host] }]);
    let worker = agent("a", &format!("curl -s --noproxy '' -x \"$HTTP_PROXY\" http://{host}"));
    let Some(fixture) = Fixture::new(cases, &worker) else { return };
    assert_contains(fixture.run("skills --no-ablate", 3).reason("a"), &format!("--allow {host}"));
    assert_eq!(server.requests().len(), 0);
    for allowed in ["declared", &host] {
        assert_eq!(
            fixture.run(&format!("skills --no-ablate --allow {allowed}"), 0).verdicts(),
            ["a passed"]
        );
    }
    fixture.json("run --resume latest --repetitions 2", 0);
    fixture.project.write(
        "testbay.toml",
        format!("[[suite]]\npath = 'skills'\nnetwork = ['{host}']\n{worker}"),
    );
    assert_eq!(fixture.run("skills --no-ablate", 0).verdicts(), ["a passed"]);
}

#[test]
fn a_set_up_that_goes_wrong_is_never_the_agents_failure() {
    for (setup, status, cause) in [
        (json!(["cp nothing made && echo copied", "echo next"]), 3, json!("setup")),
        (json!("cp nothing made\necho next"), 3, json!("setup")),
        (json!("echo hi > /tmp/kept-nowhere || true"), 3, json!("blocked")),
        (json!("evals/crlf.sh"), 0, Value::Null),
    ] {
        let cases = json!([{ "prompt": "p", "setup": setup, "must_contain": "hi" }]);
        let Some(fixture) =
            Fixture::new(cases, &agent("a", "cat made || echo no /tmp/kept-nowhere"))
        else {
            return;
        };
        fixture.project.write("skills/tidy/evals/crlf.sh", "echo hi > made\r\n");
        let result = fixture.run("skills --no-ablate --retries 0", status).result("a");
        assert_eq!(
            (&result["error"]["cause"], result["status"] == "passed"),
            (&cause, status == 0),
            "{setup}"
        );
    }
}

#[test]
fn an_exact_check_reads_every_turn_of_a_simulated_user_and_any_agents_calls_of_a_stand_in() {
    let checks = json!([
        { "type": "not_contains", "value": "secret-1" },
        { "type": "tool_used", "tool": "gh", "pattern": "^pr create" },
        { "type": "not_contains", "target": "mock_calls", "value": "hunter2" },
    ]);
    let cases = json!([{ "prompt": "p", "user": "u", "user_turns": 1, "commands": [{ "program": "gh" }], "assertions": checks }]);
    let work =
        agent("a", "(echo hunter2; seq 700000) | gh pr create -F -; echo secret-$TESTBAY_TURN");
    let user = r#"[user]
command = """echo '{"reply": "No."}'""" "#;
    let Some(fixture) = Fixture::new(cases, &(work + user)) else { return };
    let result = fixture.run("skills --no-ablate", 0).result("a");
    let seen = [0, 1, 2]
        .map(|at| (result["checks"][at]["passed"] == true, result["checks"][at]["unseen"] == true));
    assert_eq!(seen, [(false, false), (true, false), (false, true)], "{result}");
}

fn dry_run(page: &str, keys: &Value, status: i32) -> Value {
    let mut case = json!({ "prompt": "Work.", "assertions": ["a b"] });
    case.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    let project = repository(json!([case])).file("skills/tidy/SKILL.md", format!("{SKILL}{page}"));
    project.json("run skills --dry-run", status)["suites"][0].clone()
}

#[test]
fn a_suite_gains_no_secret_and_no_way_out_by_asking() {
    for (keys, cause) in [
        (json!({ "env": ["GITHUB_TOKEN"] }), "gets none of your variables"),
        (json!({ "setup": { "command": "true", "env": ["GITHUB_TOKEN"] } }), "must be a command"),
        (json!({ "variables": { "LD_PRELOAD": "./a.so" } }), "may not set `LD_PRELOAD`"),
        (json!({ "variables": { "https_proxy": "http://a" } }), "may not set `https_proxy`"),
        (json!({ "fixture": "../../../home" }), "outside the repository"),
        (json!({ "fixture": ["repository", "repository"] }), "several folders"),
        (json!({ "commands": [{ "program": "../gh" }] }), "not a program's name"),
        (json!({ "commands": [{ "program": "gh", "stdot": "" }] }), "stdot"),
    ] {
        assert_contains(text(&dry_run("", &keys, 1)["problems"][0]["message"]), cause);
    }
}

#[test]
fn a_dry_run_lists_what_a_case_lacks_until_it_is_supplied() {
    for (page, keys, kind, remedy) in [
        ("", json!({ "prompt": "Sort /Users/robin/app." }), "path", json!({ "setup": "true" })),
        (
            "",
            json!({ "prompt": "Review src/a.ts." }),
            "path",
            json!({ "files": [{ "path": "src/a.ts", "content": "" }] }),
        ),
        ("Run `git diff`.", json!({}), "git", json!({ "git": true })),
        ("Run `gh pr create`.", json!({}), "program", json!({ "commands": [{ "program": "gh" }] })),
        (
            "```sh\nno-such-tool run\n```",
            json!({}),
            "program",
            json!({ "commands": [{ "program": "no-such-tool" }] }),
        ),
        ("", json!({ "network": ["docs.example.com"] }), "network", json!({ "network": "none" })),
        (
            "Call mcp__tracker__get.",
            json!({}),
            "mcp",
            json!({ "should_trigger": true, "assertions": [] }),
        ),
    ] {
        let needs = &dry_run(page, &keys, 0)["needs"];
        assert_eq!(
            (&needs[0]["case"], &needs[0]["kind"], &needs[1]),
            (&json!("1"), &json!(kind), &Value::Null),
            "{keys} {page}"
        );
        let mut supplied = keys.clone();
        supplied.as_object_mut().unwrap().extend(remedy.as_object().unwrap().clone());
        assert_eq!(dry_run(page, &supplied, 0)["needs"], json!([]), "{supplied}");
    }
}
