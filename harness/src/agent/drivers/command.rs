//! An agent that a shell command starts.

use super::Driver;
use super::entry_point::MissingEntryPoint;
use super::program::Program;

use crate::agent::summary::EventSummary;
use crate::agent::{AgentContext, ResolvedAgent};
use crate::attempt::AttemptError;
use crate::journal::Cause;
use crate::manifest::{Agent, StreamFormat};
use crate::process::Ending;

pub(super) struct ShellCommand {
    script: String,
    stream: Option<StreamFormat>,
}

impl ShellCommand {
    pub fn new(script: &str, agent: &Agent) -> Self {
        Self { script: script.to_owned(), stream: agent.stream }
    }
}

impl Driver for ShellCommand {
    fn run(
        &self,
        agent: &ResolvedAgent,
        context: AgentContext<'_>,
        summary: &mut EventSummary<'_>,
    ) -> Result<Ending, AttemptError> {
        let command = agent.command(context)?;
        let missing = MissingEntryPoint::find(&self.script, &agent.access.project_root, &command)?;
        let arguments = ["/bin/sh", "-c", &self.script].map(str::to_owned);
        let program =
            Program { first_turn: &arguments, later_turns: &arguments, stream: self.stream };
        let output = program.converse(command, agent, context, summary)?;
        output.check_error_exit_codes(&agent.config)?;
        if let Ending::Exited(status @ 1..) = output.ending
            && let Some(missing) = missing
            && missing.explains(status)
        {
            let message = format!("{}\n{}", missing.message, output.stderr);
            return Err(AttemptError::fault(Cause::AgentStart, message));
        }
        Ok(output.ending)
    }

    fn has_events(&self) -> bool {
        self.stream.is_some()
    }
}
