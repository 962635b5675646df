//! Checksums that stand for the versions of installed programs, for `--reuse`. They cover content and not times,
//! because a CI job installs the same version anew for each run.

use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use testbay_base::tree::Checksum;
use testbay_sandbox::Host;

/// A larger installation is told apart by its files' times, so installing it again counts as a change.
const MAX_HASHED_BYTES: u64 = 1 << 30;
const NODE_MODULES: &str = "node_modules";

/// The installed programs that a command names.
pub(crate) fn of_programs_in(command: &str, host: &Host) -> Checksum {
    let installed = |word: &str| {
        let is_program = |path: &PathBuf| {
            path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
        };
        let real = host
            .search_path()
            .map(|folder| folder.join(word))
            .find(is_program)?
            .canonicalize()
            .ok()?;
        // An npm package's program is often a launcher that is the same in every version.
        let mut packages =
            real.ancestors().skip(1).take_while(|folder| !folder.ends_with(NODE_MODULES));
        let package = packages.find(|folder| folder.join("package.json").is_file());
        Some(
            package
                .filter(|_| real.iter().any(|name| name == NODE_MODULES))
                .unwrap_or(&real)
                .to_owned(),
        )
    };
    let mut programs: Vec<PathBuf> =
        super::installation::words(command).filter_map(installed).collect();
    programs.sort();
    programs.dedup();
    // Any other script may be such a launcher too, as pip's are, so installing it again counts as a change.
    let scripts: Vec<_> = programs
        .iter()
        .filter(|path| is_script(path))
        .map(|path| path.metadata().ok().map(|file| times(&file)))
        .collect();
    Checksum::of_settings(&(of_paths(&programs, &|path| path.ends_with("__pycache__")), scripts))
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}

fn times(metadata: &Metadata) -> (u64, i64, i64) {
    (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
}

/// These files and folders, without what `skips` names.
pub(super) fn of_paths(paths: &[PathBuf], skips: &dyn Fn(&Path) -> bool) -> Checksum {
    let mut files = Vec::new();
    paths.iter().for_each(|path| list(path, skips, &mut files));
    let is_hashed =
        files.iter().map(|(_, metadata)| metadata.len()).sum::<u64>() <= MAX_HASHED_BYTES;
    let describe = |(path, metadata): &(PathBuf, Metadata)| -> Value {
        let content = if is_hashed { content(path, metadata).ok() } else { None };
        let times = content.is_none().then(|| times(metadata));
        json!([path.to_string_lossy(), metadata.mode() & 0o100, content, times])
    };
    Checksum::of_settings(&files.iter().map(describe).collect::<Vec<_>>())
}

fn list(path: &Path, skips: &dyn Fn(&Path) -> bool, files: &mut Vec<(PathBuf, Metadata)>) {
    let Ok(metadata) = path.symlink_metadata() else { return };
    if path.ends_with(NODE_MODULES) {
        // It is too large to walk. This is where npm lists the versions that it holds.
        list(&path.join(".package-lock.json"), skips, files);
    } else if metadata.is_dir() {
        let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut entries: Vec<PathBuf> = entries.filter(|entry| !skips(entry)).collect();
        entries.sort();
        entries.iter().for_each(|entry| list(entry, skips, files));
    } else if metadata.is_file() || metadata.is_symlink() {
        files.push((path.to_owned(), metadata));
    }
}

fn content(path: &Path, metadata: &Metadata) -> std::io::Result<Checksum> {
    if metadata.is_symlink() {
        return Ok(Checksum::of(path.read_link()?.as_os_str().as_encoded_bytes()));
    }
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), [0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(Checksum::from_hasher(hasher)),
            length => hasher.update(&buffer[..length]),
        }
    }
}
