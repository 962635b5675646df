//! Skills and plugins as they were at a git revision.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::skill_set::{Plugin, SKILL_FILE, Skill, SkillSet, is_answer_key};
use super::{PinnedFiles, WorkspaceError};
use crate::git::{EntryKind, Repository, TreeEntry};
use crate::path::{WorkspacePath, collapse};
use crate::progress::Monitor;
use crate::text::printable;
use crate::tree::{Content, Item, Layout};

const MAX_LINK_DEPTH: usize = 4;
const MAX_LINK_BYTES: u64 = 4096;

/// The checkout around a real path, and the commit that a revision names there.
pub(crate) fn resolve_revision(
    path: &Path,
    revision: &str,
) -> Result<(Repository, String), WorkspaceError> {
    let shown = printable(revision);
    let repository = Repository::around(path).ok_or_else(|| {
        WorkspaceError::Request(format!(
            "{} is not in a git checkout, so `{shown}` means nothing there",
            path.display()
        ))
    })?;
    let commit = repository.commit(revision)?.ok_or_else(|| {
        WorkspaceError::Request(format!("{} has no commit `{shown}`; check the name, or fetch it, as a shallow clone lacks other branches", repository.top().display()))
    })?;
    Ok((repository, commit))
}

/// Reads each skill and plugin of one commit once, however many tasks have it.
#[derive(Default)]
pub(crate) struct SkillHistory {
    /// The commit's files, once they are listed.
    entries: Option<Vec<TreeEntry>>,
    /// By folder. `None` is one that did not exist then.
    skills: HashMap<PathBuf, Option<Arc<Skill>>>,
    plugins: HashMap<PathBuf, Option<Arc<Plugin>>>,
}

impl SkillHistory {
    /// Siblings stay as they are now, so that only the skills under test differ.
    pub fn at_commit(
        &mut self,
        now: &SkillSet,
        revision: &str,
        commit: &str,
        monitor: &Monitor,
    ) -> Result<SkillSet, WorkspaceError> {
        let mut then = SkillSet::default();
        let absent = |name: &str| {
            format!("{name} did not exist at {revision}, so that arm runs without it.")
        };
        for skill in &now.skills {
            let Some(folder) = skill.files.source_folder().filter(|_| !skill.is_sibling) else {
                then.skills.push(Arc::clone(skill));
                continue;
            };
            if !self.skills.contains_key(&folder) {
                let files = self
                    .files(&folder, &skill.files, commit, monitor)?
                    .filter(|files| files.tree().get(SKILL_FILE).is_some());
                self.skills.insert(
                    folder.clone(),
                    files.map(|files| Arc::new(Skill::new(skill.name.clone(), files))),
                );
            }
            match &self.skills[&folder] {
                Some(earlier) => then.skills.push(Arc::clone(earlier)),
                None => then.notes.push(absent(&skill.name)),
            }
        }
        for plugin in &now.plugins {
            let Some(folder) = plugin.files.source_folder() else { continue };
            if !self.plugins.contains_key(&folder) {
                let files = self.files(&folder, &plugin.files, commit, monitor)?;
                self.plugins
                    .insert(folder.clone(), files.map(|files| Arc::new(plugin.with_files(files))));
            }
            match &self.plugins[&folder] {
                Some(earlier) => then.plugins.push(Arc::clone(earlier)),
                None => then.notes.push(absent(&plugin.name)),
            }
        }
        Ok(then)
    }

    fn files(
        &mut self,
        folder: &Path,
        now: &PinnedFiles,
        commit: &str,
        monitor: &Monitor,
    ) -> Result<Option<PinnedFiles>, WorkspaceError> {
        let (repository, _) = resolve_revision(folder, commit)?;
        if self.entries.is_none() {
            self.entries = Some(repository.tree(commit)?);
        }
        let mut contents = BTreeMap::new();
        let from = folder.strip_prefix(repository.top()).unwrap_or(folder);
        list(
            self.entries.as_deref().unwrap_or_default(),
            &repository,
            from,
            Path::new(""),
            0,
            &mut contents,
        )?;

        // What is on disk and yet not installed is withheld now, and so is withheld from the earlier version.
        let installed: HashSet<&Path> = now
            .layout
            .items
            .iter()
            .flat_map(|item| Path::new(item.path.as_str()).ancestors())
            .collect();
        let is_withheld = |part: &Path| {
            !installed.contains(part)
                && (part.file_name().is_some_and(is_answer_key)
                    || folder.join(part).symlink_metadata().is_ok())
        };
        let mut items = Vec::new();
        for (path, content) in
            contents.into_iter().filter(|(path, _)| !path.ancestors().any(is_withheld))
        {
            let path = WorkspacePath::root()
                .join(&path)
                .map_err(|error| WorkspaceError::Request(error.to_string()))?;
            items.push(Item { path, content, asset: 0 });
        }
        if items.is_empty() {
            return Ok(None);
        }
        items.sort_by(|a, b| a.path.cmp(&b.path));
        let layout = Layout { items, repositories: vec![repository] };
        PinnedFiles::hash(
            &now.root,
            layout,
            format!("{} at {commit:.12}", folder.display()),
            monitor,
        )
        .map(Some)
    }
}

/// Adds the files at or beneath `from` under the path `to`. A link is followed within the commit, unless it
/// leads to evals.
fn list(
    entries: &[TreeEntry],
    repository: &Repository,
    from: &Path,
    to: &Path,
    depth: usize,
    contents: &mut BTreeMap<PathBuf, Content>,
) -> Result<(), WorkspaceError> {
    for entry in entries {
        let Ok(inner) = entry.path.strip_prefix(from) else { continue };
        let path: PathBuf = to.iter().chain(inner).collect();
        match entry.kind {
            EntryKind::File { executable } => drop(contents.insert(
                path,
                Content::Blob { repository: 0, object: entry.object.clone(), executable },
            )),
            EntryKind::Symlink if depth < MAX_LINK_DEPTH => {
                let target =
                    String::from_utf8_lossy(&repository.read_blob(&entry.object, MAX_LINK_BYTES)?)
                        .into_owned();
                let target = collapse(&entry.path.with_file_name(target));
                if !entry.path.starts_with(&target) && !target.iter().any(is_answer_key) {
                    list(entries, repository, &target, &path, depth + 1, contents)?;
                }
            }
            EntryKind::Symlink | EntryKind::Submodule => {}
        }
    }
    Ok(())
}
