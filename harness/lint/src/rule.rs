//! The table of rules. Their checks and manuals are in `rules`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use testbay_base::text::{printable, suggest};

/// Gives a macro each rule's name, its file in `rules`, its group, and its function over a file's facts. A rule that
/// needs more than those has no such function, and the `Linter` calls it.
macro_rules! with_rules {
    ($consumer:ident) => {
        $consumer! {
            SharedRoot = "shared-root", shared_root, TempFiles, check;
            PredictablePath = "predictable-path", predictable_path, TempFiles, check;
            MktempIgnoresTmpdir = "mktemp-ignores-tmpdir", mktemp_ignores_tmpdir, TempFiles, check;
            MktempNotPortable = "mktemp-not-portable", mktemp_not_portable, TempFiles, check;
            MktempRelative = "mktemp-relative", mktemp_relative, TempFiles, check;
            MktempRacy = "mktemp-racy", mktemp_racy, TempFiles, check;
            UncheckedMktemp = "unchecked-mktemp", unchecked_mktemp, TempFiles, check;
            TmpdirClobbered = "tmpdir-clobbered", tmpdir_clobbered, TempFiles, check;
            UnguardedRoot = "unguarded-root", unguarded_root, TempFiles, check;
            UnguardedSubdir = "unguarded-subdir", unguarded_subdir, TempFiles, check;
            InstallDir = "install-dir", install_dir, TempFiles, check;
            MissingFallback = "missing-fallback", missing_fallback, TempFiles, check;
            HelperCopy = "helper-copy", helper_copy, TempFiles;
            Contract = "contract", contract, TempFiles;
            UnusedSuppression = "unused-suppression", unused_suppression, TempFiles;
            TmpdirAssumed = "tmpdir-assumed", tmpdir_assumed, TempFiles, check;
            TrapOnLocal = "trap-on-local", trap_on_local, TempFiles, check;
            GlobDelete = "glob-delete", glob_delete, TempFiles, check;
            LostVariable = "lost-variable", lost_variable, TempFiles, check;
            SkillFile = "skill-file", skill_file, Skills, check;
            FrontMatter = "front-matter", front_matter, Skills, check;
            SkillName = "skill-name", skill_name, Skills, check;
            NameMismatch = "name-mismatch", name_mismatch, Skills, check;
            Description = "description", description, Skills, check;
            DollarDigit = "dollar-digit", dollar_digit, Skills, check;
            BrokenLink = "broken-link", broken_link, Skills, check;
            OutsideSkill = "outside-skill", outside_skill, Skills, check;
            MissingFile = "missing-file", missing_file, Skills, check;
            MissingScript = "missing-script", missing_script, OptIn, check;
            NotExecutable = "not-executable", not_executable, Skills, check;
            CrlfScript = "crlf-script", crlf_script, Skills, check;
            HomeFolder = "home-folder", home_folder, Skills, check;
            PlatformCommand = "platform-command", platform_command, Skills, check;
            Bash4Feature = "bash4-feature", bash4_feature, Skills, check;
            BrokenEvals = "broken-evals", broken_evals, Skills, check;
        }
    };
}
pub(crate) use with_rules;

#[derive(PartialEq)]
enum Group {
    /// The rules of `lint-scratch`.
    TempFiles,
    Skills,
    /// A rule about skills that is right less than 95 times in 100, and so must be selected.
    OptIn,
}

macro_rules! declare {
    ($($variant:ident = $name:literal, $module:ident, $group:ident $(, $check:ident)?;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "&'static str")]
        pub enum Rule { $($variant,)* }

        impl Rule {
            /// Every rule, in the manual's order.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name that users see and write.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            fn group(self) -> Group {
                match self { $(Self::$variant => Group::$group,)* }
            }
        }
    };
}

with_rules!(declare);

impl Rule {
    pub fn is_on_by_default(self) -> bool {
        self.group() != Group::OptIn
    }

    pub fn is_about_temp_files(self) -> bool {
        self.group() == Group::TempFiles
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
