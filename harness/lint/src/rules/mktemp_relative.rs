use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A `mktemp` template with no folder.
    ///
    /// The file is made in the current folder, which for an agent is the user's repository. That may be meant, so this is
    /// a warning.
    ///
    /// Bad:
    ///
    /// ```sh
    /// log=$(mktemp digest-XXXXXX)
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// log=$(mktemp "${TMPDIR:-/tmp}/digest-XXXXXX")
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for call in facts.mktemps.iter().filter(|call| call.is_relative) {
        let (message, help) = (
            "a template with no folder makes its file in the current one",
            "start it with `${TMPDIR:-/tmp}/`, or with `./` if that is meant",
        );
        found.push(Violation::new(Rule::MktempRelative, &call.span, message, help).advice_if(true));
    }
}
