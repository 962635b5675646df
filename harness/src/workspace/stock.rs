//! Tasks that are listed and pinned, ready to hand out verified copies of their parts.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::pin::{fingerprint, select};
use super::sources::{Part, Revisions, Sources};
use super::{Mismatch, WorkspaceError};
use crate::fs::Dir;
use crate::manifest::lock::{Lock, PinnedTask, PinnedTree};
use crate::manifest::{Id, Project, Task};
use crate::progress::Monitor;
use crate::tree::{Checksum, Destination, Layout, Snapshot, Tree};

/// Marks a prompt that stands in for one that nobody has written yet.
pub(crate) const PLACEHOLDER: &str = "TESTBAY-PLACEHOLDER-PROMPT";

/// One pinned tree, and where its files are.
#[derive(Debug)]
pub(crate) struct Bundle {
    root: Arc<Dir>,
    pub layout: Layout,
    pinned: PinnedTree,
    task: Option<Id>,
    part: String,
    /// Whether its files are a private copy that was hashed as it was made.
    is_verified: bool,
}

impl Bundle {
    pub(super) fn new(
        root: &Arc<Dir>,
        layout: Layout,
        pinned: PinnedTree,
        task: Option<&Id>,
        part: String,
    ) -> Self {
        Self {
            root: Arc::clone(root),
            layout,
            pinned,
            task: task.cloned(),
            part,
            is_verified: false,
        }
    }

    pub fn tree(&self) -> &Tree {
        self.pinned.files()
    }

    pub fn checksum(&self) -> Checksum {
        self.pinned.checksum()
    }

    /// Hashes the sources, and fails if they are not what was pinned.
    pub fn verify(&self, monitor: &Monitor) -> Result<(), WorkspaceError> {
        self.expect(self.tree(), &self.layout.digest(&self.root, monitor)?)
    }

    /// Writes the files into a folder that has none of them, and fails if they were not the pinned ones.
    pub fn copy(&self, into: &Dir, durable: bool, monitor: &Monitor) -> Result<(), WorkspaceError> {
        let written = self.layout.copy(&self.root, &Destination::new(into, durable)?, monitor)?;
        self.expect(self.tree(), &written)?;
        if durable {
            self.judge(Snapshot::take(into, &monitor.silent())?.changes_from(self.tree()))?;
        }
        Ok(())
    }

    /// Like [`Bundle::copy`], for only the files that `wanted` picks.
    pub fn copy_some(
        &self,
        into: &Dir,
        wanted: impl Fn(&str) -> bool,
        monitor: &Monitor,
    ) -> Result<(), WorkspaceError> {
        let layout = self.layout.subset(&wanted);
        let written = layout.copy(&self.root, &Destination::new(into, false)?, monitor)?;
        self.expect(&self.tree().subset(&wanted), &written)
    }

    /// Puts the files in place of whatever is at their paths. No symlink there is followed.
    pub fn lay_over(&self, folder: &Dir, monitor: &Monitor) -> Result<(), WorkspaceError> {
        self.layout.clear_way(folder)?;
        self.copy(folder, false, monitor)
    }

    fn expect(&self, pinned: &Tree, found: &Tree) -> Result<(), WorkspaceError> {
        self.judge(pinned.changes_to(found))
    }

    fn judge(&self, changes: Vec<crate::tree::Change>) -> Result<(), WorkspaceError> {
        if changes.is_empty() {
            return Ok(());
        }
        let (task, part) = (self.task.clone(), self.part.clone());
        Err(WorkspaceError::Mismatch(vec![Mismatch { task, part, changes }]))
    }
}

/// One task with all its parts.
#[derive(Debug)]
pub(crate) struct Stock {
    pub task: Task,
    /// How to name it again, when it is not the project's own: `pack:task`, or a path.
    pub reference: Option<String>,
    /// What the task is called in a run.
    pub name: String,
    /// The task's part of a cell's name.
    pub stem: Id,
    parts: BTreeMap<Part, Bundle>,
}

impl Stock {
    pub fn part(&self, part: Part) -> Option<&Bundle> {
        self.parts.get(&part)
    }

    pub fn workspace(&self) -> &Bundle {
        &self.parts[&Part::Workspace]
    }

    /// Every file that an agent is given.
    pub fn given(&self) -> impl Iterator<Item = (&str, crate::tree::Fingerprint)> {
        let parts =
            self.parts.iter().filter(|(part, _)| matches!(part, Part::Workspace | Part::Mount(_)));
        parts.flat_map(|(_, bundle)| bundle.tree().iter())
    }

    /// The verified bytes of the prompt.
    pub fn prompt(&self, monitor: &Monitor) -> Result<Option<Vec<u8>>, WorkspaceError> {
        const MAX_BYTES: u64 = 16 << 20;
        let Some(bundle) = self.part(Part::Prompt) else { return Ok(None) };
        let folder = crate::scratch::private_folder("prompt")?;
        bundle.copy(&Dir::open(folder.path())?, false, &monitor.silent())?;
        Ok(Some(crate::fs::read_limited(&folder.path().join("prompt"), MAX_BYTES)?))
    }

    /// Covers everything about the task that can change a verdict.
    pub fn checksum(&self) -> Checksum {
        let trees: BTreeMap<_, _> =
            self.parts.iter().map(|(part, bundle)| (part.to_string(), bundle.checksum())).collect();
        Checksum::of_settings(&(&self.task, trees))
    }
}

/// Tasks that are ready to be prepared or run.
#[derive(Debug, Default)]
pub struct TaskSet {
    pub(crate) stocks: Vec<Stock>,
    /// The private copies that tasks come from, which are removed along with the set.
    pub(crate) held: Vec<Arc<dyn Any + Send + Sync>>,
    /// The folders that those copies were made from.
    pub(crate) hidden: Vec<std::path::PathBuf>,
}

impl TaskSet {
    /// The project's own tasks with these ids, or all of them, as `testbay.lock` pins them.
    pub fn open(
        project: &Project,
        ids: &[String],
        monitor: &Monitor,
    ) -> Result<Self, WorkspaceError> {
        let tasks = select(project, ids)?;
        let mut lock = Lock::read(&project.lock_path())?;
        let sources = Sources::open(project, monitor)?;
        // All are listed first, so that a task that cannot be pinned is not answered with "pin it".
        let mut listed = Vec::new();
        for task in tasks {
            let pinned = lock.tasks.remove(&task.id);
            let locked = pinned.as_ref().map(|pinned| pinned.revisions.as_slice());
            let mut revisions = Revisions::locked(locked.unwrap_or_default());
            listed.push((task, sources.layouts(task, &mut revisions)?, pinned));
        }
        let stocks = listed.into_iter().map(|(task, layouts, pinned)| {
            let pinned = pinned.ok_or_else(|| WorkspaceError::NotPinned(task.id.clone()))?;
            Ok(assemble(&sources, task, layouts, pinned))
        });
        Ok(Self { stocks: stocks.collect::<Result<_, WorkspaceError>>()?, ..Self::default() })
    }

    /// Like [`TaskSet::open`], but the files as they are now stand in for the lock.
    pub(crate) fn as_found(
        project: &Project,
        ids: &[String],
        monitor: &Monitor,
    ) -> Result<Self, WorkspaceError> {
        let sources = Sources::open(project, monitor)?;
        let mut set = Self::default();
        for task in select(project, ids)? {
            let pinned = fingerprint(&sources, task, &mut Revisions::latest(), monitor)?;
            let layouts = sources.layouts(task, &mut Revisions::locked(&pinned.revisions))?;
            set.stocks.push(assemble(&sources, task, layouts, pinned));
        }
        Ok(set)
    }

    /// Every task of a project whose files are private and known to be `tree`. No content is read.
    pub(crate) fn in_verified(
        project: &Project,
        tree: &Tree,
        monitor: &Monitor,
    ) -> Result<Self, WorkspaceError> {
        let (sources, mut set) = (Sources::open(project, monitor)?, Self::default());
        for task in &project.manifest().tasks {
            let layouts = sources.layouts(task, &mut Revisions::default())?;
            let trees = layouts
                .iter()
                .map(|(part, layout)| (part.to_string(), PinnedTree::new(layout.within(tree))));
            let pinned = PinnedTask { trees: trees.collect(), revisions: Vec::new() };
            let mut stock = assemble(&sources, task, layouts, pinned);
            stock.parts.values_mut().for_each(|bundle| bundle.is_verified = true);
            set.stocks.push(stock);
        }
        Ok(set)
    }

    /// The task that an attempt is at.
    pub(crate) fn stock_of(&self, attempt: &super::Prepared) -> Result<&Stock, WorkspaceError> {
        let is_its = |stock: &&Stock| {
            stock.task.id == attempt.task && stock.reference == attempt.task_reference
        };
        self.stocks.iter().find(is_its).ok_or_else(|| {
            let (root, task) = (attempt.attempt_root.display(), &attempt.task);
            WorkspaceError::Request(format!(
                "{root} is an attempt at `{task}`, which the manifest no longer has; restore it"
            ))
        })
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.stocks.extend(other.stocks);
        self.held.extend(other.held);
        self.hidden.extend(other.hidden);
    }

    /// What each task is called in a run.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.stocks.iter().map(|stock| stock.name.as_str())
    }

    /// Hashes every part of every task against the lock.
    pub(crate) fn verify(&self, monitor: &Monitor) -> Result<(), WorkspaceError> {
        let bundles = || {
            self.stocks
                .iter()
                .flat_map(|stock| stock.parts.values())
                .filter(|bundle| !bundle.is_verified)
        };
        monitor.start("verifying", bundles().map(|bundle| bundle.tree().len()).sum());
        let mut mismatches = Vec::new();
        for bundle in bundles() {
            match bundle.verify(monitor) {
                Err(WorkspaceError::Mismatch(found)) => mismatches.extend(found),
                other => other?,
            }
        }
        if mismatches.is_empty() { Ok(()) } else { Err(WorkspaceError::Mismatch(mismatches)) }
    }

    /// The folders that the tasks' files are in.
    pub(crate) fn roots(&self) -> impl Iterator<Item = &Path> {
        self.stocks
            .iter()
            .map(|stock| stock.workspace().root.path())
            .chain(self.hidden.iter().map(|path| path.as_path()))
    }
}

fn assemble(
    sources: &Sources<'_>,
    task: &Task,
    layouts: Vec<(Part, Layout)>,
    mut pinned: PinnedTask,
) -> Stock {
    let parts = layouts.into_iter().map(|(part, layout)| {
        let name = part.to_string();
        // A part that was added since pinning then shows as added files.
        let tree = pinned.trees.remove(&name).unwrap_or_else(|| PinnedTree::new(Tree::default()));
        (part, Bundle::new(&sources.root, layout, tree, Some(&task.id), name))
    });
    let (name, stem) = (task.id.to_string(), task.id.clone());
    Stock { task: task.clone(), reference: None, name, stem, parts: parts.collect() }
}
