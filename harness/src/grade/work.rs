//! What an agent left in its workspace, and how that differs from what it was given.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::attempt::{BASELINE, Halt, PATCH, Site};
use crate::fs::{Cursor, Dir, IoError, optional};
use crate::text::printable;
use crate::tree::EntryKind;
use crate::tree::capture::{Capture, Entry, Survey};
use crate::tree::patch::{self, Blob};
use crate::workspace::WORKSPACE;

const MAX_PATCH_BYTES: usize = 16 << 20;
const MAX_PATCHED_FILE_BYTES: u64 = 2 << 20;
const MAX_OMISSIONS_LISTED: usize = 100;

/// A path that differs, with what it was and what it is.
pub(super) struct Change {
    pub path: PathBuf,
    pub before: Option<EntryKind>,
    pub after: Option<EntryKind>,
}

pub(super) struct Work<'s, 'a> {
    site: &'s Site<'a>,
    skills: Vec<PathBuf>,
    workspace: Dir,
    /// Holds the earlier content of every changed path.
    before: Option<Dir>,
    pub changes: Vec<Change>,
    left_out: Vec<(PathBuf, &'static str)>,
    /// The copy that was made in the same pass as the survey.
    first_copy: Option<Dir>,
}

impl<'s, 'a> Work<'s, 'a> {
    /// The inner error is the limit that the workspace is past.
    pub fn survey(
        site: &'s Site<'a>,
        skills: Vec<PathBuf>,
    ) -> Result<Result<Self, &'static str>, Halt> {
        let (workspace, pinned) = (site.root.enter(WORKSPACE.as_ref())?, site.stock.workspace());
        let saved = optional(site.root.descend(Path::new(BASELINE).join(WORKSPACE)))?;
        let after_setup = saved.as_ref().map(|saved| {
            let all = Capture { into: None, skips: &|_| false, hashes: &|_| true, is_layer: false };
            all.run(saved, site.monitor).map(|survey| survey.entries)
        });
        let baseline = Baseline { after_setup: after_setup.transpose()?, site };

        let first_copy = site.lower.is_none().then(|| site.new_folder()).transpose()?;
        let capture = Capture {
            into: first_copy.as_ref(),
            skips: &|path| skills.iter().any(|skill| skill == path),
            hashes: &|path| baseline.get(path).is_some(),
            is_layer: site.lower.is_some(),
        };
        let survey = capture.run(&workspace, site.monitor)?;
        if let Some(limit) = survey.excess {
            return Ok(Err(limit));
        }
        let mut changes = baseline.changes_to(&survey);
        changes.retain(|change| !skills.iter().any(|s| change.path.starts_with(s)));

        let wanted: BTreeSet<&Path> = changes
            .iter()
            .filter(|change| change.before.is_some())
            .map(|change| &*change.path)
            .collect();
        let mut before = saved;
        if before.is_none() && !wanted.is_empty() {
            let folder = before.insert(site.new_folder()?);
            pinned.copy_some(folder, |path| wanted.contains(Path::new(path)), site.monitor)?;
        }
        Ok(Ok(Self {
            site,
            skills,
            workspace,
            before,
            changes,
            left_out: survey.left_out,
            first_copy,
        }))
    }

    /// The changes outside git's own folder, which is graded with the rest but is no part of a patch.
    pub fn own_changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| !change.path.iter().any(|name| name == ".git"))
    }

    /// A copy that nothing has run in yet; over an overlay, an empty layer that serves as one.
    pub fn private_copy(&mut self) -> Result<Dir, Halt> {
        let is_filled = self.first_copy.is_some() || self.site.lower.is_some();
        let copy = self.first_copy.take().map_or_else(|| self.site.new_folder(), Ok)?;
        if !is_filled {
            let skips = &|path: &Path| self.skills.iter().any(|skill| skill == path);
            Capture { skips, ..Capture::copy(&copy) }.run(&self.workspace, self.site.monitor)?;
        }
        for skill in self.skills.iter().filter(|_| self.site.lower.is_some()) {
            super::hooks::remove(&copy, skill, true)?;
        }
        Ok(copy)
    }

    /// What was at a changed path. A file past `limit` is an error.
    pub fn before(&self, change: &Change, limit: u64) -> Result<Option<Blob>, IoError> {
        let side = self.before.as_ref().zip(change.before);
        side.map(|(folder, kind)| read(folder, &change.path, kind, limit)).transpose()
    }

    /// What is there now.
    pub fn after(&self, change: &Change, limit: u64) -> Result<Option<Blob>, IoError> {
        change.after.map(|kind| read(&self.workspace, &change.path, kind, limit)).transpose()
    }

    pub fn save_patch(&self) -> Result<(), Halt> {
        let secrets = self.site.journal.borrow().secrets.clone();
        let redacted = |blob: Option<Blob>| {
            blob.map(|blob| Blob { content: secrets.redact(blob.content), ..blob })
        };
        let mut omitted: Vec<_> =
            self.left_out.iter().map(|(path, what)| (path.as_path(), *what)).collect();
        // The task's own files first, then the shallow ones: a build folder must not crowd them out.
        let mut changes: Vec<&Change> = self.own_changes().collect();
        changes.sort_by_cached_key(|change| {
            change.before.is_none().then(|| change.path.iter().count())
        });
        let mut text = String::new();
        for change in changes {
            self.site.monitor.check()?;
            if text.len() > MAX_PATCH_BYTES {
                omitted.push((&change.path, "past the patch's limit of 16 MiB"));
                continue;
            }
            let limit = MAX_PATCHED_FILE_BYTES;
            match self.before(change, limit).and_then(|old| Ok((old, self.after(change, limit)?))) {
                Err(error) if error.is_too_large() => {
                    omitted.push((&change.path, "larger than 2 MiB"))
                }
                sides => {
                    let (old, new) = sides?;
                    text += &patch::render(
                        &change.path,
                        redacted(old).as_ref(),
                        redacted(new).as_ref(),
                    );
                }
            }
        }
        let line = |(path, why): &(&Path, &str)| {
            format!(
                "# Left out: {:.200} ({why})\n",
                printable(&secrets.redact_text(&path.to_string_lossy()))
            )
        };
        let mut preface: String = omitted.iter().take(MAX_OMISSIONS_LISTED).map(line).collect();
        if let Some(more @ 1..) = omitted.len().checked_sub(MAX_OMISSIONS_LISTED) {
            preface += &format!("# Left out: {more} more\n");
        }
        self.site.scratch.write_new(PATCH, &secrets.redact((preface + &text).into_bytes()))?;
        Ok(self.site.scratch.rename(PATCH, self.site.root, PATCH)?)
    }
}

fn read(folder: &Dir, path: &Path, kind: EntryKind, limit: u64) -> Result<Blob, IoError> {
    let content = if kind == EntryKind::Symlink {
        let mut cursor = Cursor::new(folder);
        let (parent, name) = cursor.locate(path.as_os_str().as_bytes())?;
        parent.read_link(name)?.into_vec()
    } else {
        folder.read(path, limit)?
    };
    Ok(Blob { kind, content })
}

/// What the agent was given: the pinned assets, or what the task's setup made of them.
struct Baseline<'s, 'a> {
    site: &'s Site<'a>,
    after_setup: Option<BTreeMap<PathBuf, Entry>>,
}

impl Baseline<'_, '_> {
    fn get(&self, path: &Path) -> Option<Entry> {
        if let Some(entries) = &self.after_setup {
            return entries.get(path).copied();
        }
        let pinned = self.site.stock.workspace().tree().get(path.to_str()?)?;
        Some(Entry { kind: pinned.kind, digest: Some(pinned.digest) })
    }

    fn changes_to(&self, survey: &Survey) -> Vec<Change> {
        let mut changes = Vec::new();
        for (path, entry) in &survey.entries {
            let before = self.get(path);
            if before != Some(*entry) {
                let (before, after) = (before.map(|entry| entry.kind), Some(entry.kind));
                changes.push(Change { path: path.clone(), before, after });
            }
        }
        // A layer hides what lies beneath a whiteout, an opaque folder, or anything that is no folder.
        let covers: BTreeSet<&Path> = (survey.masked.iter().chain(survey.entries.keys()))
            .chain(survey.left_out.iter().map(|(path, _)| path))
            .map(PathBuf::as_path)
            .collect();
        let mut note_if_gone = |path: &Path, kind| {
            let is_covered =
                self.site.lower.is_none() || path.ancestors().any(|p| covers.contains(p));
            if is_covered && !survey.entries.contains_key(path) {
                changes.push(Change { path: path.to_owned(), before: Some(kind), after: None });
            }
        };
        match &self.after_setup {
            Some(entries) => {
                entries.iter().for_each(|(path, entry)| note_if_gone(path, entry.kind))
            }
            None if self.site.lower.is_some() && covers.is_empty() => {}
            None => (self.site.stock.workspace().tree().iter())
                .for_each(|(path, pinned)| note_if_gone(Path::new(path), pinned.kind)),
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        changes
    }
}
