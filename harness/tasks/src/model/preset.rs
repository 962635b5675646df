//! Presets: agent programs that testbay knows how to start.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use testbay_base::path::WorkspacePath;
use testbay_base::text::{printable, suggest};
use testbay_sandbox::HostPattern;

use super::values::{KeyError, hosts, variables_fault};
use super::{AgentFile, Id, Start, StreamFormat};

/// A vendor's command-line agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Preset")]
pub enum Vendor {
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
}

impl Vendor {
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

    /// As the manifest spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::OpenCode => "opencode",
            Self::Copilot => "copilot",
            Self::Qwen => "qwen",
            Self::Pi => "pi",
        }
    }
}

/// The ways of writing a `preset` key.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the key in the schema")]
pub(crate) enum PresetName {
    BuiltIn(Vendor),
    Custom(Id),
}

#[derive(Debug, Clone)]
pub enum Preset {
    BuiltIn(Vendor),
    Custom(Box<CustomPreset>),
}

impl Preset {
    /// The manifest's own, and then the built-in ones.
    pub fn all(custom: &[CustomPreset]) -> impl Iterator<Item = Self> {
        custom
            .iter()
            .cloned()
            .map(|custom| Self::Custom(custom.into()))
            .chain(Vendor::ALL.map(Self::BuiltIn))
    }

    pub(crate) fn named(name: &str, custom: &[CustomPreset]) -> Result<Self, KeyError> {
        Self::all(custom).find(|preset| preset.name() == name).ok_or_else(|| {
            let names = Vendor::ALL
                .into_iter()
                .map(|vendor| -> &str { vendor.name() })
                .chain(custom.iter().map(|custom| custom.id.as_str()));
            let message = format!(
                "there is no preset `{}`; {}",
                printable(name),
                suggest(name, &Vec::from_iter(names))
            );
            KeyError { key: "preset", message }
        })
    }

    pub fn name(&self) -> &str {
        match self {
            Self::BuiltIn(vendor) => vendor.name(),
            Self::Custom(custom) => custom.id.as_str(),
        }
    }
}

/// A `[[preset]]` table: how to start an agent that has no built-in preset.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[preset]] table")]
pub struct CustomPreset {
    /// What `preset` and `--agent` call it.
    pub id: Id,
    /// The built-in preset that supplies whatever this one leaves out.
    pub extends: Option<Vendor>,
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

    pub(crate) fn validate(&self) -> Result<(), KeyError> {
        let is_taken = Start::of_id(self.id.as_str()).is_some()
            || Preset::named(self.id.as_str(), &[]).is_ok();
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
            KeyError::require_variable_names(key, names)?;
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
