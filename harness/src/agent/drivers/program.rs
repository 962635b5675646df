//! Running an agent's program once for each turn, with that turn's prompt on its standard input, and
//! recording what it prints.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::agent::summary::EventSummary;
use crate::agent::{AgentContext, ResolvedAgent, presets};
use crate::attempt::{AttemptError, PROMPT, last_lines};
use crate::environment::SandboxCommand;
use crate::fs::Context;
use crate::journal::{Cause, Event, Log};
use crate::manifest::{Agent, StreamFormat, Task};
use crate::process::{Ending, Stopwatch, Stream, Streams};
use crate::sandbox::Job;

/// The most standard output that is kept as the reply to a follow-up.
const MAX_ANSWER_BYTES: usize = 8 << 20;

pub(super) struct ProgramOutput {
    /// How its last turn ended.
    pub ending: Ending,
    /// The last lines of its standard error.
    pub stderr: String,
}

pub(super) struct Program<'a> {
    pub first_turn: &'a [String],
    /// The arguments that continue the conversation.
    pub later_turns: &'a [String],
    /// The events that it prints on standard output.
    pub stream: Option<StreamFormat>,
}

impl Program<'_> {
    /// Gives it the prompt and then each follow-up, for as long as it succeeds. `command` is the sandbox
    /// of the first turn, and its time limit covers all turns.
    pub fn converse<'c>(
        &self,
        mut command: SandboxCommand<'c>,
        agent: &ResolvedAgent,
        context: AgentContext<'c>,
        summary: &mut EventSummary<'_>,
    ) -> Result<ProgramOutput, AttemptError> {
        let AgentContext { task, folders, recorder, monitor, .. } = context;
        let (time_limit, stopwatch) = (command.limits.time, Stopwatch::start());
        let (stdout, stderr) = (recorder.log("agent.stdout")?, recorder.log("agent.stderr")?);
        let mut conversation =
            Conversation { stream: self.stream, context, summary, stdout, stderr };
        let prompt = String::from_utf8_lossy(task.prompt(monitor)?.unwrap_or_default());
        let mut ending = conversation.turn(
            &command,
            self.first_turn,
            &prompt,
            &folders.root.path().join(PROMPT),
        );
        for (index, follow_up) in task.config.follow_ups.iter().enumerate() {
            if !matches!(ending, Ok(Ending::Exited(0))) || !conversation.can_go_on() {
                break;
            }
            let folder = folders.temp_dir()?;
            folder.write_new(PROMPT, follow_up.as_bytes())?;
            let file = folder.path().join(PROMPT);
            command = agent.command(context)?;
            command.limits.time = time_limit.map(|limit| limit.saturating_sub(stopwatch.elapsed()));
            let inside = command.mount_read_only(&file, &file);
            command.env("TESTBAY_PROMPT_FILE", inside);
            command.env("TESTBAY_TURN", (index + 2).to_string());
            recorder.event(&Event::FollowUp { text: follow_up.clone() })?;
            let is_cumulative = self
                .stream
                .is_none_or(|format| presets::event_stream(format).reader.usage_is_cumulative());
            conversation.summary.begin_follow_up(is_cumulative);
            ending = conversation.turn(&command, self.later_turns, follow_up, &file);
        }
        conversation.stdout.finish()?;
        let stderr = conversation.stderr.finish()?;
        let ending = ending.map_err(|error| error.with_output(&stderr))?;
        Ok(ProgramOutput { ending, stderr: last_lines(&stderr).to_owned() })
    }
}

/// What lasts from one turn to the next.
struct Conversation<'a, 's> {
    stream: Option<StreamFormat>,
    context: AgentContext<'a>,
    summary: &'a mut EventSummary<'s>,
    stdout: Log<'a>,
    stderr: Log<'a>,
}

impl Conversation<'_, '_> {
    fn can_go_on(&self) -> bool {
        self.summary.service_failure.is_none() && !self.summary.stopped_early
    }

    fn turn(
        &mut self,
        command: &SandboxCommand<'_>,
        arguments: &[String],
        prompt: &str,
        prompt_file: &Path,
    ) -> Result<Ending, AttemptError> {
        let Self { context: AgentContext { task, recorder, .. }, summary, stdout, stderr, .. } =
            self;
        let mut events = self.stream.map(presets::event_stream);
        if let Some(events) = &events {
            summary.skills.add_prompt(prompt, events.reader.prompt_invocation());
        }
        // Without events the reply is the standard output. The log has that, but for all turns together.
        let mut plain_reply =
            if events.is_none() && summary.answer.is_some() { Some(Vec::new()) } else { None };
        let stop = Arc::new(AtomicBool::new(false));
        // The output callback cannot fail, so the first write error waits until the program has ended.
        let mut recorded = Ok(());
        let mut on_event = |event: Event| {
            summary.add(&event);
            if is_decided(&task.config, summary) {
                stop.store(true, Ordering::Relaxed);
            }
            if recorded.is_ok() {
                recorded = recorder.event(&event);
            }
        };
        let sink = &mut |stream, bytes: &[u8]| match (stream, &mut events) {
            (Stream::Out, Some(events)) => {
                stdout.add(bytes);
                events.feed(bytes, &mut on_event);
            }
            (Stream::Out, None) => {
                recorder.output(stdout, bytes);
                if let Some(reply) =
                    plain_reply.as_mut().filter(|reply| reply.len() < MAX_ANSWER_BYTES)
                {
                    reply.extend_from_slice(bytes);
                }
            }
            (Stream::Err, _) => recorder.output(stderr, bytes),
        };
        let stdin = Some(File::open(prompt_file).context("read", prompt_file)?);
        let job = Job { stop: Some(Arc::clone(&stop)), ..Job::new(arguments) };
        let ending = command.run(job, Streams::Capture { stdin, sink });
        if let Some(mut events) = events {
            events.finish(&mut on_event);
            summary.add_unreported(events.reader.unreported_usage().unwrap_or_default());
        }
        recorded?;
        if let Some(reply) = plain_reply {
            summary.answer = Some(String::from_utf8_lossy(&reply).into_owned());
        }
        if stop.load(Ordering::Relaxed) && ending.is_ok() {
            // Whatever the agent says as it is being ended does not change the outcome.
            summary.stopped_early = matches!(ending, Ok(Ending::Cancelled));
            summary.service_failure = None;
            return Ok(Ending::Exited(0));
        }
        ending
    }
}

/// Whether nothing that the agent could still do would change a trigger case's outcome. That a skill
/// stays unused is known only when the agent has finished.
fn is_decided(task: &Task, summary: &EventSummary<'_>) -> bool {
    let mut checks = task.checks.iter().filter_map(|check| check.skill.as_ref());
    task.is_trigger()
        && summary.model_has_answered
        && checks.all(|check| {
            check.alternatives.iter().chain([&check.name]).any(|name| summary.skills.has_used(name))
        })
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
