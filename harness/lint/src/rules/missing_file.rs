use super::faulty_references::violations;
use super::help::for_missing_path;
use crate::facts::Facts;
use crate::rule::Rule;
use crate::skill_facts::ReferenceFault;
use crate::violation::Violation;

manual! {
    /// A script or another file of the skill's own that it names, and that is not there.
    ///
    /// A path is taken for the skill's own if it starts with `${CLAUDE_SKILL_DIR}`, `${CLAUDE_PLUGIN_ROOT}`,
    /// `{baseDir}` or the like, or with a folder such as `scripts/` or `references/`. The rule is quiet where the
    /// text gives an example, has the file created, or may mean the user's project.
    ///
    /// Bad:
    ///
    /// ```md
    /// Run `python scripts/gone.py`.
    /// ```
    ///
    /// Good:
    ///
    /// ```md
    /// Run `python scripts/fill.py`.
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    found.extend(violations(facts, ReferenceFault::Missing, Rule::MissingFile, |reference| {
        let message = format!("`{}` does not exist", reference.target);
        let help = for_missing_path(reference);
        (message, help)
    }));
}
