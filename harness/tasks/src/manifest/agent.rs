//! The keys of an `[[agent]]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use testbay_base::path::{ProjectPath, WorkspacePath};
use testbay_sandbox::HostPattern;

use crate::model::preset::PresetName;
use crate::model::values::{KeyError, ReachForm, duration, hosts, size};
use crate::model::{
    Agent, AgentFile, CustomPreset, Id, Preset, Program, Reach, Start, StreamFormat,
};

/// A program that attempts tasks.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an [[agent]] table")]
#[schemars(rename = "Agent")]
pub(super) struct AgentTable {
    /// The agent's name. `nop` and `oracle` need no other key.
    pub id: Id,
    /// The shell command that starts it.
    command: Option<String>,
    /// In place of `command`, a shell command that starts an agent of the Agent Client Protocol.
    acp: Option<String>,
    /// A vendor's agent or a `[[preset]]`, in place of `command`.
    #[schemars(with = "Option<PresetName>")]
    preset: Option<String>,
    /// The model service that a preset uses, such as `amazon-bedrock`; by default, one whose key is set.
    provider: Option<String>,
    /// The model that a preset or an ACP agent uses.
    model: Option<String>,
    /// More arguments for a preset.
    #[serde(default)]
    args: Vec<String>,
    /// A script of events and edits to play, in place of `command`.
    replay: Option<ProjectPath>,
    /// The events that `command` prints.
    stream: Option<StreamFormat>,
    /// Skill folders to install for it.
    #[serde(default)]
    skills: Vec<ProjectPath>,
    /// Plugin folders to install for it.
    #[serde(default)]
    plugins: Vec<ProjectPath>,
    /// Where it loads skills from: a workspace path, or with `~/`, one in its home folder.
    skills_dir: Option<WorkspacePath>,
    /// The names of the caller's variables that it gets. Their values are kept out of all records.
    #[serde(default)]
    env: Vec<String>,
    /// Variables to set for it. A value that starts with `~/` is a path in its home folder.
    #[serde(default)]
    variables: BTreeMap<String, String>,
    /// Files to install for it, such as its settings.
    #[serde(default)]
    files: Vec<AgentFile>,
    /// More paths that it may read, from the project root.
    #[serde(default)]
    read: Vec<PathBuf>,
    /// What it may reach: by default nothing, or a preset's own service.
    #[schemars(with = "Option<ReachForm>")]
    network: Option<Reach>,
    /// Hosts that it may reach besides those.
    #[serde(default, deserialize_with = "hosts")]
    #[schemars(with = "Vec<String>")]
    extra_network: Vec<HostPattern>,
    /// How long one attempt may take.
    #[serde(default, deserialize_with = "duration")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    /// How much memory all its processes may use together, in bytes.
    #[serde(default, deserialize_with = "size")]
    #[schemars(with = "Option<String>")]
    memory: Option<u64>,
    /// How many processes and threads it may have at one time.
    processes: Option<u32>,
    /// Exit statuses that mean its service or the machine failed, so the attempt is not scored.
    #[serde(default)]
    error_exit_codes: Vec<u8>,
}

impl AgentTable {
    pub fn read(self, presets: &[CustomPreset]) -> Result<Agent, KeyError> {
        let has_preset = self.preset.is_some();
        let message = "goes with `preset`; with `command`, write it into the command";
        KeyError::require(
            "model",
            self.model.is_none() || has_preset || self.acp.is_some(),
            message,
        )?;
        KeyError::require("provider", self.provider.is_none() || has_preset, message)?;
        KeyError::require("args", self.args.is_empty() || has_preset, message)?;
        KeyError::require(
            "stream",
            self.stream.is_none() || self.command.is_some(),
            "goes with `command`; remove it",
        )?;
        KeyError::require("processes", self.processes != Some(0), "must be 1 or more")?;
        KeyError::require("error_exit_codes", !self.error_exit_codes.contains(&0), "0 is success")?;
        let preset = self.preset.map(|name| Preset::named(&name, presets)).transpose()?;
        let ways = [
            self.command.map(|script| Start::Command { script, stream: self.stream }),
            self.acp.map(Start::Acp),
            preset.map(|preset| Start::Preset { preset, args: self.args }),
            self.replay.map(Start::Replay),
        ];
        let mut ways = ways.into_iter().flatten();
        let start = ways.next().or_else(|| Start::of_id(self.id.as_str())).unwrap_or_default();
        KeyError::require(
            "id",
            ways.next().is_none(),
            "choose one of `command`, `preset`, `acp` and `replay`",
        )?;
        let Self { provider, model, env, variables, files, read, network, extra_network, .. } =
            self;
        let program =
            Program { start, provider, model, env, variables, files, read, network, extra_network };
        program.validate()?;
        Ok(Agent {
            id: self.id,
            program,
            skills: self.skills,
            plugins: self.plugins,
            skills_dir: self.skills_dir,
            timeout: self.timeout,
            memory: self.memory,
            processes: self.processes,
            error_exit_codes: self.error_exit_codes,
        })
    }
}
