use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A skill's file that is not called `SKILL.md` in capitals, or is not plain UTF-8.
    ///
    /// A `skill.md` works on macOS, and no agent finds it on Linux. Codex skips a file with a byte order mark or an
    /// invalid byte, and [most agents](lint.md#what-agents-refuse) cannot read UTF-16.
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    found.extend(
        facts
            .skill
            .file_faults
            .iter()
            .map(|fault| Violation::new(Rule::SkillFile, &fault.span, &fault.message, fault.help)),
    );
}
