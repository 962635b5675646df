//! An agent whose settings have been checked, and that is ready to run.

use std::collections::HashMap;
use std::ffi::OsString;
use std::time::Duration;

use super::access::ReadAccess;
use super::drivers::{self, Driver};
use super::own_files::{self, OwnFiles};
use super::presets;
use super::skills::PLUGINS_DIR;
use super::summary::EventSummary;
use super::{AgentContext, Variant};
use crate::attempt::{ANSWER, AgentRun, AttemptError, PROMPT, describe_failure, last_lines};
use crate::environment::{SandboxCommand, SandboxContext, default_limits};
use crate::journal::Cause;
use crate::manifest::{Agent, Id, Project, Reach, StreamFormat};
use crate::process::{Ending, Stopwatch};
use crate::progress::Monitor;
use crate::sandbox::Host;
use crate::text::printable;
use crate::tree::Checksum;
use crate::workspace::{Part, ResolvedTask, SkillSet, WorkspaceError, skills_of};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub(crate) struct ResolvedAgent {
    /// Its settings, as the manifest has them.
    pub config: Agent,
    /// For a twin, the agent that it was made from, and how it differs from that.
    pub twin_of: Option<Id>,
    pub variant: Option<Variant>,
    /// For a twin whose skills are edited versions, its set for each task, by the task's name.
    pub(super) edited_skills: HashMap<String, SkillSet>,
    /// If `--model` made this agent from a declared one, that agent.
    pub based_on: Option<Id>,
    /// Whether it has a twin, or is one.
    pub is_compared: bool,
    /// Whether one side of that comparison lacks a skill.
    pub is_ablated: bool,
    /// Its own skills and plugins. A task may add more.
    pub skills: SkillSet,
    /// The caller's variables that it gets. Their values are redacted from all records.
    pub secrets: Vec<(OsString, OsString)>,
    pub network: Reach,
    pub(super) driver: Box<dyn Driver>,
    pub(super) access: ReadAccess,
    own_files: OwnFiles,
}

impl ResolvedAgent {
    pub fn new(
        project: &Project,
        config: Agent,
        sandbox: &SandboxContext,
        monitor: &Monitor,
    ) -> Result<Self, WorkspaceError> {
        let driver = drivers::for_agent(project, &config, sandbox)?;
        let mut secrets = sandbox.caller_variables(config.env.iter().map(String::as_str));
        secrets.extend(driver.credentials());
        let network = match &config.network {
            Some(declared) => declared.clone(),
            None => driver.default_network().map_err(WorkspaceError::Request)?,
        };
        let access =
            ReadAccess::new(project, &config.read, &project.key_of_agent(&config), &sandbox.host)?;
        Ok(Self {
            own_files: OwnFiles::new(&access, config.command.as_deref(), monitor)?,
            twin_of: None,
            variant: None,
            edited_skills: HashMap::new(),
            is_compared: false,
            based_on: None,
            is_ablated: false,
            skills: skills_of(project, &config, monitor)?,
            secrets,
            network,
            driver,
            access,
            config,
        })
    }

    /// The built-in agent that does nothing, even if the manifest has an agent named `nop`.
    pub fn nop(project: &Project) -> Self {
        Self::built_in(project, Agent::NOP, Box::new(drivers::Nop))
    }

    /// The built-in agent that applies the solution, even if the manifest has one named `oracle`.
    pub fn oracle(project: &Project) -> Self {
        Self::built_in(project, Agent::ORACLE, Box::new(drivers::Oracle))
    }

    fn built_in(project: &Project, id: &str, driver: Box<dyn Driver>) -> Self {
        Self {
            config: Agent::built_in(id).expect("the id is that of a built-in agent"),
            twin_of: None,
            variant: None,
            edited_skills: HashMap::new(),
            is_compared: false,
            based_on: None,
            is_ablated: false,
            skills: SkillSet::default(),
            secrets: Vec::new(),
            network: Reach::None,
            driver,
            access: ReadAccess::none(project),
            own_files: OwnFiles::default(),
        }
    }

    /// Whether testbay can start it. If not, a person or another harness acts as this agent.
    pub fn can_start(&self) -> bool {
        self.driver.can_start()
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
        self.is_compared
            || self.config.preset.is_some()
            || project.manifest().agents.iter().any(has_skills)
    }

    /// Fails if the project's files that it runs are not what they were when it was resolved.
    pub fn require_unchanged(&self, monitor: &Monitor) -> Result<(), WorkspaceError> {
        match self.own_files.first_change(monitor)? {
            None => Ok(()),
            Some(path) => Err(WorkspaceError::Request(format!(
                "{} changed during the run, so `{}` is no longer the same agent; restore it and resume, or start a new run",
                printable(&path.to_string_lossy()),
                self.twin_of.as_ref().unwrap_or(&self.config.id)
            ))),
        }
    }

    /// Why it cannot attempt this task as the task is written, if it cannot.
    pub fn cannot_attempt(&self, task: &ResolvedTask) -> Option<&'static str> {
        let claude = task.config.case.as_ref().and_then(|case| case.claude.as_ref());
        if self.is_scripted() {
            None
        } else if !self.driver.can_continue() && !task.config.follow_ups.is_empty() {
            Some("it cannot continue a conversation, and the task has follow-ups")
        } else if self.driver.honours_case_options() {
            None
        } else if task.part(Part::History).is_some() {
            Some("only Claude Code can resume the case's `history_file`")
        } else if claude.is_some_and(|options| options.append_system_prompt.is_some()) {
            Some("only Claude Code can be given the case's `append_system_prompt`")
        } else {
            None
        }
    }

    /// What it ignores of this task, as sentences for the report.
    pub fn ignores(&self, task: &ResolvedTask) -> Vec<String> {
        let id = &self.config.id;
        let mut notes = Vec::new();
        if !self.driver.loads_plugins() && !self.skills_for(task).plugins.is_empty() {
            notes.push(format!(
                "{id} loads only a plugin's skills, and not its commands, hooks or sub-agents."
            ));
        }
        let has_options = task.config.case.as_ref().is_some_and(|case| case.claude.is_some());
        if has_options && !self.driver.honours_case_options() && self.twin_of.is_none() {
            notes.push(format!(
                "{id} is not held to a plugin case's `model`, `max_turns` or `allowed_tools`."
            ));
        }
        notes
    }

    /// Covers its settings, its skills and those of `tasks`, and the project's files that it runs.
    pub fn checksum(&self, tasks: &[ResolvedTask]) -> Checksum {
        let mut of_tasks: Vec<_> = tasks
            .iter()
            .flat_map(|task| task.skills.checksums())
            .filter(|_| self.variant != Some(Variant::NoSkills))
            .collect();
        of_tasks.sort_by_cached_key(ToString::to_string);
        of_tasks.dedup();
        let skills: Vec<_> = self.skills.checksums().chain(of_tasks).collect();
        Checksum::of_settings(&(
            &self.config,
            skills,
            self.driver.checksum(),
            self.own_files.checksums(),
        ))
    }

    /// Covers all of this agent that could change its result on this task, also outside the project. `None` if
    /// that cannot be known, because it may read the whole project.
    pub fn inputs(&self, task: &ResolvedTask, host: &Host) -> Option<Checksum> {
        let skills: Vec<_> = self.skills_for(task).checksums().collect();
        let base_url = self
            .config
            .preset
            .and_then(|preset| host.text_variable(presets::spec(preset).base_url_variable));
        let command = self
            .config
            .command
            .as_deref()
            .or(self.config.preset.map(|preset| presets::spec(preset).program));
        let programs = own_files::programs_in(command.unwrap_or_default(), host);
        let outside = self.own_files.outside_project(&self.access)?;
        let variables = host.settings_named(&self.config.env);
        let own = (self.driver.checksum(), self.own_files.checksums(), self.is_ablated);
        Some(Checksum::of_settings(&(
            &self.config,
            skills,
            base_url,
            programs,
            outside,
            variables,
            own,
        )))
    }

    /// Whether it may report what it costs.
    pub fn reports_cost(&self) -> bool {
        let stream =
            self.config.stream.or(self.config.preset.map(|preset| presets::spec(preset).stream));
        self.is_scripted() || matches!(stream, Some(StreamFormat::Testbay | StreamFormat::Claude))
    }

    /// Writes what the agent needs before it starts: its own settings, its skills and the prompt.
    pub fn install(&self, context: AgentContext<'_>) -> Result<(), AttemptError> {
        let AgentContext { task, folders, monitor, .. } = context;
        self.driver.prepare_home(folders)?;
        self.install_skills(context)?;
        // Written last, because its presence marks the attempt as set up.
        Ok(folders.write_atomic(PROMPT, task.prompt(monitor)?.unwrap_or_default())?)
    }

    /// The sandbox that this agent runs in.
    pub fn command<'a>(
        &self,
        context: AgentContext<'a>,
    ) -> Result<SandboxCommand<'a>, AttemptError> {
        let AgentContext { task, prepared, environment, .. } = context;
        let mut command = environment.command()?;
        self.access.grant(&mut command, &task.secret_paths);
        command.network = self.network.clone();
        let timeout = self.config.timeout.or(task.config.timeout).unwrap_or(DEFAULT_TIMEOUT);
        command.limits = default_limits(timeout);
        command.limits.memory = self.config.memory.or(command.limits.memory);
        command.limits.processes =
            self.config.processes.map(u64::from).or(command.limits.processes);

        let prompt = command.mount_record(PROMPT)?;
        command.env("TESTBAY_PROMPT_FILE", prompt);
        command.env("TESTBAY_SKILLS_DIR", self.skills_dir().inside(&command));
        command.env("TESTBAY_PLUGINS_DIR", command.home_inside.join(PLUGINS_DIR));
        if !task.config.follow_ups.is_empty() {
            command.env("TESTBAY_TURN", "1");
        }
        command.env("TESTBAY_TASK", &task.name);
        command.env("TESTBAY_REPETITION", prepared.identity.repetition.to_string());
        command.env("TESTBAY_ATTEMPT", prepared.identity.attempt.to_string());
        // It names the agent, which a model must not learn.
        if self.config.preset.is_none() {
            command.env("TESTBAY_SESSION_ID", &prepared.session_id);
        }
        self.driver.configure(&mut command);
        command.envs(self.secrets.iter().cloned());
        Ok(command)
    }

    /// Runs the agent to its end. `run` is filled in even if that is an error, so that the tokens it
    /// used are still reported.
    pub fn run(&self, context: AgentContext<'_>, run: &mut AgentRun) -> Result<(), AttemptError> {
        if let Some(reason) = self.cannot_attempt(context.task) {
            return Err(AttemptError::fault(Cause::Unsupported, reason));
        }
        let started = Stopwatch::start();
        let mut summary = EventSummary::new(context.skills);
        let ending = self.driver.run(self, context, &mut summary);
        *run = summary.to_agent_run(&*self.driver, started.elapsed());
        let ending = ending?;
        run.problem = describe_failure(ending);
        if let Ending::Exited(status) = ending {
            run.exit_code = Some(status);
        }
        context.folders.require_free_space()?;
        if let Some(answer) =
            summary.answer.take().or(if self.has_events() { Some(String::new()) } else { None })
        {
            context.folders.write_atomic(ANSWER, context.recorder.redact(&answer).as_bytes())?;
        }
        let Some(failure) = summary.service_failure else { return Ok(()) };
        let message = context.recorder.redact(&failure.message);
        let message = format!("the agent's model service failed: {}", last_lines(&message));
        Err(AttemptError::fault(failure.cause, message))
    }
}
