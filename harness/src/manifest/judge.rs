//! The keys of `[judge]`.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{KeyError, ReachForm, command_fault, duration, variable_fault};
use super::{Preset, Reach};

const MAX_VOTES: u32 = 15;
const MIN_EVIDENCE_BYTES: u32 = 1000;

/// What grades assertions in prose. Without `preset`, `api` or `command`, it is the agent's own preset.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [judge] table")]
#[non_exhaustive]
pub struct JudgeSettings {
    /// A vendor's agent, in a fresh sandbox without skills.
    pub preset: Option<Preset>,
    /// A model service, reached with that vendor's usual key and base URL variables.
    pub api: Option<JudgeApi>,
    /// A shell command that reads the evidence and prints the verdicts, both as JSON.
    pub command: Option<String>,
    /// The model of a `preset` or an `api`.
    pub model: Option<String>,
    /// How often it is asked. The majority decides, so this must be odd.
    pub votes: Option<u32>,
    /// The most bytes of reply, tool calls and files that it is shown; 200,000 by default.
    pub max_evidence: Option<u32>,
    /// How long one answer may take; 5 minutes by default.
    #[serde(default, deserialize_with = "duration")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
    /// More paths that a `command` or a `preset` may read, from the project root.
    #[serde(default)]
    pub read: Vec<PathBuf>,
    /// The names of the caller's variables that a `command` or a `preset` gets.
    #[serde(default)]
    pub env: Vec<String>,
    /// What a `command` or a `preset` may reach: by default nothing, or the preset's own service.
    #[schemars(with = "Option<ReachForm>")]
    pub network: Option<Reach>,
}

/// The protocol of a model service.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum JudgeApi {
    /// OpenAI's Chat Completions, which most local servers speak too.
    OpenAi,
    /// Anthropic's Messages.
    Anthropic,
}

impl JudgeSettings {
    pub(super) fn validate(&self) -> Result<(), KeyError> {
        let has_command = self.command.is_some();
        let has_api = self.api.is_some();
        let message = "choose one of `preset`, `api` and `command`";
        KeyError::require("api", !(has_api && self.preset.is_some()), message)?;
        KeyError::require(
            "command",
            !(has_command && (has_api || self.preset.is_some())),
            message,
        )?;
        KeyError::refuse("command", self.command.as_deref().and_then(command_fault))?;
        KeyError::require("api", !has_api || self.model.is_some(), "it needs a `model` too")?;
        KeyError::require(
            "model",
            !(has_command && self.model.is_some()),
            "goes with `preset` or `api`; with `command`, write it into the command",
        )?;
        let sandbox_keys = [
            ("read", !self.read.is_empty()),
            ("env", !self.env.is_empty()),
            ("network", self.network.is_some()),
        ];
        for (key, is_set) in sandbox_keys {
            KeyError::require(
                key,
                !(has_api && is_set),
                "goes with `command` or `preset`; remove it",
            )?;
        }
        KeyError::refuse("env", self.env.iter().find_map(|name| variable_fault(name)).as_deref())?;
        let can_decide = self.votes.is_none_or(|votes| votes % 2 == 1 && votes <= MAX_VOTES);
        KeyError::require(
            "votes",
            can_decide,
            &format!("must be odd, so that there is a majority, and at most {MAX_VOTES}"),
        )?;
        let has_room = self.max_evidence.is_none_or(|bytes| bytes >= MIN_EVIDENCE_BYTES);
        KeyError::require(
            "max_evidence",
            has_room,
            &format!("must be at least {MIN_EVIDENCE_BYTES}"),
        )
    }
}
