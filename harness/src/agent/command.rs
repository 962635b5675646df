//! Running an agent's program, and telling its own failure from its service's or the machine's.

use std::fs::File;

use super::stream::{self, Translator};
use super::{Player, Tally, entry};
use crate::attempt::{Halt, PROMPT, Site, excerpt, problem};
use crate::fs::Context;
use crate::journal::{Cause, Event, Lines};
use crate::process::{Ending, Stream, Streams};
use crate::sandbox::Job;

impl Player {
    pub(super) fn run_command(
        &self,
        words: &[String],
        site: &Site<'_>,
        tally: &mut Tally,
    ) -> Result<Ending, Halt> {
        let enclosure = self.enclose(site)?;
        if self.launcher.is_some() && !enclosure.has_program(words[0].as_ref())? {
            return Err(Halt::fault(Cause::AgentStart, entry::lacks_program(words[0].as_ref())));
        }
        let command = self.agent.command.as_deref().unwrap_or_default();
        let obstacle = entry::Obstacle::find(command, &self.access.project_root, &enclosure)?;
        let prompt = site.root.path().join(PROMPT);
        let stdin = Some(File::open(&prompt).context("read", &prompt)?);
        let (mut out, mut err) = (site.log("agent.stdout")?, site.log("agent.stderr")?);
        let (mut lines, mut translator) = (Lines::default(), self.stream.map(Translator::new));
        let mut noted = Ok(());
        let mut note = |events: Vec<Event>| {
            for event in events {
                tally.add(&event);
                if noted.is_ok() {
                    noted = site.note(&event);
                }
            }
        };
        let sink = &mut |stream, bytes: &[u8]| match (stream, &mut translator) {
            (Stream::Out, Some(translator)) => {
                out.add(bytes);
                lines.feed(bytes, |line| note(translator.line(line)));
            }
            (Stream::Out, None) => site.relay(&mut out, bytes),
            (Stream::Err, _) => site.relay(&mut err, bytes),
        };
        let ending = enclosure.run(Job::new(words), Streams::Capture { stdin, sink });
        if let Some(mut translator) = translator {
            lines.feed(b"\n", |line| note(translator.line(line)));
            note(translator.finish());
        }
        let (_, said) = (out.finish()?, err.finish()?);
        noted?;
        let (ending, said) = (ending.map_err(|halt| halt.with_output(&said))?, excerpt(&said));
        // A vendor's agent that fails before the model has said a word was never put to the test.
        if let Some(problem) = problem(ending)
            .filter(|_| self.launcher.is_some() && !tally.has_worked && tally.failure.is_none())
        {
            let cause = stream::classify(said)
                .filter(|cause| *cause != Cause::Api || ending == Ending::TimedOut);
            let message = format!("the agent {problem} before its model had answered\n{said}");
            return Err(Halt::fault(cause.unwrap_or(Cause::AgentStart), message));
        }
        let Ending::Exited(status @ 1..) = ending else { return Ok(ending) };
        if self.agent.error_exit_codes.contains(&status) {
            let message = format!(
                "the agent exited with status {status}, one of its `error_exit_codes`\n{said}"
            );
            return Err(Halt::fault(Cause::Api, message));
        }
        obstacle.filter(|obstacle| obstacle.explains(status)).map_or(Ok(ending), |obstacle| {
            Err(Halt::fault(Cause::AgentStart, format!("{}\n{said}", obstacle.message)))
        })
    }
}
