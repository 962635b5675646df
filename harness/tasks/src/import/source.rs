//! Finding and reading a source's files.

use std::path::{Path, PathBuf};

use testbay_base::error::Error;
use testbay_base::fs::{Dir, FileType, IoError, optional};
use testbay_base::text::Decoded;
use testbay_base::tree::walk::walk;

use super::source_error;

const MAX_TEXT_BYTES: u64 = 4 << 20;

/// A source's text file, however it was saved; `None` if there is none.
pub(super) fn read_text(folder: &Dir, path: impl AsRef<Path>) -> Result<Option<String>, Error> {
    let unreadable =
        |error: IoError| source_error(&folder.path().join(&path), error.cause().to_string());
    let bytes = optional(folder.read(&path, MAX_TEXT_BYTES)).map_err(unreadable)?;
    Ok(bytes.map(|bytes| Decoded::new(&bytes).text.into_owned()))
}

/// The folders at or beneath `source`, at most `depth` down, that hold `marker`.
pub(super) fn folders_with(
    source: &Path,
    marker: &str,
    depth: usize,
) -> Result<Vec<PathBuf>, Error> {
    let root = Dir::open(source)?;
    if source.join(marker).is_file() {
        return Ok(vec![source.to_owned()]);
    }
    let mut found = Vec::new();
    walk(&root, &mut |visit| {
        let is_candidate = visit.file_type == FileType::Directory
            && !visit.name.as_encoded_bytes().starts_with(b".");
        let has_marker = is_candidate && source.join(visit.path).join(marker).is_file();
        if has_marker {
            found.push(source.join(visit.path));
        }
        Ok::<_, Error>(is_candidate && !has_marker && visit.path.iter().count() < depth)
    })?;
    Ok(found)
}
