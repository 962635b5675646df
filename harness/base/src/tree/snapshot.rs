//! Hashing a folder as it is now, whatever was put in it.

use super::walk::walk;
use super::{Change, ChangeKind, Content, Item, Layout, Tree};
use crate::error::Error;
use crate::fs::{Dir, FileType};
use crate::path::WorkspacePath;
use crate::progress::Monitor;

#[derive(Debug)]
pub struct Snapshot {
    pub tree: Tree,
    /// What no pinned tree can hold: a FIFO, a `.git`, a name that is not a workspace path.
    unsupported_paths: Vec<String>,
}

impl Snapshot {
    pub fn take(dir: &Dir, monitor: &Monitor) -> Result<Self, Error> {
        let mut layout = Layout::default();
        let mut unsupported_paths = Vec::new();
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
                unsupported_paths.push(visit.path.to_string_lossy().into_owned());
                return Ok(false);
            };
            layout.items.push(Item { path, content, asset: 0 });
            Ok::<_, Error>(true)
        })?;
        monitor.start("hashing", layout.entry_count());
        Ok(Self { tree: layout.digest(dir, monitor)?, unsupported_paths })
    }

    /// How the folder differs from `expected`.
    pub fn changes_from(&self, expected: &Tree) -> Vec<Change> {
        let mut changes = expected.changes_to(&self.tree);
        changes
            .extend(self.unsupported_paths.iter().map(|path| Change::new(path, ChangeKind::Added)));
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        changes.dedup_by(|unsupported, removed| {
            let replaced = unsupported.path == removed.path;
            if replaced {
                removed.change = ChangeKind::Changed;
            }
            replaced
        });
        changes
    }
}
