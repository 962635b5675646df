//! All that is installed for one trial, by the part that each plays in a comparison.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use testbay_base::tree::Checksum;

use super::{Plugin, Skill};
use crate::model::Note;
use crate::workspace::PinnedFiles;

/// `skills` and `plugins` are under test. The arm without them keeps the rest.
#[derive(Debug, Clone, Default)]
pub struct SkillSet {
    pub skills: Vec<Arc<Skill>>,
    pub plugins: Vec<Arc<Plugin>>,
    /// The other skills that those link to, or that the case names.
    pub supporting: Vec<Arc<Skill>>,
    /// The plugins that `skills` belong to, where their hooks, sub-agents or files are needed.
    pub host_plugins: Vec<Arc<Plugin>>,
    pub linked: Vec<Arc<LinkedFiles>>,
    /// Whether its skills come with what they link to.
    pub(super) follows_links: bool,
    pub siblings: Option<Arc<Siblings>>,
    /// What was left out of them.
    pub notes: Vec<Note>,
}

/// Files outside a skill's folder that it names by a path such as `../../shared/rules.md`.
#[derive(Debug)]
pub struct LinkedFiles {
    /// The skill that they count as part of. Without one they are the project's, and both arms get them.
    pub owner: Option<String>,
    /// How many folders above the skill's own their paths start.
    pub levels_up: usize,
    pub files: PinnedFiles,
}

/// The skills that a tested one competes with, each with only its `SKILL.md`. All the queries for the skills of one
/// folder share this.
#[derive(Debug)]
pub struct Siblings {
    pub(super) skills: Vec<Arc<Skill>>,
    /// The folder whose skills they are, unless they were listed one by one.
    pub(super) parent: Option<PathBuf>,
    checksum: Checksum,
}

impl Siblings {
    pub(super) fn new(skills: Vec<Arc<Skill>>, parent: Option<PathBuf>) -> Arc<Self> {
        let checksums: Vec<_> =
            skills.iter().map(|skill| (&skill.name, skill.files.checksum())).collect();
        Arc::new(Self { checksum: Checksum::of_settings(&checksums), skills, parent })
    }
}

impl SkillSet {
    /// Whether nothing is under test.
    pub fn is_empty(&self) -> bool {
        self.skills.is_empty() && self.plugins.is_empty()
    }

    /// The skills under test, with those of the plugins under test.
    pub fn tested(&self) -> impl Iterator<Item = &Skill> {
        let in_plugins = self.plugins.iter().flat_map(|plugin| &plugin.skills);
        self.skills.iter().chain(in_plugins).map(|skill| &**skill)
    }

    /// Every skill that is installed, those under test first.
    pub fn all(&self) -> impl Iterator<Item = &Skill> {
        let mut names: HashSet<&str> = self.tested().map(|skill| &*skill.name).collect();
        let hosted = self.host_plugins.iter().flat_map(|plugin| &plugin.skills);
        let others = hosted
            .chain(&self.supporting)
            .chain(self.siblings.iter().flat_map(|siblings| &siblings.skills));
        self.tested()
            .chain(others.map(|skill| &**skill).filter(move |skill| names.insert(&skill.name)))
    }

    pub fn all_plugins(&self) -> impl Iterator<Item = &Plugin> {
        let is_tested =
            |host: &&Arc<Plugin>| self.plugins.iter().any(|plugin| plugin.name == host.name);
        self.plugins
            .iter()
            .chain(self.host_plugins.iter().filter(move |host| !is_tested(host)))
            .map(|plugin| &**plugin)
    }

    /// The names of the skills under test.
    pub fn names(&self) -> Vec<String> {
        self.tested().map(|skill| skill.name.clone()).collect()
    }

    pub fn find(&self, name: &str) -> Option<&Skill> {
        self.all()
            .find(|skill| skill.name == name)
            .or_else(|| self.all().find(|skill| skill.is_named(name)))
    }

    /// The same without one skill, which is taken out of its plugin if it is in one.
    pub fn without_skill(mut self, name: &str) -> Self {
        self.skills.retain(|skill| skill.name != name);
        self.linked.retain(|linked| linked.owner.as_deref() != Some(name));
        self.siblings = None;
        for plugin in self.plugins.iter_mut().chain(&mut self.host_plugins) {
            if plugin.skills.iter().any(|skill| skill.name == name) {
                *plugin = Arc::new(plugin.without(&Path::new("skills").join(name)));
            }
        }
        self
    }

    /// What the baseline has.
    pub fn without_tested(&self) -> Self {
        let rest = Self { plugins: Vec::new(), siblings: None, notes: Vec::new(), ..self.clone() };
        self.skills.iter().fold(rest, |rest, skill| rest.without_skill(&skill.name))
    }

    /// Adds what a task has, except where this set has the same name already.
    pub fn merge(&mut self, task: &Self) {
        let (skills, plugins) = (self.skills.clone(), self.plugins.clone());
        self.skills.extend(
            task.skills.iter().filter(|new| skills.iter().all(|old| old.name != new.name)).cloned(),
        );
        self.plugins.extend(
            task.plugins
                .iter()
                .filter(|new| plugins.iter().all(|old| old.name != new.name))
                .cloned(),
        );
        self.supporting.extend_from_slice(&task.supporting);
        self.host_plugins.extend_from_slice(&task.host_plugins);
        self.linked.extend_from_slice(&task.linked);
        self.follows_links |= task.follows_links;
        self.notes.extend_from_slice(&task.notes);
        self.siblings.clone_from(&task.siblings);
    }

    /// The real folders of what is under test.
    pub fn source_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.tested_files().filter_map(PinnedFiles::source_folder)
    }

    fn tested_files(&self) -> impl Iterator<Item = &PinnedFiles> {
        self.skills
            .iter()
            .map(|skill| &skill.files)
            .chain(self.plugins.iter().map(|plugin| &plugin.files))
    }

    /// Of what both arms have, apart from the siblings.
    fn supporting_checksums(&self) -> impl Iterator<Item = Checksum> {
        let skills = self.supporting.iter().map(|skill| &skill.files);
        let plugins = self.host_plugins.iter().map(|plugin| &plugin.files);
        skills
            .chain(plugins)
            .chain(self.linked.iter().map(|linked| &linked.files))
            .map(PinnedFiles::checksum)
    }

    pub fn checksums(&self) -> impl Iterator<Item = Checksum> {
        let siblings = self.siblings.iter().map(|siblings| siblings.checksum);
        self.tested_files()
            .map(PinnedFiles::checksum)
            .chain(self.supporting_checksums())
            .chain(siblings)
    }

    /// The checksum of each thing that any of these sets installs. Shared siblings are looked at once.
    pub fn checksums_of_all<'a>(sets: impl Iterator<Item = &'a Self>) -> Vec<Checksum> {
        let mut checksums = Vec::new();
        // A sibling is not installed where it is the skill under test.
        let mut never_installed: HashMap<*const Siblings, (&Siblings, Vec<String>)> =
            HashMap::new();
        for set in sets {
            checksums.extend(
                set.tested_files().map(PinnedFiles::checksum).chain(set.supporting_checksums()),
            );
            if let Some(siblings) = &set.siblings {
                let tested = set.names();
                let (_, names) = never_installed
                    .entry(Arc::as_ptr(siblings))
                    .or_insert_with(|| (siblings, tested.clone()));
                names.retain(|name| tested.contains(name));
            }
        }
        for (siblings, names) in never_installed.into_values() {
            let installed = siblings.skills.iter().filter(|skill| !names.contains(&skill.name));
            checksums.extend(installed.map(|skill| skill.files.checksum()));
        }
        checksums
    }
}
