//! The agent's half of an attempt.

mod access;
mod player;
mod preset;
mod replay;
mod stream;
mod tally;

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

pub(crate) use player::Player;
use player::Way;
use stream::Translator;
use tally::Tally;

use crate::attempt::{AgentRun, Enclosure, Halt, PROMPT, Site, default_limits, excerpt, problem};
use crate::fs::Context;
use crate::journal::{Cause, Event, Lines};
use crate::process::{Ending, Limits, Stream, Streams};
use crate::sandbox::Job;
use crate::workspace::{Part, SESSION, WORKSPACE};

const DEFAULT_TIME: Duration = Duration::from_secs(30 * 60);

impl Player {
    /// Gives the attempt its prompt and this agent's skills.
    pub fn equip(&self, site: &Site<'_>, prompt: Option<&[u8]>) -> Result<(), Halt> {
        self.launcher.iter().try_for_each(|launcher| launcher.equip(site))?;
        let (is_in_home, folder) = self.skills_dir();
        for skill in &self.skills {
            let top = site.root.enter(if is_in_home { SESSION } else { WORKSPACE }.as_ref())?;
            let path = folder.join(&skill.name);
            let (parent, name) = top.vacate(&path)?;
            skill.bundle.copy(&parent.subfolder(name)?, false, site.monitor)?;
        }
        // Out of `git status`, which would otherwise tell the two arms of a comparison apart.
        if site.stock.task.git && !self.skill_paths().is_empty() {
            let (info, name) =
                site.root.enter(WORKSPACE.as_ref())?.vacate(Path::new(".git/info/exclude"))?;
            let lines: String =
                self.skill_paths().iter().map(|path| format!("/{}/\n", path.display())).collect();
            info.write_new(&name.to_string_lossy(), lines.as_bytes())?;
        }
        site.scratch.write_new(PROMPT, prompt.unwrap_or_default())?;
        Ok(site.scratch.rename(PROMPT, site.root, PROMPT)?)
    }

    /// The sandbox that this agent gets.
    pub fn enclose<'s, 'a>(&self, site: &'s Site<'a>) -> Result<Enclosure<'s, 'a>, Halt> {
        let mut enclosure = site.enclose()?;
        enclosure.attempt.read.clone_from(&self.access.read);
        enclosure.attempt.withheld.clone_from(&self.access.withheld);
        enclosure.reach = self.reach.clone();
        let time = self.agent.timeout.or(site.stock.task.timeout).unwrap_or(DEFAULT_TIME);
        let usual = default_limits(time);
        let processes = self.agent.processes.map(u64::from).or(usual.processes);
        enclosure.limits =
            Limits { memory: self.agent.memory.or(usual.memory), processes, ..usual };

        let prompt = enclosure.provide(&site.root.path().join(PROMPT), None, false);
        let ((workspace, home), (is_in_home, skills)) =
            (enclosure.inside.clone(), self.skills_dir());
        enclosure.set("TESTBAY_PROMPT_FILE", prompt);
        enclosure.set("TESTBAY_SKILLS_DIR", if is_in_home { home } else { workspace }.join(skills));
        enclosure.set("TESTBAY_PROJECT_ROOT", &self.access.project_root);
        enclosure.set("TESTBAY_TASK", &site.stock.name);
        enclosure.set("TESTBAY_REPETITION", site.record.identity.repetition.to_string());
        enclosure.set("TESTBAY_ATTEMPT", site.record.identity.attempt.to_string());
        enclosure.set("TESTBAY_SESSION_ID", &site.record.session_id);
        if let Some(launcher) = &self.launcher {
            enclosure.attempt.read.extend(launcher.installation.iter().cloned());
            launcher.configure(&mut enclosure);
        }
        enclosure.attempt.variables.extend(self.variables.iter().cloned());
        Ok(enclosure)
    }

    /// Lets the agent work, and records in `run` what it did, even when that ends in an error.
    pub fn play(&self, site: &Site<'_>, run: &mut AgentRun) -> Result<(), Halt> {
        let (began, mut tally) = (Instant::now(), Tally::new(self));
        let played = match &self.way {
            Way::Nop | Way::Undefined => Ok(Ending::Exited(0)),
            Way::Oracle => apply_solution(site).map(|()| Ending::Exited(0)),
            Way::Replay(script) => script.play(self, site, &mut tally).map(|()| Ending::Exited(0)),
            Way::Command(words) => self.run_command(words, site, &mut tally),
        };
        *run = tally.summary(self, began.elapsed());
        let ending = played?;
        run.problem = problem(ending);
        if let Ending::Exited(status) = ending {
            run.exit_code = Some(status);
        }
        site.check_disk()?;
        tally.failure.map_or(Ok(()), |(cause, message)| {
            Err(Halt::fault(
                cause,
                format!("the agent's model service failed: {}", excerpt(&site.redact(&message))),
            ))
        })
    }

    fn run_command(
        &self,
        words: &[String],
        site: &Site<'_>,
        tally: &mut Tally,
    ) -> Result<Ending, Halt> {
        let enclosure = self.enclose(site)?;
        if self.launcher.is_some() && !enclosure.has_program(&words[0])? {
            return Err(lacks_program(&words[0]));
        }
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
        // Only from what the agent cannot influence, or it could turn a failure into an unscored error.
        if let Some(program) = self.program().filter(|_| matches!(status, 126 | 127))
            && !enclosure.has_program(&program)?
        {
            return Err(lacks_program(&program));
        }
        Ok(ending)
    }
}

fn lacks_program(program: &str) -> Halt {
    let message = format!(
        "the agent's program `{program}` is not in the sandbox; install it on PATH, or list it in the agent's `read`"
    );
    Halt::fault(Cause::AgentStart, message)
}

fn apply_solution(site: &Site<'_>) -> Result<(), Halt> {
    let solution = site.stock.part(Part::Solution);
    let Some(command) = &site.stock.task.solve else {
        let missing =
            || Halt::fault(Cause::BrokenTask, "the task has no `solution` for the oracle to apply");
        let workspace = site.root.enter(WORKSPACE.as_ref())?;
        return Ok(solution.ok_or_else(missing)?.lay_over(&workspace, site.monitor)?);
    };
    let (mut enclosure, folder) = (site.enclose()?, site.new_folder()?);
    solution.map(|solution| solution.copy(&folder, false, site.monitor)).transpose()?;
    let inside = enclosure.provide(folder.path(), Some(Path::new("/solution")), true);
    enclosure.set("TESTBAY_SOLUTION", inside);
    enclosure.limits = default_limits(site.stock.task.timeout.unwrap_or(DEFAULT_TIME));
    let mut log = site.log("agent.stdout")?;
    let sink = &mut |_, bytes: &[u8]| site.relay(&mut log, bytes);
    let ending = enclosure.shell(command, Streams::Capture { stdin: None, sink })?;
    let output = log.finish()?;
    problem(ending).map_or(Ok(()), |problem| {
        Err(Halt::fault(
            Cause::BrokenTask,
            format!("the task's `solve` {problem}\n{}", excerpt(&output)),
        ))
    })
}
