//! An agent that a shell command starts.

use std::path::PathBuf;

use super::Driver;
use super::entry_point::MissingEntryPoint;
use super::program::{Program, ProgramOutput};
use crate::agent::summary::EventSummary;
use crate::agent::{AgentContext, ResolvedAgent, installation};
use crate::attempt::AttemptError;
use crate::environment::SandboxCommand;
use crate::journal::Cause;
use crate::manifest::{Agent, Project, StreamFormat};
use crate::process::Ending;
use crate::sandbox::Host;

pub(super) struct ShellCommand {
    script: String,
    stream: Option<StreamFormat>,
    /// Where the programs that it names are installed.
    installation: Vec<PathBuf>,
}

impl ShellCommand {
    pub fn new(script: &str, agent: &Agent, project: &Project, host: &Host) -> Self {
        let installation = installation::of_command(script, project.root(), host);
        Self { script: script.to_owned(), stream: agent.stream, installation }
    }

    /// Gives `converse` the sandbox and the command line, and fails if the command could not start.
    pub fn start<'c>(
        &self,
        agent: &ResolvedAgent,
        context: AgentContext<'c>,
        converse: impl FnOnce(SandboxCommand<'c>, &[String]) -> Result<ProgramOutput, AttemptError>,
    ) -> Result<ProgramOutput, AttemptError> {
        let command = agent.command(context)?;
        let missing = MissingEntryPoint::find(&self.script, &agent.access.project_root, &command)?;
        let output = converse(command, &["/bin/sh", "-c", &self.script].map(str::to_owned))?;
        output.check_error_exit_codes(&agent.config)?;
        if let Ending::Exited(status @ 1..) = output.ending
            && let Some(missing) = missing
            && missing.explains(status)
        {
            let message = format!("{}\n{}", missing.message, output.stderr);
            return Err(AttemptError::fault(Cause::AgentStart, message));
        }
        Ok(output)
    }
}

impl Driver for ShellCommand {
    fn run(
        &self,
        agent: &ResolvedAgent,
        context: AgentContext<'_>,
        summary: &mut EventSummary<'_>,
    ) -> Result<Ending, AttemptError> {
        let output = self.start(agent, context, |command, arguments| {
            let program =
                Program { first_turn: arguments, later_turns: arguments, stream: self.stream };
            program.converse(command, agent, context, summary)
        })?;
        Ok(output.ending)
    }

    fn has_events(&self) -> bool {
        self.stream.is_some()
    }

    fn installation(&self) -> &[PathBuf] {
        &self.installation
    }
}
