//! Finding the code in a file and handing each piece to the reader for its language.

mod examples;
mod excerpt;
mod fence;
mod hooks;
mod language;
mod markdown;
mod outline;
mod placeholders;
mod prose;
mod snippet;
mod syntax;

pub(crate) use excerpt::relevant_parts;
pub(crate) use language::Language;
pub(crate) use placeholders::mask;
pub(crate) use snippet::Snippet;
pub(crate) use syntax::{MAX_DEPTH, TooComplex, children, parse};

use super::facts::Facts;
use super::shell::Variables;
use super::{script, shell};

/// How many times code may sit inside other code: a string in a script in a fence in a fence.
const MAX_EMBEDDING: usize = 6;

/// Whether `text` could possibly give a finding. Most files stop here, unparsed.
pub(crate) fn mentions_temp(text: &str) -> bool {
    temp_words(text).next().is_some()
}

/// The offset of each word that a finding could start from.
pub(crate) fn temp_words(text: &str) -> impl Iterator<Item = usize> {
    use std::sync::LazyLock;

    use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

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

/// Reads one file, a snippet at a time.
#[derive(Default)]
pub(crate) struct Reader {
    pub facts: Facts,
    /// The shell variables that hold guarded roots, for a document's later fences.
    pub carried: Variables,
    /// Whether the grammar rejected a part of the file itself, as opposed to code embedded in it.
    pub saw_syntax_error: bool,
    /// The label of the fence that is being read.
    pub fence_label: String,
    pub cuts_guards: bool,
    embedding: usize,
}

impl Reader {
    pub fn for_guards() -> Self {
        Self { cuts_guards: true, ..Self::default() }
    }

    pub fn read(&mut self, language: Language, snippet: &Snippet<'_>) -> Result<(), TooComplex> {
        self.embedded(|reader| match language {
            Language::Markdown => markdown::read(reader, snippet),
            Language::Hooks => hooks::read(reader, snippet),
            Language::Shell => shell::read(reader, snippet, Variables::new()),
            Language::Python | Language::JavaScript | Language::TypeScript | Language::Tsx => {
                script::read(reader, language, snippet)
            }
        })
    }

    pub fn note_syntax_error(&mut self) {
        self.saw_syntax_error |= self.embedding == 1;
    }

    /// Reads code that was found inside other code.
    pub fn embedded(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<(), TooComplex>,
    ) -> Result<(), TooComplex> {
        if self.embedding > MAX_EMBEDDING {
            return Err(TooComplex::Nesting);
        }
        self.embedding += 1;
        let result = read(self);
        self.embedding -= 1;
        result
    }
}
