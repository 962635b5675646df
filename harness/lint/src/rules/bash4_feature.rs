use crate::facts::Facts;
use crate::rule::Rule;
use crate::skill_facts::Platform;
use crate::violation::Violation;

manual! {
    /// A feature of bash 4 or later. macOS comes with bash 3.2.
    ///
    /// [One table](rules.md#shell-that-works-on-one-platform) lists them. The rule is quiet where the code checks
    /// `BASH_VERSINFO`, or says that it needs bash 4 or Linux.
    ///
    /// Bad:
    ///
    /// ```sh
    /// mapfile -t files < list.txt
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// while IFS= read -r file; do files+=("$file"); done < list.txt
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for (span, construct) in
        facts.skill.unportable.iter().filter(|(_, construct)| construct.platform == Platform::Bash4)
    {
        let message = format!("`{}` needs bash 4, and macOS has 3.2", construct.name);
        found.push(Violation {
            cause: Some(message.clone()),
            ..Violation::new(Rule::Bash4Feature, span, message, construct.instead)
        });
    }
}
