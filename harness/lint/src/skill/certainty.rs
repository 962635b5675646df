//! Telling the faults that will break a skill, which are errors, from those that are only likely to.

use super::context::{SourceFile, has_word};
use crate::rule::Rule;
use crate::syntax::{Language, Span};
use crate::violation::Violation;

/// Makes a warning of each violation whose place calls for that, whatever its rule says.
pub(super) fn soften(file: &SourceFile<'_>, violations: &mut [Violation]) {
    // A job has a machine to itself.
    let is_workflow =
        file.path.parent().is_some_and(|folder| folder.ends_with(".github/workflows"));
    let stem = file.path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_wrong_on_purpose = has_word(
        &stem,
        &["bad", "insecure", "vulnerable", "anti-patterns", "antipatterns", "red-flags"],
    );
    let ships = file.place.ships(file.path);
    for violation in violations.iter_mut().filter(|violation| !violation.is_advice) {
        violation.is_advice =
            is_workflow || is_wrong_on_purpose || is_advice(file, ships, violation);
    }
}

/// `ships` says whether an agent is given the file.
fn is_advice(file: &SourceFile<'_>, ships: bool, violation: &Violation) -> bool {
    let (rule, span) = (violation.rule, &violation.span);
    let is_shipped = ships || rule == Rule::BrokenEvals;
    if rule.is_about_temp_files() {
        return (!is_shipped && is_in_notes(file, span))
            // A page that deletes by pattern most often clears a cache or a full disk on purpose.
            || (rule == Rule::GlobDelete && file.is_markdown())
            // The folder of a socket is most often that of the server, which is another program.
            || (rule == Rule::SharedRoot && file.text[span.clone()].contains(".sock"));
    }
    let is_under = |words: &[&str]| has_word(file.outline().headings_at(span.start), words);
    !is_shipped
        || match rule {
            // The agent is to fill in such text and write it elsewhere, or can do without the link.
            Rule::BrokenLink => {
                file.around(span).after.trim_end().ends_with(']')
                    || is_in_sample_page(file, span)
                    || is_under(&[
                        "template",
                        "example",
                        "output format",
                        "related",
                        "see also",
                        "contributing",
                    ])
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

/// Whether it is in a repository's `docs`, or in the prose of another page that is no agent's prompt.
fn is_in_notes(file: &SourceFile<'_>, span: &Span) -> bool {
    let Some(inside) =
        file.place.checkout.as_ref().and_then(|top| file.path.strip_prefix(top).ok())
    else {
        return false;
    };
    let is_in =
        |names: &[&str]| inside.iter().any(|folder| names.iter().any(|name| folder == *name));
    let is_note =
        file.is_markdown() && !file.path.ends_with("SKILL.md") && !is_in(&["commands", "agents"]);
    is_note && (is_in(&["docs"]) || file.fence_at(span).is_none())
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

/// A sample page in a fence may have fences of its own. The first of those to close ends the outer one too early, so the
/// rest of the sample reads as prose, up to the mark that was meant to end it.
fn is_in_sample_page(file: &SourceFile<'_>, span: &Span) -> bool {
    let fences = &file.outline().fences;
    let earlier = &fences[..fences.partition_point(|fence| fence.range.end <= span.start)];
    earlier.iter().rev().take(20).take_while(|fence| !fence.label.is_empty()).any(|fence| {
        fence.language() == Some(Language::Markdown)
            && file.text[fence.range.clone()].matches("```").count() % 2 == 1
    })
}
