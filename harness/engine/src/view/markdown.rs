//! Markdown as a flat list that the page builds elements from, so that no agent's text is ever parsed as HTML.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};

/// A string is text, `[NAME]` opens an element, and `[]` closes the last one.
pub(super) fn tokens(text: &str) -> Value {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let mut tokens = Vec::new();
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Start(Tag::Heading { level, .. }) => tokens.push(json!([level.to_string()])),
            // Nothing that an agent wrote is followed or fetched, so an address is only shown.
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                tokens.push(json!(["abbr", &*dest_url]))
            }
            Event::Start(Tag::List(Some(first))) => tokens.push(json!(["ol", first.to_string()])),
            Event::Start(tag) => tokens.push(json!([element(&tag)])),
            Event::End(_) => tokens.push(json!([])),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                tokens.push(json!(&*text))
            }
            Event::Code(text) => tokens.extend([json!(["code"]), json!(&*text), json!([])]),
            Event::SoftBreak | Event::HardBreak => tokens.extend([json!(["br"]), json!([])]),
            Event::Rule => tokens.extend([json!(["hr"]), json!([])]),
            Event::TaskListMarker(is_done) => {
                tokens.push(json!(if is_done { "☑ " } else { "☐ " }))
            }
            _ => {}
        }
    }
    tokens.into()
}

fn element(tag: &Tag<'_>) -> &'static str {
    match tag {
        Tag::Paragraph => "p",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock | Tag::MetadataBlock(_) => "pre",
        Tag::List(_) => "ul",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        _ => "span",
    }
}
