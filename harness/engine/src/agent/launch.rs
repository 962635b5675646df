//! One agent in one attempt: installing its files, building its sandbox, running it and recording how it ended.

use std::time::UNIX_EPOCH;

use testbay_base::process::{Ending, Stopwatch};
use testbay_runs::journal::{Cause, Usage};
use testbay_runs::result::{ANSWER, AgentRun, PROMPT};

use super::summary::EventSummary;
use super::{
    AgentContext, PLUGINS_DIR, Purpose, ResolvedAgent, ResolvedPreset, grant_installation, place_of,
};
use crate::attempt::{AttemptError, last_lines};
use crate::environment::SandboxCommand;
use crate::models::Meter;

impl ResolvedAgent {
    /// Passes the usage that its stream has given so far to the meter.
    pub(super) fn report_usage(&self, summary: &EventSummary<'_>, meter: &Meter) {
        let id = &self.arm.agent.id;
        let name = self.program().model.as_deref().unwrap_or(id.as_str());
        meter.report(summary.usage(), summary.model.as_deref(), name, place_of(&self.network));
    }

    /// Writes what the agent needs before it starts: its files, its skills and the prompt.
    pub fn install(&self, context: AgentContext<'_>) -> Result<(), AttemptError> {
        let folders = context.folders;
        self.files.install_in_home(&folders.home()?)?;
        self.files.install_in_workspace(&folders.workspace()?)?;
        self.install_skills(context)?;
        // Written last, because its presence marks the attempt as set up.
        Ok(folders.write_atomic(PROMPT, &self.prompt(context)?)?)
    }

    /// The sandbox that this agent runs in.
    pub fn command<'a>(
        &self,
        context: AgentContext<'a>,
    ) -> Result<SandboxCommand<'a>, AttemptError> {
        let AgentContext { task, prepared, environment, .. } = context;
        let mut command = environment.command()?;
        self.access.grant(&mut command, &task.secret_paths);
        command.network = self.network_for(task);
        command.limit_time(self.timeout(task));
        command.limits.memory = self.arm.agent.memory.or(command.limits.memory);
        command.limits.processes =
            self.arm.agent.processes.map(u64::from).or(command.limits.processes);

        let prompt = command.mount_record(PROMPT)?;
        command.env("TESTBAY_PROMPT_FILE", prompt);
        command.env("TESTBAY_SKILLS_DIR", self.skills_dir().inside(&command));
        command.env("TESTBAY_PLUGINS_DIR", command.home_inside.join(PLUGINS_DIR));
        // Claude Code fills this in itself, for a skill that it loads as part of a plugin.
        if let Some(plugin) = context.skills.all_plugins().next() {
            command.env(
                "CLAUDE_PLUGIN_ROOT",
                command.home_inside.join(PLUGINS_DIR).join(&plugin.name),
            );
        }
        if task.config.has_later_turns() {
            command.env("TESTBAY_TURN", "1");
        }
        command.env("TESTBAY_TASK", &task.name);
        command.env("TESTBAY_REPETITION", prepared.identity.repetition.to_string());
        command.env("TESTBAY_ATTEMPT", prepared.identity.attempt.to_string());
        // The session id has the arm's name in it, which a model must not learn.
        if !self.program().takes_model() {
            command.env("TESTBAY_SESSION_ID", &prepared.session_id);
        }
        command.pass_caller_variables(&self.program().env);
        grant_installation(&mut command, self.driver.installation(), &task.secret_paths)?;
        if let Some(preset) = self.preset() {
            // The program's state must stay out of the workspace, even where that is an image's home folder.
            command.env("HOME", command.home_inside.clone());
            preset.configure(&mut command, context.folders, Purpose::of(&task.config))?;
        }
        environment.agent_folders.borrow_mut().extend(command.own_folders());
        self.variables.set(&mut command);
        if let Some(preset) = self.preset()
            && let Some(gateway) = preset.connect(&mut command, &self.network, context.meter)?
        {
            self.files.redirect(
                &gateway,
                &context.folders.home()?,
                &context.folders.workspace()?,
            )?;
        }
        context
            .stand_ins
            .install(&mut command, self.preset().is_some_and(ResolvedPreset::takes_questions))?;
        if let Some((path, settings)) =
            self.preset().and_then(|preset| preset.server_settings(context.stand_ins).file)
        {
            super::files::add_settings(&context.folders.home()?, path, &settings)?;
        }
        Ok(command)
    }

    /// Runs the agent to its end. `run` is filled in even if that is an error, so that the tokens it
    /// used are still reported.
    pub fn run(&self, context: AgentContext<'_>, run: &mut AgentRun) -> Result<(), AttemptError> {
        if let Some(reason) = self.cannot_attempt(context.task) {
            return Err(AttemptError::fault(Cause::Unsupported, reason));
        }
        if let Some(name) = self.blind_check(context.task) {
            let message = format!(
                "check `{name}` reads tool calls, which this agent does not report; give it a `stream`"
            );
            return Err(AttemptError::fault(Cause::Unsupported, message));
        }
        if let Some(skill) =
            context.skills.tested().next().filter(|_| context.task.config.is_trigger)
        {
            context.meter.require_description(skill);
        }
        // The start is read from a file, because the file system's clock lags the machine's.
        let prompt = context.folders.root.path().join(PROMPT);
        let installed_at = prompt.metadata().and_then(|file| file.modified()).unwrap_or(UNIX_EPOCH);
        let started = Stopwatch::start();
        let mut summary = EventSummary::new(context.skills);
        let ending = self.driver.run(context, &mut summary);
        let own_time = started.elapsed().saturating_sub(context.stand_ins.waited());
        *run = summary.to_agent_run(&*self.driver, own_time);
        if self.is_scripted() {
            // A replay's tokens were never bought, but the cost that it states is in its result.
            context.meter.report(
                Usage { cost_usd: run.usage.cost_usd, ..Usage::default() },
                None,
                "",
                place_of(&self.network),
            );
        } else {
            self.report_usage(&summary, context.meter);
            let (usage, answered) = context.meter.reading();
            (run.usage, run.answered) = (Usage { turns: run.usage.turns, ..usage }, answered);
        }
        if matches!(&ending, Err(AttemptError::Fault(fault)) if fault.cause == Cause::Quota) {
            run.quota.get_or_insert_default();
        }
        context.stand_ins.finish(run)?;
        let mut ending = ending?;
        if run.aborted.is_some() {
            // Whatever the agent says as it is being ended does not change the outcome.
            (ending, summary.service_failure) = (Ending::Exited(0), None);
        }
        if ending == Ending::TimedOut
            && context.stand_ins.waited() > self.timeout(context.task) / 10
            && own_time < self.timeout(context.task)
        {
            return Err(AttemptError::fault(
                Cause::Simulation,
                "the agent ran out of time while it waited for the models that play its user and tools; raise its timeout",
            ));
        }
        run.problem = summary.problem(ending);
        if let Ending::Exited(status) = ending {
            run.exit_code = Some(status);
        }
        context.folders.require_free_space()?;
        if let Some(answer) = summary.answer.take().or(self.has_events().then(String::new)) {
            context.folders.write_atomic(ANSWER, context.recorder.redact(&answer).as_bytes())?;
        }
        super::outside_files::keep(context, installed_at)?;
        let Some(failure) = summary.service_failure else { return Ok(()) };
        let message = context.recorder.redact(&failure.message);
        let introduction = match failure.cause {
            Cause::AgentStart | Cause::Unsupported | Cause::Unfinished => "",
            Cause::Budget => "the agent was stopped, as ",
            Cause::Quota => "the agent's quota is used up: ",
            _ if ending == Ending::TimedOut => {
                "the agent's model service was still failing when its time ran out: "
            }
            _ => "the agent's model service failed: ",
        };
        let message = format!("{introduction}{}", last_lines(&message));
        Err(AttemptError::fault(failure.cause, message))
    }
}
