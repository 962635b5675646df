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
        Rule::TmpdirAssumed => on_facts!(tmpdir_assumed),
        Rule::TrapOnLocal => on_facts!(trap_on_local),
        Rule::GlobDelete => on_facts!(glob_delete),
        Rule::LostVariable => on_facts!(lost_variable),
        Rule::FrontMatter => on_facts!(front_matter),
        Rule::SkillName => on_facts!(skill_name),
        Rule::NameMismatch => on_facts!(name_mismatch),
        Rule::Description => on_facts!(description),
        Rule::BrokenLink => on_facts!(broken_link),
        Rule::MissingFile => on_facts!(missing_file),
        Rule::MissingScript => on_facts!(missing_script),
        Rule::NotExecutable => on_facts!(not_executable),
        Rule::CrlfScript => on_facts!(crlf_script),
        Rule::HomeFolder => on_facts!(home_folder),
        Rule::PlatformCommand => on_facts!(platform_command),
        Rule::Bash4Feature => on_facts!(bash4_feature),
        Rule::BrokenEvals => on_facts!(broken_evals),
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
