use super::faulty_references::violations;
use crate::facts::Facts;
use crate::rule::Rule;
use crate::skill_facts::ReferenceFault;
use crate::violation::Violation;

manual! {
    /// A link or a script that is in the repository, but not where the installed skill would look.
    ///
    /// Installers copy only the skill's folder, or its plugin's. A skill in a hidden folder such as `.claude/skills` is
    /// used where it is, and is left alone. This is a warning.
    ///
    /// Bad:
    ///
    /// ```md
    /// See [the style guide](../STYLE.md).
    /// ```
    ///
    /// Good:
    ///
    /// ```md
    /// See [the style guide](references/guide.md).
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    let outside = violations(facts, ReferenceFault::Outside, Rule::OutsideSkill, |reference| {
        (
            format!("`{}` is outside the skill's folder", reference.target),
            "move it into the skill; in a plugin, start its path with `${CLAUDE_PLUGIN_ROOT}`",
        )
    });
    found.extend(outside.map(|violation| violation.advice_if(true)));
}
