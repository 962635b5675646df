//! One thing that an attempt must do.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use testbay_base::path::WorkspacePath;

use super::values::{KeyError, command_fault, root_fault};
use super::{AnswerCheck, Asset, FileCheck, Patterns, Reach, SandboxPath, SkillCheck, ToolCheck};

#[derive(Debug, Clone)]
pub struct Check {
    pub name: Option<String>,
    /// Its share of the score.
    pub weight: f64,
    /// Whether an agent without the skills could never pass it. It is then not scored when arms are compared.
    pub needs_skills: bool,
    pub kind: CheckKind,
}

#[derive(Debug, Clone)]
pub enum CheckKind {
    Command(CommandCheck),
    Answer(AnswerCheck, Focus),
    File(FileCheck),
    Tool(ToolCheck),
    Skill(SkillCheck),
    Judge(JudgeCheck),
}

/// A shell command that runs in a copy of the workspace.
#[derive(Debug, Clone, Default)]
pub struct CommandCheck {
    pub command: String,
    /// Files that are laid over the copy first.
    pub assets: Vec<Asset>,
    pub decided_by: DecidedBy,
    /// Tests that the report must show as passed.
    pub require: Vec<String>,
    pub timeout: Option<Duration>,
    pub network: Reach,
    /// The names of the caller's variables that it gets.
    pub env: Vec<String>,
    /// Its files that the agent is meant to see too.
    pub visible: Patterns,
    pub assets_at: Option<SandboxPath>,
    pub results_at: Option<SandboxPath>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum DecidedBy {
    #[default]
    ExitStatus,
    /// The report at this path under `$TESTBAY_RESULTS`.
    JUnit(WorkspacePath),
    Libtest,
    Reward,
}

/// Assertions in prose. Each has a result of its own, with the check's weight.
#[derive(Debug, Clone, Default)]
pub struct JudgeCheck {
    pub assertions: Vec<String>,
    /// Without one, the judge is shown everything.
    pub focus: Option<Focus>,
    /// A transcript that the agent must do at least as well as.
    pub baseline: Option<String>,
    /// How often the judge is asked, unless its own settings say.
    pub votes: Option<u32>,
}

/// The one part of an attempt that a check looks at.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all(deserialize = "snake_case"))]
pub enum Focus {
    /// The final reply.
    #[default]
    Answer,
    /// The whole session.
    Trace,
    /// The paths of the files that the agent created.
    CreatedFiles,
    /// The calls of stand-ins, a line of JSON for each.
    MockCalls,
    /// The content of one file.
    File(WorkspacePath),
}

impl Check {
    pub fn new(name: Option<&str>, kind: CheckKind) -> Self {
        let needs_skills = matches!(&kind, CheckKind::Skill(skill) if skill.used);
        Self { name: name.map(str::to_owned), weight: 1.0, needs_skills, kind }
    }

    pub fn command(&self) -> Option<&CommandCheck> {
        if let CheckKind::Command(command) = &self.kind { Some(command) } else { None }
    }

    pub fn skill(&self) -> Option<&SkillCheck> {
        if let CheckKind::Skill(skill) = &self.kind { Some(skill) } else { None }
    }

    /// Whether only a call that the agent made could fail it.
    pub fn forbids_call(&self) -> bool {
        match &self.kind {
            CheckKind::Tool(tool) => tool.least() == 0 && tool.before.is_none(),
            CheckKind::Answer(answer, Focus::MockCalls) => answer.is_negated(),
            _ => false,
        }
    }

    pub fn reads_mock_calls(&self) -> bool {
        matches!(
            &self.kind,
            CheckKind::Answer(_, Focus::MockCalls)
                | CheckKind::Judge(JudgeCheck { focus: Some(Focus::MockCalls), .. })
        )
    }

    /// Whether it reads the agent's tool calls, which only an agent with an event stream reports.
    pub fn needs_events(&self) -> bool {
        matches!(self.kind, CheckKind::Tool(_) | CheckKind::Skill(_))
    }

    pub(crate) fn validate(&self) -> Result<(), KeyError> {
        KeyError::require(
            "weight",
            self.weight > 0.0 && self.weight <= 1e9,
            "must be above 0, and at most 1e9",
        )?;
        let at = |key| move |message| KeyError { key, message };
        match &self.kind {
            CheckKind::Command(command) => command.validate(),
            CheckKind::Answer(answer, _) => answer.validate().map_err(at("answer")),
            CheckKind::File(file) => file.validate().map_err(at("file")),
            CheckKind::Tool(tool) => tool.validate().map_err(at("tool")),
            CheckKind::Skill(_) => Ok(()),
            CheckKind::Judge(judge) => {
                KeyError::refuse("votes", judge.votes.and_then(votes_fault))?;
                KeyError::require(
                    "judge",
                    judge.assertions.iter().all(|text| !text.trim().is_empty()),
                    "an assertion is empty",
                )
            }
        }
    }
}

pub(crate) fn votes_fault(votes: u32) -> Option<&'static str> {
    (votes.is_multiple_of(2) || votes > 15)
        .then_some("must be odd, so that there is a majority, and at most 15")
}

impl CommandCheck {
    fn validate(&self) -> Result<(), KeyError> {
        KeyError::refuse("command", command_fault(&self.command))?;
        KeyError::require_variable_names("env", &self.env)?;
        KeyError::refuse("assets_at", root_fault(self.assets_at.as_ref()))?;
        KeyError::refuse("results_at", root_fault(self.results_at.as_ref()))?;
        let names_tests = matches!(self.decided_by, DecidedBy::JUnit(_) | DecidedBy::Libtest);
        KeyError::require(
            "require",
            self.require.is_empty() || names_tests,
            "needs `junit` or `libtest` to name the tests",
        )
    }
}
