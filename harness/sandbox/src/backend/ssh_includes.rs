//! The files that the system's ssh configuration includes.
//!
//! ssh refuses an included file unless it belongs to root or to the user. In a user namespace root's files
//! belong to `nobody`, so bubblewrap shows copies that the user owns.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use testbay_base::fs::read_limited;

use crate::glob::Glob;

const FOLDER: &str = "/etc/ssh";
/// A copy must fit in a pipe.
const MAX_BYTES: u64 = 32 << 10;
const MAX_FILES: usize = 64;

/// Each real path, with its content. A file that ssh would refuse outside the sandbox is left out.
pub(super) fn included_files() -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    let main = read_limited(&Path::new(FOLDER).join("ssh_config"), 1 << 20).unwrap_or_default();
    let mut pending = includes(&main);
    while let Some(path) = pending.pop().filter(|_| files.len() < MAX_FILES) {
        let is_trusted =
            path.metadata().is_ok_and(|file| file.uid() == 0 && file.mode() & 0o022 == 0);
        if is_trusted
            && let Ok(real) = path.canonicalize()
            && !files.contains_key(&real)
            && let Ok(content) = read_limited(&real, MAX_BYTES)
        {
            pending.extend(includes(&content));
            files.insert(real, content);
        }
    }
    files
}

fn includes(configuration: &[u8]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for line in String::from_utf8_lossy(configuration).lines() {
        let mut words = line.split([' ', '\t', '=', '"']).filter(|word| !word.is_empty());
        if words.next().is_some_and(|keyword| keyword.eq_ignore_ascii_case("include")) {
            for pattern in words {
                let path = Path::new(FOLDER).join(pattern);
                // Compiling a glob is slow beside a launch, and most machines have no drop-in.
                if path.parent().and_then(|folder| folder.read_dir().ok()?.next()).is_none() {
                    continue;
                }
                match Glob::new(Path::new(FOLDER), pattern) {
                    Ok(Some(glob)) => paths.extend(glob.expand()),
                    _ => paths.push(path),
                }
            }
        }
    }
    paths
}
