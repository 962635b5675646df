use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// An `EXIT` trap that cleans up through a function's `local` variable.
    ///
    /// The trap runs after the function has returned, when the variable is gone. The temp files stay, and
    /// under `set -u` the script fails at its very end.
    ///
    /// Bad:
    ///
    /// ```sh
    /// build() {
    ///   local work
    ///   work=$(mktemp -d "${TMPDIR:-/tmp}/build.XXXXXX") || exit 1
    ///   trap 'rm -rf "$work"' EXIT
    /// }
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// build() {
    ///   work=$(mktemp -d "${TMPDIR:-/tmp}/build.XXXXXX") || exit 1
    ///   trap 'rm -rf "$work"' EXIT
    /// }
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for trap in &facts.traps_on_locals {
        let message = format!(
            "this trap runs after the function has returned, when the local `{}` is gone",
            trap.name
        );
        let help = "drop `local`, or give the function a subshell as its body: `name() ( ... )`";
        found.push(Violation::new(Rule::TrapOnLocal, &trap.span, message, help));
    }
}
