//! The one way from a skill's or a plugin's folder to the files that an agent gets.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use testbay_base::fs::Dir;
use testbay_base::path::WorkspacePath;
use testbay_base::progress::Monitor;

use super::answers::Withhold;
use super::file_list::FileList;
use super::{Plugin, PluginManifest, SKILL_FILE, Skill, SkillSet};
use crate::model::{Note, NoteKind};
use crate::repository::{Repository, folder_name};
use crate::workspace::PinnedFiles;

/// The real folders of what one task or agent has installed.
#[derive(Debug, Clone, Default)]
pub(crate) struct SkillFolders {
    pub skills: Vec<PathBuf>,
    /// Of these only `SKILL.md` is installed, which is all that an agent sees when it chooses.
    pub siblings: Vec<PathBuf>,
    pub plugins: Vec<PathBuf>,
}

/// Hashes each skill and plugin once, however many tasks use it. Its errors say why a task cannot run.
pub(crate) struct Loader<'a> {
    /// More paths that no skill may bring along, such as a manifest's checks.
    pub answers: Vec<PathBuf>,
    /// What it has left out so far.
    pub notes: Vec<Note>,
    roots: HashMap<PathBuf, Arc<Dir>>,
    skills: HashMap<(PathBuf, Role), Arc<Skill>>,
    plugins: HashMap<PathBuf, Arc<Plugin>>,
    monitor: &'a Monitor,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Tested,
    Sibling,
}

impl<'a> Loader<'a> {
    pub fn new(monitor: &'a Monitor) -> Self {
        Self {
            answers: Vec::new(),
            notes: Vec::new(),
            roots: HashMap::new(),
            skills: HashMap::new(),
            plugins: HashMap::new(),
            monitor,
        }
    }

    pub fn load(
        &mut self,
        folders: &SkillFolders,
        repository: &Repository,
    ) -> Result<SkillSet, String> {
        let mut set = SkillSet::default();
        for (index, folder) in folders.skills.iter().enumerate() {
            if !folders.skills[..index].contains(folder) {
                set.skills.push(self.skill(folder, Role::Tested, repository)?);
            }
        }
        for folder in folders.siblings.iter().filter(|folder| !folders.skills.contains(folder)) {
            set.skills.push(self.skill(folder, Role::Sibling, repository)?);
        }
        for folder in &folders.plugins {
            set.plugins.push(self.plugin(folder, repository)?);
        }
        Ok(set)
    }

    fn skill(
        &mut self,
        folder: &Path,
        role: Role,
        repository: &Repository,
    ) -> Result<Arc<Skill>, String> {
        let key = (folder.to_owned(), role);
        if let Some(skill) = self.skills.get(&key) {
            return Ok(Arc::clone(skill));
        }
        let name = folder_name(folder);
        let page = repository.resolve(&folder.join(SKILL_FILE));
        let page = page.map_err(|_| {
            format!("the {SKILL_FILE} of `{name}` is a link that leads out of the repository")
        })?;
        let (real, at) = if role == Role::Sibling { (&*page, SKILL_FILE) } else { (folder, ".") };
        let files =
            self.pin_path(real, at, Withhold::Evals, format!("skill {name}"), repository)?;
        let mut skill = Skill::new(name, files);
        skill.is_sibling = role == Role::Sibling;
        Ok(Arc::clone(self.skills.entry(key).or_insert(Arc::new(skill))))
    }

    fn plugin(&mut self, folder: &Path, repository: &Repository) -> Result<Arc<Plugin>, String> {
        if let Some(plugin) = self.plugins.get(folder) {
            return Ok(Arc::clone(plugin));
        }
        let name = folder_name(folder);
        let files =
            self.pin_path(folder, ".", Withhold::Evals, format!("plugin {name}"), repository)?;
        let declared_name = PluginManifest::read(folder).and_then(|manifest| manifest.name);
        let plugin = Arc::new(Plugin::new(name, declared_name, files));
        Ok(Arc::clone(self.plugins.entry(folder.to_owned()).or_insert(plugin)))
    }

    pub fn pin_path(
        &mut self,
        real: &Path,
        at: &str,
        withhold: Withhold,
        description: String,
        repository: &Repository,
    ) -> Result<PinnedFiles, String> {
        let mut list = FileList::new(repository, withhold);
        list.answer_key.clone_from(&self.answers);
        list.add(real, WorkspacePath::new(at).map_err(|error| error.to_string())?)?;
        self.pin(list, description, repository)
    }

    /// `description` names the files in a message, such as "skill pdf".
    pub fn pin(
        &mut self,
        list: FileList<'_>,
        description: String,
        repository: &Repository,
    ) -> Result<PinnedFiles, String> {
        let left_out = [
            ("links that lead out of the repository are", &list.skipped_links),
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
