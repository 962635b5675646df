//! Telling the faults that will break a skill, which are errors, from those that are only likely to.

use super::context::{SourceFile, has_word};
use crate::rule::Rule;
use crate::syntax::{Language, Span};
use crate::violation::Violation;

/// Whether the place of a violation makes it a warning, whatever its rule says.
pub(super) fn is_advice(file: &SourceFile<'_>, violation: &Violation) -> bool {
    let (rule, span) = (violation.rule, &violation.span);
    let folders = || file.path.ancestors().skip(1);
    // A job has a machine to itself.
    if folders().next().is_some_and(|folder| folder.ends_with(".github/workflows")) {
        return true;
    }
    let is_shipped = rule == Rule::BrokenEvals || file.place.ships(file.path);
    if rule.is_about_temp_files() {
        let is_prompt = folders()
            .take(2)
            .any(|folder| folder.ends_with("commands") || folder.ends_with("agents"));
        // The prose of a repository's own notes tells what some code does, far more often than what to do.
        let is_note =
            file.is_markdown() && file.place.checkout.is_some() && !is_shipped && !is_prompt;
        // A page that deletes by pattern most often clears a cache or a full disk on purpose.
        return (is_note && file.fence_at(span).is_none())
            || (rule == Rule::GlobDelete && file.is_markdown());
    }
    let is_under = |words: &[&str]| has_word(file.outline().headings_at(span.start), words);
    !is_shipped
        || match rule {
            // The agent is to fill in such text, and write it elsewhere.
            Rule::BrokenLink => {
                file.around(span).after.trim_end().ends_with(']')
                    || is_under(&["template", "example", "output format"])
            }
            Rule::MissingFile => {
                file.fence_at(span).is_none() && is_under(&["log", "changelog", "history"])
            }
            Rule::HomeFolder => {
                !is_run_as_written(file, span)
                    || is_in_list(file, span)
                    || is_under(&["example", "examples"])
            }
            // `make -j$(nproc)` goes on without the count.
            Rule::PlatformCommand if file.text[span.start..].starts_with("nproc") => true,
            Rule::PlatformCommand | Rule::Bash4Feature | Rule::NotExecutable => {
                !is_run_as_written(file, span)
            }
            _ => false,
        }
}

/// Prose and reference pages describe as often as they instruct, and an agent adapts what it takes from them.
fn is_run_as_written(file: &SourceFile<'_>, span: &Span) -> bool {
    if !file.is_markdown() {
        return true;
    }
    let is_prompt = file.path.ends_with("SKILL.md") || file.place.skill.is_none();
    let is_injected =
        file.around(span).before.rsplit_once('`').is_some_and(|(lead, _)| lead.ends_with('!'));
    is_prompt && (is_injected || file.fence_at(span).is_some())
}

/// A list of paths is most often the places to look in, of which one is enough.
fn is_in_list(file: &SourceFile<'_>, span: &Span) -> bool {
    let around = file.around(span);
    !matches!(file.dialect.language, Language::Shell | Language::Hooks | Language::Markdown)
        && around.after.trim_end().ends_with(',')
        && !around.before.contains(['=', ':'])
}
