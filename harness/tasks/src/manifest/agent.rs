//! The keys of an `[[agent]]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use testbay_base::path::{ProjectPath, WorkspacePath};
use testbay_base::text::Complaint;
use testbay_base::text::located::Document;
use testbay_sandbox::HostPattern;

use super::preset::{PresetName, preset_name};
use super::values::{
    ReachForm, command_fault, duration, hosts, size, variable_fault, variables_fault,
};
use super::{AgentFile, CustomPreset, Id, Preset, Reach};

/// A program that attempts tasks.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an [[agent]] table")]
pub struct Agent {
    /// The agent's name. `nop` and `oracle` need no other key.
    pub id: Id,
    /// The shell command that starts it.
    pub command: Option<String>,
    /// In place of `command`, a shell command that starts an agent of the Agent Client Protocol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acp: Option<String>,
    /// A vendor's agent or a `[[preset]]`, in place of `command`.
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
    /// The model that a preset or an ACP agent uses.
    pub model: Option<String>,
    /// More arguments for a preset.
    #[serde(default)]
    pub args: Vec<String>,
    /// A script of events and edits to play, in place of `command`.
    pub replay: Option<ProjectPath>,
    /// The events that `command` prints.
    pub stream: Option<StreamFormat>,
    /// Skill folders to install for it.
    #[serde(default)]
    pub skills: Vec<ProjectPath>,
    /// Plugin folders to install for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plugins: Vec<ProjectPath>,
    /// Where it loads skills from: a workspace path, or with `~/`, one in its home folder.
    pub skills_dir: Option<WorkspacePath>,
    /// The names of the caller's variables that it gets. Their values are kept out of all records.
    #[serde(default)]
    pub env: Vec<String>,
    /// Variables to set for it. A value that starts with `~/` is a path in its home folder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
    /// Files to install for it, such as its settings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<AgentFile>,
    /// More paths that it may read, from the project root.
    #[serde(default)]
    pub read: Vec<PathBuf>,
    /// What it may reach: by default nothing, or a preset's own service.
    #[schemars(with = "Option<ReachForm>")]
    pub network: Option<Reach>,
    /// Hosts that it may reach besides those.
    #[serde(default, deserialize_with = "hosts", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub extra_network: Vec<HostPattern>,
    /// How long one attempt may take.
    #[serde(default, deserialize_with = "duration")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
    /// How much memory all its processes may use together, in bytes.
    #[serde(default, deserialize_with = "size")]
    #[schemars(with = "Option<String>")]
    pub memory: Option<u64>,
    /// How many processes and threads it may have at one time.
    pub processes: Option<u32>,
    /// Exit statuses that mean its service or the machine failed, so the attempt is not scored.
    #[serde(default)]
    pub error_exit_codes: Vec<u8>,
}

/// The lines of JSON that an agent prints on standard output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StreamFormat {
    /// The journal's own events.
    Testbay,
    /// Claude Code's `stream-json`.
    Claude,
    /// Codex's `exec --json`.
    Codex,
    /// Gemini CLI's `stream-json`.
    Gemini,
    /// OpenCode's `run --format json`.
    OpenCode,
    /// GitHub Copilot CLI's `--output-format json`.
    Copilot,
    /// Qwen Code's `stream-json`.
    Qwen,
    /// pi's `--mode json`.
    Pi,
}

impl Agent {
    /// The agent that does nothing.
    pub const NOP: &str = "nop";
    /// The agent that applies the task's solution.
    pub const ORACLE: &str = "oracle";

    /// `nop`, `oracle` or a preset's name, none of which need be declared.
    pub fn built_in(id: &str) -> Option<Self> {
        let preset = Preset::ALL.into_iter().find(|preset| preset.name() == id);
        if preset.is_none() && ![Self::NOP, Self::ORACLE].contains(&id) {
            return None;
        }
        Some(Self { preset, ..Self::named(Id::like(id)) })
    }

    /// An agent with no other key.
    pub fn named(id: Id) -> Self {
        serde_json::from_value(serde_json::json!({ "id": id })).expect("only the id is required")
    }

    /// The agent that `--agent` makes of a `[[preset]]`.
    pub(super) fn of_custom_preset(custom: &CustomPreset) -> Self {
        Self {
            preset: Some(Preset::Custom),
            custom_preset: Some(custom.clone()),
            ..Self::named(custom.id.clone())
        }
    }

    pub fn preset_name(&self) -> Option<&str> {
        let custom = self.custom_preset.as_ref().map(|custom| custom.id.as_str());
        custom.or(self.preset.map(Preset::name))
    }

    /// Whether `model` means anything to it.
    pub fn takes_model(&self) -> bool {
        self.preset.is_some() || self.acp.is_some()
    }

    /// Its preset's `read`, and its own.
    pub fn all_read(&self) -> Vec<PathBuf> {
        let of_preset = self.custom_preset.iter().flat_map(|custom| &custom.read);
        of_preset.chain(&self.read).cloned().collect()
    }

    /// Its preset's `files`, and then its own.
    pub fn all_files(&self) -> impl Iterator<Item = &AgentFile> {
        self.custom_preset.iter().flat_map(|custom| &custom.files).chain(&self.files)
    }

    /// Its preset's `variables`, and over those, its own.
    pub fn all_variables(&self) -> BTreeMap<String, String> {
        let of_preset = self.custom_preset.iter().flat_map(|custom| custom.variables.clone());
        of_preset.chain(self.variables.clone()).collect()
    }

    pub(super) fn check(&self, key: &str, document: &Document) -> Result<(), Complaint> {
        let refuse = |inner: &str, fault: Option<&str>| {
            fault.map_or(Ok(()), |fault| Err(document.complain(&format!("{key}.{inner}"), fault)))
        };
        let ways = [
            self.command.is_some(),
            self.acp.is_some(),
            self.preset.is_some(),
            self.replay.is_some(),
        ];
        let too_many = ways.iter().filter(|chosen| **chosen).count() > 1;
        refuse("id", too_many.then_some("choose one of `command`, `preset`, `acp` and `replay`"))?;
        refuse("command", self.command.as_deref().and_then(command_fault))?;
        refuse("acp", self.acp.as_deref().and_then(command_fault))?;
        let needs_preset = |is_set: bool| {
            (is_set && self.preset.is_none())
                .then_some("goes with `preset`; with `command`, write it into the command")
        };
        refuse("model", needs_preset(self.model.is_some() && self.acp.is_none()))?;
        refuse("provider", needs_preset(self.provider.is_some()))?;
        refuse("args", needs_preset(!self.args.is_empty()))?;
        let is_stray = self.stream.is_some() && self.command.is_none();
        refuse("stream", is_stray.then_some("goes with `command`; remove it"))?;
        refuse("env", self.env.iter().find_map(|name| variable_fault(name)).as_deref())?;
        refuse("variables", variables_fault(&self.variables).as_deref())?;
        refuse("files", self.files.iter().find_map(AgentFile::fault).as_deref())?;
        refuse("processes", (self.processes == Some(0)).then_some("must be 1 or more"))?;
        refuse("error_exit_codes", self.error_exit_codes.contains(&0).then_some("0 is success"))
    }
}
