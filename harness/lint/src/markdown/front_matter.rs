//! Where a document's front matter ends, and the parsing of what follows it.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser};

/// The events of the Markdown from `body_start` on, with their ranges in `text`.
pub(super) fn body_events(
    text: &str,
    body_start: usize,
) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    let events = Parser::new_ext(&text[body_start..], Options::ENABLE_TABLES).into_offset_iter();
    events.map(move |(event, range)| (event, range.start + body_start..range.end + body_start))
}

/// The offset just past the YAML front matter, or 0.
pub(crate) fn front_matter_end(text: &str) -> usize {
    let parts = testbay_base::text::split_front_matter(text).filter(|_| text.starts_with("---"));
    // A page that opens with a rule, and has code before the next one, has no front matter.
    parts
        .filter(|(yaml, _)| !yaml.lines().any(|line| line.starts_with("```")))
        .map_or(0, |(_, body)| text.len() - body.len())
}
