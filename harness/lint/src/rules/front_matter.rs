use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A `SKILL.md` whose front matter is missing, or is not valid YAML.
    ///
    /// A strict agent does not load the skill. The usual cause is a `: ` inside a description without quotes.
    /// Keys that the Agent Skills specification lacks are fine, and `compatibility` may have 500 characters.
    ///
    /// Bad:
    ///
    /// ```md
    /// ---
    /// name: pdf
    /// description: Fills forms. Use when: a PDF is attached.
    /// ---
    /// ```
    ///
    /// Good:
    ///
    /// ```md
    /// ---
    /// name: pdf
    /// description: "Fills forms. Use when: a PDF is attached."
    /// ---
    /// ```
}

const MAX_COMPATIBILITY: usize = 500;

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    match &facts.skill.front_matter {
        Some(Err(fault)) => {
            found.push(Violation::new(Rule::FrontMatter, &fault.span, &fault.message, fault.help))
        }
        Some(Ok(front_matter)) => {
            let field = &front_matter.compatibility;
            let message = match field.text.as_ref().map(|text| text.chars().count()) {
                Some(length) if length > MAX_COMPATIBILITY => {
                    format!("`compatibility` has {length} characters")
                }
                None if field.is_present => "`compatibility` is not text".to_owned(),
                _ => return,
            };
            found.push(Violation::new(
                Rule::FrontMatter,
                &field.span,
                message,
                format!("write one text of up to {MAX_COMPATIBILITY} characters"),
            ));
        }
        None => {}
    }
}
