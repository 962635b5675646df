//! Where a document's front matter ends.

/// The offset just past the YAML front matter, or 0.
pub(crate) fn front_matter_end(text: &str) -> usize {
    let mut lines = text.split_inclusive('\n');
    let Some(first) = lines.next().filter(|line| line.trim_end() == "---") else { return 0 };
    let mut end = first.len();
    for line in lines {
        end += line.len();
        if matches!(line.trim_end(), "---" | "...") {
            return end;
        } else if line.starts_with("```") {
            break;
        }
    }
    0
}
