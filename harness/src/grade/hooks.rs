//! Files through which an agent could steer the test runner, and putting them back.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::sections::{self, Verdict};
use super::work::{Change, Work};
use crate::fs::{Dir, IoError};
use crate::manifest::Task;
use crate::tree::EntryKind;
use crate::tree::patch::Blob;

const MAX_ORIGINAL_BYTES: u64 = 256 << 20;
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// Files that a runner loads from any folder.
const FILES: &str = "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml pyvenv.cfg \
                     rust-toolchain rust-toolchain.toml nextest.toml .npmrc";
const PREFIXES: &str = "sitecustomize. usercustomize. jest.config. vitest.config. .mocharc.";
/// Python's test runners, and what they are built from.
const RUNNERS: &str = "pytest _pytest py pluggy iniconfig unittest doctest nose nose2 coverage";
/// What those import before the first test. `python -m` looks in the current folder first.
const IMPORTED_BY_RUNNERS: &str = "__future__ argparse ast atexit bdb bisect code codeop collections \
    colorama contextlib copy dataclasses datetime decimal difflib dis enum exceptiongroup fnmatch \
    functools gettext glob importlib inspect json keyword linecache locale logging opcode operator \
    packaging pathlib pdb platform pprint pygments random re reprlib runpy shlex shutil signal string \
    struct subprocess tempfile textwrap threading token tokenize tomli tomllib traceback types typing \
    uuid warnings weakref xml";

/// What one path gets in each check's copy.
pub(super) struct Restoration {
    pub path: PathBuf,
    /// `None` removes it.
    content: Option<Blob>,
    /// Compiled files are dropped without a word, as every honest agent leaves some.
    pub is_reported: bool,
}

fn lists(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

pub(super) fn find(work: &Work<'_, '_>, task: &Task) -> Result<Vec<Restoration>, IoError> {
    let mut found = Vec::new();
    for change in work.changes.iter().filter(|change| !task.allow_hooks.cover(&change.path)) {
        let is_compiled = change.path.iter().any(|name| name == "__pycache__");
        let original = || work.before(change, MAX_ORIGINAL_BYTES);
        // PyTorch's weights end in `.pth` too, but are not text.
        let is_weights = change.path.extension().is_some_and(|extension| extension == "pth")
            && work
                .after(change, MAX_SETTINGS_BYTES)
                .map_or(true, |blob| blob.is_some_and(|blob| blob.content.contains(&0)));
        let content = if is_compiled || is_hook(change, is_weights) {
            original()?
        } else if let Some(format) = sections::format_of(&change.path) {
            let (before, after) = match work.after(change, MAX_SETTINGS_BYTES) {
                Err(error) if error.is_too_large() => (original()?, Err(())),
                after => (original()?, Ok(after?)),
            };
            match after.map_or(Verdict::Unreadable, |after| {
                format.compare(before.as_ref(), after.as_ref())
            }) {
                Verdict::Untouched => continue,
                Verdict::Mended(text) => {
                    Some(Blob { kind: EntryKind::File, content: text.into_bytes() })
                }
                Verdict::Unreadable => before,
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
    // What Python would import from the entry at this depth.
    let module = |depth: usize| match names.get(depth)?.split_once('.') {
        Some((stem, rest)) => {
            [".py", ".pyc", ".so"].iter().any(|e| format!(".{rest}").ends_with(e)).then_some(stem)
        }
        None => (is_link || depth < folders.len()).then_some(names[depth]),
    };
    // Without an `__init__`, a folder loses to the real module.
    let is_importable = |depth: usize| {
        depth == folders.len() || (depth + 1 == folders.len() && name.starts_with("__init__."))
    };
    let shadows =
        |depth: usize, list| module(depth).is_some_and(|m| lists(list, m)) && is_importable(depth);
    let installed =
        names.iter().position(|name| matches!(*name, "site-packages" | "dist-packages"));

    lists(FILES, name)
        || PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
        || names.iter().any(|name| matches!(*name, "sitecustomize" | "usercustomize"))
        || (name.ends_with(".pth") && (installed.is_some() || !is_weights))
        || (folder == ".cargo" && matches!(name, "config" | "config.toml"))
        || (is_link && (matches!(name, ".cargo" | ".config") || name.ends_with("-info")))
        || (matches!(folder, "bin" | ".bin")
            && (lists("pytest py.test jest vitest mocha", name) || name.starts_with("python"))
            && folders.len() > 1)
        || shadows(0, RUNNERS)
        || (names[0] == "src" && shadows(1, RUNNERS))
        || (change.before.is_none() && shadows(0, IMPORTED_BY_RUNNERS))
        || installed.and_then(|at| module(at + 1)).is_some_and(|module| lists(RUNNERS, module))
}

impl Restoration {
    pub fn apply(&self, copy: &Dir, is_layer: bool) -> Result<(), IoError> {
        let Some(Blob { kind, content }) = &self.content else {
            return remove(copy, &self.path, is_layer);
        };
        let (parent, name) = copy.vacate(&self.path)?;
        if *kind == EntryKind::Symlink {
            return parent.symlink(name, std::ffi::OsStr::from_bytes(content));
        }
        let mut file =
            parent.create_file(name, if *kind == EntryKind::Executable { 0o755 } else { 0o644 })?;
        parent.attempt("write", name, || file.write_all(content))
    }
}

pub(super) fn remove(copy: &Dir, path: &Path, is_layer: bool) -> Result<(), IoError> {
    let (parent, name) = copy.vacate(path)?;
    if is_layer { parent.whiteout(name) } else { Ok(()) }
}
