use std::collections::BTreeMap;

use super::help::{snippet_hint, step_names};
use crate::facts::{Facts, GuardSteps};
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A per-user root that is used before it is known to be safe.
    ///
    /// Anyone can guess `/tmp/tool-1000` and create it, or a symlink by that name, first. Before it is
    /// used, a root must be created under `umask 077`, then be no symlink, be owned by the caller and be
    /// set to mode 700, and the script must stop or fall back when any of these fails.
    ///
    /// The rule follows success and failure through the script, so `if`, `&&`, `set -e`, loops and
    /// functions all do, under any variable name. `check-guard` runs the guard to see what it does.
    ///
    /// Bad:
    ///
    /// ```sh
    /// root="${TMPDIR:-/tmp}/tool-$(id -u)"
    /// mkdir -p "$root"
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// root="${TMPDIR:-/tmp}/tool-$(id -u)"
    /// (umask 077; mkdir -p "$root") && [ ! -L "$root" ] && [ -O "$root" ] && chmod 700 "$root" || exit 1
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    // A root and its fallback go through the same guard, so a missing step is reported once.
    let mut reported = BTreeMap::new();
    for root in facts.roots.iter().filter(|root| root.unproven != GuardSteps::NONE) {
        let earlier =
            reported.insert((root.temp.names[0].to_string(), root.unproven), root.temp.base);
        if earlier.is_some_and(|base| base != root.temp.base) {
            reported.clear();
            continue;
        }
        let absent = root.unproven.without(root.attempted);
        let ineffective = root.unproven.without(absent);
        let mut problems = Vec::new();
        if absent != GuardSteps::NONE {
            problems.push(format!("without {}", step_names(absent)));
        }
        if ineffective != GuardSteps::NONE {
            problems.push(format!("without having passed {}", step_names(ineffective)));
        }
        let message =
            format!("`{}` is used {}", root.temp.truncated_to(1), problems.join(", and "));
        let help = format!(
            "before any use: `(umask 077; mkdir -p \"$r\") && [ ! -L \"$r\" ] && [ -O \"$r\" ] && chmod 700 \"$r\" || exit 1`; {}",
            snippet_hint(&root.temp.stem())
        );
        found.push(Violation::new(Rule::UnguardedRoot, &root.span, message, help));
    }
}
