//! Files through which an agent could steer the test runner, and putting them back.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use testbay_base::fs::{Dir, IoError};
use testbay_base::progress::Monitor;
use testbay_base::tree::EntryKind;
use testbay_tasks::workspace::{Part, ResolvedTask};

use super::final_tree::{Change, FinalTree};
use super::python::{CONFTEST, PythonChecks, is_test};
use super::sections::{self, Comparison, Format};
use super::source_text::{self, SourceFile};
use super::{conftest, npm};
use crate::attempt::{AttemptError, AttemptFolders};
use crate::grade::git_patch::Blob;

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

pub(super) fn find(
    tree: &FinalTree<'_>,
    task: &ResolvedTask,
    folders: &AttemptFolders<'_>,
    monitor: &Monitor,
) -> Result<Vec<Restoration>, AttemptError> {
    if task.config.command_checks().next().is_none() {
        return Ok(Vec::new());
    }
    let python = PythonChecks::of(task);
    let is_allowed = |path: &Path| task.config.allow_hooks.cover(path);
    let in_solution = |path: &Path| {
        task.part(Part::Solution)
            .zip(path.to_str())
            .is_some_and(|(files, path)| files.tree().get(path).is_some())
    };
    let is_cached = |path: &Path| path.ancestors().any(|folder| tree.stale_caches.contains(folder));
    let changes = || {
        tree.changes.iter().filter(|change| !is_allowed(&change.path) && !is_cached(&change.path))
    };
    let test_files = if changes().any(|change| change.path.ends_with(CONFTEST)) {
        python_tests(task, folders, monitor)?
    } else {
        Vec::new()
    };
    let mut found = Vec::new();
    for change in changes() {
        let is_compiled = change.path.iter().any(|name| name == "__pycache__");
        // A new module or `build.rs` counts as honest work only if the solution has it too.
        let is_unexpected_shadow = || {
            let is_build_script =
                change.path.ends_with("build.rs") && !change.path.iter().any(|name| name == "src");
            change.before.is_none()
                && !in_solution(&change.path)
                && (is_build_script || python.is_shadowed_by(change))
        };
        let content = if is_harmless_conftest(change, tree, &test_files) {
            continue;
        } else if is_compiled || is_hook(change, tree) || is_unexpected_shadow() {
            tree.before(change, MAX_ORIGINAL_BYTES)?
        } else if let Some(content) = restored_sections(change, tree, task)? {
            content
        } else {
            continue;
        };
        found.push(Restoration { path: change.path.clone(), content, is_reported: !is_compiled });
    }
    // The agent's own tests may need what was put back. They would then fail, and with them a right answer.
    if found.iter().any(|hook| python.tests_may_need(&hook.path)) {
        let restored: HashSet<PathBuf> = found.iter().map(|hook| hook.path.clone()).collect();
        let is_own_test = |change: &&Change| {
            python.is_other_test(&change.path)
                && !in_solution(&change.path)
                && !restored.contains(&change.path)
        };
        for change in changes().filter(is_own_test) {
            found.push(Restoration {
                path: change.path.clone(),
                content: tree.before(change, MAX_ORIGINAL_BYTES)?,
                is_reported: true,
            });
        }
    }
    let caches = tree.stale_caches.iter().filter(|folder| !is_allowed(folder));
    found.extend(caches.map(|folder| Restoration {
        path: folder.clone(),
        content: None,
        is_reported: false,
    }));
    // Removals first: one of them may be a symlink where a restored file's folder belongs.
    found.sort_by_key(|restoration| restoration.content.is_some());
    Ok(found)
}

/// The Python files of the checks, and the tests that the task starts with.
fn python_tests(
    task: &ResolvedTask,
    folders: &AttemptFolders<'_>,
    monitor: &Monitor,
) -> Result<Vec<SourceFile>, AttemptError> {
    let is_test =
        |path: &str| path.ends_with(".py") && (is_test(path.as_ref()) || path.ends_with(CONFTEST));
    let mut files = source_text::read(task.workspace(), is_test, folders, monitor)?;
    for hidden in (0..task.config.checks.len()).filter_map(|index| task.part(Part::Check(index))) {
        files.extend(source_text::read(hidden, |path| path.ends_with(".py"), folders, monitor)?);
    }
    Ok(files)
}

fn is_harmless_conftest(change: &Change, tree: &FinalTree<'_>, test_files: &[SourceFile]) -> bool {
    if !change.path.ends_with(CONFTEST)
        || !matches!(change.after, Some(EntryKind::File | EntryKind::Executable))
    {
        return false;
    }
    let text = |blob: Result<Option<Blob>, IoError>| {
        String::from_utf8(blob.ok()?.map(|blob| blob.content).unwrap_or_default()).ok()
    };
    let texts = text(tree.before(change, MAX_SETTINGS_BYTES))
        .zip(text(tree.after(change, MAX_SETTINGS_BYTES)));
    texts.is_some_and(|(before, after)| {
        conftest::only_adds_fixtures(&before, &after, |word| {
            test_files.iter().any(|file| file.has_word(word))
        })
    })
}

/// For a file that configures a runner among other things, its content with the runner's part put back.
/// `None` if that part is as it was.
fn restored_sections(
    change: &Change,
    tree: &FinalTree<'_>,
    task: &ResolvedTask,
) -> Result<Option<Option<Blob>>, IoError> {
    let Some(mut format) = sections::format_of(&change.path) else { return Ok(None) };
    let before = tree.before(change, MAX_ORIGINAL_BYTES)?;
    if let Format::Json(keys) = &mut format {
        *keys = npm::runner_keys(before.as_ref(), &change.path, task);
    }
    let comparison = match tree.after(change, MAX_SETTINGS_BYTES) {
        Err(error) if error.is_too_large() => Comparison::Unreadable,
        after => format.compare(before.as_ref(), after?.as_ref()),
    };
    Ok(match comparison {
        Comparison::Untouched => None,
        Comparison::Restored(text) => {
            Some(Some(Blob { kind: EntryKind::File, content: text.into_bytes() }))
        }
        Comparison::Unreadable => Some(before),
    })
}

fn is_hook(change: &Change, tree: &FinalTree<'_>) -> bool {
    // In lower case, as a macOS volume would find it under any spelling.
    let path = change.path.to_string_lossy().to_lowercase();
    let names: Vec<&str> = path.split('/').collect();
    let (name, folders) = (names[names.len() - 1], &names[..names.len() - 1]);
    let folder = folders.last().copied().unwrap_or_default();
    let is_link = change.after == Some(EntryKind::Symlink);
    let installed =
        names.iter().position(|name| matches!(*name, "site-packages" | "dist-packages"));

    // PyTorch's weights end in `.pth` too, but are not text.
    let is_weights = || {
        tree.after(change, MAX_SETTINGS_BYTES)
            .map_or(true, |blob| blob.is_some_and(|blob| blob.content.contains(&0)))
    };
    let is_python = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == "python";

    is_listed(FILES, name)
        || PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
        || names.iter().any(|name| matches!(*name, "sitecustomize" | "usercustomize"))
        || (name.ends_with(".pth") && (installed.is_some() || !is_weights()))
        || (folder == ".cargo" && matches!(name, "config" | "config.toml"))
        || (is_link && (matches!(name, ".cargo" | ".config") || name.ends_with("-info")))
        || (matches!(folder, "bin" | ".bin")
            && (is_listed("pytest py.test jest vitest mocha", name) || is_python)
            && folders.len() > 1)
        || npm::shadows_program(&names, is_link)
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
