//! Installing an agent's skills where it looks for them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use testbay_base::fs::Dir;
use testbay_runs::journal::Cause;
use testbay_tasks::skill::{LinkedFiles, Skill, SkillSet};
use testbay_tasks::workspace::{Part, PinnedFiles, ResolvedTask};

use super::{AgentContext, ResolvedAgent, ResolvedPreset, append_to_file};
use crate::attempt::AttemptError;
use crate::environment::SandboxCommand;

/// Where plugins are installed, in the agent's home folder.
pub(crate) const PLUGINS_DIR: &str = "plugins";
pub(super) const DEFAULT_SKILLS_DIR: &str = ".agents/skills";

/// The folder that an agent loads skills from.
pub(super) enum SkillsDir<'a> {
    InWorkspace(&'a Path),
    InHome(&'a Path),
}

impl SkillsDir<'_> {
    /// Its absolute path, as the command sees it.
    pub fn inside(&self, command: &SandboxCommand<'_>) -> PathBuf {
        match self {
            Self::InWorkspace(folder) => command.workspace_inside.join(folder),
            Self::InHome(folder) => command.home_inside.join(folder),
        }
    }
}

impl ResolvedAgent {
    pub(super) fn skills_dir(&self) -> SkillsDir<'_> {
        let folder = match &self.arm.agent.skills_dir {
            Some(declared) => Path::new(declared.as_str()),
            None => Path::new(
                self.preset().map_or(DEFAULT_SKILLS_DIR, |preset| preset.skills_dir.as_str()),
            ),
        };
        match folder.strip_prefix("~") {
            Ok(in_home) => SkillsDir::InHome(in_home),
            Err(_) => SkillsDir::InWorkspace(folder),
        }
    }

    /// Whether the skill goes in its skills folder, and is not loaded as part of a plugin.
    pub(super) fn is_loose(&self, skill: &Skill) -> bool {
        skill.plugin.is_none() || !self.preset().is_some_and(ResolvedPreset::loads_plugins)
    }

    /// Of two skills with the same name, the first is kept.
    fn loose_skills<'a>(&self, set: &'a SkillSet) -> Vec<&'a Skill> {
        let mut names = HashSet::new();
        set.all().filter(|skill| self.is_loose(skill) && names.insert(&skill.name)).collect()
    }

    /// The files that its loose skills link to, each with the folder that their paths start at. That is `None` if the
    /// skills folder is not deep enough.
    fn linked_files<'a>(
        &'a self,
        set: &'a SkillSet,
    ) -> impl Iterator<Item = (&'a PinnedFiles, Option<&'a Path>)> {
        let (SkillsDir::InWorkspace(folder) | SkillsDir::InHome(folder)) = self.skills_dir();
        let folder = folder.strip_prefix(".").unwrap_or(folder);
        let is_needed = |linked: &&Arc<LinkedFiles>| {
            linked
                .owner
                .as_ref()
                .and_then(|owner| set.find(owner))
                .is_none_or(|owner| self.is_loose(owner))
        };
        set.linked
            .iter()
            .filter(is_needed)
            .map(move |linked| (&linked.files, folder.ancestors().nth(linked.levels_up - 1)))
    }

    /// The workspace paths that these skills and its own `files` are installed at. They do not count as its work.
    pub fn skill_paths(&self, set: &SkillSet, task: &ResolvedTask) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = self.files.workspace_paths().cloned().collect();
        if let SkillsDir::InWorkspace(folder) = self.skills_dir() {
            let folder = folder.strip_prefix(".").unwrap_or(folder);
            paths.extend(self.loose_skills(set).iter().map(|skill| folder.join(&skill.name)));
            for (files, start) in self.linked_files(set) {
                let linked = files.tree().iter().filter_map(|(path, _)| Some(start?.join(path)));
                paths.extend(
                    linked.filter(|path| {
                        task.workspace().tree().get(&path.to_string_lossy()).is_none()
                    }),
                );
            }
        }
        paths
    }

    pub(super) fn install_skills(&self, context: AgentContext<'_>) -> Result<(), AttemptError> {
        let AgentContext { task, skills, folders, monitor, .. } = context;
        let install = |files: &PinnedFiles, top: &Dir, path: PathBuf| {
            let (parent, name) = top.clear_path(&path)?;
            files.copy(&parent.subfolder(name)?, false, monitor)
        };
        let (top, folder) = match self.skills_dir() {
            SkillsDir::InWorkspace(folder) => (folders.workspace()?, folder),
            SkillsDir::InHome(folder) => (folders.home()?, folder),
        };
        for skill in self.loose_skills(skills) {
            install(&skill.files, &top, folder.join(&skill.name))?;
        }
        for (files, start) in self.linked_files(skills) {
            let message = "its skill links to files above its own folder, and the agent's `skills_dir` leaves no room for them; choose one such as `.agents/skills`";
            let start = start.ok_or_else(|| AttemptError::fault(Cause::Unsupported, message))?;
            let copy = folders.temp_dir()?;
            let into = start
                .iter()
                .try_fold(Dir::open(copy.path())?, |parent, name| parent.subfolder(name))?;
            files.copy(&into, false, monitor)?;
            // What the case itself supplies at such a path stays.
            crate::environment::move_missing(&copy, &top)?;
        }
        for plugin in skills.all_plugins() {
            install(&plugin.files, &folders.home()?, Path::new(PLUGINS_DIR).join(&plugin.name))?;
        }
        if let Some(history) = task.part(Part::History) {
            history.copy_over(&folders.home()?, monitor)?;
        }
        hide_from_git(&self.skill_paths(skills, task), &folders.home()?)
    }
}

/// Keeps skills out of `git status` and of commits, so that those are the same with and without them. The
/// user's own ignore file does that for any repository, whoever makes it, and leaves `.git` as it is.
fn hide_from_git(paths: &[PathBuf], home: &Dir) -> Result<(), AttemptError> {
    if paths.is_empty() {
        return Ok(());
    }
    let line = |path: &PathBuf| format!("\n/{}\n", globset::escape(&path.to_string_lossy()));
    Ok(append_to_file(home, ".config/git/ignore", &paths.iter().map(line).collect::<String>())?)
}
