//! The keys of `[judge]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use testbay_sandbox::HostPattern;

use super::preset::{PresetName, preset_name};
use super::values::{
    KeyError, ReachForm, command_fault, duration, hosts, variable_fault, variables_fault,
};
use super::{Agent, AgentFile, CustomPreset, Id, Preset, Reach};

const MAX_VOTES: u32 = 15;
const MIN_EVIDENCE_BYTES: u32 = 1000;

/// What grades assertions in prose. Without `preset`, `api` or `command`, it is the agent's own preset.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [judge] table")]
pub struct JudgeSettings {
    /// A vendor's agent or a `[[preset]]`, in a fresh sandbox without skills.
    #[serde(default, deserialize_with = "preset_name")]
    #[schemars(with = "Option<PresetName>")]
    pub preset: Option<Preset>,
    /// The `[[preset]]` that `preset` names, if it is not a built-in one.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub custom_preset: Option<CustomPreset>,
    /// The model service that a preset uses, such as `amazon-bedrock`; by default, one whose key is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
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
    /// Variables to set for a `command` or a `preset`. A value that starts with `~/` is a path in its home folder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
    /// Files to install in its home folder, such as its settings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<AgentFile>,
    /// What a `command` or a `preset` may reach: by default nothing, or the preset's own service.
    #[schemars(with = "Option<ReachForm>")]
    pub network: Option<Reach>,
    /// Hosts that it may reach besides those.
    #[serde(default, deserialize_with = "hosts", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub extra_network: Vec<HostPattern>,
}

/// The protocol of a model service.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum JudgeApi {
    /// OpenAI's Chat Completions, which most local servers speak too.
    OpenAi,
    /// Anthropic's Messages.
    Anthropic,
}

impl JudgeSettings {
    /// The judge's program, as the agent that it would be.
    pub fn to_agent(&self) -> Agent {
        let settings = self.clone();
        Agent {
            command: settings.command,
            preset: settings.preset,
            custom_preset: settings.custom_preset,
            provider: settings.provider,
            model: settings.model,
            env: settings.env,
            variables: settings.variables,
            files: settings.files,
            read: settings.read,
            network: settings.network,
            extra_network: settings.extra_network,
            ..Agent::named(Id::like("judge"))
        }
    }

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
            ("extra_network", !self.extra_network.is_empty()),
            ("variables", !self.variables.is_empty()),
            ("files", !self.files.is_empty()),
        ];
        for (key, is_set) in sandbox_keys {
            KeyError::require(
                key,
                !(has_api && is_set),
                "goes with `command` or `preset`; remove it",
            )?;
        }
        KeyError::refuse("env", self.env.iter().find_map(|name| variable_fault(name)).as_deref())?;
        KeyError::refuse("variables", variables_fault(&self.variables).as_deref())?;
        KeyError::refuse("files", self.files.iter().find_map(AgentFile::fault).as_deref())?;
        KeyError::require(
            "files",
            self.files.iter().all(AgentFile::is_in_home),
            "the judge works in an empty folder; start each `path` with `~/`",
        )?;
        KeyError::require(
            "provider",
            self.provider.is_none() || !(has_api || has_command),
            "goes with `preset`; remove it",
        )?;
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
