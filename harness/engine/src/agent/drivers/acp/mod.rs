//! An agent that speaks the Agent Client Protocol. One process lasts for all of a task's turns.

mod client;
mod tool_call;
mod updates;

use std::path::PathBuf;

use testbay_base::process::Ending;

use super::Driver;
use super::command::ShellCommand;
use super::program::{Conversation, ProgramOutput};
use crate::agent::AgentContext;
use crate::agent::summary::EventSummary;
use crate::attempt::AttemptError;
use crate::environment::SandboxCommand;

pub(in crate::agent) use client::connect;

pub(super) struct AcpDriver(pub ShellCommand);

impl Driver for AcpDriver {
    fn run(
        &self,
        context: AgentContext<'_>,
        summary: &mut EventSummary<'_>,
    ) -> Result<Ending, AttemptError> {
        let output = self.0.start(context, |command, arguments| {
            converse(
                &command,
                arguments,
                context.agent.program().model.as_deref(),
                context,
                summary,
            )
        })?;
        output.require_model_answered(summary)?;
        Ok(output.ending)
    }

    fn has_events(&self) -> bool {
        true
    }

    fn installation(&self) -> &[PathBuf] {
        self.0.installation()
    }
}

/// Gives the program the prompt and then each follow-up, for as long as its turns end well.
pub(super) fn converse(
    command: &SandboxCommand<'_>,
    arguments: &[String],
    model: Option<&str>,
    context: AgentContext<'_>,
    summary: &mut EventSummary<'_>,
) -> Result<ProgramOutput, AttemptError> {
    let prompt = String::from_utf8_lossy(&context.agent.prompt(context)?).into_owned();
    let (stdin, events) =
        connect(prompt, &command.workspace_inside, model, context.stand_ins.mcp_config())?;
    let mut conversation = Conversation::new(context, summary)?;
    let ending = conversation.run(command, arguments, stdin, Some(events));
    conversation.finish(ending)
}
