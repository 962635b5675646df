//! Word-level helpers for English prose.

const REMOTE: &[&str] = &["container", "pod", "remote", "guest", "vm", "device", "emulator"];

pub(super) fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic() && !"'’-".contains(c)).filter(|word| !word.is_empty())
}

/// Whether lower-case `text` places something in a container or on another machine.
pub(super) fn mentions_remote_location(text: &str) -> bool {
    let words: Vec<&str> = words(text).collect();
    words
        .windows(3)
        .any(|three| matches!(three[0], "in" | "inside" | "on") && REMOTE.contains(&three[2]))
}
