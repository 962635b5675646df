//! An agent that a shell command starts.

use std::path::PathBuf;

use testbay_base::process::Ending;
use testbay_runs::journal::Cause;
use testbay_sandbox::Host;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{Program, StreamFormat};
use testbay_tasks::workspace::is_named_like_key;

use super::Driver;
use super::entry_point::MissingEntryPoint;
use super::program::{ProgramOutput, Turns};
use crate::agent::summary::EventSummary;
use crate::agent::{AgentContext, installation};
use crate::attempt::AttemptError;
use crate::environment::SandboxCommand;

pub(super) struct ShellCommand {
    script: String,
    stream: Option<StreamFormat>,
    /// Where the programs that it names are installed.
    installation: Vec<PathBuf>,
    unset_variables: Vec<String>,
}

impl ShellCommand {
    pub fn new(
        script: &str,
        stream: Option<StreamFormat>,
        program: &Program,
        project: &Project,
        host: &Host,
    ) -> Self {
        let installation = installation::of_command(script, project.root(), host);
        let is_unset = |name: &&String| !name.contains('*') && host.variable(name).is_none();
        let unset_variables = program.env.iter().filter(is_unset).cloned().collect();
        Self { script: script.to_owned(), stream, installation, unset_variables }
    }

    /// Gives `converse` the sandbox and the command line, and fails if the command could not start.
    pub fn start<'c>(
        &self,
        context: AgentContext<'c>,
        converse: impl FnOnce(SandboxCommand<'c>, &[String]) -> Result<ProgramOutput, AttemptError>,
    ) -> Result<ProgramOutput, AttemptError> {
        let command = context.agent.command(context)?;
        let missing = MissingEntryPoint::find_all(
            &self.script,
            &context.agent.access.project_root,
            &command,
        )?;
        let output = converse(command, &["/bin/sh", "-c", &self.script].map(str::to_owned))?;
        output.check_error_exit_codes(&context.agent.arm.agent)?;
        let Ending::Exited(status) = output.ending else { return Ok(output) };
        let stderr = &output.stderr;
        let missing =
            missing.into_iter().find(|missing| missing.explains(&self.script, status, stderr));
        let lack = match missing {
            Some(missing) => Some(missing.message),
            None if status == 0 => None,
            None => self
                .missing_module(stderr)
                .or_else(|| self.missing_variable(context.agent.program(), stderr)),
        };
        match lack {
            Some(message) => {
                Err(AttemptError::fault(Cause::AgentStart, format!("{message}\n{stderr}")))
            }
            None => Ok(output),
        }
    }

    fn missing_module(&self, stderr: &str) -> Option<String> {
        let module = self.script.split_whitespace().skip_while(|word| *word != "-m").nth(1);
        let module =
            module.filter(|module| stderr.ends_with(&format!("No module named {module}")))?;
        Some(format!(
            "the agent's module `{module}` is not in the sandbox; install it, or list it in the agent's `read`"
        ))
    }

    fn missing_variable(&self, program: &Program, stderr: &str) -> Option<String> {
        let is_key = |name: &&String| is_named_like_key(name.as_ref());
        // If none of its keys is set, that explains a failure even if the program does not name the variable.
        let has_no_key =
            program.env.iter().filter(is_key).all(|name| self.unset_variables.contains(name));
        let name = self
            .unset_variables
            .iter()
            .find(|name| stderr.contains(*name) || (has_no_key && is_key(name)))?;
        Some(format!(
            "the agent failed, and {name} of its `env` is not set; set it, or take it out of `env`"
        ))
    }
}

impl Driver for ShellCommand {
    fn run(
        &self,
        context: AgentContext<'_>,
        summary: &mut EventSummary<'_>,
    ) -> Result<Ending, AttemptError> {
        let output = self.start(context, |command, arguments| {
            let program =
                Turns { first_turn: arguments, later_turns: arguments, stream: self.stream };
            program.converse(command, context, summary)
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
