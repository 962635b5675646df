use super::help::snippet_hint;
use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A per-user root under `/tmp` with no fallback under `$TMPDIR`.
    ///
    /// An agent sandbox may make `/tmp` read-only, and another user may hold the name. The skill should
    /// then use `${TMPDIR:-/tmp}/<name>-<uid>`, under the same guard.
    ///
    /// Bad:
    ///
    /// ```sh
    /// secure() { (umask 077; mkdir -p "$1") && [ ! -L "$1" ] && [ -O "$1" ] && chmod 700 "$1"; }
    /// root="/tmp/tool-$(id -u)"
    /// secure "$root" || exit 1
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// secure() { (umask 077; mkdir -p "$1") && [ ! -L "$1" ] && [ -O "$1" ] && chmod 700 "$1"; }
    /// root="/tmp/tool-$(id -u)"
    /// secure "$root" || { root="${TMPDIR:-/tmp}/tool-$(id -u)"; secure "$root"; } || exit 1
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for root in facts.roots.iter().filter(|root| !root.has_fallback) {
        let name = root.temp.stem();
        let message =
            format!("`{}` has no fallback for when it cannot be used", root.temp.truncated_to(1));
        let help = format!(
            "then use `${{TMPDIR:-/tmp}}/{name}-$(id -u)` under the same guard; {}",
            snippet_hint(&name)
        );
        found.push(Violation::new(Rule::MissingFallback, &root.span, message, help));
    }
}
