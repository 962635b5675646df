//! What a suite's results look like.

use predicates::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};

use super::{API_JUDGE, Fixture, streaming_agent};
use crate::support::stdout;
use crate::trials::{Run, assert_contains};

/// Two repetitions, of which the skill helps in the first.
fn finished() -> Option<(Fixture, Run)> {
    let cases = json!([{ "id": 4, "name": "room", "prompt": "Tidy up.", "assertions": ["It shows DONE", "It shows SORTED", "It shows <b>NEVER"] }]);
    let script = r#"has_skill && [ "$TESTBAY_REPETITION" = 1 ] && echo SORTED > made.txt
        echo '{"type":"usage","input_tokens":7,"output_tokens":3}'; call Bash '{"command":"ls"}' listed; printf '%s\n' '{"type":"message","text":"DONE \u001b[2J<script>"}'"#;
    let fixture = Fixture::new(cases, &(streaming_agent(script) + API_JUDGE))?;
    let run = Run(fixture.json("run skills --repetitions 2", 0));
    Some((fixture, run))
}

#[test]
fn assertions_that_tell_nothing_are_marked_in_every_view() {
    let Some((fixture, run)) = finished() else { return };
    assert_eq!(
        run.0["report"]["checks"][3],
        json!({ "task": "tidy:4", "agent": "a", "name": "It shows SORTED", "passed": 1, "failed": 1, "unscored": false })
    );
    let table = "\
task    check              a-no-skills  a    note
tidy:4  It shows DONE      2/2          2/2  passes in both
tidy:4  It shows SORTED    0/2          1/2
tidy:4  It shows <b>NEVER  0/2          0/2  passes in neither
";
    fixture.command("report").stdout(contains(table));
    fixture
        .command("report --format markdown")
        .stdout(contains(r"| It shows \<b\>NEVER | 0/2 | 0/2 | passes in neither |"));

    let page = stdout(&fixture.command("report --format html").success());
    assert!(
        page.contains("passes in neither")
            && page.contains("I looked for")
            && !page.contains("<b>NEVER")
    );
}

#[test]
fn benchmark_json_has_skill_creators_shape_and_arithmetic() {
    let Some((fixture, _)) = finished() else { return };

    let benchmark: Value =
        stdout(&fixture.command("report --format benchmark").success()).parse().unwrap();

    let (metadata, summary, first) =
        (&benchmark["metadata"], &benchmark["run_summary"], &benchmark["runs"][0]);
    assert_eq!(
        [&metadata["skill_name"], &metadata["evals_run"], &metadata["runs_per_configuration"]],
        [&json!("tidy"), &json!([4]), &json!(2)]
    );
    assert_eq!(
        summary["with_skill"]["pass_rate"],
        json!({ "mean": 0.5, "stddev": 0.2357, "min": 0.3333, "max": 0.6667 })
    );
    assert_eq!([&summary["delta"]["pass_rate"], &summary["delta"]["tokens"]], ["+0.17", "+0"]);
    assert_eq!([&first["eval_name"], &first["configuration"]], ["room", "with_skill"]);
    assert_eq!(
        ["passed", "failed", "total", "tokens", "tool_calls"].map(|key| &first["result"][key]),
        [2, 1, 3, 10, 1]
    );
    assert_eq!(
        first["expectations"][0],
        json!({ "text": "It shows DONE", "passed": true, "evidence": "I looked for <DONE>." })
    );
}

#[test]
fn show_prints_an_attempt_as_plain_text() {
    let Some((fixture, run)) = finished() else { return };
    let shown = fixture
        .command(&format!("show {} --color always", run.root("a")))
        .success()
        .stdout(contains("\x1b[2J").not());
    for part in [
        "Tidy up.",
        r#"Bash {"command":"ls"}"#,
        "listed",
        "+SORTED",
        "It shows <b>NEVER\n  I looked for",
        "score 0.67",
    ] {
        assert_contains(stdout(&shown), part);
    }
}

#[test]
fn a_report_says_what_the_baseline_had_and_when_the_cases_are_too_easy() {
    let cases = json!([{ "prompt": "Tidy up.", "must_contain": "done" }]);
    let Some(fixture) = Fixture::new(cases, &super::streaming_agent("say done")) else { return };
    fixture
        .project
        .write("skills/tidy/SKILL.md", format!("{}See ../house/rules.md.\n", super::SKILL));
    fixture.project.write("skills/house/SKILL.md", "house");
    fixture.project.write("skills/house/rules.md", "rules");
    fixture.run("skills/tidy", 0);
    let report = stdout(&fixture.command("report").success());
    assert_contains(&report, "Both arms have what that links to or comes with: house.");
    assert_contains(&report, "Every trial passed without tidy");
    let shown =
        fixture.project.sh("$TESTBAY show .testbay/run-*/cells/*-no-skills/repetition-0001");
    assert_contains(shown, "Tidy up.");
}
