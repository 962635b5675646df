//! `testbay.lock`: the fingerprint of every file that a task hands out.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use testbay_base::fs::stored::{self, Stored};
use testbay_base::fs::{IoError, StoredError, write_atomic};
use testbay_base::tree::{Checksum, Tree};

use crate::model::Id;

pub const FILE_NAME: &str = "testbay.lock";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Lock {
    version: u32,
    pub tasks: BTreeMap<Id, PinnedTask>,
    /// By the skill's path in the project.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub skills: BTreeMap<String, PinnedTree>,
    /// The version of each pack that the manifest's `tasks` names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub packs: BTreeMap<Id, PinnedPack>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinnedPack {
    pub version: String,
    pub source: String,
    pub commit: String,
    pub checksum: Checksum,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PinnedTask {
    /// The commit that each `rev` named, so that a branch may move without changing the task.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<Revision>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<PinnedImage>,
    /// By part: `workspace`, `prompt`, `solution`, `check-1` and so on.
    pub trees: BTreeMap<String, PinnedTree>,
}

/// The digest that a task's `image` named, so that a tag may move without changing the task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinnedImage {
    pub reference: String,
    pub digest: Checksum,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub git: String,
    pub rev: String,
    pub commit: String,
}

/// A tree whose checksum is known to be its own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "UncheckedTree")]
pub struct PinnedTree {
    checksum: Checksum,
    files: Tree,
}

#[derive(Deserialize)]
struct UncheckedTree {
    checksum: Checksum,
    files: Tree,
}

impl TryFrom<UncheckedTree> for PinnedTree {
    type Error = &'static str;

    fn try_from(stored: UncheckedTree) -> Result<Self, Self::Error> {
        let tree = Self::new(stored.files);
        (tree.checksum == stored.checksum)
            .then_some(tree)
            .ok_or("a checksum does not match its files")
    }
}

impl PinnedTree {
    pub fn new(files: Tree) -> Self {
        Self { checksum: files.checksum(), files }
    }

    pub fn checksum(&self) -> Checksum {
        self.checksum
    }

    pub fn files(&self) -> &Tree {
        &self.files
    }
}

impl Stored for Lock {
    const VERSION: u32 = 1;
    const MAX_BYTES: u64 = 512 << 20;
    const REMEDY: &'static str =
        "restore it from version control, or run `testbay pin` to write it again";

    fn version(&self) -> u32 {
        self.version
    }
}

impl Default for Lock {
    fn default() -> Self {
        Self {
            version: Self::VERSION,
            tasks: BTreeMap::new(),
            skills: BTreeMap::new(),
            packs: BTreeMap::new(),
        }
    }
}

impl Lock {
    /// The lock at `path`; an empty one where there is none.
    pub fn read(path: &Path) -> Result<Self, StoredError> {
        Ok(stored::read(path)?.unwrap_or_default())
    }

    pub fn write(&self, path: &Path) -> Result<(), IoError> {
        write_atomic(path, &stored::encode(path, self)?)
    }
}
