//! A task and mock agents, for the tests that run trials.

use serde_json::Value;

use crate::backends::has_sandbox;
use crate::support::Project;

/// The task is to write `42` into `answer`.
pub const TASK: &str = r#"
[[task]]
id = "t"
prompt = "prompt.md"
assets = [{ source = "start" }]
solution = [{ source = "solution" }]
#keys

[[task.check]]
assets = [{ source = "hidden", workspace_path = "tests" }]
command = "sh tests/run.sh"
"#;
pub const SOLVE: &str = "echo 42 > answer";

/// [`TASK`] with more keys.
pub fn task_with(keys: &str) -> String {
    TASK.replace("#keys", keys)
}

/// An `[[agent]]` table, to which more keys may be appended.
pub fn agent(id: &str, command: &str) -> String {
    format!("\n[[agent]]\nid = \"{id}\"\ncommand = '''\n{command}\n'''\n")
}

/// A project with the files of [`TASK`], not yet pinned; `None` where no sandbox works.
pub fn project(manifest: &str) -> Option<Project> {
    let project = Project::new(manifest)
        .file("prompt.md", "Write the answer. $(touch spliced) `touch spliced`")
        .file("start/answer", "0\n")
        .file("solution/answer", "42\n")
        .file("hidden/run.sh", "[ \"$(cat answer)\" = 42 ] # HIDDEN-MARK\n");
    has_sandbox().then_some(project)
}

/// The output of one `run`.
pub struct Run(pub Value);

impl Run {
    pub fn of(project: &Project, arguments: &str, status: i32) -> Self {
        Self(project.json(&format!("run {arguments}"), status))
    }

    pub fn trials(&self) -> &[Value] {
        self.0["trials"].as_array().unwrap()
    }

    /// `agent status` for each trial.
    pub fn verdicts(&self) -> Vec<String> {
        self.trials()
            .iter()
            .map(|trial| format!("{} {}", text(&trial["agent"]), text(&trial["status"])))
            .collect()
    }

    pub fn root(&self, agent: &str) -> &str {
        text(&self.trials().iter().find(|trial| trial["agent"] == agent).unwrap()["attempt_root"])
    }

    pub fn read(&self, agent: &str, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(format!("{}/{name}", self.root(agent))).unwrap())
            .into_owned()
    }

    pub fn stdout(&self, agent: &str) -> String {
        self.read(agent, "logs/agent.stdout")
    }

    pub fn result(&self, agent: &str) -> Value {
        self.read(agent, "result.json").parse().unwrap()
    }

    pub fn reason(&self, agent: &str) -> String {
        text(&self.result(agent)["reason"]).to_owned()
    }

    pub fn events(&self, agent: &str) -> Vec<Value> {
        self.read(agent, "events.jsonl").lines().map(|line| line.parse().unwrap()).collect()
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
pub fn assert_contains(whole: impl AsRef<str>, part: &str) {
    assert!(whole.as_ref().contains(part), "`{part}` is not in:\n{}", whole.as_ref());
}
