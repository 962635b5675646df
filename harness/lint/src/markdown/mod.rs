//! Finding the fences, inline code and instructions in a document.

mod examples;
mod fence;
mod front_matter;
mod lost_variables;
mod outline;
mod prose;
mod sentence;
mod settings;
mod words;

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use self::examples::DocumentContext;
use self::front_matter::body_events;
pub(super) use self::front_matter::front_matter_end;
pub(super) use self::outline::{Fence, Outline, lost_results};
use self::prose::Paragraph;
use super::hooks;
use super::reader::Reader;
use super::syntax::{Language, Snippet, TooComplex, mentions_temp};

/// A code or HTML block whose end has not been reached yet.
#[derive(Default)]
struct Block {
    label: String,
    lines: Vec<Range<usize>>,
}

pub(super) fn read(reader: &mut Reader, document: &Snippet<'_>) -> Result<(), TooComplex> {
    let mut document = with_fences_unescaped(document);
    let first_lost = reader.facts.lost_variables.len();
    document.has_placeholders = true;
    let body_start = front_matter_end(&document.text);
    if body_start > 0 {
        hooks::read(reader, &document.slice(0..body_start))?;
    }

    let mut context = DocumentContext::default();
    let mut paragraph = Paragraph::default();
    // A fence inside a list or a quote arrives a line at a time, without its indentation.
    let mut block: Option<Block> = None;
    for (event, range) in body_events(&document.text, body_start) {
        match event {
            Event::Text(_) | Event::Html(_) if block.is_some() => {
                block.iter_mut().for_each(|block| block.lines.push(range.clone()))
            }
            Event::Text(_) | Event::InlineHtml(_) => paragraph.push_text(&document, range),
            Event::Code(_) => paragraph.push_code(&document, range),
            Event::SoftBreak | Event::HardBreak => paragraph.push_break(),
            Event::Start(Tag::Emphasis | Tag::Strong | Tag::Link { .. } | Tag::Image { .. })
            | Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link | TagEnd::Image) => {}
            Event::End(TagEnd::CodeBlock) => {
                let Some(Block { label, lines }) = block.take() else { continue };
                if fence::may_matter(reader, &document.text[range]) {
                    fence::read(reader, &label, &document.gather(lines), &context)?;
                }
                context.after_fence();
            }
            Event::End(TagEnd::HtmlBlock) => {
                let Some(Block { lines, .. }) = block.take() else { continue };
                if !context.after_html(&document.text[range]) {
                    read_tagged(reader, &document.gather(lines))?;
                }
            }
            other => {
                paragraph.read(reader, &document, &context)?;
                match &other {
                    Event::End(TagEnd::Heading(level)) => {
                        context.enter_section(*level as usize, paragraph.words())
                    }
                    Event::Start(Tag::Table(_)) | Event::End(TagEnd::Table) => {
                        context.enter_table()
                    }
                    Event::Start(Tag::List(_)) => {
                        if !paragraph.is_empty() {
                            context.after_paragraph(paragraph.words());
                        }
                        context.enter_list();
                    }
                    Event::End(TagEnd::List(_)) => context.leave_list(),
                    Event::Start(Tag::TableRow) => context.enter_row(),
                    Event::End(TagEnd::TableCell) => context.after_cell(paragraph.words()),
                    _ if paragraph.is_empty() => {}
                    _ => context.after_paragraph(paragraph.words()),
                }
                paragraph.clear();
                block = match other {
                    Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(label))) => {
                        Some(Block { label: label.into_string(), lines: Vec::new() })
                    }
                    Event::Start(Tag::CodeBlock(CodeBlockKind::Indented) | Tag::HtmlBlock) => {
                        Some(Block::default())
                    }
                    _ => block,
                };
            }
        }
    }
    if reader.facts.lost_variables.len() > first_lost
        && lost_variables::explains_shells(&document.text)
    {
        reader.facts.lost_variables.truncate(first_lost);
    }
    Ok(())
}

/// A generated file may have a backslash before each backtick of a fence. An agent reads it as a fence all
/// the same.
fn with_fences_unescaped<'a>(document: &Snippet<'a>) -> Snippet<'a> {
    const ESCAPED: &str = r"\`\`\`";
    if !document.text.contains(ESCAPED) {
        return document.clone();
    }
    let (mut backslashes, mut is_in_real_fence, mut is_in_escaped) = (Vec::new(), false, false);
    for (range, line) in document.lines() {
        let code = line.trim_start();
        is_in_real_fence ^= code.starts_with("```");
        let is_fence = code.starts_with(ESCAPED) && !is_in_real_fence;
        is_in_escaped ^= is_fence;
        if is_fence || is_in_escaped {
            let escapes =
                line.match_indices('\\').filter(|(at, _)| line[at + 1..].starts_with(['`', '$']));
            backslashes.extend(escapes.map(|(at, _)| range.start + at));
        }
    }
    if backslashes.is_empty() { document.clone() } else { document.without_bytes(backslashes) }
}

/// Skills wrap Markdown in tags such as `<process>`, which CommonMark takes for raw HTML up to the
/// next blank line. An agent reads straight through them, so read on from the line after the tag.
fn read_tagged(reader: &mut Reader, block: &Snippet<'_>) -> Result<(), TooComplex> {
    if !mentions_temp(&block.text) || block.text.trim_start().starts_with("<!--") {
        return Ok(());
    }
    let content = block.lines().filter_map(|(range, line)| {
        let mut rest = line;
        while rest.trim_start().starts_with('<') {
            rest = rest.split_once('>')?.1;
        }
        Some(range.end - rest.len()..range.end)
    });
    reader.read(Language::Markdown, &block.gather(content))
}
