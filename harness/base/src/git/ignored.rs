//! The paths in a folder that git ignores, and that a clone would therefore lack.

use std::path::{Path, PathBuf};

use super::Repository;

/// The ignored files and folders inside `folder`, which is a real path. If the folder is in no checkout, or git
/// ignores all of it, only the folder's own `.gitignore` and the usual `.env` count.
pub fn ignored_inside(folder: &Path) -> Vec<PathBuf> {
    let by_git = Repository::around(folder).and_then(|git| {
        let paths = git.ignored_paths(folder.strip_prefix(git.top()).ok()?).ok()?;
        Some(paths.iter().map(|path| git.top().join(path)).collect::<Vec<_>>())
    });
    let hides_the_skill =
        |path: &PathBuf| folder.starts_with(path) || *path == folder.join("SKILL.md");
    by_git
        .filter(|paths| !paths.iter().any(hides_the_skill))
        .unwrap_or_else(|| by_own_rules(folder))
}

fn by_own_rules(folder: &Path) -> Vec<PathBuf> {
    let mut rules = ignore::gitignore::GitignoreBuilder::new(folder);
    let _ = rules.add_line(None, ".env").map(|rules| rules.add(folder.join(".gitignore")));
    let Ok(rules) = rules.build() else { return Vec::new() };
    let is_ignored = move |path: &Path| rules.matched(path, path.is_dir()).is_ignore();
    // A folder of generated skills may ignore all of itself.
    if is_ignored(&folder.join("SKILL.md")) {
        return Vec::from_iter(Some(folder.join(".env")).filter(|path| path.exists()));
    }
    // An ignored folder is listed, but its content is not.
    let (is_ignored_parent, top) = (is_ignored.clone(), folder.to_owned());
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).filter_entry(move |entry| {
        entry.path().parent().is_none_or(|parent| parent == top || !is_ignored_parent(parent))
    });
    walk.build()
        .flatten()
        .skip(1)
        .map(ignore::DirEntry::into_path)
        .filter(|path| is_ignored(path))
        .collect()
}
