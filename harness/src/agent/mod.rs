//! The agent's half of an attempt.

mod access;
mod command;
mod entry;
mod oracle;
mod player;
mod preset;
mod replay;
mod stream;
mod tally;

use std::path::Path;
use std::time::{Duration, Instant};

pub(crate) use player::Player;
use player::Way;
use tally::Tally;

use crate::attempt::{AgentRun, Enclosure, Halt, PROMPT, Site, default_limits, excerpt, problem};
use crate::process::{Ending, Limits};
use crate::workspace::{SESSION, WORKSPACE};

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
            Way::Oracle => oracle::apply_solution(site).map(|()| Ending::Exited(0)),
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
}
