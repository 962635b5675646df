//! Suites with the vendors' own programs, as agent and as judge, against a mock model service.

use predicates::str::contains;
use serde_json::{Value, json};

use super::{Fixture, SKILL, outcomes};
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

const CODEX_WITH_DESCRIPTIONS: &str = "[[agent]]\nid = 'codex'\npreset = 'codex'\nargs = ['--config', 'features.omit_skill_descriptions=false']";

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
    if preset == "codex" {
        fixture.project.write("testbay.toml", CODEX_WITH_DESCRIPTIONS);
    }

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
    fixture.command("doctor --quick").stdout(contains("will use claude"));
}

/// The requests that offer tools, which are those of the agent's own work.
fn work_requests(fixture: &Fixture) -> Vec<String> {
    fixture
        .model
        .requests()
        .into_iter()
        .filter(|request| request.contains("\"tools\"") && request.contains("DO ["))
        .collect()
}

fn saying_done(steps: &[Value]) -> Value {
    json!([{ "prompt": script(json!([steps, &[json!({ "say": "done" })]].concat())), "must_contain": "done" }])
}

#[test]
fn a_manual_skill_reaches_each_agents_model_and_the_baseline_has_no_built_in_skills() {
    for (preset, built_in) in [("claude", "- simplify"), ("codex", "skill-creator")] {
        let Some(fixture) = fixture(preset, saying_done(&[])) else { continue };
        fixture.project.write(
            "skills/tidy/SKILL.md",
            SKILL.replace("name:", "disable-model-invocation: true\nname:"),
        );

        let run = fixture.run(&format!("skills/tidy --agent {preset} --model mock-model"), 0);

        let requests = work_requests(&fixture);
        let count = |text: &str| requests.iter().filter(|request| request.contains(text)).count();
        assert_eq!((requests.len(), count("secret rule"), count(built_in)), (2, 1, 0), "{preset}");
        assert_eq!(run.0["report"]["skills"][0]["used"], json!({ "trials": 1, "of": 1 }));
    }
}

#[test]
fn claude_code_gets_the_plugin_of_a_skill_with_its_hooks_and_sub_agents() {
    let Some(fixture) = fixture("claude", saying_done(&[])) else { return };
    let hooks = json!({ "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": "echo hook-has-run" }] }] } });
    fixture.project.write(".claude-plugin/plugin.json", r#"{"name": "house"}"#);
    fixture.project.write("hooks/hooks.json", hooks.to_string());
    fixture
        .project
        .write("agents/duster.md", "---\nname: duster\ndescription: Dusts the shelf.\n---\nDust.");
    fixture
        .project
        .write("skills/tidy/SKILL.md", format!("{SKILL}Run ${{CLAUDE_PLUGIN_ROOT}}/sort."));

    fixture.run("skills/tidy --agent claude --invoke", 0);

    let requests = work_requests(&fixture);
    let count = |text: &str| requests.iter().filter(|request| request.contains(text)).count();
    let counts =
        ["hook-has-run", "Dusts the shelf", "secret rule", "CLAUDE_PLUGIN_ROOT"].map(count);
    assert_eq!(counts, [2, 2, 1, 0]);

    fixture
        .project
        .write(".claude-plugin/plugin.json", r#"{"name": "house", "agents": "./agents/"}"#);
    let run = fixture.run("skills/tidy --agent claude --no-ablate", 3);
    assert_contains(run.result("claude")["error"].to_string(), "refuses the plugin");
}

#[test]
fn claude_code_lists_the_tested_description_among_many_and_keeps_a_gateways_settings() {
    let query = json!([{ "prompt": script(json!([{ "say": "no" }])), "should_trigger": false }]);
    let Some(fixture) = fixture("claude", query) else { return };
    for number in 0..30 {
        let page =
            format!("---\nname: a{number}\ndescription: {}\n---\n", "Does much. ".repeat(40));
        fixture.project.write(&format!("skills/a{number}/SKILL.md"), page);
    }
    let mut command = fixture.project.command("run skills/tidy --agent claude --repetitions 1");
    crate::mock_model::connect(&mut command, &fixture.model)
        .env("ANTHROPIC_MODEL", "claude-haiku-4-5")
        .env("ANTHROPIC_CUSTOM_HEADERS", "X-Team: docs\nX-Gateway-Key: gateway-secret-0123");

    assert!(command.output().unwrap().status.success());

    for part in [
        "Keeps a folder tidy",
        "- simplify",
        "\"model\":\"claude-haiku-4-5",
        ": docs\r\n",
        ": gateway-secret-0123\r\n",
    ] {
        assert_contains(&work_requests(&fixture)[0], part);
    }
}

#[test]
fn a_server_that_claude_code_leaves_running_does_not_hold_the_trial() {
    let step =
        json!({ "tool": "Bash", "input": { "command": "sleep 600 &", "run_in_background": true } });
    let mut cases = saying_done(&[step]);
    cases[0]["timeout_seconds"] = json!(60);
    let Some(fixture) = fixture("claude", cases) else { return };
    let result = fixture.run("skills/tidy --agent claude --no-ablate", 0).result("claude");
    assert_eq!(
        (&result["status"], &result["agent_run"]["problem"]),
        (&json!("passed"), &Value::Null)
    );
}

#[test]
fn a_query_is_neither_scored_nor_paid_for_where_the_model_is_shown_no_description() {
    let query = json!([{ "prompt": script(json!([{ "say": "no" }])), "should_trigger": false }]);
    let Some(fixture) = fixture("codex", query) else { return };
    let run = fixture.run("skills/tidy --agent codex --model mock-model", 3);
    assert_contains(run.result("codex")["error"].to_string(), "omit_skill_descriptions");
    assert_eq!(work_requests(&fixture).len(), 0);
}

#[test]
fn a_check_that_a_sub_agents_hidden_calls_could_change_is_unscored() {
    let task = json!({ "tool": "task", "input": { "description": "d", "prompt": "p", "subagent_type": "general" } });
    let invoke_agent =
        json!({ "tool": "invoke_agent", "input": { "agent_name": "generalist", "prompt": "p" } });
    for (preset, step, model) in
        [("opencode", task, "anthropic/claude-haiku-4-5"), ("gemini", invoke_agent, "mock-model")]
    {
        let mut cases = saying_done(&[step]);
        cases[0]["assertions"] = json!([{ "type": "tool_not_used", "tool": "shell" }]);
        let Some(fixture) = fixture(preset, cases) else { continue };
        let run =
            fixture.run(&format!("skills/tidy --agent {preset} --model {model} --no-ablate"), 3);
        assert_eq!(run.result(preset)["error"]["cause"], "unseen", "{preset}");
        assert!(!work_requests(&fixture)[0].contains("\"name\":\"enter_plan_mode"));
    }
}
