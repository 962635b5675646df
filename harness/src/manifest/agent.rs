//! The keys of an `[[agent]]`.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{ReachForm, command_fault, duration, size, variable_fault};
use super::{Id, Reach};
use crate::path::{ProjectPath, WorkspacePath};
use crate::text::Complaint;
use crate::text::located::Document;

/// A program that attempts tasks.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an [[agent]] table")]
#[non_exhaustive]
pub struct Agent {
    /// The agent's name. `nop` and `oracle` need no other key.
    pub id: Id,
    /// The shell command that starts it.
    pub command: Option<String>,
    /// A vendor's agent, in place of `command`.
    pub preset: Option<Preset>,
    /// The model that a preset uses.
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
    /// More paths that it may read, from the project root.
    #[serde(default)]
    pub read: Vec<PathBuf>,
    /// What it may reach: by default nothing, or a preset's own service.
    #[schemars(with = "Option<ReachForm>")]
    pub network: Option<Reach>,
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

/// A vendor's command-line agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Preset {
    /// Claude Code.
    Claude,
    /// OpenAI Codex.
    Codex,
    /// Gemini CLI.
    Gemini,
}

impl Preset {
    /// In the order that they are tried when no agent is named.
    pub(crate) const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Gemini];

    /// As the manifest spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }
}

/// The lines of JSON that an agent prints on standard output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum StreamFormat {
    /// The journal's own events.
    Testbay,
    /// Claude Code's `stream-json`.
    Claude,
    /// Codex's `exec --json`.
    Codex,
    /// Gemini CLI's `stream-json`.
    Gemini,
}

impl Agent {
    /// The agent that does nothing.
    pub(crate) const NOP: &str = "nop";
    /// The agent that applies the task's solution.
    pub(crate) const ORACLE: &str = "oracle";

    /// `nop`, `oracle` or a preset's name, none of which need be declared.
    pub(crate) fn built_in(id: &str) -> Option<Self> {
        let preset = Preset::ALL.into_iter().find(|preset| preset.name() == id);
        if preset.is_none() && ![Self::NOP, Self::ORACLE].contains(&id) {
            return None;
        }
        serde_json::from_value(serde_json::json!({ "id": id, "preset": preset })).ok()
    }

    pub(super) fn check(&self, key: &str, document: &Document) -> Result<(), Complaint> {
        let refuse = |inner: &str, fault: Option<&str>| {
            fault.map_or(Ok(()), |fault| Err(document.complain(&format!("{key}.{inner}"), fault)))
        };
        let ways = [self.command.is_some(), self.preset.is_some(), self.replay.is_some()];
        let too_many = ways.iter().filter(|chosen| **chosen).count() > 1;
        refuse("id", too_many.then_some("choose one of `command`, `preset` and `replay`"))?;
        refuse("command", self.command.as_deref().and_then(command_fault))?;
        let needs_preset = |is_set: bool| {
            (is_set && self.preset.is_none())
                .then_some("goes with `preset`; with `command`, write it into the command")
        };
        refuse("model", needs_preset(self.model.is_some()))?;
        refuse("args", needs_preset(!self.args.is_empty()))?;
        let is_stray = self.stream.is_some() && self.command.is_none();
        refuse("stream", is_stray.then_some("goes with `command`; remove it"))?;
        refuse("env", self.env.iter().find_map(|name| variable_fault(name)).as_deref())?;
        refuse("processes", (self.processes == Some(0)).then_some("must be 1 or more"))?;
        refuse("error_exit_codes", self.error_exit_codes.contains(&0).then_some("0 is success"))
    }
}
