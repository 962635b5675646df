//! Suites with the vendors' own programs, as agent and as judge, against a mock model service.

use predicates::str::contains;
use serde_json::{Value, json};

use super::{Fixture, outcomes};
use crate::backends::{Ability, sandbox_has};
use crate::mock_model::{script, shell_step};
use crate::support::has_tool;
use crate::trials::assert_contains;

pub fn fixture(preset: &str, cases: Value) -> Option<Fixture> {
    if !sandbox_has(Ability::NetworkAllowList) || !has_tool(preset) {
        return None;
    }
    let fixture = Fixture::new(cases, "")?;
    std::fs::remove_file(fixture.project.path("testbay.toml")).unwrap();
    Some(fixture)
}

/// `invocation` is a prompt's way to name the skill, if the agent has one.
fn runs_a_suite(preset: &str, use_skill: Value, invocation: Option<&str>) {
    let says = |text: &str| script(json!([{ "say": text }]));
    let mut cases = vec![
        json!({
            "prompt": script(json!([shell_step(preset, "echo made-4''2 > new.txt"), { "say": "first" }])),
            "follow_ups": [says("turns={prompts}")],
            "assertions": [{ "type": "tool_used", "tool": "shell", "text": "ran" }, "It shows turns=2", "It shows made-42", "It shows ABSENT"],
        }),
        json!({ "prompt": script(json!([shell_step(preset, "ls"), use_skill, shell_step(preset, "sleep 100")])), "should_trigger": true }),
        json!({ "prompt": says("no"), "should_trigger": false }),
    ];
    cases.extend(
        invocation
            .map(|name| json!({ "prompt": format!("{name} please"), "should_trigger": true })),
    );
    let Some(fixture) = fixture(preset, json!(cases)) else { return };

    let run = fixture.run(
        &format!(
            "skills/tidy --agent {preset} --model mock-model --judge-model mock-model --no-ablate"
        ),
        0,
    );

    let expected = [
        "ran true",
        "It shows turns=2 true",
        "It shows made-42 true",
        "It shows ABSENT false",
        "uses tidy true",
        "leaves tidy unused true",
        "uses tidy true",
    ];
    assert_eq!(outcomes(&run, preset), expected[..cases.len() + 3]);
    let result = run.result(preset);
    assert_eq!(
        [
            &result["agent_run"]["usage"]["input_tokens"],
            &result["judge_run"]["usage"]["input_tokens"]
        ],
        [300, 100]
    );
    let stopped: Value = std::fs::read_to_string(format!(
        "{}/result.json",
        run.trials()[1]["attempt_root"].as_str().unwrap()
    ))
    .unwrap()
    .parse()
    .unwrap();
    assert!(stopped["agent_run"]["usage"]["input_tokens"].as_u64() >= Some(100), "{stopped}");
    let requests = fixture.model.requests();
    let judging = requests.iter().find(|request| request.contains("<assertions>")).unwrap();
    assert!(!judging.contains("Keeps a folder tidy"), "the judge has the skill");
    if let Some(name) = invocation {
        let invoked = requests
            .iter()
            .find(|request| request.contains("please") && request.contains("secret rule"));
        assert!(invoked.is_some(), "{name} did not load the skill");
    }
}

#[test]
fn claude_code() {
    runs_a_suite("claude", json!({ "tool": "Skill", "input": { "skill": "neat" } }), Some("/neat"));
}

#[test]
fn codex() {
    runs_a_suite("codex", shell_step("codex", "cat .agents/skills/tidy/SKILL.md"), Some("$neat"));
}

#[test]
fn gemini_cli() {
    runs_a_suite("gemini", json!({ "tool": "activate_skill", "input": { "name": "neat" } }), None);
}

#[test]
fn the_first_preset_with_a_key_is_chosen_and_named() {
    let Some(fixture) = fixture("codex", json!([{ "prompt": "p", "should_trigger": false }]))
    else {
        return;
    };
    let mut command = fixture.project.command("run skills --repetitions 1");
    crate::mock_model::connect(&mut command, &fixture.model).env_remove("ANTHROPIC_API_KEY");
    assert_contains(String::from_utf8_lossy(&command.output().unwrap().stderr), "Using codex");
    fixture.command("doctor").stdout(contains("will use claude"));
}
