//! A fast search for the words that a finding can start from.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

/// Whether `text` could possibly give a finding. Most files stop here, unparsed.
pub(crate) fn mentions_temp(text: &str) -> bool {
    temp_words(text).next().is_some()
}

/// The offset of each word that a finding could start from.
pub(crate) fn temp_words(text: &str) -> impl Iterator<Item = usize> {
    static WORDS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        let words = [
            "/tmp",
            "mktemp",
            "TMPDIR",
            "tmpdir(",
            "gettempdir",
            "install -",
            "tmpName",
            "tempnam",
            "tmpnam",
            // PowerShell's names, in the cases that people write them in.
            "GetTempPath",
            "nv:T",
            "nv:t",
            "NV:T",
        ];
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostFirst).kind(Some(AhoCorasickKind::NoncontiguousNFA));
        builder.build(words).expect("a handful of short words")
    });
    let is_word =
        |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    WORDS.find_iter(text).map(|found| found.start()).filter(move |start| {
        let rest = &text[*start..];
        if let Some(options) = rest.strip_prefix("install -") {
            // Not `npm install -g`.
            options.starts_with(['d', 'm']) || options.starts_with("-directory")
        } else if rest.as_bytes()[2] == b':' {
            ["temp", "tmp"].iter().any(|name| {
                rest.get(3..3 + name.len()).is_some_and(|own| own.eq_ignore_ascii_case(name))
            })
        } else {
            // Not `/tmpfs` or `.cache/tmp`, but `/var/tmp` and `-o/tmp`.
            let before = &text.as_bytes()[..*start];
            let is_own_start = !is_word(before.last())
                || matches!(
                    before,
                    [.., b'-', _] | [.., b'v', b'a', b'r'] | [.., b'a', b't', b'e']
                );
            !rest.starts_with("/tmp") || (is_own_start && !is_word(rest.as_bytes().get(4)))
        }
    })
}

/// The names in `text` that follow a `$` or a `${`, each with its offset.
pub(crate) fn variables_read(text: &str) -> impl Iterator<Item = (usize, &str)> {
    memchr::memchr_iter(b'$', text.as_bytes()).filter_map(|dollar| {
        let start = dollar + 1 + usize::from(text[dollar + 1..].starts_with('{'));
        let length = text[start..]
            .bytes()
            .take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
            .count();
        Some((start, &text[start..start + length])).filter(|_| length > 0)
    })
}
