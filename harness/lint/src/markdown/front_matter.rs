//! Where a document's front matter ends.

/// The offset just past the YAML front matter, or 0.
pub(crate) fn front_matter_end(text: &str) -> usize {
    let parts = testbay_base::text::split_front_matter(text).filter(|_| text.starts_with("---"));
    // A page that opens with a rule, and has code before the next one, has no front matter.
    parts
        .filter(|(yaml, _)| !yaml.lines().any(|line| line.starts_with("```")))
        .map_or(0, |(_, body)| text.len() - body.len())
}
