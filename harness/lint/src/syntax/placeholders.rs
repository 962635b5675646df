//! Making a document's shell parse: `<name>` would otherwise be two redirections.

use std::ops::Range;

const MAX_PLACEHOLDER_BYTES: usize = 160;

pub struct Masked {
    pub text: String,
    pub placeholders: Vec<Range<usize>>,
}

/// Overwrites each placeholder with as many underscores, so that offsets stay the same.
pub fn mask(text: &str) -> Masked {
    let mut masked = String::with_capacity(text.len());
    let mut ranges = Vec::new();
    while let Some(character) = text[masked.len()..].chars().next() {
        let (before, rest) = text.split_at(masked.len());
        let length = match character {
            '<' if !before.ends_with('<') => angled(rest),
            '{' if !before.ends_with('$') || rest.starts_with("{{") => braced(rest),
            _ => None,
        };
        match length {
            Some(length) => {
                ranges.push(before.len()..before.len() + length);
                masked.extend(std::iter::repeat_n('_', length));
            }
            None if character == '\'' && is_contraction(before, &rest[1..]) => masked.push('_'),
            None => masked.push(character),
        }
    }
    Masked { text: masked, placeholders: ranges }
}

fn angled(text: &str) -> Option<usize> {
    if !text[1..].starts_with(|c: char| c.is_alphanumeric() || matches!(c, '.' | '…' | '_')) {
        return None;
    }
    let mut depth = 0;
    for (index, byte) in text.bytes().enumerate().take(MAX_PLACEHOLDER_BYTES) {
        match byte {
            b'\n' => return None,
            b'<' => depth += 1,
            b'>' if depth > 1 => depth -= 1,
            b'>' => {
                let inside = &text[1..index];
                // `sort <in >out` and `cmd <in 2>err` are real redirections.
                let redirects = inside.ends_with(' ') || inside.ends_with(" 2");
                let has_open_quote = !inside.matches('"').count().is_multiple_of(2);
                return if redirects || has_open_quote { None } else { Some(index + 1) };
            }
            _ => {}
        }
    }
    None
}

fn braced(text: &str) -> Option<usize> {
    let window = &text[..text.floor_char_boundary(MAX_PLACEHOLDER_BYTES)];
    if window.starts_with("{{") || window.starts_with("{%") {
        let end = window.find(if window.starts_with("{{") { "}}" } else { "%}" })?;
        return if window[..end].contains('\n') { None } else { Some(end + 2) };
    }
    let inside = window[1..].split_once('}')?.0;
    let is_name = inside.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && inside.chars().all(|c| c.is_alphanumeric() || "_-. ".contains(c));
    if is_name { Some(inside.len() + 2) } else { None }
}

/// The apostrophe of "don't" or "user's", which in a document opens no string.
fn is_contraction(before: &str, after: &str) -> bool {
    let ending = after.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    let word = &before[before.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len()..];
    !word.is_empty()
        && !before[..before.len() - word.len()].ends_with('-')
        && matches!(ending, "s" | "t" | "d" | "m" | "re" | "ll" | "ve")
        && after[ending.len()..].starts_with([' ', '\n'])
}
