//! Running an agent's program once for each turn, with that turn's prompt on its standard input, and
//! recording what it prints.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use testbay_base::fs::Context;
use testbay_base::process::{Ending, Stopwatch, Stream, Streams};
use testbay_runs::journal::{CUT_SHORT, Cause, Event, Log};
use testbay_runs::result::PROMPT;
use testbay_sandbox::Job;
use testbay_tasks::model::{Agent, StreamFormat, Task};

use crate::agent::invocation::Invocation;
use crate::agent::stream::{EventStream, classify_failure};
use crate::agent::summary::EventSummary;
use crate::agent::user::User;
use crate::agent::{AgentContext, presets};
use crate::attempt::{AttemptError, describe_failure, last_lines};
use crate::environment::SandboxCommand;

/// The most standard output that is kept as a reply.
const MAX_ANSWER_BYTES: usize = 16 << 20;

pub(super) struct ProgramOutput {
    /// How its last turn ended.
    pub ending: Ending,
    /// The last lines of its standard error.
    pub stderr: String,
}

pub(super) struct Turns<'a> {
    pub first_turn: &'a [String],
    /// The arguments that continue the conversation.
    pub later_turns: &'a [String],
    /// The events that it prints on standard output.
    pub stream: Option<StreamFormat>,
}

impl Turns<'_> {
    /// Gives it the prompt and then each follow-up, for as long as it succeeds. `command` is the sandbox
    /// of the first turn, and its time limit covers all turns.
    pub fn converse<'c>(
        &self,
        mut command: SandboxCommand<'c>,
        context: AgentContext<'c>,
        summary: &mut EventSummary<'_>,
    ) -> Result<ProgramOutput, AttemptError> {
        let AgentContext { agent, folders, recorder, .. } = context;
        let (time_limit, stopwatch) = (command.limits.time, Stopwatch::start());
        let mut conversation = Conversation::new(context, summary)?;
        let prompt = String::from_utf8_lossy(&agent.prompt(context)?).into_owned();
        let mut ending = self.turn(
            &mut conversation,
            &command,
            self.first_turn,
            &prompt,
            &folders.root.path().join(PROMPT),
        );
        let mut turn = 1;
        while matches!(ending, Ok(Ending::Exited(0)))
            && let Some(follow_up) = &conversation.user.reply(conversation.summary)
        {
            turn += 1;
            let folder = folders.temp_dir()?;
            folder.write_new(PROMPT, follow_up.as_bytes())?;
            let file = folder.path().join(PROMPT);
            command = context.agent.command(context)?;
            command.limits.time = time_limit.map(|limit| {
                (limit + context.stand_ins.waited()).saturating_sub(stopwatch.elapsed())
            });
            let inside = command.mount_read_only(&file, &file);
            command.env("TESTBAY_PROMPT_FILE", inside);
            command.env("TESTBAY_TURN", turn.to_string());
            recorder.event(&Event::FollowUp { text: follow_up.clone() })?;
            let is_cumulative = self
                .stream
                .is_none_or(|format| presets::event_stream(format).reader.usage_is_cumulative());
            conversation.summary.begin_follow_up(is_cumulative);
            ending = self.turn(&mut conversation, &command, self.later_turns, follow_up, &file);
        }
        conversation.finish(ending)
    }

    fn turn(
        &self,
        conversation: &mut Conversation<'_, '_>,
        command: &SandboxCommand<'_>,
        arguments: &[String],
        prompt: &str,
        prompt_file: &Path,
    ) -> Result<Ending, AttemptError> {
        let events = self.stream.map(presets::event_stream);
        if let Some(invocation) = self.stream.and_then(Invocation::of) {
            conversation.summary.skills.add_prompt(prompt, invocation);
        }
        let stdin = File::open(prompt_file).context("read", prompt_file)?;
        conversation.run(command, arguments, stdin, events)
    }
}

/// What lasts from one run of the program to the next.
pub(super) struct Conversation<'a, 's> {
    context: AgentContext<'a>,
    summary: &'a mut EventSummary<'s>,
    user: User<'a>,
    stdout: Log<'a>,
    stderr: Log<'a>,
}

impl<'a, 's> Conversation<'a, 's> {
    pub fn new(
        context: AgentContext<'a>,
        summary: &'a mut EventSummary<'s>,
    ) -> Result<Self, AttemptError> {
        let (stdout, stderr) =
            (context.recorder.log("agent.stdout")?, context.recorder.log("agent.stderr")?);
        Ok(Self { context, summary, user: User::new(context), stdout, stderr })
    }

    /// Closes the logs. `ending` is that of the last run.
    pub fn finish(
        self,
        ending: Result<Ending, AttemptError>,
    ) -> Result<ProgramOutput, AttemptError> {
        self.stdout.finish()?;
        let stderr = self.stderr.finish()?;
        let ending = ending.map_err(|error| error.with_output(&stderr))?;
        Ok(ProgramOutput { ending, stderr: last_lines(&stderr).to_owned() })
    }

    /// Runs the program once, and records what it prints.
    pub fn run(
        &mut self,
        command: &SandboxCommand<'_>,
        arguments: &[String],
        stdin: File,
        mut events: Option<EventStream>,
    ) -> Result<Ending, AttemptError> {
        let Self {
            context: AgentContext { agent, task, recorder, meter, .. },
            summary,
            user,
            stdout,
            stderr,
        } = self;
        // Without events the reply is the standard output. It is kept apart from the log, which joins all turns and drops
        // the middle of a long output.
        let mut plain_reply = events.is_none().then(Vec::new);
        let stop = meter.new_stop_flag();
        // The output callback cannot fail, so the first write error waits until the program has ended.
        let mut recorded = Ok(());
        let mut was_decided = false;
        let mut on_event = |event: Event, summary: &mut EventSummary<'_>| {
            if matches!(event, Event::FollowUp { .. }) {
                summary.begin_follow_up(true);
            }
            summary.add(&event);
            if matches!(event, Event::Usage(_)) {
                agent.report_usage(summary, meter);
            }
            was_decided |= !summary.is_hopeless() && is_decided(&task.config, summary);
            // Some agents would wait out a quota until their time is up.
            if was_decided || summary.is_hopeless() {
                stop.store(true, Ordering::Relaxed);
            }
            if recorded.is_ok() {
                recorded = recorder.event(&event);
            }
        };
        let sink = &mut |stream, bytes: &[u8]| {
            match (stream, &events) {
                (Stream::Out, Some(_)) => drop(stdout.add(bytes)),
                (Stream::Out, None) => {
                    recorder.output(stdout, bytes);
                    if let Some(reply) =
                        plain_reply.as_mut().filter(|reply| reply.len() < MAX_ANSWER_BYTES)
                    {
                        reply.extend_from_slice(bytes);
                    }
                }
                (Stream::Err, _) => recorder.output(stderr, bytes),
            }
            if let Some(events) = &mut events {
                events.feed(stream, bytes, &mut |event| on_event(event, summary));
                events
                    .reader
                    .answer_with(&mut || user.reply(summary))
                    .into_iter()
                    .for_each(|event| on_event(event, summary));
                stop.fetch_or(events.reader.is_done(), Ordering::Relaxed);
            }
        };
        let job = Job { stop: Some(Arc::clone(&stop)), ..Job::new(arguments) };
        let mut ending = command.run(job, Streams::Capture { stdin: Some(stdin), sink });
        if let Some(mut events) = events {
            let program_ending = events
                .finish(*ending.as_ref().unwrap_or(&Ending::Cancelled), &mut |event| {
                    on_event(event, summary)
                });
            summary.answer = events.reader.stated_reply().or(summary.answer.take());
            summary.add_unreported(events.reader.unreported_usage().unwrap_or_default());
            summary.stopped_early = was_decided && program_ending == Ending::Cancelled;
            ending = ending.map(|_| program_ending);
        }
        recorded?;
        if let Some(reply) = plain_reply
            .filter(|reply| task.config.has_later_turns() || reply.len() > Log::WHOLE_BYTES)
        {
            let mark = if reply.len() >= MAX_ANSWER_BYTES { CUT_SHORT } else { "" };
            let text = String::from_utf8_lossy(&reply[..reply.len().min(MAX_ANSWER_BYTES)])
                .into_owned()
                + mark;
            if task.config.has_later_turns() {
                recorder.event(&Event::Message { text: text.clone() })?;
            }
            summary.answer = Some(text);
        }
        if was_decided && ending.is_ok() {
            // Whatever the agent says as it is being ended does not change the outcome.
            (summary.service_failure, summary.quota, summary.limit) = (None, None, None);
            return Ok(Ending::Exited(0));
        }
        if let Ok(ending) = ending
            && let Some(failure) = summary.add_metered_failure(meter, ending, command.last_run())
        {
            recorder.event(&failure)?;
        }
        ending
    }
}

/// Whether nothing that the agent could still do would change a trigger case's outcome. That a skill
/// stays unused is known only when the agent has finished.
fn is_decided(task: &Task, summary: &EventSummary<'_>) -> bool {
    let mut checks = task.checks.iter().filter_map(|check| check.skill());
    task.is_trigger
        && summary.model_has_answered
        && checks.all(|check| {
            let mut names = check.alternatives.iter().chain([&check.name]);
            names.any(|name| {
                summary.skills.has_used(name)
                    || (!check.used && summary.skills.has_failed_call(name))
            })
        })
}

impl ProgramOutput {
    /// A program that failed before its model answered is an error, because the model was never tested.
    pub fn require_model_answered(&self, summary: &EventSummary<'_>) -> Result<(), AttemptError> {
        let failure = describe_failure(self.ending)
            .filter(|_| !summary.model_has_answered && summary.service_failure.is_none());
        let Some(failure) = failure else { return Ok(()) };
        let cause = classify_failure(&self.stderr)
            .filter(|cause| *cause != Cause::Api || self.ending == Ending::TimedOut);
        let message = format!("the agent {failure} before its model had answered\n{}", self.stderr);
        Err(AttemptError::fault(cause.unwrap_or(Cause::AgentStart), message))
    }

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
