//! The names of tasks, agents and cells.

use std::fmt;

use serde::{Deserialize, Serialize};
use testbay_base::text::printable;
use testbay_base::tree::Checksum;

/// A name that matches `[a-z0-9][a-z0-9_-]{0,63}`, and so is safe as a folder name everywhere.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "String")]
pub struct Id(String);

/// The text is not an [`Id`].
#[derive(Debug, thiserror::Error)]
#[error(
    "`{}` is not a valid id; use 1 to 64 of a-z, 0-9, `_` and `-`, starting with a letter or digit",
    printable(.0)
)]
pub struct IdError(String);

impl Id {
    pub(crate) const MAX_LENGTH: usize = 64;

    pub fn new(id: &str) -> Result<Self, IdError> {
        Self::try_from(id.to_owned())
    }

    /// `first--second`, shortened with a digest past 64 characters.
    pub fn joined(first: &Self, second: &Self) -> Self {
        Self::shortened(format!("{first}--{second}"))
    }

    /// The nearest valid id. Several names may give the same one.
    pub fn like(name: &str) -> Self {
        let kept = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
        let id: String = name.to_ascii_lowercase().chars().map(kept).collect();
        match id.trim_matches(['-', '_']) {
            "" => Self(Checksum::of(name.as_bytes()).short()),
            id => Self::shortened(id.to_owned()),
        }
    }

    fn shortened(mut id: String) -> Self {
        if id.len() > Self::MAX_LENGTH {
            let digest = Checksum::of(id.as_bytes()).short();
            id.truncate(Self::MAX_LENGTH - digest.len() - 1);
            id = format!("{id}-{digest}");
        }
        Self(id)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Id {
    type Error = IdError;

    fn try_from(id: String) -> Result<Self, IdError> {
        let valid = (1..=Self::MAX_LENGTH).contains(&id.len())
            && !id.starts_with(['_', '-'])
            && id.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'));
        if valid { Ok(Self(id)) } else { Err(IdError(id)) }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Default for Id {
    fn default() -> Self {
        Self("unnamed".to_owned())
    }
}
