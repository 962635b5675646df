//! Choosing the files to read.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ignore::{WalkBuilder, WalkState};
use rayon::prelude::*;
use testbay_base::error::Error;
use testbay_base::git::Repository;
use testbay_base::sync::locked;

use super::baseline::resolved;
use super::finding::Skipped;
use super::options::Options;

const TEST_FOLDERS: &[&str] = &[
    "test",
    "tests",
    "__tests__",
    "testdata",
    "test-fixtures",
    "__fixtures__",
    "__mocks__",
    "spec",
];
const VENDOR_FOLDERS: &[&str] = &[
    "node_modules",
    "vendor",
    "vendored",
    "third_party",
    "third-party",
    "venv",
    ".venv",
    "site-packages",
    "__pycache__",
];
/// Folders under `docs/` that hold past plans and decisions. Nobody runs the code in them.
const RECORD_FOLDERS: &[&str] = &[
    "plans",
    "specs",
    "designs",
    "adr",
    "rfcs",
    "decisions",
    "proposals",
    "postmortems",
    "archive",
];
const CHANGELOGS: &[&str] =
    &["changelog", "changes", "history", "news", "release-notes", "release_notes", "releases"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Input {
    pub absolute: PathBuf,
    /// The path for reports. It starts with the path that the caller gave.
    pub display_path: PathBuf,
    /// The caller named this file, so it is read whatever its extension.
    pub explicit: bool,
    /// How many names of its path are below the folder that was walked.
    pub depth: usize,
}

#[derive(Default)]
pub(super) struct Discovered {
    pub inputs: Vec<Input>,
    /// The folders that could not be listed.
    pub skipped: Vec<Skipped>,
}

/// Finds the files in and under `paths`, each once.
pub(super) fn discover(paths: &[PathBuf], options: &Options) -> Result<Discovered, Error> {
    let found = Mutex::new(Discovered::default());
    let lock = || locked(&found);
    let here = [PathBuf::new()];
    for given in if paths.is_empty() { &here[..] } else { paths } {
        let path = if paths.is_empty() { Path::new(".") } else { given };
        let metadata = path.metadata().map_err(|cause| {
            Error::usage(format!(
                "cannot lint {}: {cause}; check the path",
                testbay_base::text::printable(&path.to_string_lossy())
            ))
        })?;
        let absolute = resolved(path);
        if !metadata.is_dir() {
            let depth = if path.is_absolute() { 1 } else { path.components().count() };
            if !options.force_exclude
                || (metadata.is_file() && !is_excluded_within(&absolute, depth, options))
            {
                lock().inputs.push(Input {
                    absolute,
                    display_path: given.clone(),
                    explicit: !options.force_exclude,
                    depth: if options.force_exclude && given.is_relative() {
                        given.iter().count()
                    } else {
                        0
                    },
                });
            }
            continue;
        }
        let checkouts = Mutex::new(Vec::from_iter(
            absolute.ancestors().find(|top| top.join(".git").exists()).map(Path::to_owned),
        ));
        let mut walk = WalkBuilder::new(&absolute);
        walk.standard_filters(!options.all_files)
            .hidden(false)
            .require_git(false)
            .threads(rayon::current_num_threads());
        walk.build_parallel().run(|| {
            Box::new(|entry| {
                let entry = match entry {
                    Ok(entry) => entry,
                    Err(error) => {
                        let reason = error.to_string();
                        lock().skipped.extend(error.io_error().map(|_| Skipped {
                            path: path.display().to_string(),
                            reason,
                            unreadable: true,
                        }));
                        return WalkState::Continue;
                    }
                };
                let Some(file_type) = entry.file_type().filter(|_| entry.depth() > 0) else {
                    return WalkState::Continue;
                };
                if entry.depth() > 1 && entry.file_name() == ".git" {
                    locked(&checkouts).extend(entry.path().parent().map(Path::to_owned));
                }
                if is_excluded(entry.path(), file_type.is_dir(), options) {
                    return WalkState::Skip;
                } else if file_type.is_file() {
                    let display_path =
                        given.join(entry.path().strip_prefix(&absolute).unwrap_or(entry.path()));
                    let depth = entry.depth();
                    lock().inputs.push(Input {
                        absolute: entry.into_path(),
                        display_path,
                        explicit: false,
                        depth,
                    });
                }
                WalkState::Continue
            })
        });
        if options.all_files {
            continue;
        }
        let checkouts = std::mem::take(&mut *locked(&checkouts));
        // A file that git tracks is shipped, whatever ignores it. Without git, nothing is known to be tracked.
        let tracked: Vec<PathBuf> = checkouts
            .par_iter()
            .flat_map_iter(|top| {
                let within = if top.starts_with(&absolute) { top } else { &absolute };
                Repository::at(top.clone()).tracked_though_ignored(within).unwrap_or_default()
            })
            .collect();
        for file in tracked
            .iter()
            .filter(|file| file.symlink_metadata().is_ok_and(|metadata| metadata.is_file()))
        {
            let inside = file.strip_prefix(&absolute).unwrap_or(file);
            let depth = inside.iter().count();
            if !is_excluded_within(file, depth, options) {
                lock().inputs.push(Input {
                    absolute: file.clone(),
                    display_path: given.join(inside),
                    explicit: false,
                    depth,
                });
            }
        }
    }
    let Discovered { mut inputs, skipped } = std::mem::take(&mut *lock());
    inputs.sort_unstable_by(|a: &Input, b| {
        (a.absolute.as_os_str(), b.explicit).cmp(&(b.absolute.as_os_str(), a.explicit))
    });
    inputs.dedup_by(|a, b| a.absolute.as_os_str() == b.absolute.as_os_str());
    Ok(Discovered { inputs, skipped })
}

/// Whether a walk that began `depth` levels above this file would have skipped it.
fn is_excluded_within(absolute: &Path, depth: usize, options: &Options) -> bool {
    absolute
        .ancestors()
        .take(depth)
        .enumerate()
        .any(|(height, path)| is_excluded(path, height > 0, options))
}

fn is_excluded(absolute: &Path, is_folder: bool, options: &Options) -> bool {
    let name = absolute.file_name().unwrap_or_default().to_string_lossy();
    if name == ".git"
        || options.in_project(absolute).is_some_and(|path| options.settings.exclude.covers(path))
    {
        return true;
    }
    !options.all_files
        && if is_folder {
            is_default_excluded_folder(&name, absolute)
        } else {
            is_default_excluded_file(&name)
                && !absolute.parent().is_some_and(|folder| folder.ends_with("commands"))
        }
}

fn is_default_excluded_folder(name: &str, path: &Path) -> bool {
    let name = name.to_ascii_lowercase();
    let is_archive = RECORD_FOLDERS.contains(&&*name)
        && path.parent().is_some_and(|parent| parent.ends_with("docs"));
    // skill-creator keeps what each eval's agent made in the last three.
    let is_record = is_archive
        || is_dated(&name)
        || ["with_skill", "without_skill", "old_skill"].contains(&&*name);
    // A skill may well be called `test` or `spec`.
    (TEST_FOLDERS.contains(&&*name) || VENDOR_FOLDERS.contains(&&*name) || is_record)
        && !path.join("SKILL.md").exists()
}

fn is_dated(name: &str) -> bool {
    name.get(..10).is_some_and(|start| start.parse::<jiff::civil::Date>().is_ok())
}

fn is_default_excluded_file(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let (stem, extension) = lower.rsplit_once('.').unwrap_or((&lower, ""));
    if matches!(extension, "md" | "") {
        // `history.md` in lower case is more likely a command or a reference page.
        let is_upper_case = !name[..stem.len()].contains(|c: char| c.is_ascii_lowercase());
        return is_dated(stem)
            || stem.starts_with("changelog")
            || stem.replace('_', "-").ends_with("test-results")
            || (is_upper_case && CHANGELOGS.contains(&stem));
    }
    stem.starts_with("test_")
        || stem.starts_with("test-")
        || stem == "conftest"
        || [".test", ".spec", "_test", "-test", "-lock", ".min", ".bundle", ".d"]
            .iter()
            .any(|end| stem.ends_with(end))
}
