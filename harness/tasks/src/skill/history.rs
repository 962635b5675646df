//! Skills and plugins as they were at a git revision.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use testbay_base::error::Error;
use testbay_base::git::{EntryKind, Repository, TreeEntry};
use testbay_base::path::{WorkspacePath, collapse};
use testbay_base::progress::Monitor;
use testbay_base::text::printable;
use testbay_base::tree::{Content, Item, Layout};

use super::answers::is_answer_key;
use super::moved::Moves;
use super::{LinkedFiles, Plugin, SKILL_FILE, Siblings, Skill, SkillSet, links};
use crate::manifest::Project;
use crate::model::{Note, NoteKind};
use crate::repository::folder_name;
use crate::workspace::PinnedFiles;

const MAX_LINK_DEPTH: usize = 4;
const MAX_LINK_BYTES: u64 = 4096;

/// The checkout around a real path, and the commit that a revision names there. For a path in one of the project's
/// submodules, that is the project's checkout.
pub fn resolve_revision(
    project: &Project,
    path: &Path,
    revision: &str,
) -> Result<(Repository, String), Error> {
    let shown = printable(revision);
    let mut repository = Repository::around(path).ok_or_else(|| {
        Error::usage(format!(
            "{} is not in a git checkout, so `{shown}` means nothing there",
            path.display()
        ))
    })?;
    while !project.root().starts_with(repository.top())
        && let Some(outer) = repository.superproject()
    {
        repository = outer;
    }
    let commit = repository.commit(revision)?.ok_or_else(|| {
        Error::usage(format!("{} has no commit `{shown}`; check the name, or fetch it, as a shallow clone lacks other branches", repository.top().display()))
    })?;
    Ok((repository, commit))
}

/// Reads each skill and plugin of one commit once, however many tasks have it.
#[derive(Default)]
pub struct SkillHistory {
    listed: Option<Listed>,
    moves: Moves,
    /// By folder. `None` is one that did not exist then.
    skills: HashMap<PathBuf, Option<Arc<Skill>>>,
    plugins: HashMap<PathBuf, Option<Arc<Plugin>>>,
    siblings: HashMap<*const Siblings, Arc<Siblings>>,
    /// What the earlier version of each skill linked to, by the folder of the skill.
    linked: HashMap<PathBuf, SkillSet>,
}

/// The checkout that has the commit, and the commit's files.
type Listed = (Repository, Vec<TreeEntry>);

/// Lists the commit once. `folder` is in its checkout, or in a submodule of that.
fn list_commit<'a>(
    listed: &'a mut Option<Listed>,
    folder: &Path,
    commit: &str,
) -> Result<&'a Listed, Error> {
    if let Some(listed) = listed {
        return Ok(listed);
    }
    let mut checkouts = std::iter::successors(Repository::around(folder), Repository::superproject);
    let repository = checkouts
        .find(|checkout| checkout.commit(commit).is_ok_and(|found| found.is_some()))
        .ok_or_else(|| {
            Error::usage(format!(
                "the checkout of {} has no commit {commit:.12}; fetch it",
                folder.display()
            ))
        })?;
    let entries = repository.tree(commit)?;
    Ok(listed.insert((repository, entries)))
}

/// The commit that is read.
#[derive(Clone, Copy)]
struct At<'a> {
    commit: &'a str,
    monitor: &'a Monitor,
}

/// Which of a commit's files are installed, apart from evals.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    /// Not those that exist today and are left out.
    AsToday,
    Tracked,
}

impl SkillHistory {
    /// Supporting skills, host plugins and linked files come from the commit too, as an edit to them can change a result.
    pub fn at_commit(
        &mut self,
        now: &SkillSet,
        revision: &str,
        commit: &str,
        monitor: &Monitor,
    ) -> Result<SkillSet, Error> {
        let (mut then, at) = (SkillSet::default(), At { commit, monitor });
        for plugin in &now.host_plugins {
            then.host_plugins.extend(self.plugin(plugin, at)?);
        }
        for skill in &now.skills {
            let earlier = self.skill(skill, at)?;
            then.notes.extend(self.note(&skill.name, &skill.files, earlier.is_some(), revision));
            // A skill that was renamed inside its plugin is installed with that plugin, under its earlier name.
            let earlier_name =
                self.moved_from(&skill.files).filter(|_| skill.plugin.is_some()).map(folder_name);
            let mut hosted = then.host_plugins.iter().flat_map(|plugin| &plugin.skills);
            let hosted = hosted.find(|own| Some(&own.name) == earlier_name.as_ref()).cloned();
            then.skills.extend(hosted.or(earlier));
        }
        for plugin in &now.plugins {
            let earlier = self.plugin(plugin, at)?;
            then.notes.extend(self.note(&plugin.name, &plugin.files, earlier.is_some(), revision));
            then.plugins.extend(earlier);
        }
        for skill in &now.supporting {
            then.supporting.extend(self.skill(skill, at)?);
        }
        for linked in &now.linked {
            let Some(folder) = linked.files.source_folder() else { continue };
            let is_linked = |path: &Path| {
                path.to_str().is_some_and(|path| linked.files.tree().get(path).is_some())
            };
            let files = self.files(&folder, &is_linked, &linked.files, Kept::AsToday, at)?;
            then.linked.extend(files.map(|files| {
                Arc::new(LinkedFiles {
                    owner: linked.owner.clone(),
                    levels_up: linked.levels_up,
                    files,
                })
            }));
        }
        for skill in now.skills.iter().filter(|_| now.follows_links) {
            self.add_earlier_links(skill, &mut then, at)?;
        }
        then.siblings =
            now.siblings.as_ref().map(|siblings| self.siblings(siblings, at)).transpose()?;
        Ok(then)
    }

    fn moved_from(&self, now: &PinnedFiles) -> Option<&Path> {
        self.moves.earlier(&now.source_folder()?)
    }

    /// Says so if a skill or a plugin under test was elsewhere at the revision, or did not exist.
    fn note(&self, name: &str, now: &PinnedFiles, existed: bool, revision: &str) -> Option<Note> {
        let message = if existed {
            let folder = self.moved_from(now)?;
            let shown = folder.strip_prefix(now.root.path()).unwrap_or(folder).display();
            format!(
                "{name} seems to have been moved from {shown}, so the arm at {revision} has that."
            )
        } else {
            format!("{name} did not exist at {revision}, so that arm runs without it.")
        };
        Some(Note::new(NoteKind::Caveat, Some(name), message))
    }

    /// Adds what the earlier version links to and today's does not, such as a shared file that was renamed since.
    fn add_earlier_links(
        &mut self,
        now: &Arc<Skill>,
        then: &mut SkillSet,
        at: At<'_>,
    ) -> Result<(), Error> {
        let Some(folder) = now.files.source_folder() else { return Ok(()) };
        if !self.linked.contains_key(&folder) {
            let earlier_folder = self.moves.earlier(&folder).unwrap_or(&folder).to_owned();
            let linked = self.earlier_links(&earlier_folder, now, at)?;
            self.linked.insert(folder.clone(), linked);
        }
        let earlier = &self.linked[&folder];
        let is_installed = |new: &LinkedFiles| {
            let alike = || then.linked.iter().filter(|had| had.levels_up == new.levels_up);
            new.files
                .tree()
                .iter()
                .all(|(path, _)| alike().any(|had| had.files.tree().get(path).is_some()))
        };
        let files: Vec<_> =
            earlier.linked.iter().filter(|new| !is_installed(new)).cloned().collect();
        let skills: Vec<_> = earlier
            .supporting
            .iter()
            .filter(|skill| then.find(&skill.name).is_none())
            .cloned()
            .collect();
        then.linked.extend(files);
        then.supporting.extend(skills);
        Ok(())
    }

    fn earlier_links(
        &mut self,
        folder: &Path,
        now: &Arc<Skill>,
        at: At<'_>,
    ) -> Result<SkillSet, Error> {
        let pages = |top: &Path, files: &PinnedFiles| -> Vec<(PathBuf, String)> {
            let paths = files
                .tree()
                .iter()
                .map(|(path, _)| path)
                .filter(|path| links::may_link(Path::new(path)));
            paths.filter_map(|path| Some((top.join(path), files.read_text(path)?))).collect()
        };
        let (mut found, mut seen) = (SkillSet::default(), HashSet::new());
        let mut pending =
            self.skill(now, at)?.map(|skill| pages(folder, &skill.files)).unwrap_or_default();
        while let Some((page, text)) = pending.pop() {
            let starts = [page.parent().unwrap_or(folder), folder];
            for target in links::paths_in(&text)
                .flat_map(|(written, _)| starts.map(|start| collapse(&start.join(&written))))
            {
                let levels_up = links::levels_up(folder, &target);
                let is_near =
                    (1..=links::MAX_LEVELS_UP).contains(&levels_up) && !folder.starts_with(&target);
                let Some(top) = folder
                    .ancestors()
                    .nth(levels_up)
                    .filter(|top| is_near && top.starts_with(now.files.root.path()))
                else {
                    continue;
                };
                let inner = target.strip_prefix(top).unwrap_or(&target);
                if links::holds_answers(&target, folder) || !seen.insert(target.clone()) {
                    continue;
                }
                let beside = top.join(inner.iter().next().unwrap_or_default());
                let whole = if levels_up == 1 {
                    self.files(&beside, &|_| true, &now.files, Kept::Tracked, at)?
                } else {
                    None
                };
                if let Some(files) = whole.filter(|files| files.tree().get(SKILL_FILE).is_some()) {
                    let name = folder_name(&beside);
                    if found.find(&name).is_none() {
                        found.supporting.push(Arc::new(Skill::new(name, files)));
                    }
                } else if let Some(files) =
                    self.files(top, &|path| path.starts_with(inner), &now.files, Kept::Tracked, at)?
                {
                    let owner =
                        Some(now.name.clone()).filter(|_| !links::is_projects_own(folder, &target));
                    pending.extend(owner.iter().flat_map(|_| pages(top, &files)));
                    found.linked.push(Arc::new(LinkedFiles { owner, levels_up, files }));
                }
            }
        }
        Ok(found)
    }

    fn skill(&mut self, now: &Arc<Skill>, at: At<'_>) -> Result<Option<Arc<Skill>>, Error> {
        let Some(folder) = now.files.source_folder() else { return Ok(Some(Arc::clone(now))) };
        if !self.skills.contains_key(&folder) {
            self.trace_move(&folder, at)?;
            let files = self
                .files(&folder, &|_| true, &now.files, Kept::AsToday, at)?
                .filter(|files| files.tree().get(SKILL_FILE).is_some());
            let earlier = files.map(|files| Skill {
                plugin: now.plugin.clone(),
                ..Skill::new(now.name.clone(), files)
            });
            self.skills.insert(folder.clone(), earlier.map(Arc::new));
        }
        Ok(self.skills[&folder].clone())
    }

    fn plugin(&mut self, now: &Plugin, at: At<'_>) -> Result<Option<Arc<Plugin>>, Error> {
        let Some(folder) = now.files.source_folder() else { return Ok(None) };
        if !self.plugins.contains_key(&folder) {
            self.trace_move(&folder, at)?;
            let files = self.files(&folder, &|_| true, &now.files, Kept::AsToday, at)?;
            self.plugins.insert(folder.clone(), files.map(|files| Arc::new(now.with_files(files))));
        }
        Ok(self.plugins[&folder].clone())
    }

    fn siblings(&mut self, now: &Arc<Siblings>, at: At<'_>) -> Result<Arc<Siblings>, Error> {
        if let Some(earlier) = self.siblings.get(&Arc::as_ptr(now)) {
            return Ok(Arc::clone(earlier));
        }
        let mut skills = Vec::new();
        for skill in &now.skills {
            let Some(folder) = skill.files.source_folder() else {
                skills.push(Arc::clone(skill));
                continue;
            };
            self.trace_move(&folder, at)?;
            let page = self.files(
                &folder,
                &|path| path == Path::new(SKILL_FILE),
                &skill.files,
                Kept::AsToday,
                at,
            )?;
            skills.extend(page.map(|files| Arc::new(Skill::new(skill.name.clone(), files))));
        }
        if let Some(parent) = &now.parent {
            skills.extend(self.removed_siblings(parent, &now.skills, at)?);
            skills.sort_by(|a, b| a.name.cmp(&b.name));
        }
        let earlier = Siblings::new(skills, now.parent.clone());
        Ok(Arc::clone(self.siblings.entry(Arc::as_ptr(now)).or_insert(earlier)))
    }

    /// The skills that the commit has in `parent`, and that are not among today's under any name.
    fn removed_siblings(
        &mut self,
        parent: &Path,
        now: &[Arc<Skill>],
        at: At<'_>,
    ) -> Result<Vec<Arc<Skill>>, Error> {
        let Some(any) = now.first() else { return Ok(Vec::new()) };
        let (repository, entries) = list_commit(&mut self.listed, parent, at.commit)?;
        let Ok(inner) = parent.strip_prefix(repository.top()) else { return Ok(Vec::new()) };
        let folder_of = |entry: &TreeEntry| {
            let mut names = entry.path.strip_prefix(inner).ok()?.iter();
            let (name, rest) = (names.next()?, names.as_path());
            let is_link = matches!(entry.kind, EntryKind::Symlink) && rest.as_os_str().is_empty();
            (is_link || rest == Path::new(SKILL_FILE)).then(|| parent.join(name))
        };
        let mut folders: BTreeSet<PathBuf> = entries.iter().filter_map(folder_of).collect();
        for skill in now {
            folders.remove(&parent.join(&skill.name));
            if let Some(earlier) = self.moved_from(&skill.files) {
                folders.remove(earlier);
            }
        }
        let mut skills = Vec::new();
        for folder in folders {
            let is_page = |path: &Path| path == Path::new(SKILL_FILE);
            let page = self.files(&folder, &is_page, &any.files, Kept::Tracked, at)?;
            skills.extend(page.map(|files| Arc::new(Skill::new(folder_name(&folder), files))));
        }
        Ok(skills)
    }

    fn trace_move(&mut self, folder: &Path, at: At<'_>) -> Result<(), Error> {
        let (repository, entries) = list_commit(&mut self.listed, folder, at.commit)?;
        self.moves.trace(folder, repository, entries);
        Ok(())
    }

    /// The files that `is_wanted` picks of those that today's `folder` had, wherever it was then.
    fn files(
        &mut self,
        folder: &Path,
        is_wanted: &dyn Fn(&Path) -> bool,
        now: &PinnedFiles,
        kept: Kept,
        At { commit, monitor }: At<'_>,
    ) -> Result<Option<PinnedFiles>, Error> {
        let (repository, entries) = list_commit(&mut self.listed, folder, commit)?;
        let from =
            self.moves.earlier(folder).unwrap_or(folder).strip_prefix(repository.top()).map_err(
                |_| {
                    Error::usage(format!(
                        "--skills-from needs all skills in one checkout, and {} is outside {}",
                        folder.display(),
                        repository.top().display()
                    ))
                },
            )?;
        let mut found = Found { repositories: vec![repository.clone()], contents: BTreeMap::new() };
        found.list(entries, 0, from, Path::new(""), 0)?;
        let Found { repositories, contents } = found;

        // A path that exists today but is not installed holds answers or is ignored, so the earlier version lacks it too.
        let installed: HashSet<&Path> = now
            .layout
            .items
            .iter()
            .flat_map(|item| Path::new(item.path.as_str()).ancestors())
            .collect();
        let is_withheld = |part: &Path| {
            !installed.contains(part)
                && (part.file_name().is_some_and(is_answer_key)
                    || (kept == Kept::AsToday && folder.join(part).symlink_metadata().is_ok()))
        };
        let mut items = Vec::new();
        for (path, content) in contents
            .into_iter()
            .filter(|(path, _)| is_wanted(path) && !path.ancestors().any(is_withheld))
        {
            let path = WorkspacePath::root()
                .join(&path)
                .map_err(|error| Error::usage(error.to_string()))?;
            items.push(Item { path, content, asset: 0 });
        }
        if items.is_empty() {
            return Ok(None);
        }
        items.sort_by(|a, b| a.path.cmp(&b.path));
        let layout = Layout { items, repositories };
        PinnedFiles::hash(
            &now.root,
            layout,
            format!("{} at {commit:.12}", folder.display()),
            monitor,
        )
        .map(Some)
    }
}

struct Found {
    /// The checkout, and then each submodule that was needed.
    repositories: Vec<Repository>,
    contents: BTreeMap<PathBuf, Content>,
}

impl Found {
    /// Adds the files at or beneath `from` under the path `to`. A link is followed within its commit, unless it leads to
    /// evals. `entries` are those of the repository with this index.
    fn list(
        &mut self,
        entries: &[TreeEntry],
        repository: usize,
        from: &Path,
        to: &Path,
        depth: usize,
    ) -> Result<(), Error> {
        for entry in entries {
            let inner = entry.path.strip_prefix(from).ok();
            let path: PathBuf = to.iter().chain(inner.into_iter().flatten()).collect();
            match entry.kind {
                EntryKind::Submodule if inner.is_some() || from.starts_with(&entry.path) => {
                    let submodule =
                        Repository::at(self.repositories[repository].top().join(&entry.path));
                    // One that is not checked out is empty in both arms.
                    if !submodule.top().join(".git").exists() {
                        continue;
                    }
                    let entries = submodule.tree(&entry.object).map_err(|_| {
                        Error::usage(format!(
                            "the submodule {} has no commit {:.12}; fetch its history",
                            submodule.top().display(),
                            entry.object
                        ))
                    })?;
                    self.repositories.push(submodule);
                    let from = from.strip_prefix(&entry.path).unwrap_or(Path::new(""));
                    self.list(&entries, self.repositories.len() - 1, from, &path, depth)?;
                }
                _ if inner.is_none() => {}
                EntryKind::File { executable } => {
                    self.contents.insert(
                        path,
                        Content::Blob { repository, object: entry.object.clone(), executable },
                    );
                }
                EntryKind::Symlink if depth < MAX_LINK_DEPTH => {
                    let target =
                        self.repositories[repository].read_blob(&entry.object, MAX_LINK_BYTES)?;
                    let target =
                        collapse(&entry.path.with_file_name(&*String::from_utf8_lossy(&target)));
                    if !entry.path.starts_with(&target) && !target.iter().any(is_answer_key) {
                        self.list(entries, repository, &target, &path, depth + 1)?;
                    }
                }
                EntryKind::Symlink | EntryKind::Submodule => {}
            }
        }
        Ok(())
    }
}

#[test]
fn the_earlier_siblings_include_a_deleted_skill_and_a_renamed_one_only_once() {
    let temp = tempfile::tempdir().unwrap();
    let root = temp.path().canonicalize().unwrap();
    let parent = root.join("skills");
    for name in ["deleted", "kept", "old"] {
        std::fs::create_dir_all(parent.join(name)).unwrap();
        std::fs::write(parent.join(name).join(SKILL_FILE), format!("---\nname: {name}\n---\n"))
            .unwrap();
    }
    Repository::at(root.clone()).commit_fresh().unwrap();
    std::fs::remove_dir_all(parent.join("deleted")).unwrap();
    std::fs::rename(parent.join("old"), parent.join("renamed")).unwrap();
    let (project, monitor) = (Project::empty(&root).unwrap(), Monitor::default());
    let open = |name: &str| Arc::new(Skill::open(&parent.join(name), &project, &monitor).unwrap());
    let siblings = Siblings::new(vec![open("kept"), open("renamed")], Some(parent.clone()));
    let now = SkillSet { siblings: Some(siblings), ..SkillSet::default() };

    let then = SkillHistory::default().at_commit(&now, "main", "HEAD", &monitor).unwrap();

    let names: Vec<&str> = then.all().map(|skill| &*skill.name).collect();
    assert_eq!(names, ["deleted", "kept", "renamed"]);
}
