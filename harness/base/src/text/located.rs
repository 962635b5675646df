//! Reading TOML and JSON settings so that every complaint has a file, a line and a key.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor,
};

use super::{Decoded, line_and_column, printable, suggest};

/// A mistake in a settings file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Complaint {
    pub file: PathBuf,
    /// The line, from 1, when the mistake has one.
    pub line: Option<usize>,
    /// The key, such as `task[0].assets[1].source`; empty for the file as a whole.
    pub key: String,
    /// What is wrong and what to do.
    pub message: String,
}

impl fmt::Display for Complaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        if !self.key.is_empty() {
            write!(f, ": {}", printable(&self.key))?;
        }
        write!(f, ": {}", self.message)
    }
}

impl std::error::Error for Complaint {}

/// A settings file's text, kept so that later checks can still point into it.
#[derive(Debug, Clone)]
pub struct Document {
    file: PathBuf,
    text: String,
}

impl Document {
    pub fn new(file: &Path, bytes: &[u8]) -> Result<Self, Complaint> {
        let decoded = Decoded::new(bytes);
        let document = Self { file: file.to_owned(), text: decoded.text.into_owned() };
        // UTF-16 without a byte order mark has a NUL in every line.
        match decoded.first_invalid.or_else(|| document.text.find('\0')) {
            // Normalise CRLF: in a multi-line command, the shell would treat a CR as part of a
            // word.
            None => Ok(Self { text: document.text.replace("\r\n", "\n"), ..document }),
            Some(offset) => Err(document.complaint(
                Some(document.line_at(offset)),
                "",
                "this line is not valid Unicode; save the file as UTF-8".to_owned(),
            )),
        }
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Complaint> {
        if self.is_json() { self.parse_json() } else { self.parse_toml() }
    }

    /// A complaint about the value at `key`, which is written like `task[0].id`.
    pub fn complain(&self, key: &str, message: impl fmt::Display) -> Complaint {
        let segments: Vec<&str> = key.split(['.', '[', ']']).filter(|s| !s.is_empty()).collect();
        // A key that was left to its default has no line, but the table around it has.
        let line = (1..=segments.len()).rev().find_map(|length| self.line_of(&segments[..length]));
        self.complaint(line, key, message.to_string())
    }

    /// Fails if the file says that it needs a newer format than `known`.
    pub fn require_version(&self, found: Option<u32>, known: u32) -> Result<(), Complaint> {
        found.filter(|found| *found > known).map_or(Ok(()), |found| {
            let message = format!(
                "it has format version {found}, but this testbay reads only up to {known}; upgrade testbay"
            );
            Err(self.complain("version", message))
        })
    }

    fn is_json(&self) -> bool {
        self.file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
    }

    fn parse_json<T: DeserializeOwned>(&self) -> Result<T, Complaint> {
        let complain = |key: &str, error: &serde_json::Error| {
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            let line = Some(error.line().max(1));
            let hint = if error.is_syntax() { self.punctuation_hint(line) } else { "" };
            self.complaint(line, key, reword(cause) + hint)
        };
        let mut deserializer = serde_json::Deserializer::from_str(&self.text);
        let value = serde_path_to_error::deserialize(&mut deserializer)
            .map_err(|error| complain(&error.path().to_string(), error.inner()))?;
        deserializer.end().map_err(|error| complain("", &error))?;
        Ok(value)
    }

    fn parse_toml<T: DeserializeOwned>(&self) -> Result<T, Complaint> {
        let deserializer = toml::Deserializer::parse(&self.text).map_err(|error| {
            let hint = if error.message().contains("escape") {
                "; write paths with `/`, and put other backslashes in 'single quotes'"
            } else {
                ""
            };
            let line = self.toml_line(&error);
            self.complaint(
                line,
                "",
                format!("{}{hint}{}", error.message(), self.punctuation_hint(line)),
            )
        })?;
        serde_path_to_error::deserialize(deserializer).map_err(|error| {
            let (key, error) = (error.path().to_string(), error.inner());
            let mut complaint = self.complain(&key, reword(error.message()));
            complaint.line = complaint.line.or(self.toml_line(error));
            complaint
        })
    }

    /// Deserializes up to the key and fails there on purpose: both parsers put a position on errors.
    fn line_of(&self, segments: &[&str]) -> Option<usize> {
        if self.is_json() {
            let mut deserializer = serde_json::Deserializer::from_str(&self.text);
            Some(FailAt(segments).deserialize(&mut deserializer).err()?.line())
        } else {
            let deserializer = toml::Deserializer::parse(&self.text).ok()?;
            self.toml_line(&FailAt(segments).deserialize(deserializer).err()?)
        }
    }

    /// A hint for what a word processor or a web page puts in place of plain punctuation.
    fn punctuation_hint(&self, line: Option<usize>) -> &'static str {
        match line.and_then(|line| self.text.lines().nth(line - 1)).unwrap_or_default() {
            text if text.contains(['“', '”', '‘', '’', '„']) => {
                "; replace the curly quotes with straight ones"
            }
            text if text.contains('\u{a0}') => "; replace the no-break space with a plain one",
            _ => "",
        }
    }

    fn toml_line(&self, error: &toml::de::Error) -> Option<usize> {
        error.span().map(|span| self.line_at(span.start))
    }

    fn line_at(&self, offset: usize) -> usize {
        line_and_column(&self.text, offset).0
    }

    fn complaint(&self, line: Option<usize>, key: &str, message: String) -> Complaint {
        let key = if matches!(key, "." | "?") { "" } else { key };
        Complaint { file: self.file.clone(), line, key: key.to_owned(), message }
    }
}

/// Turns serde's wording into the user's, adding a suggestion for a misspelt name.
fn reword(message: &str) -> String {
    for (prefix, noun) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((given, rest)) = message.strip_prefix(prefix).and_then(|m| m.split_once('`')) {
            let choices: Vec<&str> = rest.split('`').skip(1).step_by(2).collect();
            return format!("unknown {noun} `{}`; {}", printable(given), suggest(given, &choices));
        }
    }
    message
        .replace(
            "invalid type: map, expected a string",
            "expected text in quotes; a table goes under a name such as [[task]] or [[agent]]",
        )
        .replace("missing field", "missing key")
        .replace("invalid type: map, expected a sequence", "expected a list in [brackets]")
        .replace("a sequence", "a list in [brackets]")
        .replace("expected u32", "expected a whole number")
}

struct FailAt<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for FailAt<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

// Scalars need no methods here: a visitor rejects them by default.
impl<'de> Visitor<'de> for FailAt<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nothing")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (wanted, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("found"))?;
        while let Some(key) = map.next_key::<String>()? {
            if key == *wanted {
                map.next_value_seed(FailAt(rest))?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (wanted, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("found"))?;
        let wanted = wanted.parse::<usize>().ok();
        for index in 0.. {
            let more = if Some(index) == wanted {
                items.next_element_seed(FailAt(rest))?.is_some()
            } else {
                items.next_element::<IgnoredAny>()?.is_some()
            };
            if !more {
                break;
            }
        }
        Ok(())
    }
}

impl crate::error::Failure for Complaint {
    fn kind(&self) -> crate::error::Kind {
        crate::error::Kind::Manifest
    }
}
