//! Agents and judges, and the program that each of them is.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use testbay_base::path::{ProjectPath, WorkspacePath};
use testbay_sandbox::HostPattern;

use super::values::{KeyError, command_fault, variables_fault};
use super::{AgentFile, CustomPreset, Id, Preset, Reach};

/// How an agent or a judge is started, and what it may read and reach.
#[derive(Debug, Clone, Default)]
pub struct Program {
    pub start: Start,
    pub provider: Option<String>,
    pub model: Option<String>,
    /// The names of the caller's variables that it gets.
    pub env: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub files: Vec<AgentFile>,
    /// More paths that it may read, from the project root.
    pub read: Vec<PathBuf>,
    /// By default nothing, or a preset's own service.
    pub network: Option<Reach>,
    pub extra_network: Vec<HostPattern>,
}

#[derive(Debug, Clone, Default)]
pub enum Start {
    /// For an agent, a person or another harness does the work. For a judge, the agent's own preset is used.
    #[default]
    Unset,
    Command {
        script: String,
        stream: Option<StreamFormat>,
    },
    /// A shell command that speaks the Agent Client Protocol.
    Acp(String),
    Preset {
        preset: Preset,
        args: Vec<String>,
    },
    /// A model service that testbay calls itself.
    Api(JudgeApi),
    /// A script of events and edits.
    Replay(ProjectPath),
    Nop,
    /// It applies the task's solution.
    Oracle,
}

#[derive(Debug, Clone, Default)]
pub struct Agent {
    pub id: Id,
    pub program: Program,
    pub skills: Vec<ProjectPath>,
    pub plugins: Vec<ProjectPath>,
    /// A workspace path, or with `~/`, one in its home folder.
    pub skills_dir: Option<WorkspacePath>,
    pub timeout: Option<Duration>,
    pub memory: Option<u64>,
    pub processes: Option<u32>,
    /// Exit statuses that mean its service or the machine failed.
    pub error_exit_codes: Vec<u8>,
}

#[derive(Debug, Clone, Default)]
pub struct JudgeSettings {
    pub program: Program,
    pub votes: Option<u32>,
    /// The most bytes of reply, tool calls and files that it is shown.
    pub max_evidence: Option<u32>,
    /// For one answer.
    pub timeout: Option<Duration>,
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

/// The protocol of a model service.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum JudgeApi {
    /// OpenAI's Chat Completions, which most local servers speak too.
    OpenAi,
    /// Anthropic's Messages.
    Anthropic,
}

impl Start {
    /// The agents that need no key but their id.
    pub const SCRIPTED: [(&str, Self); 2] = [("oracle", Self::Oracle), ("nop", Self::Nop)];

    pub fn of_id(id: &str) -> Option<Self> {
        Self::SCRIPTED.into_iter().find(|(name, _)| *name == id).map(|(_, start)| start)
    }
}

impl Agent {
    /// An agent with no other setting.
    pub fn new(id: &str, start: Start) -> Self {
        Self {
            id: Id::like(id),
            program: Program { start, ..Program::default() },
            ..Self::default()
        }
    }

    pub fn of_preset(preset: Preset) -> Self {
        Self::new(preset.clone().name(), Start::Preset { preset, args: Vec::new() })
    }
}

impl Program {
    pub fn preset(&self) -> Option<&Preset> {
        if let Start::Preset { preset, .. } = &self.start { Some(preset) } else { None }
    }

    pub fn custom_preset(&self) -> Option<&CustomPreset> {
        if let Preset::Custom(custom) = self.preset()? { Some(custom) } else { None }
    }

    pub fn args(&self) -> &[String] {
        if let Start::Preset { args, .. } = &self.start { args } else { &[] }
    }

    pub fn replay(&self) -> Option<&ProjectPath> {
        if let Start::Replay(path) = &self.start { Some(path) } else { None }
    }

    /// Whether `model` means anything to it.
    pub fn takes_model(&self) -> bool {
        matches!(self.start, Start::Preset { .. } | Start::Acp(_) | Start::Api(_))
    }

    /// Its preset's `read`, and its own.
    pub fn all_read(&self) -> Vec<PathBuf> {
        self.custom_preset()
            .iter()
            .flat_map(|custom| &custom.read)
            .chain(&self.read)
            .cloned()
            .collect()
    }

    /// Its preset's `files`, and then its own.
    pub fn all_files(&self) -> impl Iterator<Item = &AgentFile> {
        self.custom_preset().into_iter().flat_map(|custom| &custom.files).chain(&self.files)
    }

    /// Its preset's `variables`, and over those, its own.
    pub fn all_variables(&self) -> BTreeMap<String, String> {
        let of_preset =
            self.custom_preset().into_iter().flat_map(|custom| custom.variables.clone());
        of_preset.chain(self.variables.clone()).collect()
    }

    pub(crate) fn validate(&self) -> Result<(), KeyError> {
        match &self.start {
            Start::Command { script, .. } => KeyError::refuse("command", command_fault(script))?,
            Start::Acp(script) => KeyError::refuse("acp", command_fault(script))?,
            _ => {}
        }
        KeyError::require_variable_names("env", &self.env)?;
        KeyError::refuse("variables", variables_fault(&self.variables).as_deref())?;
        KeyError::refuse("files", self.files.iter().find_map(AgentFile::fault).as_deref())
    }
}
