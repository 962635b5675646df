//! `registry.json`: what is installed, and what the user has approved.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use testbay_base::fs::stored::Stored;
use testbay_base::tree::Checksum;

use crate::model::{Id, Task};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Registry {
    version: u32,
    pub packs: BTreeMap<Id, Pack>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Pack {
    /// The branch, tag or commit that `update` follows; the source's head without one.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// The last is the current one. The others stay, as a project's lock may name them.
    pub versions: Vec<Version>,
    /// The identities that the user has approved, the latest last.
    #[serde(default)]
    pub approved: Vec<Checksum>,
}

/// One installed revision of a pack.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub name: Id,
    pub version: String,
    pub description: String,
    /// The repository's absolute path, or its URL.
    pub source: String,
    pub commit: String,
    /// The tree checksum of its folder in the store.
    pub checksum: Checksum,
    pub tasks: Vec<TaskInfo>,
}

/// A task's metadata, which is available without reading its files.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskInfo {
    pub id: Id,
    pub title: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub difficulty: Option<String>,
    pub languages: Vec<String>,
    pub tags: Vec<String>,
    /// In a pack: covers its files and settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<Checksum>,
}

/// How one version's tasks differ from an earlier one's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct TaskChanges {
    /// The earlier version's commit.
    pub since: String,
    pub added: Vec<Id>,
    pub removed: Vec<Id>,
    /// The tasks whose files or settings differ.
    pub changed: Vec<Id>,
}

impl Stored for Registry {
    const VERSION: u32 = 1;
    const MAX_BYTES: u64 = 64 << 20;
    const REMEDY: &'static str = "restore it, or remove it and add the packs again";

    fn version(&self) -> u32 {
        self.version
    }
}

impl Default for Registry {
    fn default() -> Self {
        Self { version: Self::VERSION, packs: BTreeMap::new() }
    }
}

impl Registry {
    pub fn pack(&self, name: &str) -> Option<&Pack> {
        self.packs.get(&Id::new(name).ok()?)
    }

    pub fn current(&self) -> impl Iterator<Item = &Version> {
        self.packs.values().filter_map(|pack| pack.versions.last())
    }
}

impl Pack {
    /// What `version` is best compared with: the last one approved, or else the one before it.
    pub fn before(&self, version: &Version) -> Option<&Version> {
        let others = || self.versions.iter().filter(|other| other.commit != version.commit);
        let approved = self
            .approved
            .iter()
            .rev()
            .find_map(|identity| others().find(|other| other.identity() == *identity));
        approved.or_else(|| {
            self.versions.iter().take_while(|other| other.commit != version.commit).last()
        })
    }
}

impl Version {
    /// Covers the name, version, source, commit and tree checksum. Consent is given to this.
    pub fn identity(&self) -> Checksum {
        let parts = [
            self.name.as_str(),
            &self.version,
            &self.source,
            &self.commit,
            &self.checksum.to_string(),
        ];
        Checksum::of(serde_json::json!(parts).to_string().as_bytes())
    }

    /// `<name>@<commit>`, which names its folder in the store.
    pub fn label(&self) -> String {
        // The commit is read from a file, so it is sanitised to prevent path traversal.
        format!("{}@{}", self.name, self.commit.replace(|c: char| !c.is_ascii_hexdigit(), "_"))
    }

    pub(super) fn changes_to(&self, tasks: &[TaskInfo]) -> TaskChanges {
        let by_id = |tasks: &[TaskInfo]| {
            tasks.iter().map(|task| (task.id.clone(), task.clone())).collect::<BTreeMap<_, _>>()
        };
        let (old, new) = (by_id(&self.tasks), by_id(tasks));
        let ids: BTreeSet<&Id> = old.keys().chain(new.keys()).collect();
        let select_ids = |is_old: bool, is_new: bool| {
            let matches = |id: &&Id| {
                (old.contains_key(id), new.contains_key(id)) == (is_old, is_new)
                    && old.get(id) != new.get(id)
            };
            ids.iter().copied().filter(matches).cloned().collect()
        };
        TaskChanges {
            since: self.commit.clone(),
            added: select_ids(false, true),
            removed: select_ids(true, false),
            changed: select_ids(true, true),
        }
    }
}

impl TaskInfo {
    pub fn of(task: &Task, checksum: Option<Checksum>) -> Self {
        let Task { id, title, kind, difficulty, languages, tags, .. } = task.clone();
        Self { id, title, kind, difficulty, languages, tags, checksum }
    }
}

impl std::fmt::Display for TaskChanges {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "Since {:.12}:", testbay_base::text::printable(&self.since))?;
        for (verb, ids) in
            [("added", &self.added), ("removed", &self.removed), ("changed", &self.changed)]
        {
            let ids: Vec<&str> = ids.iter().map(Id::as_str).collect();
            writeln!(
                f,
                "  {verb:<8} {}",
                if ids.is_empty() { "none".to_owned() } else { ids.join(", ") }
            )?;
        }
        Ok(())
    }
}
