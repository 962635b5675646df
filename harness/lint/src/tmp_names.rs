//! The names that a skill's files look for in a literal `/tmp`. `--fix` must not move those elsewhere.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use testbay_base::fs::read_limited;
use testbay_base::sync::locked;
use testbay_base::text::Decoded;

const MAX_FILE_BYTES: u64 = 4 << 20;
/// A folder with more files is no skill, and no fix in it is taken to be safe.
const MAX_FILES: usize = 20_000;

#[derive(Default)]
pub(super) struct TmpNames {
    /// The names after `/tmp/`, except mktemp's templates.
    names: BTreeSet<String>,
    /// The text before the `*` of each pattern, as in `find /tmp -name 'job-*'`.
    patterns: BTreeSet<String>,
}

impl TmpNames {
    pub fn add(&mut self, text: &str) {
        let is_part = |c: char| c.is_alphanumeric() || "-_.${}".contains(c);
        if memchr::memmem::find(text.as_bytes(), b"/tmp").is_none() {
            return;
        }
        for (at, folder) in text.match_indices("/tmp/") {
            let rest = text[at + folder.len()..].trim_start_matches(['"', '\'']);
            let name = rest.split(|c| !is_part(c)).next().unwrap_or_default();
            if rest.starts_with('*') {
                self.patterns.insert(String::new());
            } else if !name.contains("XXX") {
                self.names.insert(name.to_owned());
            }
        }
        let starts = text.split('*').filter_map(|before| before.rsplit(|c| !is_part(c)).next());
        self.patterns.extend(starts.filter(|start| start.len() > 2).map(str::to_owned));
    }

    /// Whether anything looks for a name that starts with `start`.
    pub fn covers(&self, start: &str) -> bool {
        let has_longer = |all: &BTreeSet<String>| {
            !start.is_empty()
                && all.range(start.to_owned()..).next().is_some_and(|name| name.starts_with(start))
        };
        has_longer(&self.names)
            || has_longer(&self.patterns)
            || start.char_indices().any(|(end, _)| self.patterns.contains(&start[..end]))
    }
}

/// Each folder is read once, and only if a fix in it would move something.
#[derive(Default)]
pub(super) struct TmpNamesByFolder(Mutex<HashMap<PathBuf, Arc<OnceLock<TmpNames>>>>);

impl TmpNamesByFolder {
    pub fn covers(&self, folder: &Path, start: &str) -> bool {
        let slot = Arc::clone(locked(&self.0).entry(folder.to_owned()).or_default());
        slot.get_or_init(|| read_folder(folder)).covers(start)
    }
}

fn read_folder(folder: &Path) -> TmpNames {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).filter_entry(|entry| {
        ![".git", "node_modules", ".testbay"].iter().any(|name| entry.file_name() == *name)
    });
    let mut names = TmpNames::default();
    for (count, entry) in walk
        .build()
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .enumerate()
    {
        if count == MAX_FILES {
            names.patterns.insert(String::new());
            break;
        }
        // Decoding an image would take longer than all the rest. The second form is UTF-16's.
        if let Ok(bytes) = read_limited(entry.path(), MAX_FILE_BYTES)
            && [&b"/tmp"[..], b"/\0t\0m\0p"]
                .iter()
                .any(|word| memchr::memmem::find(&bytes, word).is_some())
        {
            names.add(&Decoded::new(&bytes).text);
        }
    }
    names
}
