//! Where a document's fences, sections and comments are, for readers that start from a search of its text.
//!
//! `markdown::read` walks the same events, but hides inline code from its sentences. Here it is kept, because a
//! heading such as "`apt` packages" tells which platform a fence is for.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use super::examples::{self, DocumentContext};
use super::fence::{is_session, label_of, prompted_lines};
use super::front_matter::{body_events, front_matter_end};
use super::lost_variables;
use crate::facts::Named;
use crate::shell::looks_like_command;
use crate::syntax::{Language, Snippet};

/// How much of the paragraph before a fence is kept.
const INTRO_BYTES: usize = 400;

#[derive(Default)]
pub struct Outline {
    pub body_start: usize,
    pub fences: Vec<Fence>,
    /// Each section's start, and its headings in lower case.
    sections: Vec<(usize, String)>,
    comments: Vec<Range<usize>>,
}

pub struct Fence {
    pub range: Range<usize>,
    pub label: String,
    /// The end of the paragraph before it, in lower case.
    pub intro: String,
    lines: Vec<Range<usize>>,
    context: DocumentContext,
    /// What is marked as a bad example. Few fences are ever asked about.
    bad_lines: OnceCell<Vec<Range<usize>>>,
}

impl Outline {
    pub fn of(document: &Snippet<'_>) -> Self {
        let mut outline = Self { body_start: front_matter_end(&document.text), ..Self::default() };
        let (mut context, mut words, mut open) =
            (DocumentContext::default(), String::new(), None::<Fence>);
        for (event, range) in body_events(&document.text, outline.body_start) {
            match (event, &mut open) {
                (Event::Text(_), Some(fence)) => fence.lines.push(range),
                (Event::Text(text) | Event::Code(text), None) => words.push_str(&text),
                (Event::SoftBreak | Event::HardBreak, _) => words.push(' '),
                (Event::Start(Tag::CodeBlock(kind)), _) => {
                    if !words.is_empty() {
                        context.after_paragraph(&std::mem::take(&mut words));
                    }
                    let label = if let CodeBlockKind::Fenced(info) = kind {
                        label_of(&info)
                    } else {
                        String::new()
                    };
                    let intro = context.intro();
                    let intro =
                        &intro[intro.ceil_char_boundary(intro.len().saturating_sub(INTRO_BYTES))..];
                    open = Some(Fence {
                        range,
                        label,
                        intro: intro.to_lowercase(),
                        lines: Vec::new(),
                        context: context.clone(),
                        bad_lines: OnceCell::new(),
                    });
                }
                (Event::End(TagEnd::CodeBlock), _) => {
                    outline.fences.extend(open.take());
                    context.after_fence();
                }
                (Event::End(TagEnd::Heading(level)), _) => {
                    context.enter_section(level as usize, &std::mem::take(&mut words));
                    outline.sections.push((range.start, context.headings().to_lowercase()));
                }
                (Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::TableCell), _)
                    if !words.is_empty() =>
                {
                    context.after_paragraph(&std::mem::take(&mut words));
                }
                (Event::Start(Tag::HtmlBlock), _)
                    if document.text[range.clone()].trim_start().starts_with("<!--") =>
                {
                    outline.comments.push(range)
                }
                _ => {}
            }
        }
        outline
    }

    pub fn fence_at(&self, offset: usize) -> Option<&Fence> {
        self.fences
            .get(self.fences.partition_point(|fence| fence.range.end <= offset))
            .filter(|fence| fence.range.contains(&offset))
    }

    pub fn headings_at(&self, offset: usize) -> &str {
        self.sections[..self.sections.partition_point(|(start, _)| *start <= offset)]
            .last()
            .map_or("", |(_, headings)| headings)
    }

    /// Whether the offset is in a comment or a bad example.
    pub fn is_ignored(&self, document: &Snippet<'_>, offset: usize) -> bool {
        let ranges = self.fence_at(offset).map_or(&self.comments, |fence| {
            fence.bad_lines.get_or_init(|| {
                let content = document.gather(fence.lines.iter().cloned());
                let bad = examples::bad_lines(&content, fence.context.is_bad_example());
                bad.into_iter().map(|lines| content.span(lines)).collect()
            })
        });
        ranges
            .get(ranges.partition_point(|range| range.end <= offset))
            .is_some_and(|range| range.contains(&offset))
    }
}

impl Fence {
    pub fn language(&self) -> Option<Language> {
        Language::of_label(&self.label)
    }

    /// Its shell commands, without prompts or output. `None` if it holds something else.
    pub fn commands(&self, document: &Snippet<'_>) -> Option<Snippet<'static>> {
        let is_shell = self.language() == Some(Language::Shell);
        if !is_shell && !self.label.is_empty() && !is_session(&self.label) {
            return None;
        }
        let mut content = document.gather(self.lines.iter().cloned());
        content.has_placeholders = true;
        if let Some(commands) = prompted_lines(&content) {
            return Some(content.gather(commands));
        }
        if is_shell {
            return Some(content);
        }
        let commands = content.gather(
            content
                .lines()
                .filter(|(_, line)| looks_like_command(line.trim()))
                .map(|(range, _)| range),
        );
        Some(commands).filter(|commands| !commands.text.is_empty())
    }
}

/// The variables that get the result of any command in one fence, and are read in another.
pub(crate) fn lost_results(document: &Snippet<'_>, outline: &Outline) -> Vec<Named> {
    let (mut carried, mut lost) = (HashSet::new(), Vec::new());
    let fences = outline.fences.iter().filter(|fence| fence.language() == Some(Language::Shell));
    fences
        .filter_map(|fence| fence.commands(document))
        .for_each(|fence| lost_variables::read(&fence, "", &mut carried, &mut lost));
    lost.retain(|variable| !outline.is_ignored(document, variable.span.start));
    if lost.is_empty() || lost_variables::explains_shells(&document.text) {
        Vec::new()
    } else {
        lost
    }
}
