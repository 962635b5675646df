use super::faulty_references::violations;
use super::help::for_missing_path;
use crate::facts::Facts;
use crate::rule::Rule;
use crate::skill_facts::ReferenceFault;
use crate::violation::Violation;

manual! {
    /// A link in a skill to a file that is not there.
    ///
    /// The path may start at the page's own folder, or at the skill's. A name that differs only in case is
    /// reported on macOS too, since it fails on Linux. Templates, examples and code are not read for links.
    ///
    /// Bad:
    ///
    /// ```md
    /// See [the guide](references/gone.md).
    /// ```
    ///
    /// Good:
    ///
    /// ```md
    /// See [the guide](references/guide.md).
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    found.extend(violations(facts, ReferenceFault::BrokenLink, Rule::BrokenLink, |reference| {
        let message = format!("the link's target `{}` does not exist", reference.target);
        let help = for_missing_path(reference);
        (message, help)
    }));
}
