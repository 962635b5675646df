//! Running an agent's program with the prompt on its standard input, and recording what it prints.

use std::fs::File;

use crate::agent::AgentContext;
use crate::agent::stream::EventStream;
use crate::agent::summary::EventSummary;
use crate::attempt::{AttemptError, PROMPT, last_lines};
use crate::environment::SandboxCommand;
use crate::fs::Context;
use crate::journal::{Cause, Event};
use crate::manifest::Agent;
use crate::process::{Ending, Stream, Streams};
use crate::sandbox::Job;

pub(super) struct ProgramOutput {
    pub ending: Ending,
    /// The last lines of its standard error.
    pub stderr: String,
}

/// With `events`, the program's standard output is read as a stream of events.
pub(super) fn run(
    command: &SandboxCommand<'_>,
    arguments: &[String],
    mut events: Option<EventStream>,
    context: AgentContext<'_>,
    summary: &mut EventSummary,
) -> Result<ProgramOutput, AttemptError> {
    let recorder = context.recorder;
    let prompt = context.folders.root.path().join(PROMPT);
    let stdin = Some(File::open(&prompt).context("read", &prompt)?);
    let mut stdout = recorder.log("agent.stdout")?;
    let mut stderr = recorder.log("agent.stderr")?;
    // The output callback cannot fail, so the first write error waits until the program has ended.
    let mut recorded = Ok(());
    let mut on_event = |event: Event| {
        summary.add(&event);
        if recorded.is_ok() {
            recorded = recorder.event(&event);
        }
    };
    let sink = &mut |stream, bytes: &[u8]| match (stream, &mut events) {
        (Stream::Out, Some(events)) => {
            stdout.add(bytes);
            events.feed(bytes, &mut on_event);
        }
        (Stream::Out, None) => recorder.output(&mut stdout, bytes),
        (Stream::Err, _) => recorder.output(&mut stderr, bytes),
    };
    let ending = command.run(Job::new(arguments), Streams::Capture { stdin, sink });
    if let Some(events) = events {
        events.finish(&mut on_event);
    }
    stdout.finish()?;
    let stderr = stderr.finish()?;
    recorded?;
    let ending = ending.map_err(|error| error.with_output(&stderr))?;
    Ok(ProgramOutput { ending, stderr: last_lines(&stderr).to_owned() })
}

impl ProgramOutput {
    /// Fails if the exit status is one by which the agent says that its service failed.
    pub fn check_error_exit_codes(&self, agent: &Agent) -> Result<(), AttemptError> {
        match self.ending {
            Ending::Exited(status) if agent.error_exit_codes.contains(&status) => {
                let message = format!(
                    "the agent exited with status {status}, one of its `error_exit_codes`\n{}",
                    self.stderr
                );
                Err(AttemptError::fault(Cause::Api, message))
            }
            _ => Ok(()),
        }
    }
}
