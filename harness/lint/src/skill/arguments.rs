//! Finding each `$1` in a `SKILL.md` that Claude Code would replace, and that its author did not mean as an argument.

use super::context::SourceFile;
use crate::skill_facts::Named;
use crate::syntax::{Language, variables_read};

pub(super) fn read(file: &SourceFile<'_>) -> Vec<Named> {
    let digits = variables_read(file.text).filter(|(at, name)| {
        matches!(name.as_bytes(), [b'0'..=b'9'])
            && file.text[..*at].strip_suffix('$').is_some_and(|before| !before.ends_with('\\'))
    });
    let found = digits.map(|(at, name)| Named { span: at - 1..at + 1, name: format!("${name}") });
    let is_not_an_argument = |found: &Named| {
        let around = file.around(&found.span);
        let is_price = matches!(around.after.as_bytes(), [b'.' | b',', b'0'..=b'9', ..]);
        let is_in_program = file.fence_at(&found.span).is_some_and(|fence| {
            let before = file.lines_before(found.span.start, 12);
            let before =
                &before[before.len().saturating_sub(found.span.start - fence.range.start)..];
            fence.label == "sql"
                || fence.language().is_some_and(|language| {
                    !matches!(language, Language::Shell | Language::Markdown | Language::Hooks)
                })
                || ["#!/", "() {"].iter().any(|sign| before.contains(sign))
        });
        let is_in_awk = file
            .lines_before(found.span.start, 3)
            .rsplit_once("awk ")
            .is_some_and(|(_, program)| program.matches('\'').count() % 2 == 1);
        found.span.start >= file.outline().body_start && (is_price || is_in_program || is_in_awk)
    };
    found.filter(is_not_an_argument).collect()
}
