//! One answer of a program's stand-in.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::Pattern;
use super::pattern::Matcher;

/// The stand-ins themselves are scripts that need these.
const NEEDED_PROGRAMS: [&str; 7] = ["sh", "bash", "env", "cat", "mkdir", "mkfifo", "printf"];

/// What a program answers, in place of the real one.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { program = \"gh\", args = \"^pr create\", stdout = \"7\" }"
)]
pub struct CommandMock {
    /// The program's name.
    pub program: String,
    /// A pattern over its arguments, joined by spaces. Without one, any call matches.
    pub args: Option<Pattern>,
    /// What it prints. A table or a list is printed as JSON.
    #[serde(default, deserialize_with = "printed")]
    pub stdout: String,
    /// What it prints on standard error.
    #[serde(default, deserialize_with = "printed")]
    pub stderr: String,
    /// Its exit status.
    #[serde(default)]
    pub exit_code: u8,
    /// In place of a fixed answer, what a model needs to know to play the program.
    pub simulate: Option<String>,
}

fn printed<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(input)? {
        Value::String(text) => text,
        other => format!("{other}\n"),
    })
}

impl CommandMock {
    /// `^` and `$` are the ends of all the arguments, even if one of them has several lines.
    pub fn matches(&self, program: &str, arguments: &str) -> bool {
        let is_match = |pattern: &Pattern| {
            Matcher::new(&format!("(?s-m){}", pattern.regex))?.count(arguments, 1)
        };
        self.program == program
            && self.args.as_ref().is_none_or(|pattern| is_match(pattern) == Ok(1))
    }

    pub(crate) fn fault(&self) -> Option<String> {
        let program = &self.program;
        let is_name = program.starts_with(|c: char| c.is_ascii_alphanumeric())
            && program.chars().all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c));
        let has_answer = !self.stdout.is_empty() || !self.stderr.is_empty() || self.exit_code != 0;
        if !is_name {
            Some(format!(
                "`{:.80}` is not a program's name; give only that, and put the rest in `args`",
                program.escape_debug().to_string()
            ))
        } else if NEEDED_PROGRAMS.contains(&program.as_str()) {
            Some(format!("`{program}` cannot have a stand-in, as the stand-ins need it themselves"))
        } else if has_answer && self.simulate.is_some() {
            Some(format!("give `{program}` either `simulate` or a fixed answer"))
        } else {
            self.args.as_ref()?.validate().err()
        }
    }
}
