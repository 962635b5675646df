//! The tables of the checks that have no command: `answer`, `tool`, `file` and `skill`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use testbay_base::text::printable;

/// A regular expression. `^` and `$` match at the start and end of every line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String", into = "String")]
pub struct Pattern {
    /// As its author wrote it, for messages.
    pub written: String,
    /// In our own syntax, which differs where it was written for another tool.
    pub regex: String,
}

impl From<String> for Pattern {
    fn from(written: String) -> Self {
        Self { regex: written.clone(), written }
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.regex
    }
}

impl Pattern {
    pub(crate) fn validate(&self) -> Result<(), String> {
        if let Err(cause) = crate::model::pattern::Matcher::new(&self.regex) {
            let (written, cause) = (printable(&self.written), printable(&cause));
            return Err(format!("`{written:.200}` is not a valid pattern: {cause}"));
        }
        Ok(())
    }
}

/// What must not be there.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "write true, or the text that must not appear")]
pub enum Absent {
    /// With `true`, whatever the table's other keys describe.
    Described(bool),
    /// This exact text.
    Text(String),
}

/// A condition on the agent's final reply. Every key that is given must hold.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { contains = \"42\" }")]
pub struct AnswerCheck {
    /// A pattern that it must match.
    pub matches: Option<Pattern>,
    /// Exact text that it must contain.
    pub contains: Option<String>,
    /// Exact text that it must not contain, or `true` to forbid `matches` and `contains` instead.
    pub absent: Option<Absent>,
    /// Exactly how often `matches` must match.
    pub count: Option<u32>,
}

impl AnswerCheck {
    /// Whether `matches` and `contains` say what must not be there.
    pub fn is_negated(&self) -> bool {
        self.absent == Some(Absent::Described(true))
    }

    pub fn forbidden_text(&self) -> Option<&str> {
        if let Some(Absent::Text(text)) = &self.absent { Some(text) } else { None }
    }

    /// Whether it says anything about the text.
    pub fn reads_text(&self) -> bool {
        self.matches.is_some() || self.contains.is_some() || self.forbidden_text().is_some()
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        if !self.reads_text() {
            return Err(
                "give it `matches`, `contains`, or the text that must be `absent`".to_owned()
            );
        }
        self.validate_keys()
    }

    fn validate_keys(&self) -> Result<(), String> {
        let texts = [
            self.contains.as_deref(),
            self.forbidden_text(),
            self.matches.as_ref().map(|pattern| &*pattern.written),
        ];
        if texts.contains(&Some("")) {
            return Err(
                "an empty text is found in everything; write the text to look for".to_owned()
            );
        }
        if self.forbidden_text().is_some_and(|text| text.starts_with("(?")) {
            return Err(
                "`absent` takes exact text; for a pattern, write `matches` with `absent = true`"
                    .to_owned(),
            );
        }
        if self.count.is_some() && (self.matches.is_none() || self.is_negated()) {
            return Err("`count` goes with `matches`, and not with `absent = true`".to_owned());
        }
        self.matches.iter().try_for_each(Pattern::validate)
    }
}

/// A condition on the files in the final workspace. With only `path`, one must exist.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { path = \"NOTES.md\" }")]
pub struct FileCheck {
    /// A glob from the workspace's top. `*` stays within one name, and `**/` is any folders.
    pub path: String,
    /// A pattern that one of the files must match.
    pub matches: Option<Pattern>,
    /// Exact text that one of the files must contain.
    pub contains: Option<String>,
    /// Exact text that none may contain. Or `true`: none may have `matches` or `contains`, and without
    /// those, none may exist.
    pub absent: Option<Absent>,
    /// Whether only files that the agent created count.
    #[serde(default)]
    pub created: bool,
    /// Whether a folder at the path does not count.
    #[serde(default, skip_serializing)]
    pub files_only: bool,
}

impl FileCheck {
    pub fn text(&self) -> AnswerCheck {
        let Self { matches, contains, absent, .. } = self.clone();
        AnswerCheck { matches, contains, absent, count: None }
    }

    pub fn glob(&self) -> Result<globset::GlobMatcher, String> {
        let path = self.path.trim_start_matches("./").trim_end_matches('/');
        if path.is_empty() || path.starts_with('/') || path.split('/').any(|name| name == "..") {
            return Err(format!("`{}` is not a path inside the workspace", printable(&self.path)));
        }
        // Built as a set first, because only that reports a glob that is too large instead of panicking.
        let glob = globset::GlobBuilder::new(path).literal_separator(true).build();
        let glob = glob.and_then(|glob| globset::GlobSet::new([&glob]).map(|_| glob));
        glob.map(|glob| glob.compile_matcher())
            .map_err(|error| format!("{:.300}", printable(&error.to_string())))
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        self.glob()?;
        self.text().validate_keys()
    }
}

/// A condition on the agent's tool calls. A call that failed counts too.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { name = \"shell\", input = \"git push\", max = 0 }"
)]
pub struct ToolCheck {
    /// `shell`, `read`, `write`, `edit`, `search` or `web`, which mean the same for every agent, or a
    /// tool's own name.
    pub name: String,
    /// A pattern that the call's input must match.
    pub input: Option<Pattern>,
    /// The fewest such calls: 1, or 0 where there is a `max`.
    pub min: Option<u32>,
    /// The most such calls.
    pub max: Option<u32>,
    /// Another tool, which must be called too. The first such call must come before its first.
    pub before: Option<ToolCall>,
    /// Whether `input` is tried only on the input as JSON, and not on each text in it too.
    #[serde(default, skip_serializing)]
    pub json_only: bool,
}

/// Some calls of one tool.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "write a tool's name, or a table of `name` and `input`"
)]
pub enum ToolCall {
    /// Any call of the tool with this name.
    Any(String),
    /// A call whose input matches a pattern.
    Matching {
        /// The tool's name.
        name: String,
        /// The pattern.
        input: Option<Pattern>,
    },
}

impl ToolCall {
    pub fn name(&self) -> &str {
        let (Self::Any(name) | Self::Matching { name, .. }) = self;
        name
    }

    pub fn input(&self) -> Option<&Pattern> {
        if let Self::Matching { input, .. } = self { input.as_ref() } else { None }
    }
}

impl ToolCheck {
    pub fn least(&self) -> u32 {
        self.min.unwrap_or(if self.max.is_some() { 0 } else { 1 })
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        if self.name.trim().is_empty() {
            return Err("`name` is empty; write a tool's name, such as `shell`".to_owned());
        }
        if self.max.is_some_and(|max| max < self.least()) {
            return Err("`max` is below `min`, so it could never pass".to_owned());
        }
        if self.least() == 0 && self.max.is_none() && self.before.is_none() {
            return Err("with `min = 0` and no `max` it could never fail; to forbid the call, write `max = 0`".to_owned());
        }
        self.input
            .iter()
            .chain(self.before.as_ref().and_then(ToolCall::input))
            .try_for_each(Pattern::validate)
    }
}

/// Whether the agent must use a skill.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { name = \"pdf\", used = true }")]
pub struct SkillCheck {
    /// The skill's folder name, or the name in its front matter.
    pub name: String,
    /// With `false`, it must stay unused.
    #[serde(default = "yes")]
    pub used: bool,
    /// Other skills that may be used in its place.
    #[serde(default)]
    pub alternatives: Vec<String>,
}

fn yes() -> bool {
    true
}
