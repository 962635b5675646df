//! Something that a user should know about a case, a skill or a suite.

use std::fmt;

use serde::{Serialize, Serializer};

/// In JSON it is its message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note {
    pub kind: NoteKind,
    /// The path, key or name that it is about.
    pub subject: Option<String>,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoteKind {
    /// A file is not valid JSON or YAML.
    Unreadable,
    /// A file that a case names does not exist.
    MissingFile,
    /// A case says something that testbay cannot do, or cannot be sure to understand.
    Unsupported,
    LeftOut,
    /// Results may say less than they seem to.
    Caveat,
}

impl Note {
    pub fn new(kind: NoteKind, subject: Option<&str>, message: String) -> Self {
        Self { kind, subject: subject.map(str::to_owned), message }
    }

    /// With a capital letter and a full stop.
    pub fn as_sentence(&self) -> String {
        if self.message.ends_with('.') {
            return self.message.clone();
        }
        let (first, rest) = self.message.split_at(self.message.ceil_char_boundary(1));
        format!("{}{rest}.", first.to_uppercase())
    }

    /// Says where the trouble is, before the message.
    #[must_use]
    pub fn within(self, place: &str) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<String> for Note {
    fn from(message: String) -> Self {
        Self::new(NoteKind::Unsupported, None, message)
    }
}

impl From<&str> for Note {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.message)
    }
}

impl Serialize for Note {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&self.message)
    }
}
