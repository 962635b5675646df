//! The vendors' command-line agents. Each file holds one agent's table, and the reader of its stream.

mod claude;
mod codex;
mod gemini;

use super::stream::{EventStream, JournalReader};
use crate::fs::Dir;
use crate::journal::Usage;
use crate::manifest::{ClaudeOptions, Preset, StreamFormat};
use crate::progress::Monitor;
use crate::tree::capture::Capture;

pub(super) fn spec(preset: Preset) -> &'static PresetSpec {
    match preset {
        Preset::Claude => &claude::SPEC,
        Preset::Codex => &codex::SPEC,
        Preset::Gemini => &gemini::SPEC,
    }
}

pub(crate) fn base_url_variable(preset: Preset) -> &'static str {
    spec(preset).base_url_variable
}

pub(super) fn event_stream(format: StreamFormat) -> EventStream {
    match format {
        StreamFormat::Testbay => EventStream::new(JournalReader),
        StreamFormat::Claude => EventStream::new(claude::Reader::default()),
        StreamFormat::Codex => EventStream::new(codex::Reader::default()),
        StreamFormat::Gemini => EventStream::new(gemini::Reader::default()),
    }
}

/// How to start one vendor's agent without a terminal, with the prompt on its standard input.
pub(super) struct PresetSpec {
    pub program: &'static str,
    pub arguments: &'static [&'static str],
    /// These follow the agent's own `args`.
    pub last_arguments: &'static [&'static str],
    /// These continue its last conversation. It has none if it cannot.
    pub continue_arguments: &'static [&'static str],
    /// The option that loads a plugin's folder. Without one, it gets only the plugin's skills.
    pub plugin_argument: Option<&'static str>,
    /// The arguments for a `claude plugin eval` case, if it can honour one's options.
    pub case_arguments: Option<fn(&ClaudeOptions) -> Vec<String>>,
    /// These are added when it is the judge.
    pub judge_arguments: &'static [&'static str],
    pub stream: StreamFormat,
    /// Reads the conversation's tokens from its state folder, if it prints them only when it ends by itself.
    pub saved_usage: Option<fn(&Dir, &Monitor) -> Option<Usage>>,
    pub skills_dir: &'static str,
    /// The variables that may hold its credentials.
    pub key_variables: &'static [&'static str],
    /// If it reads only one of those when it has no terminal, that one. Another's value is copied to it.
    pub required_key_variable: Option<&'static str>,
    /// Its model service, unless `base_url_variable` is set.
    pub host: &'static str,
    pub base_url_variable: &'static str,
    /// The arguments that set the base URL, if it ignores the variable.
    pub base_url_arguments: Option<fn(&str) -> Vec<String>>,
    /// The variable that names its state folder.
    pub state_variable: &'static str,
    /// That folder, from the attempt's home folder.
    pub state_folder: &'static str,
    /// Variables that turn off telemetry and updates.
    pub variables: &'static [(&'static str, &'static str)],
    /// Settings files for the same purpose.
    pub home_files: &'static [HomeFile],
    /// The variable that names its temp folder, if it ignores `TMPDIR`.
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
    /// What a table does not mention.
    const DEFAULTS: Self = Self {
        program: "",
        arguments: &[],
        last_arguments: &[],
        continue_arguments: &[],
        plugin_argument: None,
        case_arguments: None,
        judge_arguments: &[],
        stream: StreamFormat::Testbay,
        saved_usage: None,
        skills_dir: ".agents/skills",
        key_variables: &[],
        required_key_variable: None,
        host: "",
        base_url_variable: "",
        base_url_arguments: None,
        state_variable: "",
        state_folder: "",
        variables: &[],
        home_files: &[],
        temp_variable: None,
        sandboxed_variable: None,
        refuses_state_in_temp: false,
    };
}

/// The contents of the `.jsonl` files under `folder`, where a program saves its conversations.
fn saved_sessions(folder: &Dir, monitor: &Monitor) -> impl Iterator<Item = Vec<u8>> {
    const MAX_SESSIONS: usize = 20;
    const MAX_SESSION_BYTES: u64 = 64 << 20;
    let listed = Capture::list().run(folder, monitor).into_iter();
    listed
        .flat_map(|tree| tree.entries.into_keys())
        .filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"))
        .take(MAX_SESSIONS)
        .filter_map(|path| folder.read(&path, MAX_SESSION_BYTES).ok())
}
