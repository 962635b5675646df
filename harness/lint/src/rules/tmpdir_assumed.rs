use crate::facts::{Assumption, Facts};
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A path that works only where `TMPDIR` is set, or ends in a slash, as on macOS.
    ///
    /// Linux and Git Bash usually leave `TMPDIR` unset, so `$TMPDIR/name` is `/name`. Without a slash,
    /// `${TMPDIR:-/tmp}name` is `/tmpname`. The rule is quiet once the code has set or tested the variable.
    ///
    /// `--fix` adds the default and the slash.
    ///
    /// Bad:
    ///
    /// ```sh
    /// out=$(mktemp "$TMPDIR/report.XXXXXX") || exit 1
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// out=$(mktemp "${TMPDIR:-/tmp}/report.XXXXXX") || exit 1
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for assumed in &facts.tmpdir_assumptions {
        let message = match assumed.assumption {
            Assumption::IsSet => "TMPDIR is often unset on Linux, and this path then starts at `/`",
            Assumption::EndsInSlash => {
                "no slash follows the temp folder, so on Linux this path is beside it and not in it"
            }
        };
        let violation = Violation::new(
            Rule::TmpdirAssumed,
            &assumed.span,
            message,
            "start the path with `${TMPDIR:-/tmp}/`",
        );
        found.push(Violation { fix: assumed.rewrite.clone(), ..violation });
    }
}
