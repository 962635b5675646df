//! The one way from a skill's or a plugin's folder to the files that an agent gets.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use testbay_base::fs::Dir;
use testbay_base::path::WorkspacePath;
use testbay_base::progress::Monitor;

use super::answers::{Withhold, answer_key};
use super::file_list::FileList;
use super::{LinkedFiles, Plugin, PluginManifest, SKILL_FILE, Siblings, Skill, SkillSet, links};
use crate::model::{Note, NoteKind};
use crate::repository::{Repository, folder_name};
use crate::workspace::PinnedFiles;

/// The real folders of what one task or agent has installed.
#[derive(Debug, Clone, Default)]
pub(crate) struct SkillFolders {
    pub tested: Vec<PathBuf>,
    pub plugins: Vec<PathBuf>,
    /// Skills that both arms get.
    pub supporting: Vec<PathBuf>,
    pub siblings: Option<SiblingFolders>,
    /// Whether the skills come with what they need from outside their folders.
    pub follows_links: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum SiblingFolders {
    /// Every skill directly in this folder.
    In(PathBuf),
    Listed(Vec<PathBuf>),
}

/// A folder, and the suite that is being run if that is elsewhere. Together they decide what is withheld.
type Key = (PathBuf, Option<PathBuf>);

fn key(folder: &Path, suite: Option<&Path>) -> Key {
    (folder.to_owned(), suite.filter(|suite| !suite.starts_with(folder)).map(Path::to_owned))
}

/// Hashes each skill and plugin once, however many tasks use it. Its errors say why a task cannot run.
pub(crate) struct Loader<'a> {
    /// More paths that no skill may bring along, such as a manifest's checks.
    pub answers: Vec<PathBuf>,
    /// What it has left out so far.
    pub notes: Vec<Note>,
    roots: HashMap<PathBuf, Arc<Dir>>,
    answers_in_roots: HashMap<PathBuf, Vec<PathBuf>>,
    skills: HashMap<Key, Result<Arc<Skill>, String>>,
    plugins: HashMap<PathBuf, Result<Arc<Plugin>, String>>,
    linked: HashMap<Key, Vec<Arc<LinkedFiles>>>,
    siblings: HashMap<SiblingFolders, Arc<Siblings>>,
    monitor: &'a Monitor,
}

impl<'a> Loader<'a> {
    pub fn new(monitor: &'a Monitor) -> Self {
        Self {
            answers: Vec::new(),
            notes: Vec::new(),
            roots: HashMap::new(),
            answers_in_roots: HashMap::new(),
            skills: HashMap::new(),
            plugins: HashMap::new(),
            linked: HashMap::new(),
            siblings: HashMap::new(),
            monitor,
        }
    }

    pub fn load(
        &mut self,
        folders: &SkillFolders,
        suite: Option<&Path>,
        repository: &Repository,
    ) -> Result<SkillSet, String> {
        let (mut set, mut seen) = (SkillSet::default(), HashSet::new());
        for folder in folders.tested.iter().filter(|folder| seen.insert(*folder)) {
            set.skills.push(self.skill(folder, suite, repository)?);
            if folders.follows_links {
                self.add_host_plugin(folder, &mut set, repository)?;
            }
        }
        for folder in &folders.plugins {
            set.plugins.push(self.plugin(folder, repository)?);
        }
        set.follows_links = folders.follows_links;
        let mut all = [&folders.tested[..], &folders.supporting].concat();
        if folders.follows_links {
            all.extend(links::linked_skills(&all, repository));
            for folder in &all {
                set.linked.extend(self.linked_files(folder, suite, repository)?);
            }
        }
        for folder in all.iter().filter(|folder| seen.insert(*folder)) {
            set.supporting.push(self.skill(folder, suite, repository)?);
        }
        set.siblings = folders
            .siblings
            .as_ref()
            .map(|folders| self.siblings(folders, repository))
            .transpose()?;
        Ok(set)
    }

    /// `suite` is the one that is being run.
    fn skill(
        &mut self,
        folder: &Path,
        suite: Option<&Path>,
        repository: &Repository,
    ) -> Result<Arc<Skill>, String> {
        let (key, name) = (key(folder, suite), folder_name(folder));
        if !self.skills.contains_key(&key) {
            let mut list = self.list(Withhold::Evals, key.1.clone(), repository);
            let real = repository.resolve(folder).unwrap_or_else(|_| folder.to_owned());
            let files = list.add(&real, WorkspacePath::root()).and_then(|()| {
                match list.skipped_links.iter().filter(|link| link.exists()).min() {
                    Some(link) => Err(format!(
                        "`{}` is a link that leads out of the repository, so the skill `{name}` cannot be installed whole; copy the files in",
                        repository.relative(link).display()
                    )),
                    None => self.pin(list, format!("skill {name}")),
                }
            });
            self.skills.insert(key.clone(), files.map(|files| Arc::new(Skill::new(name, files))));
        }
        self.skills[&key].clone()
    }

    fn plugin(&mut self, folder: &Path, repository: &Repository) -> Result<Arc<Plugin>, String> {
        if !self.plugins.contains_key(folder) {
            let (name, mut list) =
                (folder_name(folder), self.list(Withhold::Evals, None, repository));
            let files = list
                .add(folder, WorkspacePath::root())
                .and_then(|()| self.pin(list, format!("plugin {name}")));
            let declared_name = PluginManifest::read(folder).and_then(|manifest| manifest.name);
            self.plugins.insert(
                folder.to_owned(),
                files.map(|files| Arc::new(Plugin::new(name, declared_name, files))),
            );
        }
        self.plugins[folder].clone()
    }

    /// For the skill that was last added to `set`.
    fn add_host_plugin(
        &mut self,
        skill: &Path,
        set: &mut SkillSet,
        repository: &Repository,
    ) -> Result<(), String> {
        let links = repository.links_of(skill);
        if let Some(fault) = &links.fault {
            return Err(fault.clone());
        }
        let Some(folder) = &links.plugin else { return Ok(()) };
        let plugin = self
            .plugin(folder, repository)
            .map_err(|cause| format!("its skill's plugin cannot be installed, as {cause}"))?;
        match plugin.skills.iter().find(|own| folder.join("skills").join(&own.name) == skill) {
            Some(own) => {
                set.skills.pop();
                set.skills.push(Arc::clone(own));
                set.host_plugins.push(plugin);
            }
            None if folder == skill => set.plugins.push(plugin),
            // It is kept where only the plugin's manifest says, so it is installed beside the plugin.
            None => set
                .host_plugins
                .push(Arc::new(plugin.without(skill.strip_prefix(folder).unwrap_or(skill)))),
        }
        Ok(())
    }

    fn linked_files(
        &mut self,
        skill: &Path,
        suite: Option<&Path>,
        repository: &Repository,
    ) -> Result<Vec<Arc<LinkedFiles>>, String> {
        let key = (skill.to_owned(), suite.map(Path::to_owned));
        if let Some(linked) = self.linked.get(&key) {
            return Ok(linked.clone());
        }
        let mut lists = BTreeMap::new();
        for target in &repository.links_of(skill).files {
            let levels_up = links::levels_up(skill, target);
            let inside =
                skill.ancestors().nth(levels_up).and_then(|top| target.strip_prefix(top).ok());
            let at = inside.and_then(|inside| WorkspacePath::root().join(inside).ok());
            let (Some(at), Ok(real)) = (at, repository.resolve(target)) else { continue };
            let list = lists
                .entry((levels_up, links::is_projects_own(skill, target)))
                .or_insert_with(|| self.list(Withhold::Evals, key.1.clone(), repository));
            list.leave_out_skills(&[skill.to_owned()]);
            list.add(&real, at)?;
        }
        let (name, mut linked) = (folder_name(skill), Vec::new());
        for ((levels_up, is_projects_own), list) in lists {
            let files = self.pin(list, format!("files that {name} links to"))?;
            linked.push(Arc::new(LinkedFiles {
                owner: Some(name.clone()).filter(|_| !is_projects_own),
                levels_up,
                files,
            }));
        }
        Ok(self.linked.entry(key).or_insert(linked).clone())
    }

    fn siblings(
        &mut self,
        folders: &SiblingFolders,
        repository: &Repository,
    ) -> Result<Arc<Siblings>, String> {
        if let Some(siblings) = self.siblings.get(folders) {
            return Ok(Arc::clone(siblings));
        }
        let (listed, parent) = match folders {
            SiblingFolders::In(parent) => (repository.skills_in(parent), Some(parent.clone())),
            SiblingFolders::Listed(listed) => (listed.clone(), None),
        };
        let mut skills = Vec::new();
        for folder in listed {
            let name = folder_name(&folder);
            let page = repository.resolve(&folder.join(SKILL_FILE));
            let page = page.map_err(|_| {
                format!("the {SKILL_FILE} of `{name}` is a link that leads out of the repository")
            })?;
            let files = self.pin_path(&page, SKILL_FILE, format!("skill {name}"), repository)?;
            skills.push(Arc::new(Skill::new(name, files)));
        }
        Ok(Arc::clone(
            self.siblings.entry(folders.clone()).or_insert(Siblings::new(skills, parent)),
        ))
    }

    /// For a skill or a plugin that is the whole repository.
    pub fn answers_in_root(&mut self, repository: &Repository) -> &[PathBuf] {
        let root = &repository.root;
        self.answers_in_roots
            .entry(root.clone())
            .or_insert_with(|| answer_key(root, Withhold::Evals, None, repository))
    }

    pub fn list<'r>(
        &self,
        withhold: Withhold,
        suite: Option<PathBuf>,
        repository: &'r Repository,
    ) -> FileList<'r> {
        let mut list = FileList::new(repository, withhold, suite);
        list.answer_key.extend_from_slice(&self.answers);
        list
    }

    pub fn pin_path(
        &mut self,
        real: &Path,
        at: &str,
        description: String,
        repository: &Repository,
    ) -> Result<PinnedFiles, String> {
        let mut list = self.list(Withhold::Graders, None, repository);
        list.add(real, WorkspacePath::new(at).map_err(|error| error.to_string())?)?;
        self.pin(list, description)
    }

    /// `description` names the files in a message, such as "skill pdf".
    pub fn pin(&mut self, list: FileList<'_>, description: String) -> Result<PinnedFiles, String> {
        let repository = list.repository;
        let left_out = [
            ("links that lead nowhere in the repository are", &list.skipped_links),
            ("what has a name that is not portable is", &list.unportable),
            ("what git ignores is", &list.ignored),
            ("what could give answers away is", &list.withheld),
        ];
        for (what, paths) in left_out.into_iter().filter(|(_, paths)| !paths.is_empty()) {
            let mut paths: Vec<_> =
                paths.iter().map(|path| repository.relative(path).to_string_lossy()).collect();
            paths.sort();
            let message =
                format!("{what} left out of the {description}: {:.300}", paths.join(", "));
            self.notes.push(Note::new(NoteKind::LeftOut, Some(&paths[0]), message));
        }
        let root = &repository.root;
        if !self.roots.contains_key(root) {
            self.roots.insert(
                root.clone(),
                Arc::new(Dir::open(root).map_err(|error| error.to_string())?),
            );
        }
        PinnedFiles::hash(&self.roots[root], list.finish()?, description, self.monitor)
            .map_err(|error| error.to_string())
    }
}
