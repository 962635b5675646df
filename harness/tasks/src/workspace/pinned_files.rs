//! Handing out one pinned tree. Every copy is hashed as it is made.

use std::path::Path;
use std::sync::Arc;

use testbay_base::error::Error;
use testbay_base::fs::Dir;
use testbay_base::path::WorkspacePath;
use testbay_base::progress::Monitor;
use testbay_base::text::{Decoded, printable};
use testbay_base::tree::{Checksum, Content, Destination, Item, Layout, Snapshot, Tree};

use super::{Mismatch, portability};
use crate::manifest::lock::PinnedTree;
use crate::model::Id;

const MAX_TEXT_BYTES: u64 = 1 << 20;

/// One pinned tree, and where its files are.
#[derive(Debug, Clone)]
pub struct PinnedFiles {
    pub(crate) root: Arc<Dir>,
    pub layout: Layout,
    pinned: PinnedTree,
    task: Option<Id>,
    part: String,
    /// Whether its files are a private copy that was hashed as it was made.
    pub(crate) is_verified: bool,
    /// Whether its checksums come from `testbay.lock`, and not from hashing it as this command began.
    pub(crate) is_locked: bool,
}

impl PinnedFiles {
    pub(crate) fn new(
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
            is_locked: true,
        }
    }

    /// Pins files as they are now. `description` names them in a message, such as "skill pdf".
    pub fn hash(
        root: &Arc<Dir>,
        layout: Layout,
        description: String,
        monitor: &Monitor,
    ) -> Result<Self, Error> {
        let pinned = PinnedTree::new(layout.digest(root, &monitor.silent())?);
        Ok(Self { is_locked: false, ..Self::new(root, layout, pinned, None, description) })
    }

    /// The files inside `folder`, with their paths starting there.
    pub(crate) fn subtree(&self, folder: &str) -> Self {
        let inside =
            |path: &str| WorkspacePath::new(path.strip_prefix(folder)?.strip_prefix('/')?).ok();
        let items =
            self.layout.items.iter().filter_map(|item| {
                Some(Item { path: inside(item.path.as_str())?, ..item.clone() })
            });
        let layout =
            Layout { items: items.collect(), repositories: self.layout.repositories.clone() };
        let files = self.tree().iter().filter_map(|(path, file)| Some((inside(path)?, file)));
        let pinned = PinnedTree::new(Tree::new(files.collect()));
        Self {
            root: Arc::clone(&self.root),
            layout,
            pinned,
            task: self.task.clone(),
            part: self.part.clone(),
            ..*self
        }
    }

    /// The same without the files in `folder`. The top folder itself is never taken out.
    pub(crate) fn without(mut self, folder: &Path) -> Self {
        let is_kept =
            |path: &str| folder.as_os_str().is_empty() || !Path::new(path).starts_with(folder);
        self.layout.items.retain(|item| is_kept(item.path.as_str()));
        self.pinned = PinnedTree::new(self.tree().subset(is_kept));
        self
    }

    /// The text of one small file. It is not hashed, so it must not be handed to an agent.
    pub fn read_text(&self, path: &str) -> Option<String> {
        let item = self.layout.items.iter().find(|item| item.path.as_str() == path)?;
        let bytes = match &item.content {
            Content::File(source) => self.root.read(source, MAX_TEXT_BYTES).ok()?,
            Content::Blob { repository, object, .. } => {
                self.layout.repositories[*repository].read_blob(object, MAX_TEXT_BYTES).ok()?
            }
            Content::Text { text, .. } => text.clone().into_bytes(),
            _ => return None,
        };
        Some(Decoded::new(&bytes).text.into_owned())
    }

    /// The real folder that the files are taken from.
    pub(crate) fn source_folder(&self) -> Option<std::path::PathBuf> {
        self.layout.items.iter().find_map(|item| {
            let Content::File(source) = &item.content else { return None };
            let inside = Path::new(item.path.as_str());
            let folder = source
                .ancestors()
                .nth(inside.iter().count())
                .filter(|_| source.ends_with(inside))?;
            self.root.path().join(folder).canonicalize().ok()
        })
    }

    pub fn tree(&self) -> &Tree {
        self.pinned.files()
    }

    pub fn checksum(&self) -> Checksum {
        self.pinned.checksum()
    }

    /// Hashes the sources, and fails if they are not what was pinned.
    pub fn verify(&self, monitor: &Monitor) -> Result<(), Error> {
        self.expect(self.tree(), &self.layout.digest(&self.root, monitor)?)
    }

    /// Writes the files into a folder that has none of them, and fails if they were not the pinned ones.
    pub fn copy(&self, into: &Dir, durable: bool, monitor: &Monitor) -> Result<(), Error> {
        let written = self.layout.copy(&self.root, &Destination::new(into, durable)?, monitor)?;
        self.expect(self.tree(), &written)?;
        if durable {
            self.require_unchanged(
                Snapshot::take(into, &monitor.silent())?.changes_from(self.tree()),
            )?;
        }
        Ok(())
    }

    /// Like [`PinnedFiles::copy`], for only the files that `wanted` picks.
    pub fn copy_some(
        &self,
        into: &Dir,
        wanted: impl Fn(&str) -> bool,
        monitor: &Monitor,
    ) -> Result<(), Error> {
        let layout = self.layout.subset(&wanted);
        let written = layout.copy(&self.root, &Destination::new(into, false)?, monitor)?;
        self.expect(&self.tree().subset(&wanted), &written)
    }

    /// Puts the files in place of whatever is at their paths. No symlink there is followed.
    pub fn copy_over(&self, folder: &Dir, monitor: &Monitor) -> Result<(), Error> {
        self.layout.remove_conflicts(folder)?;
        self.copy(folder, false, monitor)
    }

    fn expect(&self, pinned: &Tree, found: &Tree) -> Result<(), Error> {
        self.require_unchanged(pinned.changes_to(found))
    }

    fn require_unchanged(&self, changes: Vec<testbay_base::tree::Change>) -> Result<(), Error> {
        if changes.is_empty() {
            return Ok(());
        }
        if !self.is_locked {
            let (part, change) = (printable(&self.part), &changes[0]);
            return Err(Error::usage(format!(
                "the {part} was edited after this command began ({change}); undo that and resume, or start again"
            )));
        }
        let (task, part) = (self.task.clone(), self.part.clone());
        super::Mismatches(vec![Mismatch {
            cause: portability::explain(&changes, &self.layout, self.tree(), &self.root),
            task,
            part,
            changes,
        }])
        .require_none()
    }
}
