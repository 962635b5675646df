//! Choosing a run's judge.

use testbay_base::error::Error;
use testbay_runs::result::JudgeEntry;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{AgentFile, JudgeSettings, Program, Start};
use testbay_tasks::workspace::TaskSet;

use crate::agent::{PresetStatus, ResolvedAgent};
use crate::ask::RetryPolicy;
use crate::environment::SandboxContext;
use crate::grade::Judge;

/// Whether the manifest says which judge to ask.
pub(super) fn is_declared(project: &Project) -> bool {
    project.judge.as_ref().is_some_and(names_a_judge)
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
        self,
        project: &Project,
        tasks: &TaskSet,
        retry_policy: RetryPolicy,
        sandbox: &SandboxContext,
    ) -> Result<Option<Judge>, Error> {
        if !tasks.tasks.iter().any(|task| task.config.has_judge_check()) {
            return Ok(None);
        }
        let mut own = project.judge.clone().unwrap_or_default();
        if matches!(own.program.start, Start::Command { .. }) && self.model.is_some() {
            return Err(Error::usage(
                "--judge-model is for a preset or an `api`; write the model into the judge's `command`",
            ));
        }
        own.program.model = self.model.clone().or(own.program.model);
        let new = |settings| Judge::new(project, settings, retry_policy, sandbox);
        let judge = if names_a_judge(&own) {
            new(own)?
        } else {
            let default = match self.default_program(project)? {
                Some(default) => default,
                None => PresetStatus::first_ready(project, own.program.model.as_ref(), &sandbox.host).map_err(|lacks| {
                    Error::usage(format!("assertions in prose need a judge; name one in the manifest's [judge], or make one of these ready:\n{lacks}"))
                })?.program,
            };
            let settings =
                JudgeSettings { program: reaching_model_like(default, own.program), ..own };
            // A preset that cannot start without a model has only the agent's to judge with.
            let lent = self
                .agent
                .and_then(|agent| agent.program().model.clone())
                .filter(|_| settings.program.model.is_none());
            new(settings.clone()).or_else(|error| {
                if lent.is_some() {
                    new(JudgeSettings {
                        program: Program { model: lent, ..settings.program },
                        ..settings
                    })
                } else {
                    Err(error)
                }
            })?
        };
        if let Some(network) = judge.network() {
            sandbox.enforces(network)?;
        }
        Ok(Some(judge))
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

/// Adds to the judge's settings the agent's preset, and whatever leads that to its model.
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
