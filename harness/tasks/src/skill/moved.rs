//! Finding the folder that a skill or a plugin had at a commit, if it was moved or renamed since.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;
use testbay_base::git::{EntryKind, Repository, TreeEntry};
use testbay_base::text::Decoded;

use super::{PLUGIN_MANIFESTS, SKILL_FILE, front_matter_value, is_answer_key};
use crate::source::suite::fields::read_text;

/// The file that makes a folder a skill, and the one that makes it a plugin.
const MARKERS: [&str; 2] = [SKILL_FILE, PLUGIN_MANIFESTS[0]];
const MAX_BYTES: u64 = 1 << 20;
/// Unrelated files share shorter lines, such as `## Usage` and `"assertions": [`.
const MIN_LINE_BYTES: usize = 20;
/// As for git's renames, half of a file must be the same.
const MIN_LIKENESS: f64 = 0.5;

/// All paths are absolute.
#[derive(Default)]
pub(super) struct Moves {
    /// The commit's skills and plugins whose folders are gone today. They are read when first needed.
    removed: Option<Vec<Profile>>,
    earlier_folders: HashMap<PathBuf, PathBuf>,
}

impl Moves {
    /// Where today's `folder` was, if [`Moves::trace`] found that it has moved.
    pub fn earlier(&self, folder: &Path) -> Option<&Path> {
        self.earlier_folders.get(folder).map(PathBuf::as_path)
    }

    /// If the commit with these `entries` lacks `folder`, looks for the removed folder that is most like it.
    pub fn trace(&mut self, folder: &Path, repository: &Repository, entries: &[TreeEntry]) {
        let Some(marker) = MARKERS.into_iter().find(|marker| folder.join(marker).is_file()) else {
            return;
        };
        let Ok(file) = folder.strip_prefix(repository.top()).map(|inner| inner.join(marker)) else {
            return;
        };
        // An entry above the file is a link or a submodule.
        if entries.iter().any(|entry| file.starts_with(&entry.path)) {
            return;
        }
        let now = Profile::new(folder, marker, |path| read_text(path).ok());
        let removed = self.removed.get_or_insert_with(|| removed(repository, entries));
        let best = removed
            .iter()
            .filter(|then| then.marker == marker)
            .map(|then| (now.likeness(then), &then.folder))
            .filter(|(likeness, _)| *likeness >= MIN_LIKENESS)
            .max_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((_, earlier)) = best {
            self.earlier_folders.insert(folder.to_owned(), earlier.clone());
        }
    }
}

fn removed(repository: &Repository, entries: &[TreeEntry]) -> Vec<Profile> {
    let objects: HashMap<PathBuf, &str> = entries
        .iter()
        .filter(|entry| matches!(entry.kind, EntryKind::File { .. }))
        .map(|entry| (repository.top().join(&entry.path), entry.object.as_str()))
        .collect();
    let read = |path: &Path| {
        let bytes = repository.read_blob(objects.get(path)?, MAX_BYTES).ok()?;
        Some(Decoded::new(&bytes).text.into_owned())
    };
    let profile = |entry: &TreeEntry| {
        let marker = MARKERS.into_iter().find(|marker| entry.path.ends_with(marker))?;
        let file = repository.top().join(&entry.path);
        // A link may have been left in the old place.
        let is_still_there = file.canonicalize().is_ok_and(|real| real == file);
        if is_still_there || entry.path.iter().any(is_answer_key) {
            return None;
        }
        Some(Profile::new(file.ancestors().nth(marker.split('/').count())?, marker, read))
    };
    entries.iter().filter_map(profile).collect()
}

/// What a skill or a plugin is recognised by.
struct Profile {
    folder: PathBuf,
    marker: &'static str,
    declared_name: Option<String>,
    /// The long lines of its marker file, and those of its evals.
    lines: [HashSet<String>; 2],
}

impl Profile {
    fn new(folder: &Path, marker: &'static str, read: impl Fn(&Path) -> Option<String>) -> Self {
        let texts =
            [marker, "evals/evals.json"].map(|file| read(&folder.join(file)).unwrap_or_default());
        let json: Value = texts[0].parse().unwrap_or_default();
        let declared_name =
            front_matter_value(&texts[0], "name").or(json["name"].as_str()).map(str::to_owned);
        let lines = texts.map(|text| {
            let long = text.lines().map(str::trim).filter(|line| line.len() >= MIN_LINE_BYTES);
            long.map(str::to_owned).collect()
        });
        Self { folder: folder.to_owned(), marker, declared_name, lines }
    }

    /// Each file adds the share of its lines that are the same. The same name counts as much as both files.
    fn likeness(&self, other: &Self) -> f64 {
        let has_same_name = self.folder.file_name() == other.folder.file_name()
            || (self.declared_name.is_some() && self.declared_name == other.declared_name);
        let shares = self.lines.iter().zip(&other.lines).map(|(own, other)| {
            own.intersection(other).count() as f64 / own.len().max(other.len()).max(1) as f64
        });
        shares.sum::<f64>() + if has_same_name { 2.0 } else { 0.0 }
    }
}

#[test]
fn a_skill_that_was_moved_and_edited_is_compared_with_its_earlier_version() {
    use super::{Skill, SkillHistory, SkillSet};

    const OLD: &str =
        "---\nname: tidy\n---\nSort the files by their age.\nThen remove each empty folder.\n";
    let edited = OLD.replace("tidy", "neat").replace("age", "size");
    for (folder, page, expected) in [
        ("more/tidy", "Rewritten.", Some(OLD)),
        ("skills/neat", "---\nname: tidy\n---\nRewritten.", Some(OLD)),
        ("skills/neat", edited.as_str(), Some(OLD)),
        ("skills/paint", "---\nname: paint\n---\nPaint every wall in white.", None),
    ] {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        let write = |folder: &str, page: &str| {
            std::fs::create_dir_all(root.join(folder)).unwrap();
            std::fs::write(root.join(folder).join(SKILL_FILE), page).unwrap();
        };
        write("skills/tidy", OLD);
        Repository::at(root.clone()).commit_fresh().unwrap();
        std::fs::remove_dir_all(root.join("skills/tidy")).unwrap();
        write(folder, page);
        let project = crate::manifest::Project::empty(&root).unwrap();
        let monitor = testbay_base::progress::Monitor::default();
        let skill = Skill::open(&root.join(folder), &project, &monitor).unwrap();
        let now = SkillSet { skills: vec![skill.into()], ..SkillSet::default() };

        let then = SkillHistory::default().at_commit(&now, "main", "HEAD", &monitor).unwrap();

        assert_eq!(then.skills.first().map(|skill| skill.text.as_str()), expected, "{page}");
        assert!(expected.is_none() || then.names() == now.names());
    }
}
