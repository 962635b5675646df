//! Running the evals that a skill's author already has, and the checks and the judge that they need.

mod blocked;
mod checks;
mod dialects;
mod edit_loop;
mod editing;
mod evidence;
mod finding;
mod judge;
mod mock_commands;
mod mock_servers;
mod one_plan;
mod paying_once;
mod plugin_cases;
mod reports;
mod running;
mod simulated_user;
mod spending;
mod supplies;
mod triggers;
mod vendors;
mod verdicts;
pub mod view;
mod whole_skill;

use assert_cmd::assert::{Assert, OutputAssertExt};
use serde_json::{Value, json};

use crate::backends::has_sandbox;
use crate::mock_model;
use crate::server::Server;
use crate::support::{Project, stdout};
use crate::trials::{Run, agent, text};

pub const SKILL: &str = "---\nname: neat\ndescription: Keeps a folder tidy.\n---\nThe secret rule is to sort by colour.\n";
const EVALS: &str = "skills/tidy/evals/evals.json";
const API_JUDGE: &str = "\n[judge]\napi = 'openai'\nmodel = 'mock'\n";

/// Shell functions with which a mock agent prints events.
const EVENTS: &str = r#"say() { echo "{\"type\":\"message\",\"text\":\"$1\"}"; }
call() { echo "{\"type\":\"tool_started\",\"id\":\"$1\",\"name\":\"$1\",\"input\":$2}"
  printf '%s\n' "{\"type\":\"tool_finished\",\"id\":\"$1\",\"output\":\"$3\",\"is_error\":${4-false}}"; }
has_skill() { [ -f "${TESTBAY_SKILLS_DIR-/none}/tidy/SKILL.md" ]; }
"#;

/// An agent `a` that runs this script, which can `say TEXT` and `call TOOL INPUT [OUTPUT [IS_ERROR]]`.
pub fn streaming_agent(script: &str) -> String {
    agent("a", &format!("{EVENTS}{script}")) + "stream = 'testbay'\n"
}

/// A repository with the skill `tidy`, whose front matter names it `neat`, and these cases for it.
fn repository(cases: Value) -> Project {
    Project::empty()
        .file(".git/HEAD", "ref: refs/heads/main\n")
        .file("skills/tidy/SKILL.md", SKILL)
        .file(EVALS, json!({ "skill_name": "neat", "evals": cases }).to_string())
}

/// A project and its mock model service.
struct Fixture {
    project: Project,
    model: Server,
}

impl Fixture {
    /// `None` where no sandbox works.
    fn new(cases: Value, manifest: &str) -> Option<Self> {
        let project = repository(cases).file("testbay.toml", manifest);
        has_sandbox().then(|| Self { project, model: mock_model::start() })
    }

    fn command(&self, arguments: &str) -> Assert {
        mock_model::connect(&mut self.project.command(arguments), &self.model)
            .output()
            .unwrap()
            .assert()
    }

    #[track_caller]
    fn json(&self, arguments: &str, status: i32) -> Value {
        stdout(&self.command(&format!("--format json {arguments}")).code(status)).parse().unwrap()
    }

    /// Runs each cell once.
    #[track_caller]
    fn run(&self, arguments: &str, status: i32) -> Run {
        Run(self.json(&format!("run --repetitions 1 --backoff 1ms {arguments}"), status))
    }

    /// The results of `claude plugin eval` for the plugin `kit`, in which a case must fail.
    fn claude_plugin_eval(&self, flags: &str) -> Value {
        let arguments =
            format!("plugin eval kit --trust-plugin --no-publish {flags} --json peer.json");
        let mut claude = self.project.program("claude");
        claude
            .args(arguments.split_whitespace())
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        mock_model::connect(&mut claude, &self.model).output().unwrap().assert().code(1);
        self.project.read("peer.json").parse().unwrap()
    }
}

/// Cases whose prompts are these words, each of which passes if the reply has its word.
fn echo_cases(words: &[&str]) -> Value {
    words.iter().map(|word| json!({ "id": word, "tags": [word], "prompt": word, "assertions": [{ "type": "contains", "value": word }] })).collect()
}

/// An agent that replies with the text of its skills, and pays 10 cents.
fn reciting_agent() -> String {
    streaming_agent(
        r#"echo '{"type":"usage","input_tokens":10,"output_tokens":0,"cost_usd":0.1}'; say "$(cat "$TESTBAY_SKILLS_DIR"/*/*.md | xargs)""#,
    )
}

/// `name passed` for each check of this agent, over all tasks.
fn outcomes(run: &Run, agent: &str) -> Vec<String> {
    let checks = run.0["report"]["checks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["agent"] == agent);
    checks.map(|check| format!("{} {}", text(&check["name"]), check["failed"] == 0)).collect()
}

/// Fails unless each check passed if its name starts with `yes`, and failed otherwise.
#[track_caller]
fn assert_as_named(run: &Run, agent: &str, count: usize) {
    let outcomes = outcomes(run, agent);
    let wrong: Vec<_> =
        outcomes.iter().filter(|line| line.starts_with("yes") != line.ends_with("true")).collect();
    assert_eq!((wrong, outcomes.len()), (vec![], count), "{}", run.result(agent));
}

fn warnings(run: &Run) -> String {
    run.0["report"]["warnings"].to_string()
}
