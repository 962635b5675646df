use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A `SKILL.md` whose front matter is missing, or is not valid YAML.
    ///
    /// [Some agents](lint.md#what-agents-refuse) then do not load the skill. The usual cause, a `: ` inside a description
    /// without quotes, is a warning, as only stricter tools refuse that.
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
            found.extend(front_matter.tolerated.iter().map(|fault| {
                Violation::new(Rule::FrontMatter, &fault.span, &fault.message, fault.help)
                    .advice_if(true)
            }));
            found.extend(front_matter.odd_metadata.iter().map(|span| {
                Violation::new(
                    Rule::FrontMatter,
                    span,
                    "Codex skips a skill whose `metadata` is no mapping",
                    "write `key: value` lines beneath it",
                )
            }));
            let field = &front_matter.compatibility;
            let message = match field.text.as_ref().map(|text| text.chars().count()) {
                Some(length) if length > MAX_COMPATIBILITY => {
                    format!("`compatibility` has {length} characters")
                }
                None if field.is_present => "`compatibility` is not text".to_owned(),
                _ => return,
            };
            found.push(
                Violation::new(
                    Rule::FrontMatter,
                    &field.span,
                    message,
                    format!("write one text of up to {MAX_COMPATIBILITY} characters"),
                )
                .advice_if(true),
            );
        }
        None => {}
    }
}
