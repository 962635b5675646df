use super::skill_name;
use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A skill whose `name` differs from its folder's.
    ///
    /// The Agent Skills specification wants them equal. Agents load the skill, but differ in which of the two they go by,
    /// so this is a warning. A skill at the top of a git checkout is left alone, as whoever clones it names that folder.
    ///
    /// Bad, in `pdf/SKILL.md`:
    ///
    /// ```md
    /// ---
    /// name: pdf-tools
    /// description: Fills forms.
    /// ---
    /// ```
    ///
    /// Good:
    ///
    /// ```md
    /// ---
    /// name: pdf
    /// description: Fills forms.
    /// ---
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    let Some(Ok(front_matter)) = &facts.skill.front_matter else { return };
    // An invalid name has a finding already, whose help is to use the folder's.
    let name = front_matter.normalised_name().filter(|name| skill_name::problem_of(name).is_none());
    if let Some((name, folder)) =
        name.zip(front_matter.folder.as_ref()).filter(|(name, folder)| name != *folder)
    {
        let message = format!("the name `{name}` differs from the folder's, `{folder}`");
        found.push(
            Violation::new(
                Rule::NameMismatch,
                &front_matter.name.span,
                message,
                "rename one of them",
            )
            .advice_if(true),
        );
    }
}
