//! An agent whose settings have been checked, and that is ready to run.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::text::printable;
use testbay_base::tree::Checksum;
use testbay_runs::journal::SecretVariables;
use testbay_runs::record::Variant;
use testbay_sandbox::Host;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{Agent, Program, Reach, Start, StreamFormat};
use testbay_tasks::skill::SkillSet;
use testbay_tasks::workspace::{Part, ResolvedTask};

use super::access::ReadAccess;
use super::drivers::{self, Driver};
use super::files::AgentFiles;
use super::own_files::OwnFiles;
use super::presets::ResolvedPreset;
use super::variables::OwnVariables;
use super::{Arm, command_text, network_of, secrets_of, version};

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
    pub(super) variables: OwnVariables,
    pub(super) files: AgentFiles,
    pub network: Reach,
    pub(super) driver: Box<dyn Driver>,
    pub(super) access: ReadAccess,
    own_files: OwnFiles,
    /// Checksums of the agent's programs, and of the files that are installed with them.
    installed_files: OnceLock<Option<[Checksum; 2]>>,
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
    pub(super) fn cannot_attempt(&self, task: &ResolvedTask) -> Option<&'static str> {
        let claude = task.config.claude.as_ref();
        if self.is_scripted() {
            None
        } else if self.preset().is_some_and(|preset| !preset.takes_follow_ups())
            && task.config.has_later_turns()
        {
            Some("it cannot continue a conversation, and the task has follow-ups or a `user`")
        } else if self.preset().is_some_and(|preset| !preset.takes_servers())
            && task.mocks(&Monitor::default()).is_ok_and(|mocks| !mocks.servers.is_empty())
        {
            Some("its preset cannot be told of MCP servers, and the task has mocks of some")
        } else if self.preset().is_some_and(ResolvedPreset::honours_case_options) {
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
        if has_plugin
            && !self.preset().is_some_and(ResolvedPreset::loads_plugins)
            && self.arm.variant.is_none()
        {
            notes.push(format!(
                "{id} loads only a plugin's skills, and not its commands, hooks or sub-agents."
            ));
        }
        let has_options = task.config.claude.is_some();
        if has_options
            && !self.preset().is_some_and(ResolvedPreset::honours_case_options)
            && self.arm.variant.is_none()
        {
            notes.push(format!(
                "{id} is not held to a task's `model`, `max_turns` or `allowed_tools`."
            ));
        }
        notes
    }

    /// Covers its settings, its skills and those of `tasks`, and the project's files that it runs.
    pub fn checksum(&self, tasks: &[ResolvedTask]) -> Checksum {
        // The arm without skills keeps only the tasks' untested skills, which the other arm's checksum covers.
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
    /// that cannot be known, because it may read the whole project, or a shim hides its program.
    pub fn inputs(&self, task: &ResolvedTask, host: &Host) -> Option<Checksum> {
        let skills: Vec<_> = self.arm.skills_for(task).checksums().collect();
        let service = self.preset().map(ResolvedPreset::service_settings);
        let command = self
            .preset()
            .map_or_else(|| command_text(self.program()), |preset| preset.program().to_owned());
        let programs = self.installed_files.get_or_init(|| {
            Some([
                version::of_programs_in(&command, host)?,
                self.own_files.version_of(self.driver.installation()),
            ])
        });
        let programs = programs.as_ref()?;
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

    pub fn network_for(&self, task: &ResolvedTask) -> Reach {
        self.network.clone().with(&task.network)
    }

    pub fn timeout(&self, task: &ResolvedTask) -> Duration {
        self.arm.agent.timeout.or(task.config.timeout).unwrap_or(DEFAULT_TIMEOUT)
    }
}
