use crate::facts::{Consequence, Facts};
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A `cd`, `rm -r` or write that lands somewhere else when `mktemp` has failed.
    ///
    /// A failed `mktemp` prints nothing. `cd ""` then succeeds and stays where it is, and `"$dir/file"`
    /// is `/file`. `set -e` does not help after `local dir=$(...)` or `export dir=$(...)`.
    ///
    /// The rule is narrow. A use that simply fails on an empty name, such as `> "$file"` or
    /// `rm -rf "$dir"`, is not reported.
    ///
    /// Bad:
    ///
    /// ```sh
    /// work=$(mktemp -d "${TMPDIR:-/tmp}/tool.XXXXXX"); cd "$work"; rm -rf "$PWD"
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// work=$(mktemp -d "${TMPDIR:-/tmp}/tool.XXXXXX") || exit 1; cd "$work"
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for unchecked in &facts.unchecked {
        let consequence = match unchecked.consequence {
            Consequence::Enter => "the work goes on in the wrong folder",
            Consequence::Remove => "this removes something else",
            Consequence::Write => "this writes somewhere else",
        };
        let message = format!("if `mktemp` fails, its result is empty and {consequence}");
        let help = "stop when it fails, in an assignment of its own: `dir=$(mktemp ...) || exit 1`";
        found.push(Violation::new(Rule::UncheckedMktemp, &unchecked.span, message, help));
    }
}
