//! What the rules about a skill's links and files have in common.

use crate::facts::Facts;
use crate::rule::Rule;
use crate::skill_facts::{Reference, ReferenceFault};
use crate::violation::Violation;

/// A violation of `rule` for each reference with this fault. `describe` gives its message and its help.
pub(super) fn violations<Help: Into<String>>(
    facts: &Facts,
    fault: ReferenceFault,
    rule: Rule,
    describe: fn(&Reference) -> (String, Help),
) -> impl Iterator<Item = Violation> {
    let faulty = facts.skill.references.iter().filter(move |reference| reference.fault == fault);
    faulty.map(move |reference| {
        let (message, help) = describe(reference);
        Violation {
            cause: Some(reference.target.clone()),
            ..Violation::new(rule, &reference.span, message, help)
        }
    })
}
