//! Agents' skills, pinned like any asset.

use std::collections::BTreeMap;

use super::sources::{Revisions, Sources};
use super::{PinnedFiles, WorkspaceError};
use crate::manifest::lock::{Lock, PinnedTree};
use crate::manifest::{Agent, Asset, Project};
use crate::path::ProjectPath;
use crate::progress::Monitor;
use crate::tree::Layout;

/// One skill, ready to install.
#[derive(Debug)]
pub(crate) struct Skill {
    /// Its folder's name, which is what agents call it.
    pub name: String,
    pub files: PinnedFiles,
}

fn layout(
    sources: &Sources<'_>,
    agent: &Agent,
    path: &ProjectPath,
) -> Result<Layout, WorkspaceError> {
    let key = format!("{}.skills", sources.project.key_of_agent(agent));
    let assets = [Asset::skill(path.clone())];
    let layout = sources.list(key.clone(), &assets, false, &mut Revisions::default())?;
    let is_folder = sources.project.root().join(path.as_path()).is_dir();
    if is_folder && layout.items.iter().any(|item| item.path.as_str() == "SKILL.md") {
        return Ok(layout);
    }
    let message = format!(
        "`{path}` is not a folder with a SKILL.md, so no agent would load it; name the skill's own folder"
    );
    Err(WorkspaceError::Source(sources.project.complain(&key, message)))
}

/// Hashes every agent's skills as they are now.
pub(super) fn fingerprint(
    sources: &Sources<'_>,
    monitor: &Monitor,
) -> Result<BTreeMap<String, PinnedTree>, WorkspaceError> {
    let mut pinned = BTreeMap::new();
    for agent in &sources.project.manifest().agents {
        for path in &agent.skills {
            let tree = layout(sources, agent, path)?.digest(&sources.root, &monitor.silent())?;
            pinned.insert(path.as_str().to_owned(), PinnedTree::new(tree));
        }
    }
    Ok(pinned)
}

/// An agent's skills, verified against the lock.
pub(crate) fn skills_of(
    project: &Project,
    agent: &Agent,
    monitor: &Monitor,
) -> Result<Vec<Skill>, WorkspaceError> {
    if agent.skills.is_empty() {
        return Ok(Vec::new());
    }
    let (sources, lock) = (Sources::open(project, monitor)?, Lock::read(&project.lock_path())?);
    let mut skills: Vec<Skill> = Vec::new();
    for path in &agent.skills {
        let folder = project.root().join(path.as_path());
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if skills.iter().any(|other| other.name == name) {
            let key = format!("{}.skills", project.key_of_agent(agent));
            let message = format!("two skills are named like `{path}`; rename one's folder");
            return Err(WorkspaceError::Collision(project.complain(&key, message)));
        }
        let pinned = lock.skills.get(path.as_str()).cloned();
        let pinned = pinned.unwrap_or_else(|| PinnedTree::new(Default::default()));
        let (layout, part) = (layout(&sources, agent, path)?, format!("skill {path}"));
        let files = PinnedFiles::new(&sources.root, layout, pinned, None, part);
        files.verify(&monitor.silent())?;
        skills.push(Skill { name, files });
    }
    Ok(skills)
}
