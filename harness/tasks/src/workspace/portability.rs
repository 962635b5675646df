//! What makes a lock fail on a colleague's clone: warning of it when pinning, and naming it when verifying.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use sha2::{Digest, Sha256};
use testbay_base::fs::Dir;
use testbay_base::git::Repository;
use testbay_base::text::printable;
use testbay_base::tree::{Change, ChangeKind, Content, Layout, Tree};

pub(crate) const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";
/// A pointer has three lines of nearly fixed length.
const LFS_POINTER_BYTES: std::ops::Range<u64> = 120..200;
const MAX_TEXT_BYTES: u64 = 16 << 20;
const MAX_PATHS_SHOWN: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hazard {
    Generated,
    Ignored,
    LfsPointer,
    EmptyFolder,
    LineEnds,
}

impl Hazard {
    fn describe(self) -> [&'static str; 2] {
        match self {
            Self::Generated => [
                "generated files are pinned, which a clone will lack",
                "remove or `exclude` them, and pin again",
            ],
            Self::Ignored => [
                "files that git ignores are pinned, which a clone will lack",
                "remove, `exclude` or `git add -f` them, and pin again",
            ],
            Self::LfsPointer => [
                "Git LFS pointers are pinned in place of their files",
                "run `git lfs pull`, and pin again",
            ],
            Self::EmptyFolder => [
                "git does not keep empty folders, so a clone will lack these",
                "put a .gitkeep in each, and pin again",
            ],
            Self::LineEnds => [
                "files are pinned with other line ends than git stores",
                "mark them `-text` in .gitattributes, check them out again, and pin again",
            ],
        }
    }
}

/// Collects the files that are being pinned.
pub(crate) struct Inspection<'a> {
    root: &'a Dir,
    /// From the project root.
    files: HashSet<PathBuf>,
    found: BTreeMap<Hazard, BTreeSet<PathBuf>>,
}

impl<'a> Inspection<'a> {
    pub fn new(root: &'a Dir) -> Self {
        Self { root, files: HashSet::new(), found: BTreeMap::new() }
    }

    pub fn add(&mut self, layout: &Layout) {
        let parents: HashSet<&str> =
            layout.items.iter().filter_map(|item| item.path.ancestors().next()).collect();
        let mut empty = Vec::new();
        for item in &layout.items {
            match &item.content {
                Content::File(source) => drop(self.files.insert(source.clone())),
                Content::Folder
                    if !item.path.is_root() && !parents.contains(item.path.as_str()) =>
                {
                    empty.push(PathBuf::from(item.path.as_str()))
                }
                _ => {}
            }
        }
        self.found.entry(Hazard::EmptyFolder).or_default().extend(empty);
    }

    /// One for each kind of hazard, with its remedy.
    pub fn warnings(mut self) -> Vec<String> {
        let root = self.root;
        let pointers =
            self.files.par_iter().filter(|path| is_lfs_pointer(root, path)).cloned().collect();
        self.found.insert(Hazard::LfsPointer, pointers);
        self.found.insert(
            Hazard::Generated,
            self.files.iter().filter_map(|path| generated_part(path)).map(Path::to_owned).collect(),
        );
        self.files.retain(|path| generated_part(path).is_none());
        // Outside a checkout there is no clone to differ from.
        if let Some(git) = Repository::around(root.path()) {
            let prefix = root.path().strip_prefix(git.top()).unwrap_or(Path::new(""));
            let own = |path: PathBuf| Some(path.strip_prefix(prefix).ok()?.to_owned());
            let ignored: HashSet<PathBuf> =
                git.ignored_paths(prefix).unwrap_or_default().into_iter().filter_map(own).collect();
            let is_ignored = |path: &&PathBuf| {
                path.ancestors().any(|part| !part.as_os_str().is_empty() && ignored.contains(part))
            };
            self.found
                .insert(Hazard::Ignored, self.files.iter().filter(is_ignored).cloned().collect());
            let converted =
                git.converted_paths(prefix).unwrap_or_default().into_iter().filter_map(own);
            self.found.insert(
                Hazard::LineEnds,
                converted.filter(|path| self.files.contains(path)).collect(),
            );
        }
        let warning = |(hazard, paths): (Hazard, BTreeSet<PathBuf>)| {
            let [what, remedy] = hazard.describe();
            let mut shown: Vec<_> = paths
                .iter()
                .take(MAX_PATHS_SHOWN)
                .map(|path| printable(&path.to_string_lossy()).into_owned())
                .collect();
            if paths.len() > MAX_PATHS_SHOWN {
                shown.push(format!("and {} more", paths.len() - MAX_PATHS_SHOWN));
            }
            format!("{what} ({}); {remedy}", shown.join(", "))
        };
        self.found.into_iter().filter(|(_, paths)| !paths.is_empty()).map(warning).collect()
    }
}

fn generated_part(path: &Path) -> Option<&Path> {
    let names =
        ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store", "Thumbs.db"];
    path.ancestors().filter(|part| names.iter().any(|name| part.ends_with(name))).last()
}

fn is_lfs_pointer(root: &Dir, path: &Path) -> bool {
    root.path().join(path).metadata().is_ok_and(|file| LFS_POINTER_BYTES.contains(&file.len()))
        && root.read(path, LFS_POINTER_BYTES.end).is_ok_and(|bytes| bytes.starts_with(LFS_POINTER))
}

/// Why these files differ from the lock and what to do, if none of them was really edited.
pub(crate) fn explain(
    changes: &[Change],
    layout: &Layout,
    pinned: &Tree,
    root: &Dir,
) -> Option<Box<str>> {
    let sources: HashMap<&str, &Path> = layout
        .items
        .iter()
        .filter_map(|item| match &item.content {
            Content::File(source) => Some((item.path.as_str(), source.as_path())),
            _ => None,
        })
        .collect();
    let cause_of = |change: &Change| {
        if generated_part(change.path.as_ref()).is_some() {
            return Some(
                "These are generated files; remove them, or `exclude` them and run `testbay pin`.",
            );
        }
        let source =
            sources.get(change.path.as_str()).filter(|_| change.change == ChangeKind::Changed)?;
        let digest = pinned.get(&change.path)?.digest;
        if is_lfs_pointer(root, source) {
            return Some(
                "This checkout has Git LFS pointers in place of the files; run `git lfs pull`, and do not pin.",
            );
        }
        let bytes = root.read(source, MAX_TEXT_BYTES).ok()?;
        let lines: Vec<&[u8]> = bytes
            .split(|byte| *byte == b'\n')
            .map(|line| line.strip_suffix(b"\r").unwrap_or(line))
            .collect();
        let is_same =
            [&b"\n"[..], b"\r\n"].iter().any(|end| Sha256::digest(lines.join(*end))[..] == digest);
        Some("Only the line ends differ, as after a checkout with core.autocrlf. Mark these files `-text` in .gitattributes and check them out again; pinning would break other clones.")
            .filter(|_| is_same)
    };
    let causes: BTreeSet<&str> = changes.iter().map(cause_of).collect::<Option<_>>()?;
    Some(Vec::from_iter(causes).join("\n").into())
}
