//! Versioned JSON files that testbay writes and reads back.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{IoError, optional, read_limited};
use crate::error::{Failure, Kind};
use crate::text::Decoded;

/// A format with a top-level `version`.
pub trait Stored: DeserializeOwned {
    /// The newest version that this release knows.
    const VERSION: u32;
    const MAX_BYTES: u64;
    /// What to do when the file is damaged.
    const REMEDY: &'static str;

    fn version(&self) -> u32;
}

/// A stored file could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum StoredError {
    #[error(
        "{} has format version {found}, but this testbay reads only up to {known}; upgrade testbay",
        path.display()
    )]
    Newer { path: PathBuf, found: u32, known: u32 },
    #[error("{} is damaged: {cause}; {remedy}", path.display())]
    Damaged { path: PathBuf, cause: String, remedy: &'static str },
    #[error(transparent)]
    Io(#[from] IoError),
}

impl Failure for StoredError {
    fn kind(&self) -> Kind {
        if matches!(self, Self::Io(_)) { Kind::Io } else { Kind::Format }
    }
}

/// Reads a stored file, or `None` if there is none.
pub fn read<T: Stored>(path: &Path) -> Result<Option<T>, StoredError> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }

    let Some(bytes) = optional(read_limited(path, T::MAX_BYTES))? else { return Ok(None) };
    let text = Decoded::new(&bytes).text;
    let parsed = serde_json::from_str::<T>(&text);
    // A newer format need not fit our type, and must still be recognised as newer.
    let version = match &parsed {
        Ok(value) => Some(value.version()),
        Err(_) => serde_json::from_str::<Header>(&text).ok().map(|header| header.version),
    };
    if let Some(found) = version.filter(|found| *found > T::VERSION) {
        return Err(StoredError::Newer { path: path.to_owned(), found, known: T::VERSION });
    }
    parsed.map(Some).map_err(|error| StoredError::Damaged {
        path: path.to_owned(),
        cause: error.to_string(),
        remedy: T::REMEDY,
    })
}

/// Indented JSON with a final newline.
pub fn encode(path: &Path, value: &impl serde::Serialize) -> Result<Vec<u8>, IoError> {
    let mut bytes = serde_json::to_vec_pretty(value).map_err(|e| IoError::new("write", path, e))?;
    bytes.push(b'\n');
    Ok(bytes)
}
