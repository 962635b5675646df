//! Telling the faults that will break a skill from those that are only likely to.

use super::context::{SourceFile, has_word};
use crate::skill_facts::{ReferenceFault, SkillFacts};
use crate::syntax::{Language, Span};

/// The start of each fault in `facts` that is only likely, in order.
pub(super) fn uncertain(file: &SourceFile<'_>, facts: &SkillFacts) -> Vec<usize> {
    let references = facts.references.iter().filter(|reference| match reference.fault {
        ReferenceFault::NotExecutable => !is_run_as_written(file, &reference.span),
        ReferenceFault::BrokenLink => is_in_template(file, &reference.span),
        _ => false,
    });
    let homes = facts.home_folders.iter().map(|home| &home.span);
    let homes = homes.filter(|span| !is_run_as_written(file, span) || is_in_list(file, span));
    let commands = facts.unportable.iter().filter(|(span, construct)| {
        // `make -j$(nproc)` goes on without the count.
        construct.name == "nproc" || !is_run_as_written(file, span)
    });
    let spans = references.map(|reference| &reference.span).chain(homes);
    let mut starts: Vec<usize> =
        spans.chain(commands.map(|(span, _)| span)).map(|span| span.start).collect();
    starts.sort_unstable();
    starts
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

/// Whether the link is in text that the agent is to fill in and write elsewhere.
fn is_in_template(file: &SourceFile<'_>, span: &Span) -> bool {
    let around = file.around(span);
    let has_blank_to_fill = around.after.trim_end().ends_with(']');
    let section = file.outline().headings_at(span.start);
    has_blank_to_fill || has_word(section, &["template", "example", "output format"])
}
