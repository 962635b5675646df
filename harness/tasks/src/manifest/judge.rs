//! The keys of `[judge]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use testbay_sandbox::HostPattern;

use crate::model::check::votes_fault;
use crate::model::preset::PresetName;
use crate::model::values::{KeyError, ReachForm, duration, hosts};
use crate::model::{
    AgentFile, CustomPreset, JudgeApi, JudgeSettings, Preset, Program, Reach, Start,
};

const MIN_EVIDENCE_BYTES: u32 = 1000;

/// What grades assertions in prose. Without `preset`, `api` or `command`, it is the agent's own preset.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [judge] table")]
#[schemars(rename = "JudgeSettings")]
pub(super) struct JudgeTable {
    /// A vendor's agent or a `[[preset]]`, in a fresh sandbox without skills.
    #[schemars(with = "Option<PresetName>")]
    preset: Option<String>,
    /// The model service that a preset uses, such as `amazon-bedrock`; by default, one whose key is set.
    provider: Option<String>,
    /// A model service, reached with that vendor's usual key and base URL variables.
    api: Option<JudgeApi>,
    /// A shell command that reads the evidence and prints the verdicts, both as JSON.
    command: Option<String>,
    /// The model of a `preset` or an `api`.
    model: Option<String>,
    /// How often it is asked. The majority decides, so this must be odd.
    votes: Option<u32>,
    /// The most bytes of reply, tool calls and files that it is shown; 200,000 by default.
    max_evidence: Option<u32>,
    /// How long one answer may take; 5 minutes by default.
    #[serde(default, deserialize_with = "duration")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    /// More paths that a `command` or a `preset` may read, from the project root.
    #[serde(default)]
    read: Vec<PathBuf>,
    /// The names of the caller's variables that a `command` or a `preset` gets.
    #[serde(default)]
    env: Vec<String>,
    /// Variables to set for a `command` or a `preset`. A value that starts with `~/` is a path in its home folder.
    #[serde(default)]
    variables: BTreeMap<String, String>,
    /// Files to install in its home folder, such as its settings.
    #[serde(default)]
    files: Vec<AgentFile>,
    /// What a `command` or a `preset` may reach: by default nothing, or the preset's own service.
    #[schemars(with = "Option<ReachForm>")]
    network: Option<Reach>,
    /// Hosts that it may reach besides those.
    #[serde(default, deserialize_with = "hosts")]
    #[schemars(with = "Vec<String>")]
    extra_network: Vec<HostPattern>,
}

impl JudgeTable {
    pub fn read(self, presets: &[CustomPreset]) -> Result<JudgeSettings, KeyError> {
        let (has_command, has_api) = (self.command.is_some(), self.api.is_some());
        let message = "choose one of `preset`, `api` and `command`";
        KeyError::require("api", !(has_api && self.preset.is_some()), message)?;
        KeyError::require(
            "command",
            !(has_command && (has_api || self.preset.is_some())),
            message,
        )?;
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
        KeyError::require(
            "provider",
            self.provider.is_none() || !(has_api || has_command),
            "goes with `preset`; remove it",
        )?;
        KeyError::refuse("votes", self.votes.and_then(votes_fault))?;
        let has_room = self.max_evidence.is_none_or(|bytes| bytes >= MIN_EVIDENCE_BYTES);
        KeyError::require(
            "max_evidence",
            has_room,
            &format!("must be at least {MIN_EVIDENCE_BYTES}"),
        )?;
        let start = match (self.preset, self.api, self.command) {
            (Some(name), ..) => {
                Start::Preset { preset: Preset::named(&name, presets)?, args: Vec::new() }
            }
            (_, Some(api), _) => Start::Api(api),
            (.., Some(script)) => Start::Command { script, stream: None },
            (None, None, None) => Start::Unset,
        };
        let Self { provider, model, env, variables, files, read, network, extra_network, .. } =
            self;
        let program =
            Program { start, provider, model, env, variables, files, read, network, extra_network };
        program.validate()?;
        let message = "it works in an empty folder; start each `path` with `~/`";
        KeyError::require("files", program.files.iter().all(AgentFile::is_in_home), message)?;
        Ok(JudgeSettings {
            program,
            votes: self.votes,
            max_evidence: self.max_evidence,
            timeout: self.timeout,
        })
    }
}
