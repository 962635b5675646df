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
    /// text gives an example, has the file created, or may mean the user's project. Without such a variable the
    /// finding is a warning. The paths in a plugin's `plugin.json`, `hooks.json` and `.mcp.json` are checked too.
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
    for (fault, is_advice) in
        [(ReferenceFault::Missing, false), (ReferenceFault::LikelyMissing, true)]
    {
        let missing = violations(facts, fault, Rule::MissingFile, |reference| {
            (format!("`{}` does not exist", reference.target), for_missing_path(reference))
        });
        found.extend(missing.map(|violation| violation.advice_if(is_advice)));
    }
}
