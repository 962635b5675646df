//! The names of the rules. Their checks and manuals are in `rules`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use testbay_base::text::{printable, suggest};

macro_rules! rules {
    ($($variant:ident = $name:literal,)*) => {
        /// One of the lint's rules.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "&'static str")]
        pub enum Rule { $(#[doc = concat!("`", $name, "`")] $variant,)* }

        impl Rule {
            /// Every rule, in the manual's order.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name that users see and write.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

rules! {
    SharedRoot = "shared-root",
    PredictablePath = "predictable-path",
    MktempIgnoresTmpdir = "mktemp-ignores-tmpdir",
    MktempNotPortable = "mktemp-not-portable",
    MktempRacy = "mktemp-racy",
    UncheckedMktemp = "unchecked-mktemp",
    TmpdirClobbered = "tmpdir-clobbered",
    UnguardedRoot = "unguarded-root",
    UnguardedSubdir = "unguarded-subdir",
    InstallDir = "install-dir",
    MissingFallback = "missing-fallback",
    HelperCopy = "helper-copy",
    Contract = "contract",
    UnusedSuppression = "unused-suppression",
    TmpdirAssumed = "tmpdir-assumed",
    TrapOnLocal = "trap-on-local",
    GlobDelete = "glob-delete",
    LostVariable = "lost-variable",
    FrontMatter = "front-matter",
    SkillName = "skill-name",
    NameMismatch = "name-mismatch",
    Description = "description",
    BrokenLink = "broken-link",
    MissingFile = "missing-file",
    MissingScript = "missing-script",
    NotExecutable = "not-executable",
    CrlfScript = "crlf-script",
    HomeFolder = "home-folder",
    PlatformCommand = "platform-command",
    Bash4Feature = "bash4-feature",
    BrokenEvals = "broken-evals",
}

impl Rule {
    /// A rule that is right less than 95 times in 100 must be selected.
    pub fn is_on_by_default(self) -> bool {
        self != Self::MissingScript
    }
}

/// The text names no rule.
#[derive(Debug, thiserror::Error)]
#[error("there is no rule `{}`; {hint}", printable(name))]
pub struct UnknownRule {
    name: String,
    hint: String,
}

impl FromStr for Rule {
    type Err = UnknownRule;

    fn from_str(name: &str) -> Result<Self, UnknownRule> {
        Self::ALL.iter().copied().find(|rule| rule.name() == name).ok_or_else(|| {
            let names: Vec<&str> = Self::ALL.iter().map(|rule| rule.name()).collect();
            UnknownRule { name: name.to_owned(), hint: suggest(name, &names) }
        })
    }
}

impl TryFrom<String> for Rule {
    type Error = UnknownRule;

    fn try_from(name: String) -> Result<Self, UnknownRule> {
        name.parse()
    }
}

impl From<Rule> for &'static str {
    fn from(rule: Rule) -> Self {
        rule.name()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl schemars::JsonSchema for Rule {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Rule".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "enum": Self::ALL })
    }
}
