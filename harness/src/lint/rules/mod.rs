//! The rules, one to a file. A rule's doc comment is its manual.

use super::facts::Facts;
use super::rule::Rule;
use super::violation::Violation;

/// Declares a rule's manual, which `--explain` and the docs are made from.
macro_rules! manual {
    ($(#[doc = $line:literal])*) => {
        pub(super) const MANUAL: &str = concat!($($line, "\n",)*);
    };
}

pub(super) mod contract;
mod help;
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

type Check = fn(&Facts, &mut Vec<Violation>);

struct Definition {
    manual: &'static str,
    /// `None` for a rule that needs more than a file's facts. The `Linter` calls those itself.
    check: Option<Check>,
}

fn definition(rule: Rule) -> Definition {
    macro_rules! on_facts {
        ($module:ident) => {
            Definition { manual: $module::MANUAL, check: Some($module::check) }
        };
    }
    match rule {
        Rule::SharedRoot => on_facts!(shared_root),
        Rule::PredictablePath => on_facts!(predictable_path),
        Rule::MktempIgnoresTmpdir => on_facts!(mktemp_ignores_tmpdir),
        Rule::MktempNotPortable => on_facts!(mktemp_not_portable),
        Rule::MktempRacy => on_facts!(mktemp_racy),
        Rule::UncheckedMktemp => on_facts!(unchecked_mktemp),
        Rule::TmpdirClobbered => on_facts!(tmpdir_clobbered),
        Rule::UnguardedRoot => on_facts!(unguarded_root),
        Rule::UnguardedSubdir => on_facts!(unguarded_subdir),
        Rule::InstallDir => on_facts!(install_dir),
        Rule::MissingFallback => on_facts!(missing_fallback),
        Rule::HelperCopy => Definition { manual: helper_copy::MANUAL, check: None },
        Rule::Contract => Definition { manual: contract::MANUAL, check: None },
        Rule::UnusedSuppression => Definition { manual: unused_suppression::MANUAL, check: None },
    }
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
