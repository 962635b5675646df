//! The ways of starting an agent. Each is one file, listed in [`for_agent`].

mod command;
mod entry_point;
mod nop;
mod oracle;
pub(super) mod preset;
mod program;
mod replay;

use std::ffi::OsString;

pub(super) use nop::Nop;
pub(super) use oracle::Oracle;

use super::summary::EventSummary;
use super::{AgentContext, ResolvedAgent};
use crate::attempt::{AttemptError, AttemptFolders};
use crate::environment::{SandboxCommand, SandboxContext};
use crate::manifest::{Agent, Project, Reach};
use crate::process::Ending;
use crate::tree::Checksum;
use crate::workspace::WorkspaceError;

pub(super) trait Driver: Send + Sync {
    /// Runs the agent to its end. Each of its events goes to the recorder and to `summary`.
    fn run(
        &self,
        agent: &ResolvedAgent,
        context: AgentContext<'_>,
        summary: &mut EventSummary<'_>,
    ) -> Result<Ending, AttemptError>;

    /// Whether testbay can start the agent at all.
    fn can_start(&self) -> bool {
        true
    }

    /// Whether it follows a fixed script, and so says nothing about a model.
    fn is_scripted(&self) -> bool {
        false
    }

    /// Whether it reports its messages and tool calls.
    fn has_events(&self) -> bool {
        false
    }

    /// Whether it loads whole plugins. If not, their skills are installed like any others.
    fn loads_plugins(&self) -> bool {
        false
    }

    /// Whether it can be started with the options of a `claude plugin eval` case.
    fn honours_case_options(&self) -> bool {
        false
    }

    /// Whether it can be given a follow-up in the same conversation.
    fn can_continue(&self) -> bool {
        true
    }

    /// Covers any file of its own that decides what it does.
    fn checksum(&self) -> Option<Checksum> {
        None
    }

    /// Where it loads skills from, unless the agent has a `skills_dir`.
    fn default_skills_dir(&self) -> &str {
        ".agents/skills"
    }

    /// What it may reach, unless the agent has a `network`.
    fn default_network(&self) -> Result<Reach, String> {
        Ok(Reach::None)
    }

    /// The caller's variables that it needs in order to log in.
    fn credentials(&self) -> Vec<(OsString, OsString)> {
        Vec::new()
    }

    /// Writes its settings into the attempt's new home folder.
    fn prepare_home(&self, _folders: &AttemptFolders<'_>) -> Result<(), AttemptError> {
        Ok(())
    }

    /// Adds its own variables and readable paths to the agent's sandbox.
    fn configure(&self, _command: &mut SandboxCommand<'_>) {}
}

/// The driver that an agent's settings ask for.
pub(super) fn for_agent(
    project: &Project,
    agent: &Agent,
    sandbox: &SandboxContext,
) -> Result<Box<dyn Driver>, WorkspaceError> {
    Ok(match agent {
        Agent { command: Some(script), .. } => Box::new(command::ShellCommand::new(script, agent)),
        Agent { replay: Some(path), .. } => Box::new(replay::Replay::read(project, agent, path)?),
        Agent { preset: Some(name), .. } => {
            Box::new(preset::PresetDriver::new(*name, &sandbox.host))
        }
        _ if agent.id.as_str() == Agent::NOP => Box::new(Nop),
        _ if agent.id.as_str() == Agent::ORACLE => Box::new(Oracle),
        _ => Box::new(nop::External),
    })
}
