//! Looking at runs, reviewing them, and having the judge compare their arms.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{API_JUDGE, Fixture, streaming_agent};
use crate::support::{has_python_module, has_tool, repository, stdout};
use crate::trials::{agent, assert_contains, text};

const WORKER: &str =
    "if [ -d .agents/skills/tidy ]; then echo SORTED | tee list.txt; else echo plain; fi";

/// `testbay view`, until this is dropped.
pub struct Served {
    process: std::process::Child,
    pub url: String,
}

impl Served {
    pub fn start(project: &crate::support::Project) -> Self {
        let mut command = project.command("view --format json");
        let (mut process, mut line) =
            (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { process, url: text(&line.parse::<Value>().unwrap()["url"]).to_owned() }
    }

    fn ask(&self, fixture: &Fixture, request: &Value) -> Value {
        fixture
            .project
            .sh(&format!(
                "curl -s --noproxy '*' -H 'content-type: application/json' -d '{request}' {}api",
                self.url
            ))
            .parse()
            .unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn every_screen_works_in_a_browser_and_an_agents_output_can_do_nothing() {
    let cases = json!([
        { "id": 1, "prompt": "p", "assertions": ["It shows SORTED"] },
        { "id": 2, "prompt": "p", "assertions": ["It shows NEVER"] },
        { "id": 3, "prompt": "p" },
    ]);
    let script = r#"made=$TESTBAY_PROJECT_ROOT/made; call Bash '{"command":"echo \"one\""}' "$(seq -s '\n' -f 'row %g' 40)"
        if has_skill; then cp "$made"/*.* .; cat "$made/reply"; else say plain; fi"#;
    let judge = r#"[judge]
command = '''if grep -q '"answer":"\*\*SORTED.*shows SORTED'; then p=true; else p=false; fi; echo "{\"results\": [{\"passed\": $p, \"evidence\": \"I looked for it\"}]}"'''"#;
    let Some(fixture) =
        Fixture::new(cases, &format!("{}read = ['made']\n{judge}", streaming_agent(script)))
    else {
        return;
    };
    if !has_tool("chromium") || !has_python_module("playwright") {
        return;
    }
    fixture.project.write("made/dot.gif", super::evidence::DOT);
    fixture.project.write("made/own.css", "h1 { color: teal }");
    fixture.project.write("made/список.csv", "a;b\nмолоко;2\n");
    let page = "1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj 2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj";
    fixture.project.write("made/empty.pdf", format!("%PDF-1.4\n{page} 3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 900 9]>> endobj trailer <</Root 1 0 R>>"));
    fixture.project.sh(&format!("python3 '{}'", repository().join("tests/it/browse.py").display()));

    assert_contains(
        stdout(&fixture.command("report --notes").success()),
        "## tidy:2, a, repetition 1\n\njust keep it",
    );
    let runs = fixture.json("runs", 0)["runs"].clone();
    assert_eq!([0, 1].map(|run| runs[run]["skills"][0]["score"].as_f64()), [Some(0.75), Some(0.5)]);
}

#[test]
fn the_server_answers_only_its_own_page_and_only_about_runs() {
    let Some(fixture) = Fixture::new(
        json!([{ "id": 1, "prompt": "p" }]),
        &agent("a", "head -c 3000000 /dev/zero > big"),
    )
    .filter(|_| has_tool("curl")) else {
        return;
    };
    fixture.run("skills --no-ablate", 0);
    let (served, run) =
        (Served::start(&fixture.project), fixture.json("runs", 0)["runs"][0]["run_id"].clone());
    let status = |options: &str, url: &str| {
        fixture
            .project
            .sh(&format!("curl -s --noproxy '*' -o /dev/null -w '%{{http_code}}' {options} {url}"))
    };
    let (url, api) = (&*served.url, &*format!("{}api", served.url));
    let without_token = url.rsplitn(3, '/').last().unwrap();
    assert_eq!(
        [
            status("", url),
            status("", without_token),
            status("-H 'Host: evil.test'", url),
            status("-H 'Origin: null' -d {}", api),
            status("-d {}", api)
        ],
        ["200", "403", "403", "403", "404"]
    );

    let key = "tidy-1--a/repetition-0001/attempt-000001";
    let size = || {
        served.ask(&fixture, &json!({ "ask": "trial", "run": run, "trial": key }))["files"]["shown"]
            [0]["size"]
            .clone()
    };
    assert_eq!(size(), 3_000_000);
    fixture.project.sh(&format!("ln -sf \"$PWD/testbay.toml\" .testbay/run-*/cells/{key}/workspace/big; cp -R .testbay/run-* other"));
    assert_eq!(size(), Value::Null);
    for (run, trial) in [
        (json!("../other"), key),
        (run.clone(), "../../../other/cells/tidy-1--a/repetition-0001/attempt-000001"),
        (run.clone(), "../../.."),
    ] {
        assert_contains(
            text(
                &served.ask(&fixture, &json!({ "ask": "trial", "run": run, "trial": trial }))["error"],
            ),
            "no such",
        );
    }
}

#[test]
fn a_persons_verdict_outlasts_clean_and_goes_with_reused_work() {
    let cases = json!([{ "id": 1, "prompt": "p", "assertions": ["It shows NEVER"] }]);
    let Some(fixture) =
        Fixture::new(cases, &(agent("a", WORKER) + API_JUDGE)).filter(|_| has_tool("curl"))
    else {
        return;
    };
    fixture.run("skills --no-ablate", 0);
    let run = fixture.json("runs", 0)["runs"][0]["run_id"].clone();
    let verdict = json!({ "ask": "verdict", "run": run, "trial": "tidy-1--a/repetition-0001/attempt-000001", "check": 0, "passed": true });
    assert_eq!(Served::start(&fixture.project).ask(&fixture, &verdict), json!({}));

    let report =
        fixture.json("run skills --repetitions 1 --no-ablate --reuse", 0)["report"].clone();
    assert_eq!(
        [
            &report["reused"],
            &report["review"]["replaced"],
            &report["skills"][0]["passed"]["trials"]
        ],
        [1, 1, 1]
    );
    fixture.run("skills --no-ablate", 0);
    fixture.command("clean --keep 1").success();
    assert_eq!(fixture.json("runs", 0)["runs"].as_array().unwrap().len(), 3);
}

#[test]
fn the_judge_compares_in_both_orders_and_is_paid_once() {
    let prefers_sorted = r#"python3 -c 'import json, sys; q = json.load(sys.stdin); print(json.dumps({"better": "a" if "SORTED" in str(q["a"]) else "b"}))'"#;
    for (judge, wins, verdict) in
        [(prefers_sorted, 6, "better"), (r#"echo '{"better": "a"}'"#, 0, "inconclusive")]
    {
        let manifest = format!("{}[judge]\ncommand = \"\"\"{judge}\"\"\"\n", agent("a", WORKER));
        let Some(fixture) = Fixture::new(json!([{ "prompt": "p" }, { "prompt": "q" }]), &manifest)
            .filter(|_| has_tool("python3"))
        else {
            return;
        };
        let run = fixture.json("run skills --keep none --fail-on-regression", 1);
        assert_eq!((&run["report"]["skills"], &run["report"]["cells"]), (&json!([]), &json!([])));

        for _ in 0..2 {
            fixture.command("compare").success();
        }
        let row = fixture.json("report", 0)["preferences"][0].clone();
        assert_eq!([&row["skill"], &row["by"], &row["verdict"]], ["tidy", "judge", verdict]);
        assert_eq!([&row["wins"], &row["losses"], &row["ties"]], [wins, 0, 6 - wins]);
        assert_eq!(fixture.project.sh("find .testbay -name 'compare-*.log' | wc -l").trim(), "12");
        assert_eq!(fixture.project.sh("cat .testbay/*/cells/*/*/*/logs/compare-*.log | grep -c -e no-skills -e tidy-1 || true"), "0");
    }
}
