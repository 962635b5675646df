//! `report`: its figures, its gates, and each of its formats.

use serde_json::{Value, json};

use crate::support::{Project, has_tool, stdout};
use crate::trials::*;

const HOSTILE: &str = "=cmd()</pre></dd><script>document.title='owned'</script><img src=x>]]> |@team `x` [a](https://a.test) \u{1b}[2J\u{202e}\u{1}";

/// Four tasks, tried three times. `good` passes all but one trial, and `bad` none.
fn four_tasks() -> Option<Project> {
    let tasks: String = (1..=4).map(|n| TASK.replace("\"t\"", &format!("\"t{n}\""))).collect();
    let good = r#"echo '{"type":"usage","input_tokens":10,"output_tokens":2,"cost_usd":0.5}'
        case $TESTBAY_TASK-$TESTBAY_REPETITION in t1-1) exit 75 ;; t2-2) ;; *) echo 42 > answer ;; esac"#;
    let manifest = format!(
        "repetitions = 3\n{tasks}{}{}stream = 'testbay'\nerror_exit_codes = [75]",
        agent("bad", "true"),
        agent("good", good)
    );
    Some(project(&manifest)?.pinned())
}

#[test]
fn errors_stay_out_of_every_rate_and_gates_judge_the_rest() {
    let Some(project) = four_tasks() else { return };
    project.json("report", 2);
    Run::of(&project, "--retries 0", 3);

    let report = project.json("report", 0);

    let (cell, good, comparison) =
        (&report["cells"][1], &report["agents"][1], &report["comparisons"][0]);
    assert_eq!(
        [&cell["passed"], &cell["failed"], &cell["errors"], &cell["pass_rate"]],
        [&json!(2), &json!(0), &json!(1), &json!(1.0)]
    );
    let near = |value: &Value, expected: f64| (value.as_f64().unwrap() - expected).abs() < 1e-9;
    assert!(near(&good["pass_rate"], 11.0 / 12.0) && near(&comparison["difference"], 11.0 / 12.0));
    assert!(near(&good["pass_at"][1]["any"], 1.0) && near(&good["pass_at"][1]["all"], 10.0 / 12.0));
    assert!(near(&good["total_cost_usd"], 6.0) && report["agents"][0]["total_cost_usd"].is_null());
    assert_eq!(
        (&comparison["baseline"], &comparison["verdict"]),
        (&json!("bad"), &json!("better"))
    );
    assert_eq!(report, project.json("report", 0));
    for (gate, status) in [
        ("--min-pass-rate 0.9", 1),
        ("--min-pass-rate 80% --baseline bad", 0),
        ("--min-pass-rate 0.9 --baseline bad", 1),
        ("--min-pass-rate 90", 2),
        ("--fail-on-regression", 0),
        ("--fail-on-regression --baseline good", 1),
        ("--baseline nobody", 2),
    ] {
        project.run(&format!("report {gate}")).code(status);
    }
}

#[test]
fn an_agent_is_compared_with_itself_in_an_earlier_run() {
    let Some(project) = four_tasks() else { return };
    project.json("run --agent bad --fail-on-regression", 2);
    let manifest = project.read("testbay.toml");
    project.write("testbay.toml", manifest.replace("\ntrue\n", "\necho 42 > answer\n"));
    let earlier = Run::of(&project, "--agent bad --min-pass-rate 1", 0).0["run_id"].clone();
    project.write("testbay.toml", manifest.replacen("sh tests", "sh ./tests", 1));

    let now = Run::of(
        &project,
        &format!("--agent bad --against {} --fail-on-regression", text(&earlier)),
        1,
    );

    let comparison = &now.0["report"]["comparisons"][0];
    assert_eq!((&comparison["verdict"], &comparison["tasks"]), (&json!("worse"), &json!(3)));
    assert_contains(now.0["report"]["warnings"].to_string(), "not compared: t1.");
    let few = Run::of(&project, "--task t3 --task t4 --repetitions 9", 0);
    assert_eq!(few.0["report"]["comparisons"][0]["verdict"], "inconclusive");
}

/// A run in which everything that an agent can write is [`HOSTILE`].
fn hostile_run() -> Option<Project> {
    let script = [
        json!({ "type": "thinking", "text": HOSTILE }),
        json!({ "type": "tool_started", "id": "1", "name": HOSTILE, "input": HOSTILE }),
        json!({ "type": "tool_finished", "id": "1", "output": HOSTILE }),
        json!({ "type": "message", "text": HOSTILE }),
        json!({ "type": "write", "path": "answer", "content": HOSTILE }),
        json!({ "type": "service_failure", "cause": "login", "message": HOSTILE, "when": { "repetition": [2] } }),
    ];
    let manifest = format!(
        "repetitions = 2\n{}name = '=1+1'\n[[agent]]\nid = 'a'\nreplay = 'script'",
        TASK.replace("sh tests", "cat answer; sh tests")
    );
    let project = project(&manifest)?
        .file("script", script.map(|line| format!("{line}\n")).concat())
        .pinned();
    Run::of(&project, "", 3);
    Some(project)
}

#[test]
fn an_agents_text_stays_text_in_every_format() {
    let Some(project) = hostile_run().filter(|_| has_tool("python3")) else { return };
    let report =
        |format: &str| stdout(&project.run(&format!("report --format {format}")).success());

    for format in ["human", "json", "markdown", "junit", "csv", "atif", "html"] {
        let text = report(format);
        assert!(text.contains("cmd()") && !text.contains(['\x1b', '\u{202e}', '\x01']), "{format}");
    }
    assert_contains(
        report("markdown"),
        "\\<script\\>document.title='owned'\\</script\\>\\<img src=x\\>\\]\\]\\> \\|\\@\u{200b}team \\`x\\` \\[a\\](https:\u{200b}//a.test)",
    );
    let read = r#"$TESTBAY report --format junit -o r.xml; $TESTBAY report --format csv -o r.csv; python3 -c '
import csv, xml.etree.ElementTree as xml
print(*(element.tag for element in xml.parse("r.xml").iter()), [row["reason"][:5] for row in csv.DictReader(open("r.csv"))])'"#;
    assert_eq!(
        project.sh(read),
        r#"testsuites testsuite testcase failure testcase error ["'=1+1", 'the a']"#
    );
}

#[test]
fn a_trajectory_pairs_each_result_with_its_call() {
    let Some(project) = hostile_run() else { return };
    project.run("report --format atif --output atif").success();
    let trajectory: Value = project.read("atif/t--a-0001.json").parse().unwrap();
    let steps = trajectory["steps"].as_array().unwrap();
    assert_eq!(
        steps
            .iter()
            .map(|step| format!("{} {}", step["step_id"], text(&step["source"])))
            .collect::<Vec<_>>(),
        ["1 user", "2 agent", "3 agent"]
    );
    assert_eq!(
        (&steps[1]["reasoning_content"], &steps[2]["message"]),
        (&json!(HOSTILE), &json!(HOSTILE))
    );
    assert_eq!(
        steps[1]["observation"]["results"][0]["source_call_id"],
        steps[1]["tool_calls"][0]["tool_call_id"]
    );
}

#[test]
fn markdown_fits_in_a_comment_however_many_warnings_there_are() {
    let task = |n| serde_json::json!({ "name": format!("t{n}"), "reference": "t", "stem": "t", "checksum": format!("sha256:{}", "0".repeat(64)), "leak": "*".repeat(300) });
    let agents = [
        serde_json::json!({ "id": "a", "twin_of": null, "scripted": true, "skills": [], "checksum": task(0)["checksum"] }),
    ];
    let plan = serde_json::json!({ "version": 1, "run_id": crate::support::RUN, "repetitions": 1, "tasks": (0..5000).map(task).collect::<Vec<_>>(), "agents": agents });
    let project = crate::support::Project::empty().file("run/run.json", plan.to_string());
    let markdown = crate::support::stdout(&project.run("report run --format markdown").success());
    assert!(
        markdown.len() <= 65_536 && markdown.contains("more warnings are left out"),
        "{}",
        markdown.len()
    );
}
