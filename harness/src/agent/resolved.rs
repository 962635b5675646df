//! An agent whose settings have been checked, and that is ready to run.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use super::AgentContext;
use super::access::ReadAccess;
use super::drivers::{self, Driver};
use super::summary::EventSummary;
use crate::attempt::{AgentRun, AttemptError, PROMPT, describe_failure, last_lines};
use crate::environment::{SandboxCommand, SandboxContext, default_limits};
use crate::manifest::{Agent, Id, Project, Reach};
use crate::process::Ending;
use crate::progress::Monitor;
use crate::tree::Checksum;
use crate::workspace::{Skill, WorkspaceError, skills_of};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub(crate) struct ResolvedAgent {
    /// Its settings, as the manifest has them.
    pub config: Agent,
    /// If `--ablate` made this agent by taking another's skills away, that other agent.
    pub twin_of: Option<Id>,
    pub skills: Vec<Skill>,
    /// The caller's variables that it gets. Their values are redacted from all records.
    pub secrets: Vec<(OsString, OsString)>,
    pub network: Reach,
    pub(super) driver: Box<dyn Driver>,
    pub(super) access: ReadAccess,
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
        Ok(Self {
            twin_of: None,
            skills: skills_of(project, &config, monitor)?,
            secrets,
            network,
            driver,
            access: ReadAccess::new(project, &config, &sandbox.host)?,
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
            skills: Vec::new(),
            secrets: Vec::new(),
            network: Reach::None,
            driver,
            access: ReadAccess::none(project),
        }
    }

    /// Whether testbay can start it. If not, a person or another harness acts as this agent.
    pub fn can_start(&self) -> bool {
        self.driver.can_start()
    }

    pub fn is_scripted(&self) -> bool {
        self.driver.is_scripted()
    }

    /// Covers its settings, its skills, and the project's files that it runs.
    pub fn checksum(&self, monitor: &Monitor) -> Result<Checksum, WorkspaceError> {
        let skills: Vec<_> = self.skills.iter().map(|skill| skill.files.checksum()).collect();
        let readable_files = self.access.checksum(monitor)?;
        Ok(Checksum::of_settings(&(&self.config, skills, self.driver.checksum(), readable_files)))
    }

    /// Writes what the agent needs before it starts: its own settings, its skills and the prompt.
    pub fn install(&self, context: AgentContext<'_>) -> Result<(), AttemptError> {
        let AgentContext { task, folders, monitor, .. } = context;
        self.driver.prepare_home(folders)?;
        self.install_skills(task, folders, monitor)?;
        // Written last, because its presence marks the attempt as set up.
        Ok(folders.write_atomic(PROMPT, task.prompt(monitor)?.unwrap_or_default())?)
    }

    /// The sandbox that this agent runs in.
    pub fn command<'a>(
        &self,
        context: AgentContext<'a>,
    ) -> Result<SandboxCommand<'a>, AttemptError> {
        let AgentContext { task, prepared, folders, environment, .. } = context;
        let mut command = environment.command()?;
        command.allow_read(&self.access.allowed);
        command.deny_read(&self.access.denied);
        command.network = self.network.clone();
        let timeout = self.config.timeout.or(task.config.timeout).unwrap_or(DEFAULT_TIMEOUT);
        command.limits = default_limits(timeout);
        command.limits.memory = self.config.memory.or(command.limits.memory);
        command.limits.processes =
            self.config.processes.map(u64::from).or(command.limits.processes);

        let prompt = folders.root.path().join(PROMPT);
        let prompt = command.mount_read_only(&prompt, &prompt);
        command.env("TESTBAY_PROMPT_FILE", prompt);
        command.env("TESTBAY_SKILLS_DIR", self.skills_dir().inside(&command));
        command.env("TESTBAY_PROJECT_ROOT", &self.access.project_root);
        command.env("TESTBAY_TASK", &task.name);
        command.env("TESTBAY_REPETITION", prepared.identity.repetition.to_string());
        command.env("TESTBAY_ATTEMPT", prepared.identity.attempt.to_string());
        command.env("TESTBAY_SESSION_ID", &prepared.session_id);
        self.driver.configure(&mut command);
        command.envs(self.secrets.iter().cloned());
        Ok(command)
    }

    /// Runs the agent to its end. `run` is filled in even if that is an error, so that the tokens it
    /// used are still reported.
    pub fn run(&self, context: AgentContext<'_>, run: &mut AgentRun) -> Result<(), AttemptError> {
        let started = Instant::now();
        let mut summary = EventSummary::new(&self.skills);
        let ending = self.driver.run(self, context, &mut summary);
        *run = summary.to_agent_run(&*self.driver, started.elapsed());
        let ending = ending?;
        run.problem = describe_failure(ending);
        if let Ending::Exited(status) = ending {
            run.exit_code = Some(status);
        }
        context.folders.require_free_space()?;
        let Some(failure) = summary.service_failure else { return Ok(()) };
        let message = context.recorder.redact(&failure.message);
        let message = format!("the agent's model service failed: {}", last_lines(&message));
        Err(AttemptError::fault(failure.cause, message))
    }
}
