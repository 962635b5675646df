//! The project's files that an agent runs, such as its script. If they change, it is another agent.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use testbay_base::error::Error;
use testbay_base::fs::{Dir, optional};
use testbay_base::progress::Monitor;
use testbay_base::tree::Checksum;
use testbay_base::tree::capture::{Capture, Entry};

use super::ReadAccess;

#[derive(Default)]
pub(crate) struct OwnFiles {
    /// One for each `read` path inside the project.
    declared: Vec<Watched>,
    /// The files that its command names. `read = ["."]` is covered only by these, because the project
    /// changes for many other reasons.
    named: Vec<Watched>,
    denied: HashSet<PathBuf>,
}

/// A file or a folder, as it was.
struct Watched {
    path: PathBuf,
    /// By their paths from its parent.
    entries: BTreeMap<PathBuf, Entry>,
    /// While this stays the same, nothing needs hashing again.
    metadata: Vec<[i64; 4]>,
}

impl OwnFiles {
    pub fn new(access: &ReadAccess, command: &str, monitor: &Monitor) -> Result<Self, Error> {
        let mut own = Self { denied: access.denied.iter().cloned().collect(), ..Self::default() };
        let root = &access.project_root;
        let inside = |path: &PathBuf| {
            path.canonicalize().ok().filter(|real| real.starts_with(root) && real != root)
        };
        for path in access.allowed.iter().filter_map(inside) {
            own.declared.push(own.watch(path, monitor)?);
        }
        let named = shlex::Shlex::new(command).filter_map(|word| {
            let (_, path) = word.split_once("TESTBAY_PROJECT_ROOT")?;
            inside(&root.join(path.trim_start_matches(['}', '/']).trim_end_matches(';')))
        });
        for path in named.filter(|path| path.is_file()) {
            own.named.push(own.watch(path, monitor)?);
        }
        Ok(own)
    }

    fn is_skipped(&self, path: &Path) -> bool {
        path.ends_with("__pycache__") || self.denied.contains(path)
    }

    fn metadata(&self, path: &Path, found: &mut Vec<[i64; 4]>) {
        let Ok(file) = path.symlink_metadata() else { return };
        found.push([file.ino() as i64, file.size() as i64, file.ctime(), file.ctime_nsec()]);
        if file.is_dir() {
            let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
            entries
                .filter(|path| !self.is_skipped(path))
                .for_each(|path| self.metadata(&path, found));
        }
    }

    fn watch(&self, path: PathBuf, monitor: &Monitor) -> Result<Watched, Error> {
        let mut metadata = Vec::new();
        self.metadata(&path, &mut metadata);
        let (folder, name) = (path.parent().unwrap_or(&path), path.file_name().unwrap_or_default());
        let skips = |inner: &Path| {
            let path = folder.join(inner);
            !inner.starts_with(name) || self.is_skipped(&path) || is_closed_to_owner(&path)
        };
        let capture = Capture { skips: &skips, hashes: &|_| true, ..Capture::list() };
        let entries = match optional(Dir::open(folder))? {
            Some(folder) => capture.run(&folder, monitor)?.entries,
            None => BTreeMap::new(),
        };
        Ok(Watched { path, entries, metadata })
    }

    pub fn checksums(&self) -> Vec<Checksum> {
        let checksum = |watched: &Watched| {
            let listing: Vec<_> = watched
                .entries
                .iter()
                .map(|(path, entry)| (path.to_string_lossy(), entry.digest))
                .collect();
            Checksum::of_settings(&listing)
        };
        self.declared.iter().map(checksum).collect()
    }

    /// The metadata of the `read` paths outside the project. `None` if the agent may read the whole project.
    pub fn outside_project(&self, access: &ReadAccess) -> Option<Vec<[i64; 4]>> {
        let mut metadata = Vec::new();
        for path in access.allowed.iter().filter_map(|path| path.canonicalize().ok()) {
            if access.project_root.starts_with(&path) {
                return None;
            }
            if !path.starts_with(&access.project_root) {
                self.metadata(&path, &mut metadata);
            }
        }
        Some(metadata)
    }

    /// A checksum of a program's installation, which may be a checkout that is being edited.
    pub fn version_of(&self, installation: &[PathBuf]) -> Checksum {
        super::version::of_paths(installation, &|path| self.is_skipped(path))
    }

    /// A file that was changed or removed since. A new one, such as an editor's swap file, does not count.
    pub fn first_change(&self, monitor: &Monitor) -> Result<Option<PathBuf>, Error> {
        for before in self.declared.iter().chain(&self.named) {
            let mut metadata = Vec::new();
            self.metadata(&before.path, &mut metadata);
            if metadata == before.metadata {
                continue;
            }
            let now = self.watch(before.path.clone(), monitor)?.entries;
            if let Some((path, _)) =
                before.entries.iter().find(|(path, entry)| now.get(*path) != Some(entry))
            {
                return Ok(Some(before.path.with_file_name(path)));
            }
        }
        Ok(None)
    }
}

/// A capture would change such a file's permissions, and it is the user's own.
fn is_closed_to_owner(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| {
        let needed = if file.is_dir() { 0o500 } else { 0o400 };
        file.mode() & needed != needed
    })
}
