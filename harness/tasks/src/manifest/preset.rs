//! The built-in presets' names, and the keys of a `[[preset]]`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::value::StrDeserializer;
use serde::{Deserialize, Deserializer, Serialize};
use testbay_base::path::WorkspacePath;
use testbay_sandbox::HostPattern;

use super::values::{KeyError, hosts, variable_fault, variables_fault};
use super::{Agent, AgentFile, Id, StreamFormat};

/// A vendor's command-line agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// Claude Code.
    Claude,
    /// OpenAI Codex.
    Codex,
    /// Gemini CLI.
    Gemini,
    /// OpenCode.
    OpenCode,
    /// GitHub Copilot CLI.
    Copilot,
    /// Qwen Code.
    Qwen,
    /// pi.
    Pi,
    /// One that the manifest defines. The `custom_preset` beside it says which.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    Custom,
}

impl Preset {
    /// The built-in ones, in the order that they are tried when no agent is named.
    pub const ALL: [Self; 7] = [
        Self::Claude,
        Self::Codex,
        Self::Gemini,
        Self::OpenCode,
        Self::Copilot,
        Self::Qwen,
        Self::Pi,
    ];

    /// As the manifest spells a built-in one, and otherwise `custom`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::OpenCode => "opencode",
            Self::Copilot => "copilot",
            Self::Qwen => "qwen",
            Self::Pi => "pi",
            Self::Custom => "custom",
        }
    }
}

/// The ways of writing a `preset` key.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the key in the schema")]
pub(super) enum PresetName {
    BuiltIn(Preset),
    Custom(Id),
}

/// Any name that is not built in is taken for a `[[preset]]`'s, which the manifest then looks up.
pub(super) fn preset_name<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Preset>, D::Error> {
    let by_name = |name: String| {
        Preset::deserialize(StrDeserializer::<D::Error>::new(&name)).unwrap_or(Preset::Custom)
    };
    Ok(Option::<String>::deserialize(input)?.map(by_name))
}

/// A `[[preset]]` table: how to start an agent that has no built-in preset.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[preset]] table")]
pub struct CustomPreset {
    /// What `preset` and `--agent` call it.
    pub id: Id,
    /// The built-in preset that supplies whatever this one leaves out.
    pub extends: Option<Preset>,
    /// The program and its arguments. The prompt is on its standard input.
    #[serde(default)]
    pub command: Vec<String>,
    /// In place of `command`, a program that speaks the Agent Client Protocol, and its arguments.
    #[serde(default)]
    pub acp: Vec<String>,
    /// The events that `command` prints. Without this, its standard output is its reply.
    pub stream: Option<StreamFormat>,
    /// The arguments that make `command` continue its last conversation.
    pub continue_args: Option<Vec<String>>,
    /// The option that names the model: `--model` for a `command`. An ACP agent is told through the protocol.
    pub model_flag: Option<String>,
    /// Where it loads skills from: a workspace path, or with `~/`, one in its home folder.
    pub skills_dir: Option<WorkspacePath>,
    /// The caller's variables that may hold its key. One of them must be set.
    #[serde(default)]
    pub key_variables: Vec<String>,
    /// Its model service, unless `base_url_variable` is set.
    #[serde(default, deserialize_with = "hosts")]
    #[schemars(with = "Vec<String>")]
    pub hosts: Vec<HostPattern>,
    /// The caller's variable that may hold another address for that service.
    pub base_url_variable: Option<String>,
    /// The variable that names its state folder, which is new for each attempt.
    pub state_variable: Option<String>,
    /// Variables to set for it.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// Files to install for it.
    #[serde(default)]
    pub files: Vec<AgentFile>,
    /// More paths that it may read, from the project root.
    #[serde(default)]
    pub read: Vec<PathBuf>,
}

impl CustomPreset {
    /// Whether it has a model service of its own, in place of those of the preset that it extends.
    pub fn has_own_service(&self) -> bool {
        self.extends.is_none()
            || !self.key_variables.is_empty()
            || !self.hosts.is_empty()
            || self.base_url_variable.is_some()
    }

    pub(super) fn validate(&self) -> Result<(), KeyError> {
        let is_taken = Agent::built_in(self.id.as_str()).is_some();
        KeyError::require("id", !is_taken, "that name is built in; choose another")?;
        let (has_command, has_acp) = (!self.command.is_empty(), !self.acp.is_empty());
        KeyError::require("acp", !(has_command && has_acp), "choose one of `command` and `acp`")?;
        KeyError::require(
            "id",
            has_command || has_acp || self.extends.is_some(),
            "it has no way to start; give it a `command`, an `acp` or an `extends`",
        )?;
        KeyError::refuse("command", arguments_fault(&self.command))?;
        KeyError::refuse("acp", arguments_fault(&self.acp))?;
        let message = "goes with `command`, as the protocol covers it; remove it";
        KeyError::require("stream", !(has_acp && self.stream.is_some()), message)?;
        KeyError::require("continue_args", !(has_acp && self.continue_args.is_some()), message)?;
        for (key, names) in [
            ("key_variables", &self.key_variables[..]),
            ("base_url_variable", self.base_url_variable.as_slice()),
            ("state_variable", self.state_variable.as_slice()),
        ] {
            KeyError::refuse(key, names.iter().find_map(|name| variable_fault(name)).as_deref())?;
        }
        KeyError::refuse("variables", variables_fault(&self.variables).as_deref())?;
        KeyError::refuse("files", self.files.iter().find_map(AgentFile::fault).as_deref())
    }
}

fn arguments_fault(arguments: &[String]) -> Option<&'static str> {
    let program = arguments.first()?;
    if arguments.iter().any(|word| word.contains('\0')) {
        Some("a command cannot hold a NUL character; remove it")
    } else if program.is_empty() || (program.contains(' ') && !program.contains('/')) {
        Some("no shell reads it, so write the program and each argument as a string of its own")
    } else if program.contains('/') && !program.starts_with(['/', '$']) {
        Some(
            "it runs in the workspace; start the path with `$TESTBAY_PROJECT_ROOT/`, and list it in `read`",
        )
    } else {
        None
    }
}
