//! The ways of starting an agent. Each is one file, listed in [`for_agent`].

pub(super) mod acp;
mod command;
mod entry_point;
mod nop;
mod oracle;
mod preset;
mod program;
mod replay;

use std::path::PathBuf;

use testbay_base::error::Error;
use testbay_base::process::Ending;
use testbay_base::tree::Checksum;
use testbay_sandbox::Host;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{Agent, Start};

use super::summary::EventSummary;
use super::{AgentContext, ResolvedPreset};
use crate::attempt::AttemptError;

pub(super) use nop::Nop;
pub(super) use oracle::Oracle;

pub(super) trait Driver: Send + Sync {
    /// Runs the agent to its end. Each of its events goes to the recorder and to `summary`.
    fn run(
        &self,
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

    /// Covers any file of its own that decides what it does.
    fn checksum(&self) -> Option<Checksum> {
        None
    }

    /// The preset that it starts, which knows its model service and its settings.
    fn preset(&self) -> Option<&ResolvedPreset> {
        None
    }

    /// Where its programs are installed, which its sandbox must show.
    fn installation(&self) -> &[PathBuf] {
        self.preset().map_or(&[], ResolvedPreset::installation)
    }
}

/// The driver that an agent's settings ask for.
pub(super) fn for_agent(
    project: &Project,
    agent: &Agent,
    host: &Host,
) -> Result<Box<dyn Driver>, Error> {
    let preset = ResolvedPreset::new(&agent.program, project.root(), host).map_err(|problem| {
        Error::usage(format!("agent `{}` cannot run, as {problem}", agent.id))
    })?;
    let shell =
        |script, stream| command::ShellCommand::new(script, stream, &agent.program, project, host);
    Ok(match (preset, &agent.program.start) {
        (Some(preset), _) => Box::new(preset::PresetDriver(preset)),
        (_, Start::Command { script, stream }) => Box::new(shell(script, *stream)),
        (_, Start::Acp(script)) => Box::new(acp::AcpDriver(shell(script, None))),
        (_, Start::Replay(path)) => Box::new(replay::Replay::read(project, agent, path)?),
        (_, Start::Nop) => Box::new(Nop::BuiltIn),
        (_, Start::Oracle) => Box::new(Oracle),
        _ => Box::new(Nop::External),
    })
}
