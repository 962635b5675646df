//! From a version in the store to a private copy that is known to be that version.

use std::path::Path;
use std::sync::Arc;

use testbay_base::error::{Error, Kind};
use testbay_base::fs::{Dir, FileType, optional};
use testbay_base::path::WorkspacePath;
use testbay_base::progress::Monitor;
use testbay_base::scratch::private_folder;
use testbay_base::tree::walk::walk;
use testbay_base::tree::{Checksum, Content, Destination, Item, Layout, Tree};

use super::{Review, Store, TaskInfo, Version, fetch};
use crate::manifest::{PackInfo, Project};
use crate::workspace::TaskSet;

/// The pack name that the built-in examples use, and that no real pack may.
pub const EXAMPLES: &str = "examples";

/// A pack's files where nobody else can change them, and its tasks.
pub struct VerifiedPack {
    pub project: Project,
    pub tasks: TaskSet,
    info: PackInfo,
}

/// Reads each of a version's bytes once, hashing them and, with `into`, writing the same bytes there.
pub(super) fn read_verified(
    store: &Store,
    version: &Version,
    into: Option<&Dir>,
    monitor: &Monitor,
) -> Result<Tree, Error> {
    let damaged = |problem: &str| {
        let (path, name) = (store.path_of(version), &version.name);
        Error::new(
            Kind::ChecksumMismatch,
            format!("{} {problem}; run `testbay pack update {name}` to restore it", path.display()),
        )
    };
    let changed = || damaged("has changed since it was installed");
    let source =
        optional(Dir::open(&store.path_of(version)))?.ok_or_else(|| damaged("is missing"))?;
    let (mut layout, mut bytes) = (Layout::default(), 0);
    walk(&source, &mut |visit| {
        let path = WorkspacePath::root().join(visit.path).map_err(|_| changed())?;
        match visit.file_type {
            // The checksum leaves folders out, so an empty one is not copied.
            FileType::Directory => return Ok(true),
            FileType::RegularFile => bytes += visit.parent.stat(visit.name)?.st_size as u64,
            _ => return Err(changed()),
        }
        layout.items.push(Item { path, content: Content::File(visit.path.to_owned()), asset: 0 });
        // Converting a pack may have written a file twice, so these limits are above those of a fetch.
        if layout.items.len() > 4 * fetch::MAX_FILES || bytes > 4 * fetch::MAX_BYTES {
            Err(changed())
        } else {
            Ok(true)
        }
    })?;
    monitor.start("verifying", layout.items.len());
    let tree = match into {
        Some(into) => layout.copy(&source, &Destination::new(into, false)?, monitor)?,
        None => layout.digest(&source, monitor)?,
    };
    if tree.checksum() == version.checksum { Ok(tree) } else { Err(changed()) }
}

impl VerifiedPack {
    /// The copy is removed when the last of its tasks is dropped.
    pub fn copy_from(store: &Store, version: &Version, monitor: &Monitor) -> Result<Self, Error> {
        let folder = private_folder("pack")?;
        let tree = read_verified(store, version, Some(&Dir::open(folder.path())?), monitor)?;
        let mut copy = Self::open(folder.path(), &tree, monitor)?;
        copy.tasks.private_folders.push(Arc::new(folder));
        Ok(copy)
    }

    /// Checks every task of the pack in a private folder, whose files are known to be `tree`.
    pub fn open(folder: &Path, tree: &Tree, monitor: &Monitor) -> Result<Self, Error> {
        let refuse = |why: String| Err(super::refused(why));
        if tree.get("testbay.toml").is_none() {
            return refuse(
                "it has neither a testbay.toml nor a pack.yaml at its top; commit one".to_owned(),
            );
        }
        let project = Project::load(folder.join("testbay.toml"))?;
        let manifest = project.manifest();
        let Some(info) = manifest.pack.clone() else {
            return refuse("its testbay.toml has no [pack] table; give it a `name`, a `version` and a `description`".to_owned());
        };
        if info.name.as_str() == EXAMPLES {
            return refuse(format!(
                "`{EXAMPLES}` is the name of the built-in tasks; choose another"
            ));
        }
        if project.tasks.is_empty() {
            return refuse("it has no [[task]]; add one".to_owned());
        }
        for task in &project.tasks {
            if task.all_assets().any(|asset| asset.source().is_none()) {
                return refuse(format!(
                    "task `{}` has a `git` asset, which the pack's checksum would not cover; commit its files",
                    task.id
                ));
            }
            if !task.plugins.is_empty() {
                return refuse(format!(
                    "task `{}` has `plugins`, whose hooks would run commands that a review cannot show; use `skills`",
                    task.id
                ));
            }
            if task.claude.is_some() {
                return refuse(format!(
                    "task `{}` has [task.claude], which could grant tools that a review does not show; remove it",
                    task.id
                ));
            }
            if task.checks.is_empty() {
                return refuse(format!(
                    "task `{}` has nothing to grade it by; add a [[task.check]]",
                    task.id
                ));
            }
        }
        Ok(Self { tasks: TaskSet::in_verified(&project, tree, monitor)?, project, info })
    }

    /// A warning, if the manifest has settings that are ignored in a pack.
    pub fn ignored_settings(&self) -> Option<String> {
        let manifest = self.project.manifest();
        let has_more = !self.project.agents.is_empty()
            || !manifest.presets.is_empty()
            || !manifest.references.is_empty()
            || manifest.sandbox != Default::default();
        if !has_more {
            return None;
        }
        Some("a pack supplies only its own tasks, so its agents, presets, `tasks` and [sandbox] have no effect".to_owned())
    }

    pub fn task_infos(&self) -> Vec<TaskInfo> {
        let info = |task: &crate::workspace::ResolvedTask| {
            let recipes = task
                .config
                .recipes
                .iter()
                .map(|path| super::review::recipe(&self.project, path).ok());
            TaskInfo::of(
                &task.config,
                Some(Checksum::of_settings(&(task.checksum, recipes.collect::<Vec<_>>()))),
            )
        };
        self.tasks.tasks.iter().map(info).collect()
    }

    pub fn version(&self, source: &str, commit: &str, checksum: Checksum) -> Version {
        let PackInfo { name, version, description } = self.info.clone();
        Version {
            name,
            version,
            description,
            source: source.to_owned(),
            commit: commit.to_owned(),
            checksum,
            tasks: self.task_infos(),
        }
    }

    pub fn review(&self, version: &Version, earlier: Option<&Version>) -> Result<Review, Error> {
        Review::new(
            &self.project,
            version,
            earlier.map(|earlier| earlier.changes_to(&self.task_infos())),
        )
    }
}

#[test]
fn a_git_asset_is_refused_in_a_fallback_too() {
    let manifest = r#"pack = { name = "p", version = "1" }
[[task]]
id = "t"
image = "debian:12"
fallback = { root_assets = [{ git = "elsewhere", rev = "main" }] }
check = [{ command = "true" }]
"#;
    let (temp, monitor) = (tempfile::tempdir().unwrap(), Monitor::default());
    std::fs::write(temp.path().join("testbay.toml"), manifest).unwrap();
    let files =
        testbay_base::tree::Snapshot::take(&Dir::open(temp.path()).unwrap(), &monitor).unwrap();

    let error = VerifiedPack::open(temp.path(), &files.tree, &monitor).err().unwrap();

    assert!(error.message.contains("has a `git` asset"), "{error}");
}
