//! Reading a task's own source files, from a verified copy.

use std::collections::HashSet;

use testbay_base::progress::Monitor;
use testbay_base::text::Decoded;
use testbay_tasks::workspace::PinnedFiles;

use crate::attempt::{AttemptError, AttemptFolders};

const MAX_FILE_BYTES: u64 = 2 << 20;
const MAX_TOTAL_BYTES: usize = 64 << 20;

pub(super) struct SourceFile {
    pub path: String,
    pub text: String,
    /// Those of its path too.
    words: HashSet<String>,
}

impl SourceFile {
    pub fn new(path: String, text: String) -> Self {
        let words: HashSet<&str> = words(&path).chain(words(&text)).collect();
        Self { words: words.into_iter().map(str::to_owned).collect(), path, text }
    }

    pub fn has_word(&self, word: &str) -> bool {
        self.words.contains(word)
    }
}

/// The identifiers and numbers in a text.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The text files that `wanted` picks. Large files are data, and are left out.
pub(super) fn read(
    files: &PinnedFiles,
    wanted: impl Fn(&str) -> bool,
    folders: &AttemptFolders<'_>,
    monitor: &Monitor,
) -> Result<Vec<SourceFile>, AttemptError> {
    let copy = folders.temp_dir()?;
    files.copy_some(&copy, &wanted, monitor)?;
    let (mut found, mut total) = (Vec::new(), 0);
    for (path, _) in files.tree().iter().filter(|(path, _)| wanted(path)) {
        if total < MAX_TOTAL_BYTES
            && let Ok(bytes) = copy.read(path, MAX_FILE_BYTES)
        {
            total += bytes.len();
            let text = Decoded::new(&bytes).text;
            if !text.contains('\0') {
                found.push(SourceFile::new(path.to_owned(), text.into_owned()));
            }
        }
    }
    Ok(found)
}
