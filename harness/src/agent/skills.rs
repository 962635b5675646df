//! Installing an agent's skills where it looks for them.

use std::path::{Path, PathBuf};

use super::ResolvedAgent;
use crate::attempt::{AttemptError, AttemptFolders};
use crate::environment::SandboxCommand;
use crate::progress::Monitor;
use crate::workspace::ResolvedTask;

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
        let folder = match &self.config.skills_dir {
            Some(declared) => Path::new(declared.as_str()),
            None => Path::new(self.driver.default_skills_dir()),
        };
        match folder.strip_prefix("~") {
            Ok(in_home) => SkillsDir::InHome(in_home),
            Err(_) => SkillsDir::InWorkspace(folder),
        }
    }

    /// The workspace paths that its skills are installed at. They do not count as its work.
    pub fn skill_paths(&self) -> Vec<PathBuf> {
        let SkillsDir::InWorkspace(folder) = self.skills_dir() else { return Vec::new() };
        let folder = folder.strip_prefix(".").unwrap_or(folder);
        self.skills.iter().map(|skill| folder.join(&skill.name)).collect()
    }

    pub(super) fn install_skills(
        &self,
        task: &ResolvedTask,
        folders: &AttemptFolders<'_>,
        monitor: &Monitor,
    ) -> Result<(), AttemptError> {
        for skill in &self.skills {
            let (top, folder) = match self.skills_dir() {
                SkillsDir::InWorkspace(folder) => (folders.workspace()?, folder),
                SkillsDir::InHome(folder) => (folders.home()?, folder),
            };
            let path = folder.join(&skill.name);
            let (parent, name) = top.clear_path(&path)?;
            skill.files.copy(&parent.subfolder(name)?, false, monitor)?;
        }
        // Skills are hidden from `git status`, so that it is the same with and without them.
        let paths = self.skill_paths();
        if task.config.git && !paths.is_empty() {
            let (info, name) = folders.workspace()?.clear_path(Path::new(".git/info/exclude"))?;
            let lines: String =
                paths.iter().map(|path| format!("/{}/\n", path.display())).collect();
            info.write_new(&name.to_string_lossy(), lines.as_bytes())?;
        }
        Ok(())
    }
}
