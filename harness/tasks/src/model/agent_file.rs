//! An entry of an agent's `files`.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use testbay_base::path::WorkspacePath;
use testbay_base::text::printable;

/// A file or a folder that is installed for one agent, such as its settings or its instructions.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { path = \"~/.rc\", source = \"rc\" }")]
pub struct AgentFile {
    /// Where it goes: a workspace path, or with `~/`, one in the agent's home folder.
    pub path: WorkspacePath,
    /// The file or folder to copy, from the project root.
    pub source: Option<PathBuf>,
    /// Its text, in place of `source`.
    pub content: Option<String>,
}

impl AgentFile {
    pub(crate) fn fault(&self) -> Option<String> {
        let shown = printable(self.path.as_str());
        if [".", "~"].contains(&self.path.as_str()) {
            Some(format!("`{shown}` cannot be replaced; name a file or a folder inside it"))
        } else if self.source.is_some() == self.content.is_some() {
            Some(format!("give `{shown}` either a `source` or a `content`"))
        } else {
            None
        }
    }

    pub(crate) fn is_in_home(&self) -> bool {
        Path::new(self.path.as_str()).starts_with("~")
    }

    /// Whether it may tell a program how to reach its model. Instructions for that model do not.
    pub fn is_settings(&self) -> bool {
        let endings = [".json", ".jsonc", ".toml", ".yaml", ".yml", ".env"];
        endings.iter().any(|ending| self.path.as_str().ends_with(ending))
    }

    /// Whether the judge gets it too, where that is the agent's own preset.
    pub fn is_shared_with_judge(&self) -> bool {
        self.is_in_home() && self.is_settings()
    }
}
