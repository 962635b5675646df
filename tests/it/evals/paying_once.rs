//! Work and verdicts that were paid for are not paid for again.

use std::sync::mpsc;

use predicates::str::contains;
use serde_json::{Value, json};

use super::{API_JUDGE, EVALS, Fixture, streaming_agent};
use crate::mock_model;
use crate::server::Server;
use crate::trials::assert_contains;

fn cases(assertions: Value) -> Value {
    json!([{ "id": 1, "prompt": "One.", "assertions": assertions }, { "id": 2, "prompt": "Two.", "assertions": ["It shows made"] }])
}

/// An agent that costs a dollar, and a judge.
fn fixture() -> Option<Fixture> {
    let agent = streaming_agent(
        r#"echo '{"type":"usage","cost_usd":1}'; printf 'a\0b' > binary; echo inside > file; say made"#,
    );
    Fixture::new(cases(json!(["It shows made", "It shows inside"])), &(agent + API_JUDGE))
}

/// How many assertions each question to the judge has had.
fn asked(fixture: &Fixture) -> Vec<usize> {
    let count = |request: String| {
        request.rsplit("<assertions>").next().unwrap().matches("It shows").count()
    };
    fixture.model.requests().into_iter().map(count).collect()
}

#[test]
fn an_edited_assertion_costs_only_its_own_verdicts() {
    for keep in ["all", "none"] {
        let Some(fixture) = fixture() else { return };
        fixture.run(&format!("skills --no-ablate --keep {keep}"), 0);
        let edited = json!(["It shows made", "It shows ABSENT", { "type": "file_contains", "path": "file", "value": "inside" }]);
        fixture.project.write(EVALS, cases(edited).to_string());

        let run = fixture.run("skills --no-ablate --reuse", 0);

        assert_eq!((asked(&fixture), &run.0["spent_usd"]), (vec![2, 1, 1], &json!(0.0)));
        let passed: Vec<_> = run.result("a")["checks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|check| check["passed"] == true)
            .collect();
        assert_eq!(passed.iter().filter(|passed| !**passed).count(), 1, "{passed:?}");
        assert_eq!(fixture.run("skills --no-ablate --reuse", 0).0["report"]["reused"], 2);
        assert_eq!(asked(&fixture).len(), 3);
    }
}

#[test]
fn grading_again_asks_only_about_what_changed_and_keeps_reuse_unless_the_work_was_edited() {
    let Some(fixture) = fixture() else { return };
    let first = fixture.run("skills --no-ablate", 0);
    fixture.project.write(EVALS, cases(json!(["It shows made", "It shows side"])).to_string());

    fixture.command("grade latest").success();
    assert_eq!(asked(&fixture), [2, 1, 1]);
    fixture.command("grade latest --fresh -j 1").success();
    assert_eq!(asked(&fixture)[3..], [2, 1]);

    std::fs::write(format!("{}/workspace/file", first.root("a")), "by hand").unwrap();
    fixture.command("grade latest").success();
    assert_eq!(asked(&fixture)[5..], [2]);
    let again = fixture.run("skills --no-ablate --reuse", 0);
    assert_eq!(
        Vec::from_iter(again.trials().iter().map(|trial| trial["reused"] == true)),
        [false, true]
    );
}

#[test]
fn a_refused_judge_stops_the_run_after_one_agent_whose_work_is_then_graded() {
    let Some(mut fixture) = fixture() else { return };
    fixture.model = Server::start(|request| {
        if request.contains("\"mock\"") {
            (404, "no such model".to_owned())
        } else {
            mock_model::answer(request)
        }
    });

    fixture.command("run skills -j 8").code(3).stderr(contains("every trial would fail like this"));

    assert_eq!(fixture.json("report", 0)["total_cost_usd"], 1.0);
    fixture
        .project
        .write("testbay.toml", fixture.project.read("testbay.toml").replace("'mock'", "'right'"));
    assert_eq!(fixture.json("run --resume latest", 0)["spent_usd"], 12.0);
    fixture
        .project
        .write("testbay.toml", fixture.project.read("testbay.toml").replace("'right'", "'third'"));
    fixture
        .command("run --resume latest")
        .failure()
        .stderr(contains("changed since it began: the judge"));
}

#[test]
fn after_a_kill_during_judging_the_cost_is_known_and_the_agent_does_not_run_again() {
    let Some(mut fixture) = fixture() else { return };
    let (is_asked, question) = mpsc::channel();
    let silent = Server::start(move |_| {
        is_asked.send(()).unwrap();
        loop {
            std::thread::park();
        }
    });
    let mut command = fixture.project.command("run skills --no-ablate --repetitions 1 -q");
    let mut running = mock_model::connect(&mut command, &silent).spawn().unwrap();
    question.recv().unwrap();
    running.kill().and_then(|()| running.wait()).unwrap();

    assert_eq!(fixture.json("report", 0)["total_cost_usd"], 1.0);
    fixture.model = mock_model::start();
    let resumed = fixture.json("run --resume latest", 0);
    assert_eq!(
        (&resumed["spent_usd"], &resumed["report"]["agents"][0]["passed"]),
        (&json!(2.0), &json!(2))
    );
    assert_contains(resumed["trials"][0]["attempt_root"].to_string(), "attempt-000001");
}

#[test]
fn a_bare_clean_removes_only_what_can_be_made_again() {
    let Some(fixture) = fixture() else { return };
    let project = &fixture.project;
    project.write(
        "testbay.toml",
        project.read("testbay.toml") + "[[task]]\nid = 't'\ncheck = [{ command = 'true' }]",
    );
    project.run("pin").success();
    let paid = fixture.run("skills", 0).0["run_id"].clone();
    fixture.run("--agent nop", 0);
    let [_, by_hand] = [(); 2].map(|()| project.json("prepare", 0));
    let edited = std::fs::File::create(format!(
        "{}/mine",
        by_hand["attempts"][0]["workspace_dir"].as_str().unwrap()
    ))
    .unwrap();
    edited.set_modified(std::time::SystemTime::now() + std::time::Duration::from_secs(1)).unwrap();

    project.run("clean").success().stderr(contains("2 runs removed, 2 kept"));

    assert_eq!(json!(project.list(".testbay")), json!([".gitignore", paid, by_hand["run_id"]]));
    project.run("clean --all").success();
    assert_eq!(project.list(".testbay"), [".gitignore"]);
}
