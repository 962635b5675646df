//! Stopping a run whose quota is used up.

use predicates::str::contains;
use serde_json::json;

use super::{attempt, project, run, task};
use crate::server::Server;
use crate::trials::agent;

#[test]
fn the_run_stops_at_once_says_when_to_resume_and_resumes() {
    let failure = json!({ "type": "service_failure", "cause": "quota", "message": "Used up.", "resets_at": "2100-01-01T00:00:00Z" });
    let script = format!(
        r#"[ "$RESET" ] || {{ echo '{failure}'; sleep 100; }}; echo '{{"type":"message","text":"Done."}}'"#
    );
    let manifest =
        task("Go.", "", "Done.") + &agent("a", &script) + "stream = 'testbay'\nenv = ['RESET']";
    let Some(project) = project(&manifest) else { return };

    let began = std::time::Instant::now();
    project
        .run("run --unlocked --repetitions 3 -j 1")
        .code(3)
        .stderr(contains("after 2100-01-01T00:00:00Z, which is in "))
        .stderr(contains("testbay run --resume "));

    assert!(began.elapsed().as_secs() < 60);
    assert_eq!(project.sh("find .testbay -name result.json").lines().count(), 1);
    let output =
        project.command("run --resume latest --format json").env("RESET", "1").output().unwrap();
    assert_eq!(
        crate::trials::Run(serde_json::from_slice(&output.stdout).unwrap()).verdicts(),
        ["a passed"; 3]
    );
}

#[test]
fn without_a_time_the_services_words_are_given() {
    let failed = json!({ "type": "turn.failed", "error": { "message": "You hit your usage limit. Try again at 2:37 PM." } });
    let manifest =
        task("Go.", "", "Done.") + &agent("a", &format!("echo '{failed}'")) + "stream = 'codex'";
    let Some(project) = project(&manifest) else { return };
    attempt(&project, "", &[]).code(3).stderr(contains("Try again at 2:37 PM.), go on with"));
}

#[test]
fn the_judges_quota_stops_the_run_too() {
    let refusal = json!({ "error": { "message": "Rate limit reached for requests per day. Please try again in 5h12m." } });
    let server = Server::start(move |_| (429, refusal.to_string()));
    let judge = "[[task.check]]\njudge = ['Polite']\n[judge]\napi = 'openai'\nmodel = 'm'\n";
    let Some(project) = project(&(task("Go.", "", "Done.") + judge + &agent("a", "echo Done.")))
    else {
        return;
    };

    let url = format!("http://127.0.0.1:{}", server.port);
    let run = run(&project, "--repetitions 3 -j 1", &[("OPENAI_BASE_URL", &url)], 3);

    assert_eq!(
        (&run.0["stopped"], run.trials().len(), server.requests().len()),
        (&json!("quota"), 1, 1)
    );
    assert!(run.0["quota_resets_at"].is_string());
    assert_eq!(run.trials()[0]["cause"], "judge");
}
