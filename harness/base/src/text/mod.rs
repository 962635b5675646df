//! Decoding text files, and escaping text for display.

mod encoding;
pub mod located;

use std::borrow::Cow;

pub use encoding::Decoded;
pub use located::Complaint;

/// Escapes control and bidirectional characters, so that `text` cannot control a terminal or fake
/// another line of output.
///
/// ```
/// assert_eq!(testbay_base::text::printable("a\x1b[2Jb\n"), "a\\u{1b}[2Jb\\n");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_unprintable(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    Cow::Owned(shown)
}

/// Whether [`printable`] escapes this character.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

/// `count` and `noun`, with an `s` unless there is exactly one.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few distinct names, and how many more there are.
pub fn some_of(names: impl IntoIterator<Item = impl ToString>) -> String {
    const MOST_NAMED: usize = 5;
    let mut seen = std::collections::HashSet::new();
    let names = names.into_iter().map(|name| name.to_string());
    let names = Vec::from_iter(names.filter(|name| seen.insert(name.clone())));
    match names.len().checked_sub(MOST_NAMED) {
        Some(more @ 1..) => format!("{} and {more} more", names[..MOST_NAMED].join(", ")),
        _ => names.join(", "),
    }
}

/// The choice that `given` is most likely a misspelling of.
pub fn closest<'a>(given: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = given.to_lowercase();
    choices
        .into_iter()
        .map(|choice| (strsim::damerau_levenshtein(&given, choice), choice))
        .filter(|(distance, choice)| *distance <= choice.len().div_ceil(3))
        .min()
        .map(|(_, choice)| choice)
}

/// A hint for an unknown name: the likely one, or else the choices.
pub fn suggest(given: &str, choices: &[&str]) -> String {
    const MAX_LISTED: usize = 30;
    let mut seen = std::collections::HashSet::new();
    let choices: Vec<&str> =
        choices.iter().copied().filter(|choice| seen.insert(*choice)).collect();
    match closest(given, choices.iter().copied()) {
        _ if given.split_once(',').is_some_and(|(first, _)| choices.contains(&first)) => {
            "give one at a time".to_owned()
        }
        Some(choice) => format!("did you mean `{choice}`?"),
        None if choices.is_empty() => "there are none to choose from".to_owned(),
        None => {
            let more = if choices.len() > MAX_LISTED { ", ..." } else { "" };
            format!("choose from `{}`{more}", choices[..choices.len().min(MAX_LISTED)].join("`, `"))
        }
    }
}

/// The line and column, both from 1, of a byte offset.
pub fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1)
}

/// Converts CR-only line ends to LF. The length is unchanged, so offsets stay valid.
pub fn with_newlines(text: &str) -> Cow<'_, str> {
    if text.contains('\r') && !text.contains('\n') {
        text.replace('\r', "\n").into()
    } else {
        text.into()
    }
}

/// The YAML between the two `---` lines that open a Markdown file, and the text after them.
pub fn split_front_matter(text: &str) -> Option<(&str, &str)> {
    let (first_line, rest) = text.trim_start().split_once('\n')?;
    if first_line.trim_end() != "---" {
        return None;
    }
    let mut offset = 0;
    for line in rest.split_inclusive('\n') {
        if line.trim_end() == "---" {
            return Some((&rest[..offset], &rest[offset + line.len()..]));
        }
        offset += line.len();
    }
    None
}

/// Text that GitHub's Markdown shows as it is, with no link, mention or markup.
pub fn escape_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in
        printable(text).replace("://", ":\u{200b}//").replace("www.", "www\u{200b}.").chars()
    {
        escaped.extend("\\`*_[]<>|&~!$#@".contains(character).then_some('\\'));
        escaped.push(character);
        // These are found after rendering, so a backslash would not stop them.
        escaped.extend("#@".contains(character).then_some('\u{200b}'));
    }
    escaped
}

/// A word as the user would type it in a shell.
pub fn shell_word(word: &str) -> String {
    // Only a NUL cannot be quoted, and that is not printable.
    shlex::try_quote(&printable(word)).unwrap_or_default().into_owned()
}
