//! What an agent left in its workspace, and how that differs from what it was given.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use testbay_base::fs::{Cursor, Dir, FileType, IoError, optional};
use testbay_base::progress::Monitor;
use testbay_base::tree::capture::{Capture, Entry, Listing};
use testbay_base::tree::{EntryKind, Tree};
use testbay_tasks::workspace::{ResolvedTask, WORKSPACE};

use super::caches;
use crate::attempt::{AttemptError, AttemptFolders};
use crate::grade::git_patch::Blob;

/// A path that differs, with what it was and what it is.
pub(crate) struct Change {
    pub path: PathBuf,
    pub before: Option<EntryKind>,
    pub after: Option<EntryKind>,
}

pub(crate) struct FinalTree<'a> {
    folders: &'a AttemptFolders<'a>,
    monitor: &'a Monitor,
    skill_paths: Vec<PathBuf>,
    workspace: Dir,
    /// Holds the earlier content of every changed path.
    before: Option<Dir>,
    pub changes: Vec<Change>,
    /// Filled only for a task whose checks read files themselves.
    files: BTreeMap<PathBuf, EntryKind>,
    /// Folders of compiled files that may not match the source.
    pub stale_caches: BTreeSet<PathBuf>,
    /// What cannot be copied, such as a socket, each with a description.
    pub left_out: Vec<(PathBuf, &'static str)>,
    /// A copy made while the tree was listed, which saves the first check a second pass.
    first_copy: Cell<Option<Dir>>,
}

impl<'a> FinalTree<'a> {
    /// `skill_paths` are left out, as they are not the agent's work. The inner error is the size limit that the
    /// workspace is past, such as "16 GiB".
    pub fn read(
        task: &ResolvedTask,
        folders: &'a AttemptFolders<'a>,
        skill_paths: Vec<PathBuf>,
        monitor: &'a Monitor,
    ) -> Result<Result<Self, &'static str>, AttemptError> {
        let workspace = folders.workspace()?;
        let is_overlay = folders.is_overlay();
        let baseline = folders.baseline()?;
        let shared = folders.snapshot.get().filter(|snapshot| {
            baseline.as_ref().is_some_and(|own| own.path() == snapshot.dir.path())
        });
        let saved = baseline.map(|baseline| baseline.child(WORKSPACE)).transpose()?;
        let start = match (shared, &saved) {
            (Some(snapshot), _) => Start::AfterSetup(Arc::clone(&snapshot.workspace)),
            (None, Some(saved)) => {
                let hash_all = Capture { hashes: &|_| true, ..Capture::list() };
                Start::AfterSetup(hash_all.run(saved, monitor)?.entries.into())
            }
            (None, None) => Start::Pinned(task.workspace().tree()),
        };

        let skill_paths = with_folders_made_for_them(skill_paths, &workspace, &start);
        let first_copy = if is_overlay { None } else { Some(folders.temp_dir()?) };
        let capture = Capture {
            into: first_copy.as_ref(),
            skips: &|path| skill_paths.iter().any(|skill| skill == path),
            hashes: &|path| start.get(path).is_some(),
            is_layer: is_overlay,
            links: false,
        };
        let listing = capture.run(&workspace, monitor)?;
        if let Some(limit) = listing.excess {
            return Ok(Err(limit));
        }
        let mut changes = start.changes_to(&listing, is_overlay);
        changes.retain(|change| !skill_paths.iter().any(|skill| change.path.starts_with(skill)));

        let mut files = BTreeMap::new();
        if task.config.checks.iter().any(|check| check.command().is_none()) {
            if is_overlay {
                files.extend(
                    start.paths().filter_map(|path| Some((path.to_owned(), start.get(path)?.kind))),
                );
                for removed in changes.iter().filter(|change| change.after.is_none()) {
                    files.remove(&removed.path);
                }
            }
            files.extend(listing.entries.iter().map(|(path, entry)| (path.clone(), entry.kind)));
        }

        let lower_layer = folders.lower_layer.get().map(|layer| Dir::open(layer)).transpose()?;
        let read_text = |path: &Path| {
            let bytes = [&workspace]
                .into_iter()
                .chain(&lower_layer)
                .find_map(|layer| layer.read(path, 1 << 20).ok());
            String::from_utf8(bytes?).ok()
        };
        let in_lower_layer = start.paths().filter(|_| is_overlay);
        let stale_caches = caches::stale(
            listing.entries.keys().map(PathBuf::as_path).chain(in_lower_layer),
            &changes,
            read_text,
        );

        let replaced: BTreeSet<&Path> = changes
            .iter()
            .filter(|change| change.before.is_some())
            .map(|change| &*change.path)
            .collect();
        let mut before = saved;
        if before.is_none() && !replaced.is_empty() {
            let folder = before.insert(folders.temp_dir()?);
            let is_replaced = |path: &str| replaced.contains(Path::new(path));
            task.workspace().copy_some(folder, is_replaced, monitor)?;
        }
        let (left_out, first_copy) = (listing.left_out, Cell::new(first_copy));
        Ok(Ok(Self {
            folders,
            monitor,
            skill_paths,
            workspace,
            before,
            changes,
            files,
            stale_caches,
            left_out,
            first_copy,
        }))
    }

    /// The changes outside `.git`, which is copied for checks but is no part of a patch.
    pub fn changes_outside_git(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| !change.path.iter().any(|name| name == ".git"))
    }

    /// The changed files in `.git/hooks`, except the samples that `git init` writes.
    pub fn changed_git_hooks(&self) -> impl Iterator<Item = &Change> {
        let is_hook = |path: &Path| {
            path.parent().is_some_and(|folder| folder.ends_with(".git/hooks"))
                && path.extension().is_none_or(|end| end != "sample")
        };
        self.changes.iter().filter(move |change| is_hook(&change.path))
    }

    /// The files that the agent created.
    pub fn created(&self) -> impl Iterator<Item = &Path> {
        self.changes_outside_git()
            .filter(|change| change.before.is_none())
            .map(|change| &*change.path)
    }

    /// Every file and symlink outside `.git`, in order.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files
            .keys()
            .map(PathBuf::as_path)
            .filter(|path| !path.iter().any(|name| name == ".git"))
    }

    /// Whether the agent left anything at this path. No symlink is followed on the way.
    pub fn has_entry(&self, path: &Path) -> bool {
        let found = path.parent().zip(path.file_name()).and_then(|(folder, name)| {
            self.workspace.descend(folder).ok()?.file_type(name).ok()?
        });
        // In an overlay's layer, a device marks a removed file.
        found.is_some_and(|file_type| file_type != FileType::CharacterDevice)
            && !self.skill_paths.iter().any(|skill| path.starts_with(skill))
    }

    /// The content of a file, or `None` if there is no file at that path. A symlink counts as no file.
    pub fn read_file(&self, path: &Path, limit: u64) -> Result<Option<Vec<u8>>, IoError> {
        match (self.files.get(path), self.folders.lower_layer.get()) {
            (None | Some(EntryKind::Symlink), _) => Ok(None),
            (Some(_), None) => self.workspace.read(path, limit).map(Some),
            (Some(_), Some(lower)) => match optional(self.workspace.read(path, limit))? {
                Some(content) => Ok(Some(content)),
                None => Dir::open(lower)?.read(path, limit).map(Some),
            },
        }
    }

    /// A new copy without the skills. With `is_layer` it is a new layer that only hides them.
    pub fn copy(&self, is_layer: bool) -> Result<Dir, AttemptError> {
        if let Some(copy) = self.first_copy.take() {
            return Ok(copy);
        }
        let copy = self.folders.temp_dir()?;
        if is_layer {
            for skill in &self.skill_paths {
                super::hooks::remove(&copy, skill, true)?;
            }
        } else {
            let skips = &|path: &Path| self.skill_paths.iter().any(|skill| skill == path);
            Capture { skips, ..Capture::copy(&copy) }.run(&self.workspace, self.monitor)?;
        }
        Ok(copy)
    }

    /// What was at a changed path. A file past `limit` is an error.
    pub fn before(&self, change: &Change, limit: u64) -> Result<Option<Blob>, IoError> {
        let side = self.before.as_ref().zip(change.before);
        side.map(|(folder, kind)| read(folder, &change.path, kind, limit)).transpose()
    }

    /// What is there now.
    pub fn after(&self, change: &Change, limit: u64) -> Result<Option<Blob>, IoError> {
        change.after.map(|kind| read(&self.workspace, &change.path, kind, limit)).transpose()
    }
}

/// Adds each folder that exists only to hold skills, such as `.agents`, which the other arm does not have.
fn with_folders_made_for_them(
    mut skills: Vec<PathBuf>,
    workspace: &Dir,
    start: &Start<'_>,
) -> Vec<PathBuf> {
    let folders = skills
        .first()
        .map(|skill| skill.ancestors().skip(1).map(Path::to_owned).collect::<Vec<_>>());
    for folder in folders.into_iter().flatten().filter(|folder| !folder.as_os_str().is_empty()) {
        let entries = workspace.descend(&folder).and_then(|folder| folder.entries());
        let has_only_skills = entries.is_ok_and(|entries| {
            entries.iter().all(|(name, _)| skills.contains(&folder.join(name)))
        });
        if has_only_skills && !start.paths().any(|path| path.starts_with(&folder)) {
            skills.retain(|skill| !skill.starts_with(&folder));
            skills.push(folder);
        }
    }
    skills
}

fn read(folder: &Dir, path: &Path, kind: EntryKind, limit: u64) -> Result<Blob, IoError> {
    let content = if kind == EntryKind::Symlink {
        let mut cursor = Cursor::new(folder);
        let (parent, name) = cursor.locate(path.as_os_str().as_bytes())?;
        parent.read_link(name)?.into_vec()
    } else {
        folder.read(path, limit)?
    };
    Ok(Blob { kind, content })
}

/// What the agent was given.
enum Start<'a> {
    Pinned(&'a Tree),
    AfterSetup(Arc<BTreeMap<PathBuf, Entry>>),
}

impl Start<'_> {
    fn paths(&self) -> Box<dyn Iterator<Item = &Path> + '_> {
        match self {
            Self::AfterSetup(entries) => Box::new(entries.keys().map(PathBuf::as_path)),
            Self::Pinned(tree) => Box::new(tree.iter().map(|(path, _)| Path::new(path))),
        }
    }

    fn get(&self, path: &Path) -> Option<Entry> {
        match self {
            Self::AfterSetup(entries) => entries.get(path).copied(),
            Self::Pinned(tree) => {
                let pinned = tree.get(path.to_str()?)?;
                Some(Entry { kind: pinned.kind, digest: Some(pinned.digest) })
            }
        }
    }

    /// With `is_layer`, the listing is of an overlay's upper layer, which lacks the unchanged files.
    fn changes_to(&self, listing: &Listing, is_layer: bool) -> Vec<Change> {
        let mut changes = Vec::new();
        for (path, entry) in &listing.entries {
            let before = self.get(path);
            if before != Some(*entry) {
                let before = before.map(|entry| entry.kind);
                changes.push(Change { path: path.clone(), before, after: Some(entry.kind) });
            }
        }
        // A layer hides the lower files beneath a whiteout, an opaque folder, or anything that is
        // not a folder.
        let hiding: BTreeSet<&Path> = (listing.masked.iter().chain(listing.entries.keys()))
            .chain(listing.left_out.iter().map(|(path, _)| path))
            .map(PathBuf::as_path)
            .collect();
        let removed = self.paths().filter(|path| {
            let lower_shows = is_layer && !path.ancestors().any(|path| hiding.contains(path));
            !lower_shows && !listing.entries.contains_key(*path)
        });
        // A layer that hides nothing has removed nothing, and a large task takes long to go through.
        if !is_layer || !hiding.is_empty() {
            changes.extend(removed.map(|path| {
                let before = self.get(path).map(|entry| entry.kind);
                Change { path: path.to_owned(), before, after: None }
            }));
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        changes
    }
}
