//! The skills and plugins that a manifest names, pinned like any asset.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use testbay_base::error::{Error, Kind};
use testbay_base::path::{ProjectPath, collapse};
use testbay_base::progress::Monitor;
use testbay_base::tree::Layout;

use super::load::{Loader, SiblingFolders, SkillFolders};
use super::{PluginManifest, SKILL_FILE, SkillSet};
use crate::manifest::Project;
use crate::manifest::lock::{Lock, PinnedTree};
use crate::model::{Agent, Asset, Task};
use crate::repository::{Repository, folder_name};
use crate::workspace::PinnedFiles;
use crate::workspace::portability::Inspection;
use crate::workspace::sources::{Revisions, Shape, Sources};

/// The skills and plugins of one agent or task.
struct Declared<'a> {
    /// The table's key in the manifest, such as `agent[0]`.
    table: String,
    skills: &'a [ProjectPath],
    siblings: &'a [ProjectPath],
    supporting: &'a [ProjectPath],
    plugins: &'a [ProjectPath],
}

impl<'a> Declared<'a> {
    fn by_agent(project: &Project, agent: &'a Agent) -> Self {
        Self {
            table: project.key_of_agent(agent),
            skills: &agent.skills,
            siblings: &[],
            supporting: &[],
            plugins: &agent.plugins,
        }
    }

    /// `None` if the task has no skill or plugin, which saves searching the manifest for its key.
    fn by_task(project: &Project, task: &'a Task) -> Option<Self> {
        if task.skills.is_empty()
            && task.siblings.is_empty()
            && task.supporting_skills.is_empty()
            && task.plugins.is_empty()
        {
            return None;
        }
        Some(Self {
            table: project.key_of(task),
            skills: &task.skills,
            siblings: &task.siblings,
            supporting: &task.supporting_skills,
            plugins: &task.plugins,
        })
    }

    /// All that the lock records of each folder. No file's content is read.
    fn layouts(&self, sources: &Sources<'_>) -> Result<Vec<(&'a ProjectPath, Layout)>, Error> {
        let project = sources.project;
        let (mut layouts, mut names) = (Vec::new(), HashSet::new());
        for (noun, paths) in [
            ("skills", self.skills),
            ("siblings", self.siblings),
            ("supporting_skills", self.supporting),
            ("plugins", self.plugins),
        ] {
            let (key, is_plugin) = (format!("{}.{noun}", self.table), noun == "plugins");
            let refuse =
                |kind, message: String| Error::caused_by(kind, project.complain(&key, message));
            for path in paths {
                let folder = folder_of(project, path);
                if !names.insert((is_plugin, folder_name(&folder))) {
                    return Err(refuse(
                        Kind::Collision,
                        format!("two {noun} are named like `{path}`; rename one's folder"),
                    ));
                }
                let asset = match PluginManifest::read(&folder) {
                    _ if !is_plugin => Asset::skill(path.clone()),
                    Some(manifest) => Asset::plugin(path.clone(), &manifest.eval_dir),
                    None => {
                        return Err(refuse(
                            Kind::Source,
                            format!(
                                "`{path}` has no .claude-plugin/plugin.json; name the plugin's own folder"
                            ),
                        ));
                    }
                };
                let layout = sources.list(
                    key.clone(),
                    &[asset],
                    Shape::Assets,
                    &mut Revisions::default(),
                )?;
                let has_page = folder.is_dir()
                    && layout.items.iter().any(|item| item.path.as_str() == SKILL_FILE);
                if !is_plugin && !has_page {
                    let message = format!(
                        "`{path}` is not a folder with a SKILL.md, so no agent would load it; name the skill's own folder"
                    );
                    return Err(refuse(Kind::Source, message));
                }
                layouts.push((path, layout));
            }
        }
        Ok(layouts)
    }

    /// Verifies the files against `lock`, or without one, takes them as they are now.
    fn load(
        &self,
        sources: &Sources<'_>,
        lock: Option<&Lock>,
        monitor: &Monitor,
    ) -> Result<SkillSet, Error> {
        let (project, layouts) = (sources.project, self.layouts(sources)?);
        let real =
            |paths: &[ProjectPath]| paths.iter().map(|path| folder_of(project, path)).collect();
        let folders = SkillFolders {
            tested: real(self.skills),
            siblings: Some(SiblingFolders::Listed(real(self.siblings)))
                .filter(|_| !self.siblings.is_empty()),
            plugins: real(self.plugins),
            supporting: real(self.supporting),
            ..SkillFolders::default()
        };
        let mut loader = Loader::new(monitor);
        loader.answers = answer_paths(project);
        let set = loader.load(&folders, None, &Repository::of_project(project));
        monitor.check()?;
        // The lock is checked after loading. Otherwise an edit between the two steps would be loaded unchecked.
        if let Some(lock) = lock {
            for (path, layout) in layouts {
                let pinned = lock
                    .skills
                    .get(path.as_str())
                    .cloned()
                    .unwrap_or_else(|| PinnedTree::new(Default::default()));
                PinnedFiles::new(&sources.root, layout, pinned, None, format!("skill {path}"))
                    .verify(&monitor.silent())?;
            }
        }
        let set = set.map_err(|message| {
            Error::caused_by(Kind::Source, project.complain(&self.table, message))
        })?;
        Ok(SkillSet { notes: loader.notes, ..set })
    }
}

fn folder_of(project: &Project, path: &ProjectPath) -> PathBuf {
    collapse(&project.root().join(path.as_path()))
}

/// The manifest, and every task's checks and solution. A skill's folder may hold them, as `skills = ["."]` does.
fn answer_paths(project: &Project) -> Vec<PathBuf> {
    let hidden = project.tasks.iter().flat_map(Task::hidden_assets);
    let sources = hidden.filter_map(Asset::source).map(ProjectPath::as_path);
    let manifest = project.manifest_path().file_name().map(Path::new);
    sources.chain(manifest).map(|path| collapse(&project.root().join(path))).collect()
}

/// Hashes the skills and plugins of these tasks and agents as they are now, by their paths.
pub(crate) fn fingerprint(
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
        for (path, layout) in declared.layouts(sources)? {
            inspection.add(&layout);
            pinned.insert(
                path.as_str().to_owned(),
                PinnedTree::new(layout.digest(&sources.root, &monitor.silent())?),
            );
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
        monitor,
    )
}

/// A task's skills and plugins, verified against `lock` if there is one.
pub(crate) fn skills_of_task(
    sources: &Sources<'_>,
    task: &Task,
    lock: Option<&Lock>,
    monitor: &Monitor,
) -> Result<SkillSet, Error> {
    match Declared::by_task(sources.project, task) {
        Some(declared) => declared.load(sources, lock, monitor),
        None => Ok(SkillSet::default()),
    }
}
