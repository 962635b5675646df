//! An agent whose settings have been checked, and that is ready to run.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use testbay_base::error::Error;
use testbay_base::process::{Ending, Stopwatch};
use testbay_base::progress::Monitor;
use testbay_base::text::printable;
use testbay_base::tree::Checksum;
use testbay_runs::journal::{Cause, SecretVariables, Usage};
use testbay_runs::record::Variant;
use testbay_runs::result::{ANSWER, AgentRun, PROMPT};
use testbay_sandbox::Host;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{Agent, Program, Reach, Start, StreamFormat};
use testbay_tasks::skill::SkillSet;
use testbay_tasks::workspace::{Part, ResolvedTask};

use super::access::ReadAccess;
use super::drivers::{self, Driver};
use super::files::AgentFiles;
use super::own_files::OwnFiles;
use super::presets::{Purpose, ResolvedPreset};
use super::skills::PLUGINS_DIR;
use super::summary::EventSummary;
use super::variables::OwnVariables;
use super::{
    AgentContext, Arm, command_text, grant_installation, network_of, place_of, secrets_of, version,
};
use crate::attempt::{AttemptError, last_lines};
use crate::environment::SandboxCommand;
use crate::models::Meter;

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Accounting {
    /// The gateway counts each call as it ends.
    Metered,
    /// The agent's stream gives its usage, often only at its end.
    Reported,
    /// It calls no model.
    Scripted,
    Unknown,
}

pub(crate) struct ResolvedAgent {
    pub arm: Arm,
    /// The values that are redacted from all records.
    pub secrets: SecretVariables,
    variables: OwnVariables,
    pub(super) files: AgentFiles,
    pub network: Reach,
    pub(super) driver: Box<dyn Driver>,
    pub(super) access: ReadAccess,
    own_files: OwnFiles,
    /// Stands for the versions of its programs, and of the files that are installed with them.
    installed_files: OnceLock<[Checksum; 2]>,
}

impl ResolvedAgent {
    pub fn new(project: &Project, arm: Arm, host: &Host, monitor: &Monitor) -> Result<Self, Error> {
        let (driver, program) =
            (drivers::for_agent(project, &arm.agent, host)?, &arm.agent.program);
        let network = network_of(program, driver.preset()).map_err(Error::usage)?;
        let key = project.key_of_agent(&arm.agent);
        let access = ReadAccess::new(project, &program.all_read(), &key, host)?;
        Ok(Self {
            secrets: secrets_of(program, driver.preset(), host),
            own_files: OwnFiles::new(&access, &command_text(program), monitor)?,
            variables: OwnVariables::new(program.all_variables(), host),
            files: AgentFiles::new(project, program, driver.preset(), &key, host)?,
            installed_files: OnceLock::new(),
            network,
            driver,
            access,
            arm,
        })
    }

    /// The built-in agent that does nothing, even if the manifest has an agent named `nop`.
    pub fn nop(project: &Project) -> Self {
        Self::built_in(project, Agent::new("nop", Start::Nop), Box::new(drivers::Nop::BuiltIn))
    }

    /// The built-in agent that applies the solution, even if the manifest has one named `oracle`.
    pub fn oracle(project: &Project) -> Self {
        Self::built_in(project, Agent::new("oracle", Start::Oracle), Box::new(drivers::Oracle))
    }

    fn built_in(project: &Project, agent: Agent, driver: Box<dyn Driver>) -> Self {
        Self {
            arm: Arm::alone(agent),
            installed_files: OnceLock::new(),
            secrets: SecretVariables::default(),
            variables: OwnVariables::default(),
            files: AgentFiles::default(),
            network: Reach::None,
            driver,
            access: ReadAccess::none(project),
            own_files: OwnFiles::default(),
        }
    }

    pub fn program(&self) -> &Program {
        &self.arm.agent.program
    }

    /// Whether testbay can start it. If not, a person or another harness acts as this agent.
    pub fn can_start(&self) -> bool {
        self.driver.can_start()
    }

    pub fn preset(&self) -> Option<&ResolvedPreset> {
        self.driver.preset()
    }

    pub fn is_scripted(&self) -> bool {
        self.driver.is_scripted()
    }

    pub fn has_events(&self) -> bool {
        self.driver.has_events()
    }

    /// Whether a model could read from its own name which arm of a comparison it is.
    pub fn must_not_see_its_name(&self, project: &Project) -> bool {
        let has_skills = |agent: &Agent| !agent.skills.is_empty() || !agent.plugins.is_empty();
        self.arm.is_compared
            || self.program().takes_model()
            || project.agents.iter().any(has_skills)
    }

    /// Fails if the project's files that it runs are not what they were when it was resolved.
    pub fn require_unchanged(&self, monitor: &Monitor) -> Result<(), Error> {
        match self.own_files.first_change(monitor)? {
            None => Ok(()),
            Some(path) => Err(Error::usage(format!(
                "{} changed during the run, so `{}` is no longer the same agent; restore it and resume, or start a new run",
                printable(&path.to_string_lossy()),
                &self.arm.agent.id
            ))),
        }
    }

    /// Why it cannot attempt this task as the task is written, if it cannot.
    pub fn cannot_attempt(&self, task: &ResolvedTask) -> Option<&'static str> {
        let claude = task.config.claude.as_ref();
        if self.is_scripted() {
            None
        } else if !self.driver.can_continue() && task.config.has_later_turns() {
            Some("it cannot continue a conversation, and the task has follow-ups or a `user`")
        } else if self.preset().is_some_and(|preset| !preset.takes_servers())
            && task.mocks(&Monitor::default()).is_ok_and(|mocks| !mocks.servers.is_empty())
        {
            Some("its preset cannot be told of MCP servers, and the task has mocks of some")
        } else if self.driver.honours_case_options() {
            None
        } else if task.part(Part::History).is_some() {
            Some("only Claude Code can resume the task's `history`")
        } else if claude.is_some_and(|options| options.append_system_prompt.is_some()) {
            Some("only Claude Code can be given the task's `append_system_prompt`")
        } else {
            None
        }
    }

    /// The name of a check that could not be decided, because it reads tool calls and this agent reports none.
    pub fn blind_check(&self, task: &ResolvedTask) -> Option<String> {
        let index = task
            .config
            .checks
            .iter()
            .position(|check| check.needs_events() && !task.config.logs_calls_of(check));
        index
            .filter(|_| !self.is_scripted() && !self.has_events())
            .map(|index| task.config.check_name(index))
    }

    /// One of its `files` that would replace a file of this task's, if one would.
    pub fn file_in_the_way(&self, task: &ResolvedTask) -> Option<&Path> {
        self.files.workspace_paths().map(PathBuf::as_path).find(|own| {
            let mut of_task = task.workspace().tree().iter().map(|(path, _)| Path::new(path));
            of_task.any(|path| path.starts_with(own) || own.starts_with(path))
        })
    }

    /// What it ignores of this task, as sentences for the report.
    pub fn ignores(&self, task: &ResolvedTask) -> Vec<String> {
        let id = &self.arm.id;
        let mut notes = Vec::new();
        let has_plugin =
            [&self.arm.skills, &task.skills].iter().any(|set| set.all_plugins().next().is_some());
        if has_plugin && !self.driver.loads_plugins() && self.arm.variant.is_none() {
            notes.push(format!(
                "{id} loads only a plugin's skills, and not its commands, hooks or sub-agents."
            ));
        }
        let has_options = task.config.claude.is_some();
        if has_options && !self.driver.honours_case_options() && self.arm.variant.is_none() {
            notes.push(format!(
                "{id} is not held to a task's `model`, `max_turns` or `allowed_tools`."
            ));
        }
        notes
    }

    /// Covers its settings, its skills and those of `tasks`, and the project's files that it runs.
    pub fn checksum(&self, tasks: &[ResolvedTask]) -> Checksum {
        // What the arm without skills keeps of them is in the checksum of the other arm.
        let sets = tasks
            .iter()
            .map(|task| &task.skills)
            .filter(|_| self.arm.variant != Some(Variant::NoSkills));
        let mut of_tasks = SkillSet::checksums_of_all(sets);
        of_tasks.sort_by_cached_key(ToString::to_string);
        of_tasks.dedup();
        let skills: Vec<_> = self.arm.skills.checksums().chain(of_tasks).collect();
        Checksum::of_settings(&(
            Agent { id: self.arm.id.clone(), ..self.arm.agent.clone() }.fingerprint(),
            skills,
            self.driver.checksum(),
            self.own_checksums(),
        ))
    }

    fn own_checksums(&self) -> Vec<Checksum> {
        let invokes = Vec::from_iter(self.arm.invokes.then(|| Checksum::of(b"invoke")));
        [&self.own_files.checksums(), self.files.checksums(), &invokes].concat()
    }

    /// Covers all of this agent that could change its work on this task, also outside the project. `None` if
    /// that cannot be known, because it may read the whole project.
    pub fn inputs(&self, task: &ResolvedTask, host: &Host) -> Option<Checksum> {
        let skills: Vec<_> = self.arm.skills_for(task).checksums().collect();
        let service = self.preset().map(ResolvedPreset::service_settings);
        let command = self
            .preset()
            .map_or_else(|| command_text(self.program()), |preset| preset.program().to_owned());
        let programs = self.installed_files.get_or_init(|| {
            [
                version::of_programs_in(&command, host),
                self.own_files.version_of(self.driver.installation()),
            ]
        });
        // The arm's id is left out, so that a trial from before an edit can be reused for the `-at-main` baseline.
        let config = self.arm.agent.fingerprint();
        let outside = self.own_files.outside_project(&self.access)?;
        let variables = host.settings_named(&self.program().env);
        let own = (self.driver.checksum(), self.own_checksums());
        Some(Checksum::of_settings(&(config, skills, service, programs, outside, variables, own)))
    }

    /// How a budget learns what it costs.
    pub fn accounting(&self) -> Accounting {
        // Copilot's stream has no tokens.
        let has_usage = self.has_events()
            && !matches!(
                self.program().start,
                Start::Command { stream: Some(StreamFormat::Copilot), .. }
            );
        match self.preset() {
            Some(preset) if !preset.model_hosts(&self.network).is_empty() => Accounting::Metered,
            _ if self.is_scripted() => Accounting::Scripted,
            _ if has_usage => Accounting::Reported,
            _ => Accounting::Unknown,
        }
    }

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

    pub fn network_for(&self, task: &ResolvedTask) -> Reach {
        self.network.clone().with(&task.network)
    }

    pub fn timeout(&self, task: &ResolvedTask) -> Duration {
        self.arm.agent.timeout.or(task.config.timeout).unwrap_or(DEFAULT_TIMEOUT)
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
        // It names the agent, which a model must not learn.
        if !self.program().takes_model() {
            command.env("TESTBAY_SESSION_ID", &prepared.session_id);
        }
        command.pass_caller_variables(&self.program().env);
        grant_installation(&mut command, self.driver.installation(), &task.secret_paths)?;
        if let Some(preset) = self.preset() {
            // Its state must stay out of the workspace, even where that is an image's home folder.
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
        // Read from the file system, whose clock is coarser than the machine's.
        let installed_at = context
            .folders
            .root
            .path()
            .join(PROMPT)
            .metadata()
            .and_then(|prompt| prompt.modified());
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
        if let Some(answer) =
            summary.answer.take().or(if self.has_events() { Some(String::new()) } else { None })
        {
            context.folders.write_atomic(ANSWER, context.recorder.redact(&answer).as_bytes())?;
        }
        super::outside_files::keep(context, installed_at.unwrap_or(std::time::UNIX_EPOCH))?;
        let Some(failure) = summary.service_failure else { return Ok(()) };
        let message = context.recorder.redact(&failure.message);
        let introduction = match failure.cause {
            Cause::AgentStart | Cause::Unsupported => "",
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
