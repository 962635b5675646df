use crate::facts::Span;
use crate::rule::Rule;
use crate::violation::Violation;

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

pub fn unused(span: &Span, rule: Rule) -> Violation {
    Violation::new(
        Rule::UnusedSuppression,
        span,
        format!("there is no `{rule}` finding here to suppress"),
        "remove it from the comment",
    )
}

pub fn malformed(span: &Span, problem: String) -> Violation {
    Violation::new(Rule::UnusedSuppression, span, problem, "write `testbay: ignore[RULE]`")
}
