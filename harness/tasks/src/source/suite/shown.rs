//! What each case of a suite became, for its author to check against what they wrote.

use serde::Serialize;
use serde_json::Value;
use testbay_base::error::Error;
use testbay_base::progress::Monitor;

use super::{Suite, tasks};
use crate::model::{Check, CheckKind, Note};
use crate::source::Pick;
use crate::workspace::ResolvedTask;

#[derive(Debug, Serialize)]
pub struct ShownSuite {
    #[serde(flatten)]
    pub suite: Suite,
    /// The cases that can run.
    pub tasks: Vec<ShownCase>,
}

#[derive(Debug, Serialize)]
pub struct ShownCase {
    pub name: String,
    /// The user's messages, in order.
    pub messages: Vec<String>,
    /// What the workspace starts with.
    pub files: Vec<String>,
    /// What only the arm with the skill has.
    pub tested: Vec<String>,
    /// What the baseline has too.
    pub in_both_arms: Vec<String>,
    /// Its set-up, variables, hosts, stand-ins and user, a line for each.
    pub supplies: Vec<String>,
    /// Whether the agent is told to use the skill.
    pub invoke: bool,
    pub expected_output: Option<String>,
    pub checks: Vec<ShownCheck>,
    pub notes: Vec<Note>,
}

#[derive(Debug, Serialize)]
pub struct ShownCheck {
    /// `judge`, or the key of an exact check in a manifest.
    pub kind: &'static str,
    /// The sentence that the judge is asked, or the check's settings.
    pub test: Value,
    pub weight: f64,
    /// Whether it is left out of the comparison with no skill.
    pub needs_skill: bool,
}

pub fn show_suites(suites: Vec<Suite>, monitor: &Monitor) -> Result<Vec<ShownSuite>, Error> {
    let set = tasks::open(&suites, &[Pick::All], monitor)?;
    let by_name: std::collections::HashMap<_, _> =
        set.tasks.iter().map(|task| (&task.reference, task)).collect();
    let show = |mut suite: Suite| {
        suite.add_findings(&set);
        let tasks = suite
            .runnable
            .iter()
            .filter_map(|case| by_name.get(&Some(suite.reference(&case.task))));
        ShownSuite { tasks: tasks.map(|task| ShownCase::new(task)).collect(), suite }
    };
    Ok(suites.into_iter().map(show).collect())
}

impl ShownCase {
    fn new(task: &ResolvedTask) -> Self {
        let (config, skills) = (&task.config, &task.skills);
        let linked = |is_tested: bool| {
            let linked = skills.linked.iter().filter(move |linked| {
                is_tested
                    == linked.owner.as_ref().is_some_and(|owner| skills.names().contains(owner))
            });
            linked.flat_map(|linked| {
                linked.files.tree().iter().map(|(path, _)| "../".repeat(linked.levels_up) + path)
            })
        };
        let plugin =
            |plugin: &std::sync::Arc<crate::skill::Plugin>| format!("plugin {}", plugin.name);
        Self {
            name: task.name.clone(),
            messages: config.messages().map(str::to_owned).collect(),
            files: task.workspace().tree().iter().map(|(path, _)| path.to_owned()).collect(),
            tested: skills
                .skills
                .iter()
                .map(|skill| skill.name.clone())
                .chain(skills.plugins.iter().map(plugin))
                .chain(linked(true))
                .collect(),
            in_both_arms: skills
                .supporting
                .iter()
                .map(|skill| skill.name.clone())
                .chain(skills.host_plugins.iter().map(plugin))
                .chain(linked(false))
                .collect(),
            invoke: config.can_invoke() && (config.invoke || task.manual_skill().is_some()),
            supplies: supplies(task),
            expected_output: config.expected_output.clone(),
            checks: config.checks.iter().flat_map(ShownCheck::all_of).collect(),
            notes: config.notes.clone(),
        }
    }
}

fn supplies(task: &ResolvedTask) -> Vec<String> {
    let config = &task.config;
    let mut lines = Vec::from_iter(config.git.then(|| "a git repository".to_owned()));
    lines.extend(config.setup.iter().map(|setup| format!("setup: {}", setup.command)));
    lines.extend(config.variables.iter().map(|(name, value)| format!("variable: {name}={value}")));
    lines.extend(config.network.iter().map(|hosts| format!("network: {hosts}")));
    lines.extend(config.commands.iter().map(|mock| format!("command: {}", settings(mock))));
    let servers = task.mocks(&Monitor::default()).into_iter().flat_map(|mocks| &mocks.servers);
    lines.extend(servers.map(|(name, tools)| {
        format!("server {name}: {}", Vec::from_iter(tools.keys().cloned()).join(", "))
    }));
    lines.extend(config.user.iter().map(|text| format!("simulated user: {text}")));
    lines
}

impl ShownCheck {
    pub fn all_of(check: &Check) -> Vec<Self> {
        let (kind, tests) = match &check.kind {
            CheckKind::Judge(judge) => {
                ("judge", judge.assertions.iter().map(|text| text.as_str().into()).collect())
            }
            CheckKind::Command(command) => ("command", vec![command.command.as_str().into()]),
            CheckKind::Answer(answer, _) if check.reads_mock_calls() => {
                ("mock_calls", vec![settings(answer)])
            }
            CheckKind::Answer(answer, _) => ("answer", vec![settings(answer)]),
            CheckKind::File(file) => ("file", vec![settings(file)]),
            CheckKind::Tool(tool) => ("tool", vec![settings(tool)]),
            CheckKind::Skill(skill) => ("skill", vec![settings(skill)]),
        };
        tests
            .into_iter()
            .map(|test| Self { kind, test, weight: check.weight, needs_skill: check.needs_skills })
            .collect()
    }
}

/// The settings of a check or a stand-in, without those that are unset.
fn settings(check: &impl Serialize) -> Value {
    let mut all = serde_json::json!(check);
    if let Some(fields) = all.as_object_mut() {
        fields.retain(|key, value| {
            !value.is_null()
                && *value != serde_json::json!([])
                && *value != ""
                && (*value != false || ["used", "exists"].contains(&key.as_str()))
        });
    }
    all
}
