//! The keys of a `[[task.check]]`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use testbay_base::path::WorkspacePath;

use crate::model::patterns::PatternsForm;
use crate::model::values::{KeyError, ReachForm, duration};
use crate::model::{
    AnswerCheck, Asset, Check, CheckKind, CommandCheck, DecidedBy, FileCheck, Focus, JudgeCheck,
    Patterns, Reach, SandboxPath, SkillCheck, ToolCheck,
};

/// One thing that an attempt must do. It has a `command`, or one of `answer`, `tool`, `file`, `skill`
/// and `judge`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[task.check]] table")]
#[schemars(rename = "Check")]
pub(super) struct CheckTable {
    /// What reports call it; `check-1` and so on by default.
    name: Option<String>,
    /// Files laid over a copy of the workspace before the command runs.
    #[serde(default)]
    assets: Vec<Asset>,
    /// The shell command. Exit status 0 passes.
    #[serde(default)]
    command: String,
    /// A JUnit report that the command must write under `$TESTBAY_RESULTS`.
    junit: Option<WorkspacePath>,
    /// Whether the command must print the results of Rust's test runner.
    #[serde(default)]
    libtest: bool,
    /// Whether `reward.json` or `reward.txt` under `$TESTBAY_RESULTS` decides, and not the status.
    #[serde(default)]
    reward: bool,
    /// Tests that the report must show as passed.
    #[serde(default)]
    require: Vec<String>,
    /// Its share of the score.
    #[serde(default = "full_weight")]
    weight: f64,
    /// How long the command may take.
    #[serde(default, deserialize_with = "duration")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    /// What the command may reach.
    #[serde(default)]
    #[schemars(with = "ReachForm")]
    network: Reach,
    /// The names of the caller's variables that the command gets.
    #[serde(default)]
    env: Vec<String>,
    /// Its files that the agent is meant to see too: patterns, or `true` for all.
    #[serde(default)]
    #[schemars(with = "PatternsForm")]
    visible: Patterns,
    /// Where its files appear, when not over the workspace.
    assets_at: Option<SandboxPath>,
    /// Where `$TESTBAY_RESULTS` appears.
    results_at: Option<SandboxPath>,
    /// A condition on the agent's final reply.
    #[serde(default)]
    answer: Option<AnswerCheck>,
    /// A condition on the agent's tool calls.
    #[serde(default)]
    tool: Option<ToolCheck>,
    /// A condition on the files that the agent left.
    #[serde(default)]
    file: Option<FileCheck>,
    /// Whether the agent must use a skill, or leave it unused.
    #[serde(default)]
    skill: Option<SkillCheck>,
    /// Assertions in prose, for the judge. Each has a result of its own, with the check's weight.
    #[serde(default)]
    judge: Vec<String>,
    /// The one part of the attempt that `answer` or `judge` looks at.
    focus: Option<Focus>,
    /// A transcript that the agent must do at least as well as, by each assertion of `judge`.
    baseline: Option<String>,
    /// How often the judge is asked, unless [judge] says.
    votes: Option<u32>,
    /// Whether only an agent with the skills could pass it, so that it is not scored when arms are compared.
    needs_skills: Option<bool>,
}

fn full_weight() -> f64 {
    1.0
}

impl CheckTable {
    pub fn read(self) -> Result<Check, KeyError> {
        let Self { focus, baseline, votes, .. } = self;
        let is_judged = !self.judge.is_empty();
        KeyError::require(
            "focus",
            focus.is_none() || is_judged || self.answer.is_some(),
            "goes with `answer` or `judge`; remove it",
        )?;
        KeyError::require(
            "baseline",
            baseline.is_none() || is_judged,
            "goes with `judge`; remove it",
        )?;
        KeyError::require("votes", votes.is_none() || is_judged, "goes with `judge`; remove it")?;
        let other_kinds = [
            (
                "answer",
                self.answer
                    .map(|answer| CheckKind::Answer(answer, focus.clone().unwrap_or_default())),
            ),
            ("tool", self.tool.map(CheckKind::Tool)),
            ("file", self.file.map(CheckKind::File)),
            ("skill", self.skill.map(CheckKind::Skill)),
            (
                "judge",
                is_judged.then_some(CheckKind::Judge(JudgeCheck {
                    assertions: self.judge,
                    focus,
                    baseline,
                    votes,
                })),
            ),
        ];
        let mut chosen = other_kinds.into_iter().filter_map(|(key, kind)| Some((key, kind?)));
        let kinds = "`answer`, `tool`, `file`, `skill` and `judge`";
        let kind = if let Some((key, kind)) = chosen.next() {
            let message =
                format!("a check has one of `command`, {kinds}; write a [[task.check]] for each");
            KeyError::require(key, chosen.next().is_none() && self.command.is_empty(), &message)?;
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
            kind
        } else {
            KeyError::require(
                "command",
                !self.command.is_empty(),
                &format!("a check needs a `command`, or one of {kinds}"),
            )?;
            let reports = [
                self.junit.map(DecidedBy::JUnit),
                self.libtest.then_some(DecidedBy::Libtest),
                self.reward.then_some(DecidedBy::Reward),
            ];
            let mut reports = reports.into_iter().flatten();
            let decided_by = reports.next().unwrap_or_default();
            KeyError::require(
                "command",
                reports.next().is_none(),
                "choose one of `junit`, `libtest` and `reward`",
            )?;
            CheckKind::Command(CommandCheck {
                command: self.command,
                assets: self.assets,
                decided_by,
                require: self.require,
                timeout: self.timeout,
                network: self.network,
                env: self.env,
                visible: self.visible,
                assets_at: self.assets_at,
                results_at: self.results_at,
            })
        };
        let mut check = Check::new(self.name.as_deref(), kind);
        check.weight = self.weight;
        check.needs_skills = self.needs_skills.unwrap_or(check.needs_skills);
        check.validate().map(|()| check)
    }
}
