//! The vendors' command-line agents. Each file holds one agent's table, and the reader of its stream.

mod base_url;
mod claude;
mod codex;
mod copilot;
mod gemini;
mod opencode;
mod pi;
mod provider;
mod qwen;
mod resolved;
mod service;

use serde_json::Value;
use testbay_tasks::model::{ClaudeOptions, StreamFormat, Task, Vendor};

use super::skills::DEFAULT_SKILLS_DIR;
use super::stream::{EventStream, JournalReader};
use crate::stand_in::McpConfig;
use provider::{Configuration, Provider};

pub(super) use resolved::Protocol;
pub(crate) use resolved::ResolvedPreset;

fn spec(vendor: Vendor) -> &'static PresetSpec {
    match vendor {
        Vendor::Claude => &claude::SPEC,
        Vendor::Codex => &codex::SPEC,
        Vendor::Gemini => &gemini::SPEC,
        Vendor::OpenCode => &opencode::SPEC,
        Vendor::Copilot => &copilot::SPEC,
        Vendor::Qwen => &qwen::SPEC,
        Vendor::Pi => &pi::SPEC,
    }
}

pub(super) fn event_stream(format: StreamFormat) -> EventStream {
    match format {
        StreamFormat::Testbay => EventStream::new(JournalReader),
        StreamFormat::Claude => EventStream::new(claude::Reader::default()),
        StreamFormat::Codex => EventStream::new(codex::Reader::default()),
        StreamFormat::Gemini => EventStream::new(gemini::Reader::default()),
        StreamFormat::OpenCode => EventStream::new(opencode::Reader::default()),
        StreamFormat::Copilot => EventStream::new(copilot::Reader::default()),
        StreamFormat::Qwen => EventStream::new(qwen::Reader::default()),
        StreamFormat::Pi => EventStream::new(pi::Reader::default()),
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Work,
    /// A query, for which the tested skill competes with the agent's built-in ones, as it does for its users.
    Trigger,
    /// A task with options for Claude Code, which is run as `claude plugin eval` runs a case.
    PluginCase,
    Judge,
}

impl Purpose {
    pub fn of(task: &Task) -> Self {
        match task.claude {
            _ if task.is_trigger => Self::Trigger,
            Some(_) => Self::PluginCase,
            None => Self::Work,
        }
    }
}

/// Its second argument says whether a skill is installed in the workspace.
type CaseArguments = fn(&ClaudeOptions, bool) -> Vec<String>;

/// How to start one vendor's agent without a terminal, with the prompt on its standard input.
pub(super) struct PresetSpec {
    pub program: &'static str,
    /// A program that must be on PATH too, because it would otherwise try to download that.
    pub helper_program: Option<&'static str>,
    pub arguments: &'static [&'static str],
    /// These follow the agent's own `args`.
    pub last_arguments: &'static [&'static str],
    /// The arguments that continue the last conversation. Empty if the program cannot.
    pub continue_arguments: &'static [&'static str],
    /// The option that loads a plugin's folder. Without one, it gets only the plugin's skills.
    pub plugin_argument: Option<&'static str>,
    /// The arguments for a `claude plugin eval` case, if it can honour one's options.
    pub case_arguments: Option<CaseArguments>,
    /// Arguments that turn off the program's built-in skills, which the baseline would otherwise use in place of the tested one.
    pub without_own_skills: &'static [&'static str],
    /// More variables, which depend on what it is started for.
    pub variables_for: fn(Purpose) -> &'static [(&'static str, &'static str)],
    /// Tells it of MCP servers, if it speaks that protocol.
    mcp: Option<fn(&McpConfig) -> Configuration>,
    /// Whether the simulated user can answer the program's question tool through an MCP server.
    takes_questions: bool,
    /// These are added when it is the judge.
    pub judge_arguments: &'static [&'static str],
    pub stream: Option<StreamFormat>,
    pub skills_dir: &'static str,
    /// The model services that it can use. Where several have a key, the first is chosen.
    providers: &'static [Provider],
    /// Whether it names a model as `provider/model`.
    pub model_names_provider: bool,
    /// The variable that names its state folder.
    pub state_variable: Option<&'static str>,
    /// That folder, from the attempt's home folder.
    pub state_folder: &'static str,
    /// Variables that turn off telemetry and updates.
    pub variables: &'static [(&'static str, &'static str)],
    /// Settings files for the same purpose.
    pub home_files: &'static [HomeFile],
    /// A variable that names where it puts temporary files, if it ignores `TMPDIR` for some.
    pub temp_variable: Option<&'static str>,
    /// A variable that is set to 1 to tell it that it runs in a sandbox.
    pub sandboxed_variable: Option<&'static str>,
    /// Whether it misbehaves when its state folder is inside the temp folder.
    pub refuses_state_in_temp: bool,
}

pub(super) struct HomeFile {
    pub path: &'static str,
    pub content: &'static str,
}

impl PresetSpec {
    const DEFAULTS: Self = Self {
        program: "",
        helper_program: None,
        arguments: &[],
        last_arguments: &[],
        continue_arguments: &[],
        plugin_argument: None,
        case_arguments: None,
        without_own_skills: &[],
        variables_for: |_| &[],
        mcp: None,
        takes_questions: false,
        judge_arguments: &[],
        stream: None,
        skills_dir: DEFAULT_SKILLS_DIR,
        providers: &[],
        model_names_provider: false,
        state_variable: None,
        state_folder: "",
        variables: &[],
        home_files: &[],
        temp_variable: None,
        sandboxed_variable: None,
        refuses_state_in_temp: false,
    };
}

/// The servers, each with one more setting.
fn servers_with(config: &McpConfig, key: &str, value: Value) -> serde_json::Map<String, Value> {
    let mut servers = config.servers.clone();
    servers.values_mut().for_each(|server| server[key] = value.clone());
    servers
}
