//! Plugins, and the cases of `claude plugin eval`.

use serde_json::{Value, json};

use super::{Fixture, SKILL, assert_as_named, outcomes, streaming_agent, vendors};
use crate::mock_model::script;
use crate::support::Project;
use crate::trials::{assert_contains, text};

fn write_plugin(project: &Project) {
    project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    project.write("kit/skills/tidy/SKILL.md", SKILL);
}

/// JSON is YAML too.
fn write_case(project: &Project, name: &str, mut keys: Value) {
    keys["schema_version"] = json!("1.1");
    keys["name"] = json!(name);
    project.write(&format!("kit/evals/{name}/case.yaml"), format!("{keys:#}"));
}

/// Every type of grader, passing and failing.
fn graders() -> Vec<Value> {
    let notes = json!({ "source": "file", "path": "out/notes.md" });
    let yes = [
        json!({ "type": "regex", "pattern": "all \\w+", "flags": "i" }),
        json!({ "type": "regex", "pattern": "^second$", "flags": "m" }),
        json!({ "type": "regex", "pattern": "(?<=All )d(?!x)" }),
        json!({ "type": "regex", "pattern": "absent", "match": "not_contains" }),
        json!({ "type": "regex", "pattern": "d", "match": "count:2" }),
        json!({ "type": "regex", "pattern": "\"name\":\"Write\"", "target": "trace" }),
        json!({ "type": "regex", "pattern": "notes\\.md", "target": "files" }),
        json!({ "type": "regex", "pattern": "^# NOTE", "target": notes }),
        json!({ "type": "tool_used", "tool": "Read", "input_match": "missing\\.txt" }),
        json!({ "type": "tool_used", "tool": "Bash", "min": 0, "max": 0 }),
        json!({ "type": "tool_used", "tool": "Skill", "input_match": "kit:tidy" }),
        json!({ "type": "tool_order", "before": "Read", "after": { "tool": "Write", "input_match": "notes" } }),
        json!({ "type": "file_exists", "path": "**/*.md" }),
        json!({ "type": "file_exists", "path": "seeded.txt", "exists": false }),
        json!({ "type": "llm", "criteria": "It shows second" }),
        json!({ "type": "llm", "criteria": "It shows NOTE-BODY", "focus": notes }),
        json!({ "type": "llm", "criteria": "It shows missing.txt", "focus": "trace" }),
        json!({ "type": "baseline", "criteria": "It shows second", "baseline_file": "baseline.jsonl" }),
    ];
    let no = [
        json!({ "type": "regex", "pattern": "^second", "weight": 3 }),
        json!({ "type": "regex", "pattern": "done..second" }),
        json!({ "type": "regex", "pattern": "caf\\w" }),
        json!({ "type": "regex", "pattern": "d", "match": "count:1" }),
        json!({ "type": "regex", "pattern": "NOTE-BODY", "target": "files" }),
        json!({ "type": "regex", "pattern": "seeded", "target": "files" }),
        json!({ "type": "regex", "pattern": "x", "match": "not_contains", "target": { "source": "file", "path": "absent" } }),
        json!({ "type": "tool_used", "tool": "Write", "min": 2 }),
        json!({ "type": "tool_used", "tool": "Edit" }),
        json!({ "type": "tool_order", "before": "Write", "after": "Read" }),
        json!({ "type": "tool_order", "before": "Write", "after": "Grep" }),
        json!({ "type": "file_exists", "path": "*.md" }),
        json!({ "type": "file_exists", "path": "seeded.txt" }),
        json!({ "type": "llm", "criteria": "It shows NOTE-BODY" }),
        json!({ "type": "baseline", "criteria": "It shows NOWHERE", "baseline_file": "baseline.jsonl" }),
    ];
    let named =
        yes.map(|grader| ("yes", grader)).into_iter().chain(no.map(|grader| ("no", grader)));
    let with_name = |(index, (verdict, mut grader)): (usize, (&str, Value))| {
        grader["name"] = json!(format!("{verdict}-{index}"));
        grader
    };
    named.enumerate().map(with_name).collect()
}

#[test]
fn every_grader_gives_the_verdict_that_claude_plugin_eval_gives() {
    let Some(fixture) = vendors::fixture("claude", json!([])) else { return };
    let project = &fixture.project;
    let prompt = script(json!([
        { "tool": "Read", "input": { "file_path": "missing.txt" } },
        { "tool": "Write", "input": { "file_path": "out/notes.md", "content": "# NOTE-BODY\n" } },
        { "tool": "Skill", "input": { "skill": "kit:tidy" } },
        { "say": "All done.\nsecond\ncaf\u{e9}" },
    ]));
    write_plugin(project);
    let execution = json!({ "prompt": prompt, "allowed_tools": ["Write"] });
    write_case(
        project,
        "all",
        json!({ "runs": 1, "execution": execution, "context": { "scaffold_script": "seed.sh" }, "graders": graders() }),
    );
    project.write("kit/evals/all/seed.sh", "cp \"$(dirname \"$0\")/seed.txt\" seeded.txt");
    project.write("kit/evals/all/seed.txt", "seed");
    project.write(
        "kit/evals/all/baseline.jsonl",
        r#"{"type":"assistant","message":{"content":[{"type":"text","text":"Earlier."}]}}"#,
    );
    project.write("testbay.toml", "[judge]\napi = 'anthropic'\nmodel = 'mock'");

    let ours = fixture.run("kit", 0);

    assert_as_named(&ours, "claude", graders().len());
    let theirs = fixture.claude_plugin_eval("--scaffold --allow-tools Write");
    for (agent, arm) in [("claude", "with"), ("claude-no-skills", "without")] {
        let peer_run = &theirs["cases"][0]["arms"][arm][0];
        let graders = peer_run["graders"].as_array().unwrap_or_else(|| panic!("{theirs:#}"));
        let verdicts: Vec<_> = graders
            .iter()
            .map(|grader| format!("{} {}", text(&grader["name"]), grader["passed"]))
            .collect();
        assert_eq!(outcomes(&ours, agent), verdicts, "{peer_run:#}");
        let scores =
            [&ours.result(agent)["score"], &peer_run["score"]].map(|score| score.as_f64().unwrap());
        assert!((scores[0] - scores[1]).abs() < 1e-6, "{scores:?}");
    }
}

#[test]
fn a_whole_plugin_is_given_and_taken_away_and_a_history_is_resumed() {
    let Some(fixture) = vendors::fixture("claude", json!([])) else { return };
    let project = &fixture.project;
    write_plugin(project);
    project.write(
        "kit/agents/helper.md",
        "---\nname: helper\ndescription: SUB-AGENT-MARK\n---\nHelp.",
    );
    project.write("kit/commands/go.md", "---\ndescription: COMMAND-MARK\n---\nGo.");
    let hook = json!({ "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": "ls -R \"$CLAUDE_PLUGIN_ROOT\" > installed" }] }] } });
    project.write("kit/hooks/hooks.json", hook.to_string());
    let graders = json!([{ "name": "hook", "type": "file_exists", "path": "installed" }, { "name": "resumed", "type": "regex", "pattern": "turns=2" }]);
    let prompt = script(json!([{ "say": "turns={prompts}" }]));
    write_case(
        project,
        "one",
        json!({ "execution": { "prompt": prompt }, "context": { "history_file": "h.jsonl" }, "graders": graders }),
    );
    let id = |number| format!("00000000-0000-4000-8000-00000000000{number}");
    let line = |role, number, parent: Option<String>, said: &str| {
        let message = json!({ "role": role, "content": [{ "type": "text", "text": said }] });
        json!({ "type": role, "uuid": id(number), "parentUuid": parent, "sessionId": id(0), "timestamp": "2026-01-01T00:00:00Z", "message": message })
    };
    project.write(
        "kit/evals/one/h.jsonl",
        format!(
            "{}\n{}\n",
            line("user", 1, None, &prompt),
            line("assistant", 2, Some(id(1)), "Hello.")
        ),
    );

    let run = fixture.run("kit", 0);

    assert_eq!(outcomes(&run, "claude"), ["hook true", "resumed true"]);
    assert_eq!(outcomes(&run, "claude-no-skills"), ["hook false", "resumed true"]);
    let installed = run.read("claude", "workspace/installed");
    assert!(installed.contains("SKILL.md") && !installed.contains("case.yaml"), "{installed}");
    let with_plugin =
        fixture.model.requests().into_iter().filter(|request| {
            request.contains("SUB-AGENT-MARK") && request.contains("COMMAND-MARK")
        });
    assert_eq!(with_plugin.count(), 1);
}

#[test]
fn a_grader_that_needs_the_plugin_is_shown_but_not_scored_when_arms_are_compared() {
    let Some(fixture) = Fixture::new(json!([]), &streaming_agent("say ok")) else { return };
    write_plugin(&fixture.project);
    fixture.project.write("kit/evals/one/prompt.md", "Do it.");
    fixture
        .project
        .write("kit/evals/one/graders/fired.md", "---\ntype: tool_used\ntool: Skill\n---\n");
    fixture.project.write("kit/evals/one/graders/says.md", "---\r\ntype: regex\r\n---\r\n^ok$\r\n");
    fixture.project.write("kit/evals/one/graders/README.md", "No front matter, so no grader.");

    let compared = fixture.run("kit", 0);

    assert_eq!(compared.verdicts(), ["a-no-skills passed", "a passed"]);
    assert_eq!(outcomes(&compared, "a"), ["fired false", "says true"]);
    assert_eq!(fixture.run("kit --no-ablate", 0).verdicts(), ["a failed"]);
}

#[test]
fn a_scaffold_runs_in_the_sandbox_and_its_failure_is_no_verdict() {
    let Some(fixture) = Fixture::new(json!([]), &streaming_agent("say ok")) else { return };
    let project = &fixture.project;
    write_plugin(project);
    let graders = json!([{ "name": "g", "type": "regex", "pattern": "ok" }]);
    write_case(
        project,
        "one",
        json!({ "execution": { "prompt": "p" }, "context": { "scaffold_script": "s.sh" }, "graders": graders }),
    );
    project.write(
        "kit/evals/one/s.sh",
        format!("touch {}/escaped; exit 9", project.path("").display()),
    );

    let run = fixture.run("kit --no-ablate --retries 0", 3);

    assert_contains(run.reason("a"), "9");
    assert!(!project.path("escaped").exists());
}

#[test]
fn a_grader_counts_with_any_kind_of_line_end() {
    let project = Project::empty().file("kit/evals/a/prompt.md", "Go.");
    write_plugin(&project);
    for (name, end) in [("lf", "\n"), ("crlf", "\r\n"), ("cr", "\r")] {
        project.write(
            &format!("kit/evals/a/graders/{name}.md"),
            ["---", "type: regex", "---", "word"].join(end),
        );
    }
    assert_eq!(project.json("run kit --dry-run", 0)["suites"][0]["assertions"], 3);
}
