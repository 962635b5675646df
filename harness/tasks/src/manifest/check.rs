//! The keys of a `[[task.check]]`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use testbay_base::path::WorkspacePath;

use super::task::PatternsForm;
use super::values::{KeyError, ReachForm, command_fault, duration, root_fault, variable_fault};
use super::{
    AnswerCheck, Asset, FileCheck, Patterns, PluginGrader, Reach, SandboxPath, SkillCheck,
    ToolCheck,
};

/// One thing that an attempt must do. It has a `command`, or one of `answer`, `tool`, `file`, `skill`
/// and `judge`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[task.check]] table")]
pub struct Check {
    /// What reports call it; `check-1` and so on by default.
    pub name: Option<String>,
    /// Files laid over a copy of the workspace before the command runs.
    #[serde(default, skip_serializing)]
    pub assets: Vec<Asset>,
    /// The shell command. Exit status 0 passes. It is empty in a check of another kind.
    #[serde(default)]
    pub command: String,
    /// A JUnit report that the command must write under `$TESTBAY_RESULTS`.
    pub junit: Option<WorkspacePath>,
    /// Whether the command must print the results of Rust's test runner.
    #[serde(default)]
    pub libtest: bool,
    /// Whether `reward.json` or `reward.txt` under `$TESTBAY_RESULTS` decides, and not the status.
    #[serde(default)]
    pub reward: bool,
    /// Tests that the report must show as passed.
    #[serde(default)]
    pub require: Vec<String>,
    /// Its share of the score.
    #[serde(default = "full_weight")]
    pub weight: f64,
    /// How long the command may take.
    #[serde(default, deserialize_with = "duration")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
    /// What the command may reach.
    #[serde(default, skip_serializing_if = "Reach::is_none")]
    #[schemars(with = "ReachForm")]
    pub network: Reach,
    /// The names of the caller's variables that the command gets.
    #[serde(default)]
    pub env: Vec<String>,
    /// Its files that the agent is meant to see too: patterns, or `true` for all.
    #[serde(default)]
    #[schemars(with = "PatternsForm")]
    pub visible: Patterns,
    /// Where its files appear, when not over the workspace.
    pub assets_at: Option<SandboxPath>,
    /// Where `$TESTBAY_RESULTS` appears.
    pub results_at: Option<SandboxPath>,
    /// A condition on the agent's final reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<AnswerCheck>,
    /// A condition on the agent's tool calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<ToolCheck>,
    /// A condition on the files that the agent left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<FileCheck>,
    /// Whether the agent must use a skill, or leave it unused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skill: Option<SkillCheck>,
    /// Assertions in prose, for the judge. Each has a result of its own, with the check's weight.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub judge: Vec<String>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub grader: Option<PluginGrader>,
}

fn full_weight() -> f64 {
    1.0
}

/// What a check runs and may reach. A pack's review shows it, and the check's sandbox is built from it.
pub struct CheckAccess {
    pub command: String,
    pub network: Reach,
    /// The names of the caller's variables that it gets.
    pub env: Vec<String>,
}

impl Check {
    pub fn access(&self) -> CheckAccess {
        if self.judge.is_empty() {
            return CheckAccess {
                command: self.command.clone(),
                network: self.network.clone(),
                env: self.env.clone(),
            };
        }
        let assertions: String = self
            .judge
            .iter()
            .map(|assertion| format!("\n# - {}", assertion.replace('\n', "\n#   ")))
            .collect();
        let command =
            format!("# Sends the agent's work to your judge, with your key, to ask:{assertions}");
        // The judge is the user's own choice, so a pack cannot know where it is. The widest reach is shown.
        CheckAccess { command, network: Reach::All, env: Vec::new() }
    }

    /// A check with no key but its name.
    pub fn named(name: &str) -> Self {
        serde_json::from_value(serde_json::json!({ "name": name })).expect("no key is required")
    }

    /// Whether an agent without the skills could never pass it.
    pub fn needs_skills(&self) -> bool {
        match (&self.grader, &self.skill) {
            (Some(grader), _) => grader.is_with_only,
            (None, Some(skill)) => skill.used,
            (None, None) => false,
        }
    }

    /// Whether it reads the agent's tool calls, which only an agent with an event stream reports.
    pub fn needs_events(&self) -> bool {
        self.tool.is_some() || self.skill.is_some()
    }

    pub fn validate(&self) -> Result<(), KeyError> {
        KeyError::require(
            "weight",
            self.weight > 0.0 && self.weight <= 1e9,
            "must be above 0, and at most 1e9",
        )?;
        let other_kinds = [
            ("answer", self.answer.is_some()),
            ("tool", self.tool.is_some()),
            ("file", self.file.is_some()),
            ("skill", self.skill.is_some()),
            ("judge", !self.judge.is_empty()),
        ];
        let mut chosen = other_kinds.iter().filter(|(_, is_set)| *is_set).map(|(key, _)| *key);
        let Some(kind) = chosen.next() else { return self.validate_command() };
        let message = "a check has one of `command`, `answer`, `tool`, `file`, `skill` and `judge`; write a [[task.check]] for each";
        KeyError::require(kind, chosen.next().is_none() && self.command.is_empty(), message)?;
        let command_keys = [
            ("assets", !self.assets.is_empty()),
            ("junit", self.junit.is_some()),
            ("libtest", self.libtest),
            ("reward", self.reward),
            ("require", !self.require.is_empty()),
            ("timeout", self.timeout.is_some()),
            ("network", !self.network.is_none()),
            ("env", !self.env.is_empty()),
            ("assets_at", self.assets_at.is_some()),
            ("results_at", self.results_at.is_some()),
        ];
        for (key, is_set) in command_keys {
            KeyError::require(key, !is_set, "goes with `command`; remove it")?;
        }
        KeyError::require(
            "judge",
            self.judge.iter().all(|text| !text.trim().is_empty()),
            "an assertion is empty",
        )?;
        let inner = match self {
            Self { answer: Some(answer), .. } => answer.validate(),
            Self { tool: Some(tool), .. } => tool.validate(),
            Self { file: Some(file), .. } => file.validate(),
            _ => Ok(()),
        };
        inner.map_err(|message| KeyError { key: kind, message })
    }

    fn validate_command(&self) -> Result<(), KeyError> {
        let message =
            "a check needs a `command`, or one of `answer`, `tool`, `file`, `skill` and `judge`";
        KeyError::require("command", !self.command.is_empty(), message)?;
        KeyError::refuse("command", command_fault(&self.command))?;
        if let Some(message) = self.env.iter().find_map(|name| variable_fault(name)) {
            return Err(KeyError { key: "env", message });
        }
        KeyError::refuse("assets_at", root_fault(self.assets_at.as_ref()))?;
        KeyError::refuse("results_at", root_fault(self.results_at.as_ref()))?;
        let reports = [self.junit.is_some(), self.libtest, self.reward];
        let has_one_report = reports.iter().filter(|chosen| **chosen).count() <= 1;
        KeyError::require(
            "command",
            has_one_report,
            "choose one of `junit`, `libtest` and `reward`",
        )?;
        let names_tests = self.junit.is_some() || self.libtest;
        KeyError::require(
            "require",
            self.require.is_empty() || names_tests,
            "needs `junit` or `libtest` to name the tests",
        )
    }
}
