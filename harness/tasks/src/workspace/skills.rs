//! The skills and plugins that a manifest names, pinned like any asset.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use testbay_base::error::{Error, Kind};
use testbay_base::path::{ProjectPath, collapse};
use testbay_base::progress::Monitor;

use super::PinnedFiles;
use super::portability::Inspection;
use super::skill_set::{Plugin, PluginManifest, SKILL_FILE, Skill, SkillSet, is_answer_key};
use super::sources::{Revisions, Sources};
use crate::manifest::lock::{Lock, PinnedTree};
use crate::manifest::{Agent, Asset, Origin, Project, Task};

/// The `skills` and `plugins` of one agent or task.
pub(super) struct Declared<'a> {
    /// The table's key in the manifest, such as `agent[0]`.
    table: String,
    skills: &'a [ProjectPath],
    plugins: &'a [ProjectPath],
}

#[derive(Clone, Copy, PartialEq)]
enum Contents {
    /// All that the lock records.
    Pinned,
    /// Only what an agent may have.
    Installed,
}

impl<'a> Declared<'a> {
    pub fn by_agent(project: &Project, agent: &'a Agent) -> Self {
        Self { table: project.key_of_agent(agent), skills: &agent.skills, plugins: &agent.plugins }
    }

    /// `None` if it has none, which saves looking the task up.
    pub fn by_task(project: &Project, task: &'a Task) -> Option<Self> {
        if task.skills.is_empty() && task.plugins.is_empty() {
            return None;
        }
        Some(Self { table: project.key_of(task), skills: &task.skills, plugins: &task.plugins })
    }

    /// Verifies the files against `lock`, or without one, pins them as they are now.
    fn load(
        &self,
        sources: &Sources<'_>,
        lock: Option<&Lock>,
        contents: Contents,
        monitor: &Monitor,
    ) -> Result<SkillSet, Error> {
        let project = sources.project;
        let pin = |key: &str, path: &ProjectPath, asset: Asset| {
            let layout =
                sources.list(key.to_owned(), &[asset], false, &mut Revisions::default())?;
            let description = format!("skill {path}");
            let Some(lock) = lock else {
                return PinnedFiles::hash(&sources.root, layout, description, monitor);
            };
            let pinned = lock.skills.get(path.as_str()).cloned();
            let pinned = pinned.unwrap_or_else(|| PinnedTree::new(Default::default()));
            Ok(PinnedFiles::new(&sources.root, layout, pinned, None, description))
        };
        let name_of = |path: &ProjectPath| {
            let folder = project.root().join(path.as_path());
            folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
        };
        let same_name = |key: &str, noun: &str, path: &ProjectPath| {
            let message = format!("two {noun} are named like `{path}`; rename one's folder");
            Error::caused_by(Kind::Collision, project.complain(key, message))
        };
        let verify = |files: &PinnedFiles| {
            if lock.is_some() { files.verify(&monitor.silent()) } else { Ok(()) }
        };

        let answers =
            if contents == Contents::Installed { answer_paths(project) } else { HashSet::new() };
        let mut notes = Vec::new();
        let mut installable = |files: PinnedFiles, path: &ProjectPath| {
            if contents == Contents::Pinned {
                return files;
            }
            let folder = collapse(&project.root().join(path.as_path()));
            let real = folder.canonicalize().unwrap_or_else(|_| folder.clone());
            let ignored = testbay_base::git::ignored_inside(&real);
            let (files, ignored) = files.without(|inner| ignored.contains(&real.join(inner)));
            if !ignored.is_empty() {
                notes.push(format!(
                    "These are left out of `{path}`, as git ignores them: {:.300}.",
                    ignored.join(", ")
                ));
            }
            let (files, withheld) = files.without(|inner| {
                let is_at_top = inner.iter().count() == 1
                    || (inner.starts_with("skills") && inner.iter().count() == 3);
                answers.contains(&folder.join(inner))
                    || (is_at_top && inner.file_name().is_some_and(is_answer_key))
            });
            if !withheld.is_empty() {
                notes.push(format!(
                    "These are left out of `{path}`, as they could give answers away: {:.300}.",
                    withheld.join(", ")
                ));
            }
            files
        };

        let mut set = SkillSet::default();
        let key = format!("{}.skills", self.table);
        for path in self.skills {
            if set.skills.iter().any(|other| other.name == name_of(path)) {
                return Err(same_name(&key, "skills", path));
            }
            let files = pin(&key, path, Asset::skill(path.clone()))?;
            let is_folder = project.root().join(path.as_path()).is_dir();
            if !is_folder || files.layout.items.iter().all(|item| item.path.as_str() != SKILL_FILE)
            {
                let message = format!(
                    "`{path}` is not a folder with a SKILL.md, so no agent would load it; name the skill's own folder"
                );
                return Err(Error::caused_by(Kind::Source, project.complain(&key, message)));
            }
            verify(&files)?;
            set.skills.push(Arc::new(Skill::new(name_of(path), installable(files, path))));
        }
        let key = format!("{}.plugins", self.table);
        for path in self.plugins {
            if set.plugins.iter().any(|other| other.name == name_of(path)) {
                return Err(same_name(&key, "plugins", path));
            }
            let Some(manifest) = PluginManifest::read(&project.root().join(path.as_path())) else {
                let message = format!(
                    "`{path}` has no .claude-plugin/plugin.json; name the plugin's own folder"
                );
                return Err(Error::caused_by(Kind::Source, project.complain(&key, message)));
            };
            let files = pin(&key, path, Asset::plugin(path.clone(), &manifest.eval_dir))?;
            verify(&files)?;
            set.plugins.push(Arc::new(Plugin::new(
                name_of(path),
                manifest.name,
                installable(files, path),
            )));
        }
        set.notes = notes;
        Ok(set)
    }
}

/// The manifest, and every task's checks and solution. A skill's folder may hold them, as `skills = ["."]` does.
fn answer_paths(project: &Project) -> HashSet<PathBuf> {
    let tasks = project.manifest().tasks.iter();
    let hidden = tasks.flat_map(|task| {
        task.solution.iter().chain(task.checks.iter().flat_map(|check| &check.assets))
    });
    let sources = hidden.filter_map(|asset| {
        if let Origin::Source(source) = &asset.origin { Some(source.as_path()) } else { None }
    });
    let manifest = project.manifest_path().file_name().map(Path::new);
    sources.chain(manifest).map(|path| collapse(&project.root().join(path))).collect()
}

/// Hashes the skills and plugins of these tasks and agents as they are now, by their paths.
pub(super) fn fingerprint(
    sources: &Sources<'_>,
    tasks: &[&Task],
    agents: &[Agent],
    inspection: &mut Inspection<'_>,
    monitor: &Monitor,
) -> Result<BTreeMap<String, PinnedTree>, Error> {
    let by_agents = agents.iter().map(|agent| Declared::by_agent(sources.project, agent));
    let by_tasks = tasks.iter().filter_map(|task| Declared::by_task(sources.project, task));
    let mut pinned = BTreeMap::new();
    for declared in by_agents.chain(by_tasks) {
        let set = declared.load(sources, None, Contents::Pinned, monitor)?;
        let files = set
            .skills
            .iter()
            .map(|skill| &skill.files)
            .chain(set.plugins.iter().map(|plugin| &plugin.files));
        for (path, files) in declared.skills.iter().chain(declared.plugins).zip(files) {
            inspection.add(&files.layout);
            pinned.insert(path.as_str().to_owned(), PinnedTree::new(files.tree().clone()));
        }
    }
    Ok(pinned)
}

/// An agent's skills and plugins, verified against the lock.
pub fn skills_of(project: &Project, agent: &Agent, monitor: &Monitor) -> Result<SkillSet, Error> {
    if agent.skills.is_empty() && agent.plugins.is_empty() {
        return Ok(SkillSet::default());
    }
    let lock = if project.is_unlocked() { None } else { Some(Lock::read(&project.lock_path())?) };
    Declared::by_agent(project, agent).load(
        &Sources::open(project, monitor)?,
        lock.as_ref(),
        Contents::Installed,
        monitor,
    )
}

/// A task's skills and plugins, verified against `lock` if there is one.
pub(super) fn skills_of_task(
    sources: &Sources<'_>,
    task: &Task,
    lock: Option<&Lock>,
    monitor: &Monitor,
) -> Result<SkillSet, Error> {
    match Declared::by_task(sources.project, task) {
        Some(declared) => declared.load(sources, lock, Contents::Installed, monitor),
        None => Ok(SkillSet::default()),
    }
}
