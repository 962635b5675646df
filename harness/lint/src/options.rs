//! The options of one run of the lint.

use std::path::{Path, PathBuf};

use super::rule::Rule;
use super::settings::{Contract, Settings};

/// How to lint. The default needs no manifest.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub settings: Settings,
    /// The absolute path of the manifest that `settings` came from. Its globs start at that folder.
    pub manifest: Option<PathBuf>,
    /// A file of findings to accept.
    pub baseline: Option<PathBuf>,
    /// What to do with findings that have a safe rewrite.
    pub fixing: Fixing,
    /// Also walk into tests, changelogs, vendored code and what git ignores.
    pub all_files: bool,
    /// Pass over a named file too, if a walk would have.
    pub force_exclude: bool,
    pub scope: Scope,
    /// Reads the suites for `broken-evals`, as the lint knows nothing of tasks.
    pub suite_faults: Option<SuiteFaults>,
}

/// Gives what is wrong with the suite that a file belongs to, if it belongs to one.
pub type SuiteFaults = fn(&Path) -> Vec<SuiteFault>;

/// A file of evals that does not parse, or an input that it names and that is missing.
#[derive(Debug)]
pub struct SuiteFault {
    pub message: String,
    /// Text in the file that the fault is about.
    pub subject: Option<String>,
}

/// A set of rules.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Scope {
    /// Those of `testbay lint-scratch`.
    TempFiles,
    #[default]
    All,
}

impl Scope {
    pub fn has(self, rule: Rule) -> bool {
        self == Self::All || rule.is_about_temp_files()
    }
}

/// What to do with findings that have a safe rewrite.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Fixing {
    #[default]
    No,
    /// Report them, and put the rewrites in [`Report::fixes`](crate::Report::fixes).
    Preview,
    /// Rewrite the files, and report what is left.
    Write,
}

impl Options {
    /// Whether `rule` is on for a file at this path from the project root.
    pub(super) fn enables(&self, rule: Rule, path: Option<&Path>) -> bool {
        self.scope.has(rule) && self.settings.enables(rule, path)
    }

    pub(super) fn project_root(&self) -> Option<&Path> {
        self.manifest.as_deref()?.parent()
    }

    pub(super) fn in_project<'p>(&self, absolute: &'p Path) -> Option<&'p Path> {
        absolute.strip_prefix(self.project_root()?).ok()
    }

    /// The contracts that cover this file. None covers the manifest, because it contains the text
    /// that they ban.
    pub(super) fn contracts_on(&self, absolute: &Path) -> impl Iterator<Item = &Contract> {
        let path = self.in_project(absolute).filter(|_| self.manifest.as_deref() != Some(absolute));
        self.settings
            .contracts
            .iter()
            .filter(move |contract| path.is_some_and(|path| contract.files.covers(path)))
    }
}
