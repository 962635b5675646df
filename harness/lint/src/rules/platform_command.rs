use crate::facts::Facts;
use crate::rule::Rule;
use crate::skill_facts::Platform;
use crate::violation::Violation;

manual! {
    /// A command or an option that only GNU systems have, or only macOS.
    ///
    /// [One table](rules.md#shell-that-works-on-one-platform) lists them. The rule is quiet where the code checks
    /// the platform or has a fallback, and where the code or its text is about that one platform.
    ///
    /// Bad:
    ///
    /// ```sh
    /// sed -i 's/draft/final/' notes.md
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// sed -i.bak 's/draft/final/' notes.md && rm notes.md.bak
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for (span, construct) in &facts.skill.unportable {
        let lacking = match construct.platform {
            Platform::Gnu => "macOS",
            Platform::Bsd => "Linux",
            Platform::Bash4 => continue,
        };
        let message = format!("`{}` fails on {lacking}", construct.name);
        found.push(Violation::new(Rule::PlatformCommand, span, message, construct.instead));
    }
}
