use super::faulty_references::violations;
use crate::facts::Facts;
use crate::rule::Rule;
use crate::skill_facts::ReferenceFault;
use crate::violation::Violation;

manual! {
    /// A script that the skill runs directly, and that has no execute bit.
    ///
    /// The call fails with "Permission denied".
    ///
    /// Bad:
    ///
    /// ```md
    /// Run `./scripts/fill.py form.pdf`.
    /// ```
    ///
    /// Good:
    ///
    /// ```md
    /// Run `python scripts/fill.py form.pdf`.
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    found.extend(violations(facts, ReferenceFault::NotExecutable, Rule::NotExecutable, |reference| {
        let message = format!("`{}` is run directly, and is not executable", reference.target);
        let help = "`chmod +x` it and commit that (on Windows, `git add --chmod=+x`), or name its interpreter here";
        (message, help)
    }));
}
