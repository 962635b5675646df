//! Trigger sets, and what counts as using a skill.

use predicates::str::contains;
use serde_json::{Value, json};

use super::{Fixture, SKILL, outcomes, streaming_agent};
use crate::trials::assert_contains;

const USE: &str = r#"call Skill '{"skill":"tidy"}'"#;

/// Each query is a script, which the agent runs. The skill has a sibling, `other`.
fn fixture(queries: &[(&str, bool)], agent_keys: &str) -> Option<Fixture> {
    let fixture = Fixture::new(json!([]), &(streaming_agent(r#"eval "$(cat)""#) + agent_keys))?;
    let queries: Vec<_> = queries
        .iter()
        .map(|(query, should)| json!({ "query": query, "should_trigger": should }))
        .collect();
    fixture.project.write("skills/tidy/evals/set.json", json!(queries).to_string());
    fixture.project.write("skills/other/SKILL.md", SKILL.replace("neat", "other"));
    Some(fixture)
}

fn counts(rate: &Value) -> [u64; 2] {
    ["fired", "total"].map(|key| rate[key].as_u64().unwrap())
}

#[test]
fn only_a_real_use_counts() {
    let queries = [
        (USE, true),
        (r#"call Skill '{"skill":"neat"}'"#, true),
        (r#"call activate_skill '{"name":"neat"}'"#, true),
        (
            r#"call Bash '{"command":"ls"}'; call Skill '{"skill":"other"}'; call Skill '{"skill":"tidy"}'"#,
            true,
        ),
        (
            r#"call command_execution '{"command":"sed -n 1,9p .agents/skills/tidy/SKILL.md"}' 'The secret rule is to sort by colour.'"#,
            true,
        ),
        (
            r#"has_skill && [ "$(ls "$TESTBAY_SKILLS_DIR" | xargs)" = 'other tidy' ] && call Skill '{"skill":"tidy"}'"#,
            true,
        ),
        (r#"call Bash '{"command":"cat ~/skills/tidy/SKILL.md 2>/dev/null || true"}'"#, false),
        (
            r#"call Bash '{"command":"head -3 .agents/skills/*/SKILL.md"}' 'description: Keeps a folder tidy.'"#,
            false,
        ),
        (r#"call Skill '{"skill":"other","args":"tidy"}'"#, false),
        (r#"call Skill '{"skill":"tidy-up"}'"#, false),
        (r#"call Read '{"file_path":"evals/files/tidy/SKILL.md"}'"#, false),
        (
            r#"call Bash '{"command":"grep -r x . --exclude-dir .agents/skills/tidy/scripts"}'"#,
            false,
        ),
        (r#"call Write '{"file_path":"a","content":".agents/skills/tidy/SKILL.md"}'"#, false),
        (
            r#"call Bash '{"command":"ls .agents/skills/tidy/SKILL.md"}'; say 'I could use tidy'"#,
            false,
        ),
    ];
    let Some(fixture) = fixture(&queries, "") else { return };

    let run = fixture.run("skills/tidy", 0);

    assert_eq!(run.verdicts(), ["a passed"; 14]);
    let triggers = &run.0["report"]["triggers"][0];
    assert_eq!((counts(&triggers["should"]), counts(&triggers["should_not"])), ([6, 6], [0, 8]));
}

#[test]
fn a_call_that_fails_is_a_misfire_but_no_use() {
    let call = r#"call Skill '{"skill":"tidy"}' 'A command of the skill failed' true"#;
    let Some(fixture) = fixture(&[(call, true), (call, false)], "") else { return };
    assert_eq!(fixture.run("skills/tidy", 0).verdicts(), ["a failed"; 2]);
}

#[test]
fn the_agent_is_stopped_once_the_skill_has_fired() {
    let query = format!("{USE}; sleep 100; say late");
    let Some(fixture) = fixture(&[(&query, true)], "") else { return };
    let run = fixture.run("skills/tidy", 0);
    assert_eq!(
        (run.verdicts(), &run.result("a")["agent_run"]["stopped_early"]),
        (vec!["a passed".to_owned()], &json!(true))
    );
}

#[test]
fn a_crash_or_a_time_out_is_an_error_and_not_a_miss() {
    let Some(fixture) = fixture(
        &[("exit 1", true), ("say hm; exit 1", false), ("sleep 100", false)],
        "timeout = '2s'",
    ) else {
        return;
    };
    let run = fixture.run("skills/tidy --retries 0", 3);
    assert_eq!(
        (run.verdicts(), &run.0["report"]["triggers"]),
        (vec!["a error".to_owned(); 3], &json!([]))
    );
}

#[test]
fn wrong_queries_are_listed_and_stay_out_of_the_arms_pass_rates() {
    let Some(fixture) = fixture(&[(USE, true), ("say MISSED", true), ("say no", false)], "") else {
        return;
    };
    let cases = json!([
        { "prompt": "say ok", "assertions": [{ "text": "ok", "type": "contains", "value": "ok" }], "expected_skill": "neat" },
        { "prompt": USE, "should_trigger": false },
    ]);
    fixture.project.write(super::EVALS, cases.to_string());

    let run = fixture.run("skills/tidy --min-pass-rate 0.9", 1);

    let report = &run.0["report"];
    assert_eq!([&report["agents"][0]["pass_rate"], &report["agents"][1]["pass_rate"]], [1.0, 1.0]);
    assert_eq!(outcomes(&run, "a-no-skills"), ["ok true"]);
    assert_eq!(
        (counts(&report["triggers"][0]["should"]), counts(&report["triggers"][0]["should_not"])),
        ([1, 3], [1, 2])
    );
    assert_eq!(
        (report["triggers"][0]["wrong"].as_array().unwrap().len(), &report["partial"]),
        (3, &json!(false))
    );
    assert_contains(run.0["missed_gates"].to_string(), "tidy fires when it should 33.3%");
    fixture.command("report").stdout(contains("missed 1/1  say MISSED"));
}
