//! Shaping text from outside so that it is safe to show.

use std::path::Path;

use testbay_base::text::printable;

/// Escapes the C1 controls and direction marks that JSON allows and a terminal would obey, and ends
/// the line.
pub(crate) fn json_text(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character >= '\x7f' && testbay_base::text::is_unprintable(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped + "\n"
}

/// Like `printable`, but line breaks stay.
pub(crate) fn multiline(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// Text from outside, as indented lines.
pub(crate) fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {}\n", printable(&line.replace('\t', "    ")))).collect()
}

/// The first `most` lines, indented, and a count of the rest.
pub(crate) fn first_lines(lines: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = lines.len().saturating_sub(most);
    let count = (more > 0).then(|| format!("and {more} more"));
    lines.take(most).chain(count).map(|line| format!("  {line}\n")).collect()
}

/// A path for people: relative when it is beneath the current folder.
pub(crate) fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let short = path.strip_prefix(here).ok().filter(|rest| !rest.as_os_str().is_empty());
    printable(&short.unwrap_or(path).to_string_lossy()).into_owned()
}
