//! Walking, copying, hashing and comparing trees of files.

pub mod capture;
mod checksum;
mod diff;
mod layout;
mod lock;
mod snapshot;
mod transfer;
pub mod walk;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use checksum::Checksum;
pub use diff::{Change, ChangeKind};
pub use layout::{Content, Item, Layout};
pub use lock::lock_folder;
pub use snapshot::Snapshot;
pub use transfer::Destination;

use crate::path::WorkspacePath;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Executable,
    Symlink,
}

/// What the checksum knows of one entry, apart from its path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Fingerprint {
    pub kind: EntryKind,
    pub digest: [u8; 32],
}

impl Fingerprint {
    /// `<kind> <hex digest>`: the start of a checksum record, and a value in the lock.
    fn text(&self) -> [u8; 66] {
        let mut text = [b' '; 66];
        text[0] = match self.kind {
            EntryKind::File => b'f',
            EntryKind::Executable => b'x',
            EntryKind::Symlink => b'l',
        };
        hex::encode_to_slice(self.digest, &mut text[2..]).expect("32 bytes are 64 digits");
        text
    }
}

impl From<Fingerprint> for String {
    fn from(fingerprint: Fingerprint) -> Self {
        String::from_utf8_lossy(&fingerprint.text()).into_owned()
    }
}

impl TryFrom<String> for Fingerprint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const EXPECTED: &str = "an entry is `f`, `x` or `l`, a space and 64 hexadecimal digits";
        let (kind, digest) = match text.split_once(' ') {
            Some(("f", digest)) => (EntryKind::File, digest),
            Some(("x", digest)) => (EntryKind::Executable, digest),
            Some(("l", digest)) => (EntryKind::Symlink, digest),
            _ => return Err(EXPECTED),
        };
        Ok(Self { kind, digest: checksum::parse_hex(digest).ok_or(EXPECTED)? })
    }
}

/// The fingerprint of every file and symlink in a tree, in byte order of path.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tree {
    entries: BTreeMap<WorkspacePath, Fingerprint>,
}

impl Tree {
    pub fn new(entries: Vec<(WorkspacePath, Fingerprint)>) -> Self {
        Self { entries: entries.into_iter().collect() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Fingerprint)> {
        self.entries.iter().map(|(path, fingerprint)| (path.as_str(), *fingerprint))
    }

    pub fn get(&self, path: &str) -> Option<Fingerprint> {
        self.entries.get(path).copied()
    }

    pub fn subset(&self, wanted: impl Fn(&str) -> bool) -> Self {
        let kept = self.entries.iter().filter(|(path, _)| wanted(path.as_str()));
        Self { entries: kept.map(|(path, fingerprint)| (path.clone(), *fingerprint)).collect() }
    }

    pub fn checksum(&self) -> Checksum {
        let mut hasher = Sha256::new();
        for (path, fingerprint) in self.iter() {
            hasher.update(fingerprint.text());
            hasher.update(" ");
            hasher.update(path);
            hasher.update("\0");
        }
        Checksum::from_hasher(hasher)
    }
}

#[cfg(test)]
mod tests;
