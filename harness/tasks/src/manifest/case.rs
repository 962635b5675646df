//! What a case of a suite can say that a manifest cannot.

use serde::Serialize;
use testbay_base::path::WorkspacePath;

/// Like a task, it serializes to what decides a verdict.
#[derive(Debug, Clone, Default, Serialize)]
pub struct CaseSettings {
    /// How often it asks to be tried.
    #[serde(skip)]
    pub runs: Option<u32>,
    /// Its id as its file has it.
    #[serde(skip)]
    pub id: String,
    /// What a reader of its results should know, as sentences.
    #[serde(skip)]
    pub notes: Vec<String>,
    pub claude: Option<ClaudeOptions>,
}

/// How a `claude plugin eval` case starts Claude Code.
#[derive(Debug, Clone, Default, Serialize)]
pub struct ClaudeOptions {
    pub model: Option<String>,
    pub max_turns: u32,
    /// The tools that it is granted beyond the read-only ones.
    pub allowed_tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    pub append_system_prompt: Option<String>,
}

/// The rules of a `claude plugin eval` grader, beyond those of the check that it becomes.
#[derive(Debug, Clone, Default, Serialize)]
pub struct PluginGrader {
    /// What a `regex` or `llm` grader looks at.
    pub focus: Focus,
    /// The transcript that a `baseline` grader compares with.
    pub baseline: Option<String>,
    /// Whether it is left out of the score when arms are compared.
    pub is_with_only: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub enum Focus {
    /// The final reply.
    #[default]
    Answer,
    /// The whole session.
    Trace,
    /// The paths of the files that the agent created.
    CreatedFiles,
    /// The content of one file.
    File(WorkspacePath),
}
