use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A skill's `description` that is missing, or longer than 1,024 characters.
    ///
    /// An agent chooses a skill by its description alone. Text past the specification's limit, or after a ` #` without
    /// quotes, may not reach it. Those two are warnings.
    ///
    /// Bad:
    ///
    /// ```md
    /// ---
    /// name: pdf
    /// ---
    /// ```
    ///
    /// Good:
    ///
    /// ```md
    /// ---
    /// name: pdf
    /// description: Fills PDF forms. Use when a form is attached.
    /// ---
    /// ```
}

const MAX_LENGTH: usize = 1024;

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    let Some(Ok(front_matter)) = &facts.skill.front_matter else { return };
    let field = &front_matter.description;
    let (message, help) = match field.text.as_deref() {
        None if field.is_present => ("the description is not text".to_owned(), "put it in quotes"),
        Some(text) if text.chars().count() > MAX_LENGTH => (
            format!(
                "the description has {} characters, and the limit is {MAX_LENGTH}",
                text.chars().count()
            ),
            "keep what the skill does and when to use it, and move the rest to the body",
        ),
        Some(_) if field.is_cut_short => {
            ("the description ends at ` #`, which starts a comment".to_owned(), "put it in quotes")
        }
        Some(text) if !text.trim().is_empty() => return,
        _ => ("the skill has no `description`".to_owned(), "say what it does, and when to use it"),
    };
    let loads = field.text.as_ref().is_some_and(|text| !text.trim().is_empty());
    found.push(Violation::new(Rule::Description, &field.span, message, help).advice_if(loads));
}
