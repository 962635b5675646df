use crate::lint::facts::Span;
use crate::lint::rule::Rule;
use crate::lint::violation::Violation;

manual! {
    /// A suppression that silences nothing, or that names no known rule.
    ///
    /// A stale comment would hide the next real fault on its line.
    ///
    /// Bad:
    ///
    /// ```sh
    /// date > "$HOME/last-run" # testbay: ignore[predictable-path]
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// date > /tmp/last-run # testbay: ignore[predictable-path] the kiosk image reads this path
    /// ```
}

pub(in crate::lint) fn unused(span: &Span, rule: Rule) -> Violation {
    Violation::new(
        Rule::UnusedSuppression,
        span,
        format!("there is no `{rule}` finding here to suppress"),
        "remove it from the comment",
    )
}

pub(in crate::lint) fn malformed(span: &Span, problem: String) -> Violation {
    Violation::new(Rule::UnusedSuppression, span, problem, "write `testbay: ignore[RULE]`")
}
