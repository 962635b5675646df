//! An agent from the manifest, checked and ready to run.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::access::Access;
use super::preset::Launcher;
use super::replay::Script;
use crate::attempt::Arena;
use crate::manifest::{Agent, Id, Project, Reach, StreamFormat};
use crate::progress::Monitor;
use crate::tree::Checksum;
use crate::workspace::{Skill, WorkspaceError, skills_of};

/// Where most agents look for a project's skills.
const USUAL_SKILLS_DIR: &str = ".agents/skills";

pub(super) enum Way {
    /// The manifest does not say, so only a person or another harness can be this agent.
    Undefined,
    Nop,
    Oracle,
    Replay(Script),
    Command(Vec<String>),
}

pub(crate) struct Player {
    pub agent: Agent,
    /// The agent that this one is the twin of, without skills.
    pub twin_of: Option<Id>,
    pub skills: Vec<Skill>,
    /// The caller's variables that it gets, whose values are secret.
    pub variables: Vec<(OsString, OsString)>,
    pub(super) way: Way,
    pub(super) stream: Option<StreamFormat>,
    pub reach: Reach,
    pub(super) launcher: Option<Launcher>,
    pub(super) access: Access,
}

impl Player {
    pub fn new(
        project: &Project,
        agent: Agent,
        arena: &Arena,
        monitor: &Monitor,
    ) -> Result<Self, WorkspaceError> {
        let launcher = agent.preset.map(|preset| Launcher::new(preset, arena));
        let way = match (&agent.command, &agent.replay, agent.id.as_str()) {
            (Some(command), ..) => {
                Way::Command(["/bin/sh", "-c", command].map(str::to_owned).into())
            }
            (_, Some(script), _) => Way::Replay(Script::read(project, &agent, script)?),
            _ if let Some(launcher) = &launcher => Way::Command(launcher.command(&agent)),
            (.., Agent::NOP) => Way::Nop,
            (.., Agent::ORACLE) => Way::Oracle,
            _ => Way::Undefined,
        };
        let mut variables = arena.passed_on(agent.env.iter().map(String::as_str));
        variables.extend(launcher.iter().flat_map(|launcher| launcher.secrets(arena)));
        let reach = match (&agent.network, &launcher) {
            (None, Some(launcher)) => launcher.reach().map_err(WorkspaceError::Request)?,
            (declared, _) => declared.clone().unwrap_or_default(),
        };
        Ok(Self {
            twin_of: None,
            skills: skills_of(project, &agent, monitor)?,
            variables,
            way,
            stream: agent.stream.or(launcher.as_ref().map(|launcher| launcher.vendor.stream)),
            reach,
            launcher,
            access: Access::new(project, &agent, &arena.host)?,
            agent,
        })
    }

    /// `nop` or `oracle`, whatever the manifest calls so.
    pub fn built_in(project: &Project, is_oracle: bool) -> Self {
        let (id, way) =
            if is_oracle { (Agent::ORACLE, Way::Oracle) } else { (Agent::NOP, Way::Nop) };
        Self {
            agent: Agent::built_in(id).expect("it is built in"),
            twin_of: None,
            skills: Vec::new(),
            variables: Vec::new(),
            way,
            stream: None,
            reach: Reach::None,
            launcher: None,
            access: Access { project_root: project.root().to_owned(), ..Access::default() },
        }
    }

    pub fn is_defined(&self) -> bool {
        !matches!(self.way, Way::Undefined)
    }

    pub fn is_scripted(&self) -> bool {
        matches!(self.way, Way::Nop | Way::Oracle | Way::Replay(_))
    }

    /// Covers its settings, its skills, and the project's files that it runs.
    pub fn checksum(&self, monitor: &Monitor) -> Result<Checksum, WorkspaceError> {
        let skills: Vec<_> = self.skills.iter().map(|skill| skill.bundle.checksum()).collect();
        let script = if let Way::Replay(script) = &self.way { Some(script.checksum) } else { None };
        Ok(Checksum::of_settings(&(&self.agent, skills, script, self.access.checksum(monitor)?)))
    }

    /// Whether its skills go in its home folder and not in the workspace, and where in that.
    pub(super) fn skills_dir(&self) -> (bool, &Path) {
        let usual =
            self.launcher.as_ref().map_or(USUAL_SKILLS_DIR, |launcher| launcher.vendor.skills_dir);
        let folder = Path::new(self.agent.skills_dir.as_ref().map_or(usual, |dir| dir.as_str()));
        folder.strip_prefix("~").map_or((false, folder), |rest| (true, rest))
    }

    /// Where its skills are in the workspace. They are no part of its work.
    pub fn skill_paths(&self) -> Vec<PathBuf> {
        let (is_in_home, folder) = self.skills_dir();
        let paths = self.skills.iter().map(|skill| folder.join(&skill.name));
        paths
            .filter(|_| !is_in_home)
            .map(|path| path.strip_prefix(".").unwrap_or(&path).to_owned())
            .collect()
    }
}
