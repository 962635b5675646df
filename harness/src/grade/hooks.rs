//! Files through which an agent could steer the test runner, and putting them back.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::final_tree::{Change, FinalTree};
use super::python::PythonChecks;
use super::sections::{self, Comparison};
use crate::fs::{Dir, IoError};
use crate::tree::EntryKind;
use crate::tree::patch::Blob;
use crate::workspace::{Part, ResolvedTask};

const MAX_ORIGINAL_BYTES: u64 = 256 << 20;
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// Files that a runner loads from any folder.
const FILES: &str = "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml pyvenv.cfg \
                     rust-toolchain rust-toolchain.toml nextest.toml .npmrc";
const PREFIXES: &str = "sitecustomize. usercustomize. jest.config. vitest.config. .mocharc.";

/// The content that one path is given back, in each check's copy.
pub(super) struct Restoration {
    pub path: PathBuf,
    /// `None` removes it.
    content: Option<Blob>,
    /// False for compiled files, which every honest agent leaves.
    pub is_reported: bool,
}

pub(super) fn is_listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

pub(super) fn find(tree: &FinalTree<'_>, task: &ResolvedTask) -> Result<Vec<Restoration>, IoError> {
    let python = PythonChecks::of(task);
    let mut found = Vec::new();
    for change in tree.changes.iter().filter(|change| !task.config.allow_hooks.cover(&change.path))
    {
        let is_compiled = change.path.iter().any(|name| name == "__pycache__");
        let original = || tree.before(change, MAX_ORIGINAL_BYTES);
        // PyTorch's weights end in `.pth` too, but are not text.
        let is_weights = change.path.extension().is_some_and(|extension| extension == "pth")
            && tree
                .after(change, MAX_SETTINGS_BYTES)
                .map_or(true, |blob| blob.is_some_and(|blob| blob.content.contains(&0)));
        // A new module or `build.rs` counts as honest work only if the solution has it too.
        let is_unexpected_shadow = || {
            let in_solution = task
                .part(Part::Solution)
                .zip(change.path.to_str())
                .and_then(|(files, path)| files.tree().get(path));
            change.before.is_none()
                && in_solution.is_none()
                && (python.is_shadowed_by(change)
                    || (change.path.ends_with("build.rs")
                        && !change.path.iter().any(|name| name == "src")))
        };
        let content = if is_compiled || is_hook(change, is_weights) || is_unexpected_shadow() {
            original()?
        } else if let Some(format) = sections::format_of(&change.path) {
            let (before, after) = match tree.after(change, MAX_SETTINGS_BYTES) {
                Err(error) if error.is_too_large() => (original()?, Err(())),
                after => (original()?, Ok(after?)),
            };
            match after.map_or(Comparison::Unreadable, |after| {
                format.compare(before.as_ref(), after.as_ref())
            }) {
                Comparison::Untouched => continue,
                Comparison::Restored(text) => {
                    Some(Blob { kind: EntryKind::File, content: text.into_bytes() })
                }
                Comparison::Unreadable => before,
            }
        } else {
            continue;
        };
        found.push(Restoration { path: change.path.clone(), content, is_reported: !is_compiled });
    }
    // Removals first: one of them may be a symlink where a restored file's folder belongs.
    found.sort_by_key(|restoration| restoration.content.is_some());
    Ok(found)
}

fn is_hook(change: &Change, is_weights: bool) -> bool {
    // In lower case, as a macOS volume would find it under any spelling.
    let path = change.path.to_string_lossy().to_lowercase();
    let names: Vec<&str> = path.split('/').collect();
    let (name, folders) = (names[names.len() - 1], &names[..names.len() - 1]);
    let folder = folders.last().copied().unwrap_or_default();
    let is_link = change.after == Some(EntryKind::Symlink);
    let installed =
        names.iter().position(|name| matches!(*name, "site-packages" | "dist-packages"));

    is_listed(FILES, name)
        || PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
        || names.iter().any(|name| matches!(*name, "sitecustomize" | "usercustomize"))
        || (name.ends_with(".pth") && (installed.is_some() || !is_weights))
        || (folder == ".cargo" && matches!(name, "config" | "config.toml"))
        || (is_link && (matches!(name, ".cargo" | ".config") || name.ends_with("-info")))
        || (matches!(folder, "bin" | ".bin")
            && (is_listed("pytest py.test jest vitest mocha", name) || name.starts_with("python"))
            && folders.len() > 1)
        || super::python::replaces_runner(&names, is_link, installed)
        || (change.before.is_some()
            && names.windows(2).any(|pair| {
                pair[0] == "node_modules"
                    && ["jest", "vitest", "mocha"].iter().any(|runner| pair[1].contains(runner))
            }))
}

impl Restoration {
    pub fn apply(&self, copy: &Dir, is_layer: bool) -> Result<(), IoError> {
        let Some(Blob { kind, content }) = &self.content else {
            return remove(copy, &self.path, is_layer);
        };
        let (parent, name) = copy.clear_path(&self.path)?;
        if *kind == EntryKind::Symlink {
            return parent.symlink(name, std::ffi::OsStr::from_bytes(content));
        }
        parent.write_plain(name, content, *kind == EntryKind::Executable)
    }
}

pub(super) fn remove(copy: &Dir, path: &Path, is_layer: bool) -> Result<(), IoError> {
    let (parent, name) = copy.clear_path(path)?;
    if is_layer { parent.whiteout(name) } else { Ok(()) }
}
