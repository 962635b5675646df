use super::faulty_references::violations;
use super::help::for_missing_path;
use crate::facts::Facts;
use crate::rule::Rule;
use crate::skill_facts::ReferenceFault;
use crate::violation::Violation;

manual! {
    /// Off by default. A missing `scripts/...` on a page that also speaks of a project or a repository.
    ///
    /// The script may then be the project's and not the skill's, which it was about half the time in public skills.
    /// Turn the rule on with `extend_select` if your skills run only scripts of their own.
    ///
    /// Bad:
    ///
    /// ```md
    /// In the project, run `python scripts/gone.py`.
    /// ```
    ///
    /// Good:
    ///
    /// ```md
    /// In the project, run `python "${CLAUDE_SKILL_DIR}/scripts/fill.py"`.
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    found.extend(
        violations(facts, ReferenceFault::MaybeMissing, Rule::MissingScript, |reference| {
            let message = format!("`{}` does not exist", reference.target);
            let help = for_missing_path(reference);
            (message, help)
        })
        .map(|violation| violation.advice_if(true)),
    );
}
