//! Removing runs, and what a killed process left.

use std::ffi::OsStr;
use std::path::PathBuf;

use serde::Serialize;
use testbay_base::error::Error;
use testbay_base::fs::{Dir, FileType, IoError, PrivateFolder, optional};
use testbay_base::progress::Monitor;

use super::RunId;
use super::output::{PRIVATE_PREFIX, open_existing};
use crate::manifest::Project;

/// The folder of the output root that holds what each task's set-up left.
pub const SNAPSHOTS: &str = ".snapshots";

/// What [`clean`] should do.
#[derive(Debug, Clone, Default)]
pub struct CleanOptions {
    /// Leave this many of the newest runs, and also those with reviews and the snapshots.
    pub keep: Option<usize>,
    /// Also remove runs that were paid for, or worked on by hand.
    pub all: bool,
    /// Also remove the images in the user's cache.
    pub images: bool,
    /// Only say what would be removed.
    pub dry_run: bool,
}

/// What [`clean`] did, or would do.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Cleaned {
    /// Whether nothing was really removed.
    pub dry_run: bool,
    pub removed: Vec<PathBuf>,
    /// The unfinished work of killed processes that was removed.
    pub swept: Vec<PathBuf>,
    /// The snapshots and images that were removed.
    pub caches: Vec<PathBuf>,
    /// The runs left because of `keep`.
    pub kept: Vec<PathBuf>,
    /// The runs left because they cannot be made again for nothing.
    pub spared: Vec<PathBuf>,
    /// What was left because a live process is using it.
    pub in_use: Vec<PathBuf>,
}

/// Removes runs from the output root, and without `keep`, the snapshots. Nothing else there is touched, and no symlink is followed.
pub fn clean(
    project: &Project,
    options: &CleanOptions,
    monitor: &Monitor,
) -> Result<Cleaned, Error> {
    let mut cleaned = Cleaned { dry_run: options.dry_run, ..Cleaned::default() };
    let root = Dir::open(project.root())?;
    if !options.dry_run {
        super::recover(project);
        super::ExternalRoot::recover_all();
    }
    if options.images
        && let Ok(user) = testbay_base::user::UserDirs::from_env()
        && let Some(cache) = optional(Dir::open(&user.cache))?
    {
        clean_cache(&cache, testbay_sandbox::image::CACHE_FOLDER, &mut cleaned)?;
    }
    let Some(output) = open_existing(&root, project.manifest().output_root.as_path())? else {
        return Ok(cleaned);
    };
    if options.keep.is_none() {
        clean_cache(&output, SNAPSHOTS, &mut cleaned)?;
    }
    let entries = output.entries()?;
    let mut newest_kept = 0;
    monitor.start("removing", entries.len());
    for (name, file_type) in entries.into_iter().rev() {
        monitor.check()?;
        let path = output.path().join(&name);
        let id = name
            .to_str()
            .and_then(|name| name.parse::<RunId>().ok())
            .filter(|_| file_type == FileType::Directory);
        let is_run = id.is_some();
        if is_run && newest_kept < options.keep.unwrap_or(0) && has_attempt(&output, &name, 4)? {
            // A run that is dated in the future may or may not be among the newest, so it is kept as well.
            newest_kept += usize::from(!id.is_some_and(|id| id.is_in_future()));
            cleaned.kept.push(path);
        } else if is_run && options.keep.is_some() && path.join(super::REVIEWS).exists() {
            cleaned.kept.push(path);
        } else if is_run && !options.all && !super::worth::can_be_made_again(&path) {
            cleaned.spared.push(path);
        } else if is_run || is_private(&name) {
            let list = match remove_unless_in_use(&output, &name, file_type, options.dry_run)? {
                false => &mut cleaned.in_use,
                true if is_run => &mut cleaned.removed,
                true => &mut cleaned.swept,
            };
            list.push(path);
        }
        monitor.advance(1, 0);
    }
    Ok(cleaned)
}

fn clean_cache(parent: &Dir, name: &str, cleaned: &mut Cleaned) -> Result<(), IoError> {
    let Some(cache) = optional(parent.child(name))? else { return Ok(()) };
    for (name, file_type) in cache.entries()? {
        let is_removed = remove_unless_in_use(&cache, &name, file_type, cleaned.dry_run)?;
        if is_removed { &mut cleaned.caches } else { &mut cleaned.in_use }
            .push(cache.path().join(name));
    }
    if !cleaned.dry_run {
        // It is not empty if something in it is in use.
        let _ = parent.remove_empty_dir(name);
    }
    Ok(())
}

fn is_private(name: &OsStr) -> bool {
    let suffix = name.to_str().and_then(|name| name.strip_prefix(PRIVATE_PREFIX));
    suffix.is_some_and(|suffix| {
        suffix.len() == 12 && suffix.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

/// Whether anything lies `depth` folders down. A kill can leave a run of empty folders, which must
/// not count towards `keep`.
fn has_attempt(parent: &Dir, name: &OsStr, depth: usize) -> Result<bool, IoError> {
    // Keep a folder that cannot be opened.
    let Ok(dir) = parent.child(name) else { return Ok(true) };
    for (name, file_type) in dir.entries()? {
        if depth == 1 || file_type != FileType::Directory || has_attempt(&dir, &name, depth - 1)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn remove_unless_in_use(
    output: &Dir,
    name: &OsStr,
    file_type: FileType,
    dry_run: bool,
) -> Result<bool, IoError> {
    let opened = match (file_type, dry_run) {
        (FileType::Directory, true) => output.child(name).ok(),
        (FileType::Directory, false) => optional(output.open_writable(name))?,
        _ => None,
    };
    if let Some(dir) = &opened
        && !dir.try_lock()?
    {
        return Ok(false);
    }
    if !dry_run {
        // Rename before deleting, so that a kill leaves no partial run.
        let temp_name = PrivateFolder::name(PRIVATE_PREFIX);
        optional(output.rename(name, output, &temp_name))?;
        output.remove_all(&temp_name)?;
    }
    Ok(true)
}
