//! Finding each `.git` and `.testbay` beneath a writable folder, quickly enough to do at every launch.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustix::fs::{AtFlags, statat};
use testbay_base::fs::{Dir, FileType};

const PROTECTED_NAMES: [&str; 2] = [".git", ".testbay"];
const MAX_DEPTH: usize = 128;
/// Starting threads costs more than listing this many folders.
const PARALLEL_ABOVE: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coverage {
    /// The whole tree is searched, and git's files are protected even if they do not exist yet.
    Whole,
    /// Only what exists in the user's own folders, two levels down. Temp folders and caches have no bound on their size.
    Shallow,
}

pub(super) fn is_protected_name(name: &OsStr) -> bool {
    PROTECTED_NAMES.iter().any(|protected| name == *protected)
}

pub(super) fn find_protected_paths(root: &Path, coverage: Coverage) -> Vec<PathBuf> {
    let Ok(dir) = Dir::open(root) else { return Vec::new() };
    let scan = Scan {
        coverage,
        counts_links: counts_subfolders_in_links(&dir),
        uid: rustix::process::geteuid().as_raw(),
        root: dir,
    };
    let (mut found, mut level, mut listed) = (Vec::new(), vec![PathBuf::new()], 0);
    for depth in 0..MAX_DEPTH {
        listed += level.len();
        let visit = |folder: &PathBuf| scan.folder(folder, depth);
        let results: Vec<_> = if listed > PARALLEL_ABOVE {
            level.par_iter().map(visit).collect()
        } else {
            level.iter().map(visit).collect()
        };
        level.clear();
        for (protected, subfolders) in results {
            found.extend(protected.into_iter().map(|relative| root.join(relative)));
            level.extend(subfolders);
        }
        if level.is_empty() {
            break;
        }
    }
    found
}

struct Scan {
    root: Dir,
    coverage: Coverage,
    counts_links: bool,
    uid: u32,
}

impl Scan {
    /// The protected names in one folder, and its other sub-folders.
    fn folder(&self, relative: &Path, depth: usize) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let stat = |path: &Path| statat(&self.root, path, AtFlags::SYMLINK_NOFOLLOW).ok();
        let is_shallow = self.coverage == Coverage::Shallow;
        let present = |names: &[&str]| -> Vec<PathBuf> {
            names
                .iter()
                .map(|name| relative.join(name))
                .filter(|path| stat(path).is_some())
                .collect()
        };
        let own_stat = || stat(relative).filter(|own| !is_shallow || own.st_uid == self.uid);
        if is_shallow && depth == 2 {
            // Few of these folders hold anything protected, so the owner is looked at last.
            let found = present(&PROTECTED_NAMES);
            return (
                if found.is_empty() || own_stat().is_some() { found } else { Vec::new() },
                Vec::new(),
            );
        }
        if depth > 0 {
            let Some(own) = own_stat() else { return Default::default() };
            // Most files are in leaf folders, where a `stat` is faster than a listing. Only `.git` can be a file.
            if self.counts_links && own.st_nlink == 2 {
                return (present(&[".git"]), Vec::new());
            }
        }
        let (mut protected, mut subfolders) = (Vec::new(), Vec::new());
        let Ok(dir) = self.root.child(if depth == 0 { Path::new(".") } else { relative }) else {
            return Default::default();
        };
        for entry in rustix::fs::Dir::read_from(&dir).into_iter().flatten().map_while(Result::ok) {
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if is_protected_name(name) {
                protected.push(relative.join(name));
            } else if matches!(entry.file_type(), FileType::Directory | FileType::Unknown)
                && name != "."
                && name != ".."
            {
                subfolders.push(relative.join(name));
            }
        }
        (protected, subfolders)
    }
}

/// Whether a folder's link count is two plus its sub-folders: true of ext4, XFS and tmpfs.
fn counts_subfolders_in_links(dir: &Dir) -> bool {
    #[cfg(target_os = "linux")]
    return rustix::fs::fstatfs(dir)
        .is_ok_and(|stat| matches!(stat.f_type, 0xef53 | 0x5846_5342 | 0x0102_1994));
    #[cfg(not(target_os = "linux"))]
    {
        let _ = dir;
        false
    }
}
