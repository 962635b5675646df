//! Installing an agent's skills where it looks for them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use testbay_base::fs::Dir;
use testbay_tasks::skill::{Skill, SkillSet};
use testbay_tasks::workspace::{Part, PinnedFiles};

use super::{AgentContext, ResolvedAgent};
use crate::attempt::AttemptError;
use crate::environment::SandboxCommand;

/// Where plugins are installed, in the agent's home folder.
pub(super) const PLUGINS_DIR: &str = "plugins";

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
            None => Path::new(self.driver.default_skills_dir()),
        };
        match folder.strip_prefix("~") {
            Ok(in_home) => SkillsDir::InHome(in_home),
            Err(_) => SkillsDir::InWorkspace(folder),
        }
    }

    /// The skills that go in its skills folder, each name once.
    fn loose_skills<'a>(&self, set: &'a SkillSet) -> Vec<&'a Skill> {
        let mut names = HashSet::new();
        let is_loose = |skill: &&Skill| skill.plugin.is_none() || !self.driver.loads_plugins();
        set.all().filter(is_loose).filter(|skill| names.insert(&skill.name)).collect()
    }

    /// The workspace paths that these skills and its own `files` are installed at. They do not count as its work.
    pub fn skill_paths(&self, set: &SkillSet) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = self.files.workspace_paths().cloned().collect();
        if let SkillsDir::InWorkspace(folder) = self.skills_dir() {
            let folder = folder.strip_prefix(".").unwrap_or(folder);
            paths.extend(self.loose_skills(set).iter().map(|skill| folder.join(&skill.name)));
        }
        paths
    }

    pub(super) fn install_skills(&self, context: AgentContext<'_>) -> Result<(), AttemptError> {
        let AgentContext { task, skills, folders, monitor, .. } = context;
        let install = |files: &PinnedFiles, top: Dir, path: PathBuf| {
            let (parent, name) = top.clear_path(&path)?;
            files.copy(&parent.subfolder(name)?, false, monitor)
        };
        for skill in self.loose_skills(skills) {
            match self.skills_dir() {
                SkillsDir::InWorkspace(folder) => {
                    install(&skill.files, folders.workspace()?, folder.join(&skill.name))?
                }
                SkillsDir::InHome(folder) => {
                    install(&skill.files, folders.home()?, folder.join(&skill.name))?
                }
            }
        }
        for plugin in &skills.plugins {
            install(&plugin.files, folders.home()?, Path::new(PLUGINS_DIR).join(&plugin.name))?;
        }
        if let Some(history) = task.part(Part::History) {
            history.copy_over(&folders.home()?, monitor)?;
        }
        hide_from_git(&self.skill_paths(skills), &folders.home()?)
    }
}

/// Keeps skills out of `git status` and of commits, so that those are the same with and without them. The
/// user's own ignore file does that for any repository, whoever makes it, and leaves `.git` as it is.
fn hide_from_git(paths: &[PathBuf], home: &Dir) -> Result<(), AttemptError> {
    const IGNORE_FILE: &str = ".config/git/ignore";
    if paths.is_empty() {
        return Ok(());
    }
    let mut lines = home.read(IGNORE_FILE, 1 << 20).unwrap_or_default();
    for path in paths {
        lines.extend(format!("\n/{}\n", globset::escape(&path.to_string_lossy())).bytes());
    }
    let (folder, name) = home.clear_path(IGNORE_FILE.as_ref())?;
    Ok(folder.write_plain(name, &lines, false)?)
}
