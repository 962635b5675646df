//! The judge's evidence: documents, order, files outside the workspace, and what it cannot be shown.

use serde_json::{Value, json};

use super::{API_JUDGE, Fixture, outcomes, streaming_agent};
use crate::mock_model::chat_completion;
use crate::server::Server;
use crate::support::has_tool;
use crate::trials::{agent, assert_contains};

/// An image of one pixel.
pub const DOT: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

fn fixture(assertions: Value, script: &str, judge: &str) -> Option<Fixture> {
    let cases = json!([{ "prompt": "Work.", "assertions": assertions }]);
    Fixture::new(cases, &format!("{}{API_JUDGE}{judge}", streaming_agent(script)))
}

fn verdict(passed: Value) -> (u16, String) {
    (
        200,
        chat_completion(&json!({ "results": [{ "evidence": "e", "passed": passed }] }).to_string()),
    )
}

/// A script that makes a zip file of these entries.
fn zipped(name: &str, entries: Value) -> String {
    format!(
        "python3 - <<'E'\nimport zipfile\nwith zipfile.ZipFile('{name}', 'w', zipfile.ZIP_DEFLATED) as z:\n  for name, text in {entries}.items(): z.writestr(name, text)\nE\n"
    )
}

fn workbook() -> String {
    let schemas = "http://schemas.openxmlformats.org";
    let relation = |kind: &str, target: &str| {
        format!(
            "<Relationships xmlns='{schemas}/package/2006/relationships'><Relationship Id='r1' Type='{schemas}/officeDocument/2006/relationships/{kind}' Target='{target}'/></Relationships>"
        )
    };
    zipped(
        "costs.xlsx",
        json!({
            "_rels/.rels": relation("officeDocument", "xl/workbook.xml"),
            "xl/_rels/workbook.xml.rels": relation("worksheet", "worksheets/sheet1.xml"),
            "xl/workbook.xml": format!("<workbook xmlns:r='{schemas}/officeDocument/2006/relationships'><sheets><sheet name='Rent' sheetId='1' r:id='r1'/></sheets></workbook>"),
            "xl/worksheets/sheet1.xml": "<worksheet><sheetData><row r='2'><c r='B2'><f>SUM(A1:A9)</f><v>12</v></c></row></sheetData></worksheet>",
        }),
    )
}

#[test]
fn the_judge_and_an_exact_check_read_a_workbooks_cells_and_formulas() {
    let exact = json!({ "type": "file_contains", "path": "costs.xlsx", "value": "Sheet Rent", "text": "exact" });
    let Some(fixture) = fixture(json!([exact, "It shows B2: =SUM(A1:A9) (12)"]), &workbook(), "")
        .filter(|_| has_tool("python3"))
    else {
        return;
    };
    assert_eq!(
        outcomes(&fixture.run("skills --no-ablate", 0), "a"),
        ["exact true", "It shows B2: =SUM(A1:A9) (12) true"]
    );
}

#[test]
fn a_check_on_a_document_that_cannot_be_read_is_unseen() {
    let exact = json!([{ "type": "file_not_contains", "path": "a.pdf", "value": "secret" }]);
    let Some(fixture) = fixture(exact, "echo %PDF-1.4 > a.pdf", "") else { return };
    assert_eq!(fixture.run("skills --no-ablate", 3).result("a")["error"]["cause"], "unseen");
}

#[test]
fn a_web_page_reaches_the_judge_as_a_picture_too() {
    let Some(fixture) = fixture(
        json!(["It shows Pictures 1 to 1 are of a.html"]),
        "echo '<h1>Hello</h1>' > a.html",
        "",
    ) else {
        return;
    };
    if crate::backends::sandbox_has(crate::backends::Ability::Namespaces) && has_tool("chromium") {
        assert_eq!(fixture.run("skills --no-ablate", 0).verdicts(), ["a passed"]);
        assert_contains(&fixture.model.requests()[0], "data:image/png;base64,");
    }
}

#[test]
fn a_file_that_the_agent_names_in_its_temp_or_home_folder_is_evidence() {
    let script = r#"echo IN-TEMP > $TMPDIR/a.txt; echo IN-HOME > ~/b.txt; echo UNNAMED > ~/c.txt; say "See $TMPDIR/a.txt and ~/b.txt.""#;
    let Some(fixture) =
        fixture(json!(["It shows IN-TEMP", "It shows IN-HOME", "It shows UNNAMED"]), script, "")
    else {
        return;
    };
    let expected = ["It shows IN-TEMP true", "It shows IN-HOME true", "It shows UNNAMED false"];
    assert_eq!(outcomes(&fixture.run("skills --no-ablate", 0), "a"), expected);
    assert_eq!(
        outcomes(&crate::trials::Run(fixture.json("grade latest --fresh", 0)), "a"),
        expected
    );
}

#[test]
fn the_judge_is_shown_the_stand_ins_and_input_images_but_not_a_forked_skills_name() {
    let case = json!({ "prompt": "Copy dot.gif.", "files": ["dot.gif"], "commands": [{ "program": "gh" }], "assertions": ["a b"] });
    let script = r#"for name in /neat helper; do echo '{"type":"sub_agent","state":"started","description":"'$name'"}'; done; say done"#;
    let Some(fixture) = Fixture::new(json!([case]), &(streaming_agent(script) + API_JUDGE)) else {
        return;
    };
    fixture.project.write("skills/tidy/dot.gif", DOT);
    fixture.project.write("skills/tidy/evals/mocks/docs/search.md", "Found.");
    fixture.run("skills --no-ablate", 0);
    let request = &fixture.model.requests()[0];
    for shown in ["gh, the MCP server docs", "image_url", "started: helper"] {
        assert_contains(request, shown);
    }
    assert!(!request.contains("/neat"), "{request}");
}

#[test]
fn blinding_keeps_the_work_beside_a_skills_files_and_the_judge_sees_hooks_and_paths_with_spaces() {
    let script = r#"call Bash '{"command":"cat .agents/skills/tidy/SKILL.md config.txt"}' PASSWORD
        call Bash '{"command":"ls -R .agents"}' LISTING
        mkdir -p .git/hooks; echo HOOK > .git/hooks/pre-commit; echo REPORT > "$TMPDIR/my report.md"; say 'See `/tmp/my report.md`.'"#;
    let Some(fixture) = fixture(json!(["a b"]), script, "") else { return };
    fixture.run("skills --no-ablate", 0);
    let request = &fixture.model.requests()[0];
    assert_eq!(
        ["PASSWORD", "HOOK", "REPORT", "LISTING"].map(|text| request.contains(text)),
        [true, true, true, false],
        "{request}"
    );
}

#[test]
fn the_turns_of_an_agent_without_events_are_in_order() {
    let cases =
        json!([{ "prompt": "p", "follow_ups": ["THE-ANSWER"], "assertions": ["It shows turn"] }]);
    let Some(fixture) = Fixture::new(cases, &(agent("a", "echo turn-$TESTBAY_TURN") + API_JUDGE))
    else {
        return;
    };
    fixture.run("skills --no-ablate", 0);
    let request = &fixture.model.requests()[0];
    let places = ["turn-1", "THE-ANSWER", "turn-2"].map(|text| request.find(text).unwrap());
    assert!(places.is_sorted(), "{request}");
}

#[test]
fn evidence_that_does_not_fit_is_read_in_parts() {
    let script = "(seq 700; echo hunter2; seq 700) > big.txt; say done";
    let Some(mut fixture) = fixture(json!(["Holds no password"]), script, "max_evidence = 2000")
    else {
        return;
    };
    fixture.model = Server::start(|request| match request.contains("This is only part") {
        true if request.contains("hunter2") => verdict(false.into()),
        true => verdict(Value::Null),
        false => verdict((!request.contains("assertion 1: false")).into()),
    });
    assert_eq!(fixture.run("skills --no-ablate", 0).verdicts(), ["a failed"]);
    assert!(fixture.model.requests().iter().all(|request| request.len() < 9000));
}

#[test]
fn an_assertion_that_the_judge_cannot_see_is_unscored_unless_another_fails() {
    for (wanted, status, expected) in [("done", 3, "a error"), ("absent", 0, "a failed")] {
        let assertions = json!(["Looks good", { "type": "contains", "value": wanted }]);
        let Some(mut fixture) = fixture(assertions, "say done", "") else { return };
        fixture.model = Server::start(|_| verdict(Value::Null));
        let run = fixture.run("skills --no-ablate", status);
        assert_eq!(run.verdicts(), [expected]);
        assert_eq!(run.result("a")["checks"][1]["unseen"], true);
    }
}

#[test]
fn an_assertion_that_only_the_skill_could_meet_is_shown_but_not_compared() {
    let script = r#"has_skill && call Read '{"file_path":".agents/skills/tidy/docs/policy.md"}' POLICY; say done"#;
    let Some(fixture) =
        fixture(json!(["It shows done", "Reads docs/policy.md, which shows POLICY"]), script, "")
    else {
        return;
    };
    fixture.project.write("skills/tidy/docs/policy.md", "POLICY");
    let run = fixture.run("skills", 0);
    assert_eq!(run.verdicts(), ["a-no-skills passed", "a passed"]);
    let check = &run.result("a")["checks"][1];
    assert_eq!([&check["passed"], &check["unscored"]], [true, true]);
}
