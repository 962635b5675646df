//! Hashing a folder as it is now, whatever was put in it.

use super::walk::walk;
use super::{Change, ChangeKind, Content, Item, Layout, Tree, TreeError};
use crate::fs::{Dir, FileType};
use crate::path::WorkspacePath;
use crate::progress::Monitor;

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub tree: Tree,
    /// What no pinned tree can hold: a FIFO, a `.git`, a name that is not a workspace path.
    strays: Vec<String>,
}

impl Snapshot {
    pub fn take(dir: &Dir, monitor: &Monitor) -> Result<Self, TreeError> {
        let mut layout = Layout::default();
        let mut strays = Vec::new();
        walk(dir, &mut |visit| {
            monitor.check()?;
            let content = match visit.file_type {
                FileType::Directory => Some(Content::Folder),
                FileType::RegularFile => Some(Content::File(visit.path.to_owned())),
                FileType::Symlink => {
                    visit.parent.read_link(visit.name)?.into_string().ok().map(Content::Symlink)
                }
                _ => None,
            };
            let (Some(content), Ok(path)) = (content, WorkspacePath::root().join(visit.path))
            else {
                strays.push(visit.path.to_string_lossy().into_owned());
                return Ok(false);
            };
            layout.items.push(Item { path, content, asset: 0 });
            Ok::<_, TreeError>(true)
        })?;
        monitor.start("hashing", layout.entry_count());
        Ok(Self { tree: layout.digest(dir, monitor)?, strays })
    }

    /// How the folder differs from `expected`.
    pub fn changes_from(&self, expected: &Tree) -> Vec<Change> {
        let mut changes = expected.changes_to(&self.tree);
        changes.extend(self.strays.iter().map(|path| Change::new(path, ChangeKind::Added)));
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        changes.dedup_by(|stray, removed| {
            let replaced = stray.path == removed.path;
            if replaced {
                removed.change = ChangeKind::Changed;
            }
            replaced
        });
        changes
    }
}
