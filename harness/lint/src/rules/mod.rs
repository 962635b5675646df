//! The rules, one to a file. A rule's doc comment is its manual.

use super::facts::Facts;
use super::rule::{Rule, with_rules};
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
mod dollar_digit;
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
mod mktemp_relative;
mod name_mismatch;
mod not_executable;
mod outside_skill;
mod platform_command;
mod predictable_path;
mod shared_root;
mod skill_file;
mod skill_name;
mod tmpdir_assumed;
mod tmpdir_clobbered;
mod trap_on_local;
mod unchecked_mktemp;
mod unguarded_root;
mod unguarded_subdir;
pub(super) mod unused_suppression;

type Check = fn(&Facts, &mut Vec<Violation>);

struct Definition {
    manual: &'static str,
    check: Option<Check>,
}

macro_rules! define {
    ($($variant:ident = $name:literal, $module:ident, $group:ident $(, $check:ident)?;)*) => {
        fn definition(rule: Rule) -> Definition {
            match rule {
                $(Rule::$variant => Definition { manual: $module::MANUAL, check: None$(.or(Some($module::$check as Check)))? },)*
            }
        }
    };
}

with_rules!(define);

/// Runs every rule that works on facts, and drops the violations inside exempt spans.
pub(super) fn check(facts: &Facts) -> Vec<Violation> {
    let mut found = Vec::new();
    for check in Rule::ALL.iter().filter_map(|rule| definition(*rule).check) {
        check(facts, &mut found);
    }
    let mut exempt = facts.exempt.clone();
    exempt.sort_by_key(|span| span.start);
    // Spans may nest, so each is extended to the furthest end so far.
    for index in 1..exempt.len() {
        exempt[index].end = exempt[index].end.max(exempt[index - 1].end);
    }
    found.retain(|violation| {
        let after = exempt.partition_point(|span| span.start <= violation.span.start);
        !exempt[..after].last().is_some_and(|span| span.contains(&violation.span.start))
    });
    found
}

impl Rule {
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
