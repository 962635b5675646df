//! Loading one file and reading its facts, within the limits.

use std::io::{ErrorKind, Read};

use testbay_base::fs::read_limited;

use super::discover::Input;
use super::excerpt::relevant_parts;
use super::facts::Facts;
use super::finding::Skipped;
use super::reader::Reader;
use super::syntax::{Dialect, Language, Snippet, TooComplex, mentions_temp};
use super::value::Variables;
use super::{hooks, make, markdown, powershell, script, shell};

const MAX_BYTES: u64 = 4 << 20;
/// Up to this size, parsing a whole script is faster than making an excerpt of it.
const EXCERPT_ABOVE_BYTES: usize = 2 << 10;

impl Input {
    pub(super) fn skipped(&self, reason: impl ToString, unreadable: bool) -> Skipped {
        Skipped {
            path: self.display_path.to_string_lossy().into_owned(),
            reason: reason.to_string(),
            unreadable,
        }
    }

    /// How to read the file. A named one in an unknown language is tried as Markdown.
    pub(super) fn dialect(&self) -> Option<Dialect> {
        let guess = Dialect { language: Language::Markdown, is_template: false };
        self.known_dialect().or(Some(guess).filter(|_| self.explicit))
    }

    /// The file's language, from its name or else its shebang.
    pub(super) fn known_dialect(&self) -> Option<Dialect> {
        if let Some(dialect) = Dialect::of_path(&self.absolute) {
            return Some(dialect);
        }
        let extension = self.absolute.extension();
        if extension.is_some() && !self.explicit {
            return None;
        }
        let mut head = Vec::new();
        // A FIFO would block; it is refused when the file is loaded.
        if !self.explicit || self.absolute.is_file() {
            let _ = std::fs::File::open(&self.absolute)
                .and_then(|file| file.take(256).read_to_end(&mut head));
        }
        let head = testbay_base::text::Decoded::new(&head).text;
        let when_named = match extension {
            _ if head.starts_with("#!") => None,
            None => Some(Language::Shell),
            Some(extension) => Some(Language::Markdown).filter(|_| extension == "txt"),
        };
        let language = Language::of_shebang(&head).or(when_named.filter(|_| self.explicit))?;
        Some(Dialect { language, is_template: false })
    }

    pub(super) fn load(&self) -> Result<Vec<u8>, Skipped> {
        read_limited(&self.absolute, MAX_BYTES).map_err(|error| {
            let is_past_limit =
                matches!(error.cause().kind(), ErrorKind::FileTooLarge | ErrorKind::InvalidInput);
            self.skipped(error.cause(), !is_past_limit)
        })
    }
}

/// Reads `text`, or says why it is skipped.
pub(super) fn facts(text: &str, dialect: Dialect) -> Result<Facts, String> {
    if text.as_bytes()[..text.len().min(1024)].contains(&0) {
        return Err("it is not a text file, or is UTF-16 without a byte order mark".to_owned());
    } else if !mentions_temp(text) {
        return Ok(Facts::default());
    }
    // A root's guard can be anywhere in the file, so an excerpt would be discarded. Skip making one
    // when a root is likely.
    let may_have_root =
        || ["-$(id -u)", "geteuid"].iter().any(|sign| text.contains(sign)) && text.contains("/tmp");
    if text.len() > EXCERPT_ABOVE_BYTES
        && !may_have_root()
        && let Some(facts) = facts_of_excerpt(text, dialect)
    {
        return Ok(facts);
    }
    facts_of_whole(text, dialect)
}

pub(super) fn facts_of_whole(text: &str, dialect: Dialect) -> Result<Facts, String> {
    let mut reader = Reader::new(read_snippet);
    reader
        .read(dialect.language, &Snippet::whole(text, dialect.is_template))
        .map_err(|why| why.to_string())?;
    Ok(reader.facts)
}

/// `None` where the excerpt cannot be trusted: it does not parse, or it has a root, whose guard
/// may be anywhere in the file.
pub(super) fn facts_of_excerpt(text: &str, dialect: Dialect) -> Option<Facts> {
    if matches!(
        dialect.language,
        Language::Markdown | Language::Hooks | Language::Make | Language::PowerShell
    ) || dialect.is_template
    {
        return None;
    }
    let excerpt = Snippet::whole(text, false).gather(relevant_parts(dialect.language, text)?);
    let mut reader = Reader::new(read_snippet);
    reader.read(dialect.language, &excerpt).ok()?;
    let is_sound =
        !reader.saw_syntax_error && !reader.facts.paths.iter().any(|path| path.is_root());
    if is_sound || excerpt.text.len() == text.len() { Some(reader.facts) } else { None }
}

/// Passes `snippet` to the module for its language. Only shell uses `inherited`.
pub(super) fn read_snippet(
    reader: &mut Reader,
    language: Language,
    snippet: &Snippet<'_>,
    inherited: Variables,
) -> Result<(), TooComplex> {
    match language {
        Language::Markdown => markdown::read(reader, snippet),
        Language::Hooks => hooks::read(reader, snippet),
        Language::Make => make::read(reader, snippet),
        Language::PowerShell => powershell::read(reader, snippet),
        Language::Shell => shell::read(reader, snippet, inherited),
        Language::Python | Language::JavaScript | Language::TypeScript | Language::Tsx => {
            script::read(reader, language, snippet)
        }
    }
}
