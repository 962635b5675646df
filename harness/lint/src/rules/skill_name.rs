use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A skill's `name` that is missing, or that the Agent Skills specification does not allow.
    ///
    /// A name has 1 to 64 lower-case letters, digits and hyphens, with no hyphen first, last or doubled.
    /// It is an error only where [an agent refuses the skill](lint.md#what-agents-refuse).
    ///
    /// Bad:
    ///
    /// ```md
    /// ---
    /// name: PDF Tools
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

const MAX_LENGTH: usize = 64;

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    let Some(Ok(front_matter)) = &facts.skill.front_matter else { return };
    let field = &front_matter.name;
    let problem = match front_matter.normalised_name() {
        None => "the skill has no `name`".to_owned(),
        Some(name) => match problem_of(&name) {
            Some(problem) => format!("the name `{name:.80}` {problem}"),
            None => return,
        },
    };
    let help = "use the folder's name, in up to 64 lower-case letters, digits and single hyphens";
    let loads =
        front_matter.normalised_name().is_some_and(|name| name.chars().count() <= MAX_LENGTH);
    found.push(Violation::new(Rule::SkillName, &field.span, problem, help).advice_if(loads));
}

pub(super) fn problem_of(name: &str) -> Option<&'static str> {
    if name.chars().count() > MAX_LENGTH {
        Some("is too long")
    } else if !name.chars().all(|c| c.is_alphanumeric() || c == '-') {
        Some("has other characters than letters, digits and hyphens")
    } else if name != name.to_lowercase() {
        Some("has capital letters")
    } else if name.starts_with('-') || name.ends_with('-') || name.contains("--") {
        Some("has a hyphen first, last or doubled")
    } else {
        None
    }
}
