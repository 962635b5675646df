//! Walking, copying, hashing and comparing trees of files.

pub mod capture;
mod checksum;
mod diff;
mod layout;
mod lock;
mod snapshot;
mod transfer;
pub mod walk;

use std::fmt;

use serde::de::{self, MapAccess, Visitor};
use serde::ser::SerializeMap;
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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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

    fn parse(text: &str) -> Option<Self> {
        let (kind, digest) = match text.split_at_checked(2)? {
            ("f ", digest) => (EntryKind::File, digest),
            ("x ", digest) => (EntryKind::Executable, digest),
            ("l ", digest) => (EntryKind::Symlink, digest),
            _ => return None,
        };
        Some(Self { kind, digest: checksum::parse_hex(digest)? })
    }
}

/// The fingerprint of every file and symlink in a tree, in byte order of path.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tree {
    entries: Vec<(WorkspacePath, Fingerprint)>,
}

impl Tree {
    pub fn new(mut entries: Vec<(WorkspacePath, Fingerprint)>) -> Self {
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Self { entries }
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
        let index = self.entries.binary_search_by(|(own, _)| own.as_str().cmp(path)).ok()?;
        Some(self.entries[index].1)
    }

    pub fn subset(&self, wanted: impl Fn(&str) -> bool) -> Self {
        Self { entries: self.entries.iter().filter(|e| wanted(e.0.as_str())).cloned().collect() }
    }

    pub fn checksum(&self) -> Checksum {
        let mut hasher = Sha256::new();
        let mut record = Vec::new();
        for (path, fingerprint) in &self.entries {
            record.clear();
            record.extend_from_slice(&fingerprint.text());
            record.push(b' ');
            record.extend_from_slice(path.as_str().as_bytes());
            record.push(0);
            hasher.update(&record);
        }
        Checksum(hasher.finalize().into())
    }
}

impl Serialize for Tree {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.entries.len()))?;
        for (path, fingerprint) in &self.entries {
            map.serialize_entry(path, &String::from_utf8_lossy(&fingerprint.text()))?;
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;

        impl<'de> Visitor<'de> for Entries {
            type Value = Tree;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map from path to `<kind> <digest>`")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Tree, A::Error> {
                let mut entries = Vec::new();
                while let Some((path, text)) = map.next_entry::<WorkspacePath, &str>()? {
                    let fingerprint = Fingerprint::parse(text)
                        .ok_or_else(|| de::Error::custom(format!("bad entry for `{path}`")))?;
                    entries.push((path, fingerprint));
                }
                Ok(Tree::new(entries))
            }
        }

        deserializer.deserialize_map(Entries)
    }
}

#[cfg(test)]
mod tests;
