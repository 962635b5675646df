//! What a tree will hold and where each part comes from, before any content is read.

use std::path::PathBuf;

use crate::fs::{Dir, IoError};
use crate::git::Repository;
use crate::path::WorkspacePath;

#[derive(Debug, Clone)]
pub enum Content {
    Folder,
    /// A file at this path beneath the source root.
    File(PathBuf),
    /// A symlink. Its target is read only once, so that it cannot change between the check and the copy.
    Symlink(String),
    /// A file that exists only in memory.
    Text {
        text: String,
        executable: bool,
    },
    /// A blob in one of the layout's repositories.
    Blob {
        repository: usize,
        object: String,
        executable: bool,
    },
}

#[derive(Debug, Clone)]
pub struct Item {
    pub path: WorkspacePath,
    pub content: Content,
    /// The index of the asset that asked for it.
    pub asset: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Layout {
    pub items: Vec<Item>,
    pub repositories: Vec<Repository>,
}

impl Layout {
    /// How many files and symlinks there are.
    pub fn entry_count(&self) -> usize {
        self.items.iter().filter(|item| !matches!(item.content, Content::Folder)).count()
    }

    /// Only the files and symlinks that `wanted` picks.
    pub fn subset(&self, wanted: impl Fn(&str) -> bool) -> Self {
        let is_kept =
            |item: &&Item| !matches!(item.content, Content::Folder) && wanted(item.path.as_str());
        let items = self.items.iter().filter(is_kept).cloned().collect();
        Self { items, repositories: self.repositories.clone() }
    }

    /// The tree that a copy would have, given the tree of the source root.
    pub fn within(&self, sources: &super::Tree) -> super::Tree {
        let entry = |item: &Item| match &item.content {
            Content::File(source) => Some((item.path.clone(), sources.get(source.to_str()?)?)),
            _ => None,
        };
        super::Tree::new(self.items.iter().filter_map(entry).collect())
    }

    /// Removes from `folder` whatever would be in the way of a copy.
    pub fn remove_conflicts(&self, folder: &Dir) -> Result<(), IoError> {
        self.items.iter().try_for_each(|item| match item.content {
            Content::Folder => folder.force_folder(item.path.as_str().as_ref()).map(drop),
            _ => folder.clear_path(item.path.as_str().as_ref()).map(drop),
        })
    }

    /// Every folder that the tree needs, grouped by depth, shallowest first.
    pub(super) fn folders_by_depth(&self) -> Vec<Vec<&str>> {
        let mut seen = std::collections::HashSet::new();
        let mut levels: Vec<Vec<&str>> = Vec::new();
        let mut last_parent = None;
        for item in &self.items {
            let own = matches!(item.content, Content::Folder).then_some(item.path.as_str());
            let parent = item.path.ancestors().next();
            if own.is_none() && std::mem::replace(&mut last_parent, parent) == parent {
                continue;
            }
            for folder in
                own.into_iter().chain(item.path.ancestors()).take_while(|f| seen.insert(*f))
            {
                let depth = folder.matches('/').count();
                levels.resize(levels.len().max(depth + 1), Vec::new());
                levels[depth].push(folder);
            }
        }
        levels
    }
}
