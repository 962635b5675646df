//! The rules, one to a file. A rule's doc comment is its manual.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::facts::{Facts, Span, Steps};
use crate::text::{printable, suggest};

/// Declares a rule's manual, which `--explain` and the docs are made from.
macro_rules! manual {
    ($(#[doc = $line:literal])*) => {
        pub(super) const MANUAL: &str = concat!($($line, "\n",)*);
    };
}

pub(super) mod contract;
pub(super) mod helper_copy;
mod install_dir;
mod missing_fallback;
mod mktemp_ignores_tmpdir;
mod mktemp_not_portable;
mod mktemp_racy;
mod predictable_path;
mod shared_root;
mod tmpdir_clobbered;
mod unchecked_mktemp;
mod unguarded_root;
mod unguarded_subdir;
pub(super) mod unused_suppression;

macro_rules! rules {
    ($($variant:ident = $name:literal in $module:ident,)*) => {
        /// One of the lint's rules. All are on by default.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "&'static str")]
        #[non_exhaustive]
        pub enum Rule { $(#[doc = concat!("`", $name, "`")] $variant,)* }

        impl Rule {
            /// Every rule, in the manual's order.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name that users see and write.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            fn doc_comment(self) -> &'static str {
                match self { $(Self::$variant => $module::MANUAL,)* }
            }
        }
    };
}

rules! {
    SharedRoot = "shared-root" in shared_root,
    PredictablePath = "predictable-path" in predictable_path,
    MktempIgnoresTmpdir = "mktemp-ignores-tmpdir" in mktemp_ignores_tmpdir,
    MktempNotPortable = "mktemp-not-portable" in mktemp_not_portable,
    MktempRacy = "mktemp-racy" in mktemp_racy,
    UncheckedMktemp = "unchecked-mktemp" in unchecked_mktemp,
    TmpdirClobbered = "tmpdir-clobbered" in tmpdir_clobbered,
    UnguardedRoot = "unguarded-root" in unguarded_root,
    UnguardedSubdir = "unguarded-subdir" in unguarded_subdir,
    InstallDir = "install-dir" in install_dir,
    MissingFallback = "missing-fallback" in missing_fallback,
    HelperCopy = "helper-copy" in helper_copy,
    Contract = "contract" in contract,
    UnusedSuppression = "unused-suppression" in unused_suppression,
}

/// The rules that judge what the readers found in a file.
const JUDGES: &[fn(&Facts, &mut Vec<Violation>)] = &[
    shared_root::check,
    predictable_path::check,
    mktemp_ignores_tmpdir::check,
    mktemp_not_portable::check,
    mktemp_racy::check,
    unchecked_mktemp::check,
    tmpdir_clobbered::check,
    unguarded_root::check,
    unguarded_subdir::check,
    install_dir::check,
    missing_fallback::check,
];

pub(super) fn check(facts: &Facts) -> Vec<Violation> {
    let mut found = Vec::new();
    JUDGES.iter().for_each(|judge| judge(facts, &mut found));
    let mut excused = facts.excused.clone();
    excused.sort_by_key(|span| span.start);
    found.retain(|violation| {
        let after = excused.partition_point(|span| span.start <= violation.span.start);
        !excused[after.saturating_sub(4)..after]
            .iter()
            .any(|span| span.contains(&violation.span.start))
    });
    found
}

impl Rule {
    /// What the rule finds, why that matters, and a bad and a good example, in Markdown.
    pub fn manual(self) -> String {
        self.doc_comment()
            .lines()
            .map(|line| format!("{}\n", line.strip_prefix(' ').unwrap_or(line)))
            .collect()
    }

    /// The manual's first line.
    pub fn summary(self) -> &'static str {
        self.doc_comment().lines().next().unwrap_or_default().trim()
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

/// What a rule says, before it has a line, a severity or a file.
#[derive(Debug, Clone)]
pub(super) struct Violation {
    pub rule: Rule,
    pub span: Span,
    pub message: String,
    pub help: String,
    /// Violations on one line with the same cause are one finding. Without one, each stands alone.
    pub cause: Option<String>,
    /// Text to put in place of `span`. Only a rewrite known to be safe is given.
    pub fix: Option<String>,
}

impl Violation {
    pub fn new(
        rule: Rule,
        span: &Span,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self {
            rule,
            span: span.clone(),
            message: message.into(),
            help: help.into(),
            cause: None,
            fix: None,
        }
    }
}

/// The right way to call mktemp, for a `help:` line.
fn good_mktemp(makes_folder: bool) -> String {
    format!("mktemp{} \"${{TMPDIR:-/tmp}}/name.XXXXXX\"", if makes_folder { " -d" } else { "" })
}

fn snippet_hint(name: &str) -> String {
    format!("`testbay scratch snippet {name}` prints a whole guard")
}

/// The names of these steps, in the order that a guard takes them.
fn step_names(steps: Steps) -> String {
    let all = [
        (Steps::NOT_SYMLINK, "the symlink test"),
        (Steps::PRIVATE_CREATION, "creation under `umask 077`"),
        (Steps::OWNED, "the owner test"),
        (Steps::MODE_700, "`chmod 700`"),
    ];
    let names: Vec<&str> =
        all.into_iter().filter(|(step, _)| steps.has(*step)).map(|(_, name)| name).collect();
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}
