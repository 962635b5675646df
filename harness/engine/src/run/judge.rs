//! Choosing a run's judge, and the models that play its users and tools.

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::tree::Checksum;
use testbay_runs::result::JudgeEntry;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{AgentFile, JudgeSettings, Program, Start};
use testbay_tasks::workspace::{ResolvedTask, TaskSet};

use crate::agent::{PresetStatus, ResolvedAgent};
use crate::ask::{DEFAULT_TIMEOUT, RetryPolicy};
use crate::environment::SandboxContext;
use crate::grade::{Judge, open_model};
use crate::stand_in::{Simulator, Simulators};

/// Whether the manifest says which judge to ask.
pub(super) fn is_declared(project: &Project) -> bool {
    project.judge.as_ref().is_some_and(names_a_judge)
}

/// Whether a model plays any of its programs or servers.
pub(super) fn plays_tools(task: &ResolvedTask) -> bool {
    task.config.commands.iter().any(|mock| mock.simulate.is_some())
        || task.mocks(&Monitor::default()).is_ok_and(|mocks| mocks.needs_model())
}

fn names_a_judge(settings: &JudgeSettings) -> bool {
    !matches!(settings.program.start, Start::Unset)
}

/// What decides the judge, beside the manifest.
#[derive(Default)]
pub(super) struct JudgeChoice<'a> {
    /// The agent whose preset judges where the manifest names no judge. All of a run's agents share one judge, or a
    /// difference between them could be one between judges.
    pub agent: Option<&'a ResolvedAgent>,
    /// The judge that the run has had so far.
    pub recorded: Option<&'a JudgeEntry>,
    pub model: Option<String>,
}

impl<'a> JudgeChoice<'a> {
    pub fn among(agents: impl IntoIterator<Item = &'a ResolvedAgent>) -> Self {
        Self { agent: agents.into_iter().find(|agent| agent.preset().is_some()), ..Self::default() }
    }

    /// The judge, if any of the tasks needs one.
    pub fn resolve(
        &self,
        project: &Project,
        tasks: &TaskSet,
        retry_policy: RetryPolicy,
        sandbox: &SandboxContext,
    ) -> Result<Option<Judge>, Error> {
        let is_needed = tasks.tasks.iter().any(|task| task.config.has_judge_check());
        is_needed.then(|| self.judge(project, retry_policy, sandbox)).transpose()
    }

    pub fn judge(
        &self,
        project: &Project,
        retry_policy: RetryPolicy,
        sandbox: &SandboxContext,
    ) -> Result<Judge, Error> {
        let mut own = project.judge.clone().unwrap_or_default();
        if matches!(own.program.start, Start::Command { .. }) && self.model.is_some() {
            return Err(Error::usage(
                "--judge-model is for a preset or an `api`; write the model into the judge's `command`",
            ));
        }
        own.program.model = self.model.clone().or(own.program.model);
        self.choose(own, "judge", project, sandbox, |settings| {
            Judge::new(project, settings, retry_policy, sandbox)
        })
    }

    /// The models that these tasks need. Each is the judge's, unless that is a command or [user] names another.
    pub fn simulators(
        &self,
        project: &Project,
        tasks: &TaskSet,
        retry_policy: RetryPolicy,
        sandbox: &SandboxContext,
    ) -> Result<Simulators, Error> {
        let is_model =
            |settings: &JudgeSettings| !matches!(settings.program.start, Start::Command { .. });
        let judge = project.judge.clone().filter(is_model);
        let for_tools =
            judge.or(project.user.clone().filter(|user| is_model(user) && project.judge.is_some()));
        let mut for_tools = for_tools.unwrap_or_default();
        for_tools.program.model = self.model.clone().or(for_tools.program.model);
        let new = |settings: JudgeSettings, role| {
            self.choose(settings, role, project, sandbox, |settings| {
                let (model, files, inputs) =
                    open_model(project, &settings, role, retry_policy, sandbox)?;
                let timeout = settings.timeout.unwrap_or(DEFAULT_TIMEOUT);
                Ok(Simulator {
                    model,
                    timeout,
                    inputs,
                    settings: Checksum::of_settings(&(settings.fingerprint(), files.checksums())),
                })
            })
        };
        let has_user = tasks.tasks.iter().any(|task| task.config.user.is_some());
        let user = has_user
            .then(|| new(project.user.clone().unwrap_or(for_tools.clone()), "user"))
            .transpose()?;
        let mut played = tasks.tasks.iter().filter(|task| plays_tools(task)).peekable();
        let has_recordings = |task: &ResolvedTask| {
            task.mocks(&Monitor::default()).is_ok_and(|mocks| mocks.recordings().next().is_some())
        };
        let tools = match played.peek().map(|_| new(for_tools, "judge")) {
            Some(Err(error)) if !played.all(has_recordings) => return Err(error),
            Some(tools) => tools.map_err(|error| error.message),
            None => Err("no model was chosen".to_owned()),
        };
        Ok(Simulators::new(user, tools, &project.output_root(), sandbox.is_fresh))
    }

    /// Calls `new` with these settings, or if they name no model, with those of the agent's preset.
    fn choose<T>(
        &self,
        own: JudgeSettings,
        role: &str,
        project: &Project,
        sandbox: &SandboxContext,
        new: impl Fn(JudgeSettings) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if names_a_judge(&own) {
            return new(own);
        }
        let none_ready = |lacks| {
            let need = match role {
                "user" => "a simulated user needs a model",
                _ => "assertions in prose, comparisons and simulated tools need a judge",
            };
            Error::usage(format!(
                "{need}; name one in the manifest's [{role}], or make one of these ready:\n{lacks}"
            ))
        };
        let default = match self.default_program(project)? {
            Some(default) => default,
            None => {
                PresetStatus::first_ready(project, own.program.model.as_ref(), &sandbox.host)
                    .map_err(none_ready)?
                    .program
            }
        };
        let settings = JudgeSettings { program: reaching_model_like(default, own.program), ..own };
        // A preset that cannot start without a model has only the agent's to use.
        let lent = self
            .agent
            .and_then(|agent| agent.program().model.clone())
            .filter(|_| settings.program.model.is_none());
        new(settings.clone()).or_else(|error| match lent {
            Some(_) => new(JudgeSettings {
                program: Program { model: lent, ..settings.program },
                ..settings
            }),
            None => Err(error),
        })
    }

    /// The agent's program as it is declared, since `--model` must not change the judge.
    fn default_program(&self, project: &Project) -> Result<Option<Program>, Error> {
        let is_recorded = |agent: &&ResolvedAgent| {
            self.recorded.is_none_or(|entry| {
                agent.program().preset().is_some_and(|preset| preset.name() == entry.name)
            })
        };
        let Some(agent) = self.agent.filter(is_recorded) else {
            let recorded = self.recorded.and_then(|entry| {
                Some(Program {
                    model: entry.model.clone(),
                    ..project.preset_agent(&entry.name)?.program
                })
            });
            return Ok(recorded.or(self.agent.map(|agent| agent.program().clone())));
        };
        let model = match (&agent.arm.based_on, self.recorded) {
            (None, _) => agent.program().model.clone(),
            (Some(_), Some(entry)) => entry.model.clone(),
            (Some(declared), None) => {
                project.select_agents(&[declared.to_string()])?.remove(0).program.model
            }
        };
        Ok(Some(Program { model, ..agent.program().clone() }))
    }
}

/// Adds the agent's preset to the judge's settings, with the provider, variables, files and network that it needs.
fn reaching_model_like(agent: Program, own: Program) -> Program {
    let start = agent
        .preset()
        .map_or(Start::Unset, |preset| Start::Preset { preset: preset.clone(), args: Vec::new() });
    let home_files = agent.files.into_iter().filter(AgentFile::is_shared_with_judge);
    Program {
        start,
        provider: own.provider.or(agent.provider),
        model: own.model.or(agent.model),
        env: [own.env, agent.env].concat(),
        variables: agent.variables.into_iter().chain(own.variables).collect(),
        files: home_files.chain(own.files).collect(),
        network: own.network.or(agent.network),
        extra_network: [own.extra_network, agent.extra_network].concat(),
        ..own
    }
}
