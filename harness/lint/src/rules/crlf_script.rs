use super::faulty_references::violations;
use crate::facts::Facts;
use crate::rule::Rule;
use crate::skill_facts::ReferenceFault;
use crate::violation::Violation;

manual! {
    /// A script that the skill runs, and that has Windows line ends.
    ///
    /// Run directly, its `#!` line names a program that ends in a carriage return. A shell script fails even when
    /// it is given to `bash`.
    ///
    /// Bad:
    ///
    /// ```md
    /// Run `bash scripts/saved-on-windows.sh`.
    /// ```
    ///
    /// Good:
    ///
    /// ```md
    /// Run `bash scripts/check.sh`.
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    found.extend(violations(facts, ReferenceFault::Crlf, Rule::CrlfScript, |reference| {
        let message = format!(
            "`{}` has CRLF line ends, and does not run on Linux or macOS",
            reference.target
        );
        let help = "save it with LF, and keep it so with `eol=lf` in .gitattributes";
        (message, help)
    }));
}
