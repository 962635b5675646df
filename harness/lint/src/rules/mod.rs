//! The rules, one to a file. A rule's doc comment is its manual.

use serde::{Deserialize, Serialize};

use super::facts::Facts;
use super::violation::Violation;

/// Declares a rule's manual, which `--explain` and the docs are made from.
macro_rules! manual {
    ($(#[doc = $line:literal])*) => {
        pub(super) const MANUAL: &str = concat!($($line, "\n",)*);
    };
}

mod bash4_feature;
mod broken_evals;
mod broken_link;
pub(super) mod contract;
mod crlf_script;
mod description;
mod faulty_references;
mod front_matter;
mod glob_delete;
mod help;
pub(super) mod helper_copy;
mod home_folder;
mod install_dir;
pub(super) mod lost_variable;
mod missing_fallback;
mod missing_file;
mod missing_script;
mod mktemp_ignores_tmpdir;
mod mktemp_not_portable;
mod mktemp_racy;
mod name_mismatch;
mod not_executable;
mod platform_command;
mod predictable_path;
mod shared_root;
mod skill_name;
mod tmpdir_assumed;
mod tmpdir_clobbered;
mod trap_on_local;
mod unchecked_mktemp;
mod unguarded_root;
mod unguarded_subdir;
pub(super) mod unused_suppression;

type Check = fn(&Facts, &mut Vec<Violation>);

#[derive(PartialEq)]
enum Group {
    /// The rules of `lint-scratch`.
    TempFiles,
    Skills,
    /// A rule about skills that is right less than 95 times in 100, and so must be selected.
    OptIn,
}

struct Definition {
    name: &'static str,
    manual: &'static str,
    group: Group,
    /// `None` for a rule that needs more than a file's facts. The `Linter` calls those itself.
    check: Option<Check>,
}

macro_rules! rules {
    ($($variant:ident = $name:literal, $module:ident, $group:ident, $check:expr;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "&'static str")]
        pub enum Rule { $($variant,)* }

        impl Rule {
            /// Every rule, in the manual's order.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
        }

        fn definition(rule: Rule) -> Definition {
            match rule {
                $(Rule::$variant => Definition { name: $name, manual: $module::MANUAL, group: Group::$group, check: $check },)*
            }
        }
    };
}

rules! {
    SharedRoot = "shared-root", shared_root, TempFiles, Some(shared_root::check);
    PredictablePath = "predictable-path", predictable_path, TempFiles, Some(predictable_path::check);
    MktempIgnoresTmpdir = "mktemp-ignores-tmpdir", mktemp_ignores_tmpdir, TempFiles, Some(mktemp_ignores_tmpdir::check);
    MktempNotPortable = "mktemp-not-portable", mktemp_not_portable, TempFiles, Some(mktemp_not_portable::check);
    MktempRacy = "mktemp-racy", mktemp_racy, TempFiles, Some(mktemp_racy::check);
    UncheckedMktemp = "unchecked-mktemp", unchecked_mktemp, TempFiles, Some(unchecked_mktemp::check);
    TmpdirClobbered = "tmpdir-clobbered", tmpdir_clobbered, TempFiles, Some(tmpdir_clobbered::check);
    UnguardedRoot = "unguarded-root", unguarded_root, TempFiles, Some(unguarded_root::check);
    UnguardedSubdir = "unguarded-subdir", unguarded_subdir, TempFiles, Some(unguarded_subdir::check);
    InstallDir = "install-dir", install_dir, TempFiles, Some(install_dir::check);
    MissingFallback = "missing-fallback", missing_fallback, TempFiles, Some(missing_fallback::check);
    HelperCopy = "helper-copy", helper_copy, TempFiles, None;
    Contract = "contract", contract, TempFiles, None;
    UnusedSuppression = "unused-suppression", unused_suppression, TempFiles, None;
    TmpdirAssumed = "tmpdir-assumed", tmpdir_assumed, TempFiles, Some(tmpdir_assumed::check);
    TrapOnLocal = "trap-on-local", trap_on_local, TempFiles, Some(trap_on_local::check);
    GlobDelete = "glob-delete", glob_delete, TempFiles, Some(glob_delete::check);
    LostVariable = "lost-variable", lost_variable, TempFiles, Some(lost_variable::check);
    FrontMatter = "front-matter", front_matter, Skills, Some(front_matter::check);
    SkillName = "skill-name", skill_name, Skills, Some(skill_name::check);
    NameMismatch = "name-mismatch", name_mismatch, Skills, Some(name_mismatch::check);
    Description = "description", description, Skills, Some(description::check);
    BrokenLink = "broken-link", broken_link, Skills, Some(broken_link::check);
    MissingFile = "missing-file", missing_file, Skills, Some(missing_file::check);
    MissingScript = "missing-script", missing_script, OptIn, Some(missing_script::check);
    NotExecutable = "not-executable", not_executable, Skills, Some(not_executable::check);
    CrlfScript = "crlf-script", crlf_script, Skills, Some(crlf_script::check);
    HomeFolder = "home-folder", home_folder, Skills, Some(home_folder::check);
    PlatformCommand = "platform-command", platform_command, Skills, Some(platform_command::check);
    Bash4Feature = "bash4-feature", bash4_feature, Skills, Some(bash4_feature::check);
    BrokenEvals = "broken-evals", broken_evals, Skills, Some(broken_evals::check);
}

/// Runs every rule that works on facts, and drops the violations inside exempt spans.
pub(super) fn check(facts: &Facts) -> Vec<Violation> {
    let mut found = Vec::new();
    for check in Rule::ALL.iter().filter_map(|rule| definition(*rule).check) {
        check(facts, &mut found);
    }
    let mut exempt = facts.exempt.clone();
    exempt.sort_by_key(|span| span.start);
    found.retain(|violation| {
        let after = exempt.partition_point(|span| span.start <= violation.span.start);
        !exempt[after.saturating_sub(4)..after]
            .iter()
            .any(|span| span.contains(&violation.span.start))
    });
    found
}

impl Rule {
    /// The name that users see and write.
    pub fn name(self) -> &'static str {
        definition(self).name
    }

    pub fn is_on_by_default(self) -> bool {
        definition(self).group != Group::OptIn
    }

    pub fn is_about_temp_files(self) -> bool {
        definition(self).group == Group::TempFiles
    }

    /// What the rule finds, why that matters, and a bad and a good example, in Markdown.
    pub fn manual(self) -> String {
        definition(self)
            .manual
            .lines()
            .map(|line| format!("{}\n", line.strip_prefix(' ').unwrap_or(line)))
            .collect()
    }

    /// The manual's first line.
    pub fn summary(self) -> &'static str {
        definition(self).manual.lines().next().unwrap_or_default().trim()
    }
}
