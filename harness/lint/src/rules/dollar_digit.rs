use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A `$1` in a `SKILL.md` that is part of a program or a price.
    ///
    /// When a skill is called with arguments, Claude Code puts them in place of `$0` to `$9` before the model reads the
    /// page, in code too. Other files are left as they are. This is a warning.
    ///
    /// Bad:
    ///
    /// ```sh
    /// du -k . | awk '{ print $1 }'
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// du -k . | cut -f 1
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for digit in &facts.skill.dollar_digits {
        let message =
            format!("Claude Code replaces `{}` with one of the skill's arguments", digit.name);
        let help =
            "write it another way, such as `USD 1` or awk's `$(1)`, or move code to a script";
        found.push(Violation {
            cause: Some("$".to_owned()),
            ..Violation::new(Rule::DollarDigit, &digit.span, message, help).advice_if(true)
        });
    }
}
