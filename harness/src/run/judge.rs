//! Choosing a run's judge.

use super::RunError;
use crate::agent::PresetStatus;
use crate::environment::SandboxContext;
use crate::grade::{Judge, RetryPolicy};
use crate::manifest::{Agent, AgentFile, JudgeSettings, Project};
use crate::workspace::TaskSet;

/// The agent whose preset judges where the manifest names no judge.
///
/// All of a run's agents share one judge, or a difference between them could be one between judges.
pub(super) fn default_among<'a>(agents: impl IntoIterator<Item = &'a Agent>) -> Option<Agent> {
    agents.into_iter().find(|agent| agent.preset.is_some()).cloned()
}

/// Whether the manifest says which judge to ask.
pub(super) fn is_declared(project: &Project) -> bool {
    project.manifest().judge.as_ref().is_some_and(names_a_judge)
}

fn names_a_judge(settings: &JudgeSettings) -> bool {
    settings.preset.is_some() || settings.api.is_some() || settings.command.is_some()
}

/// The judge, if any of the tasks needs one.
pub(super) fn resolve(
    project: &Project,
    tasks: &TaskSet,
    default: Option<Agent>,
    retry_policy: RetryPolicy,
    sandbox: &SandboxContext,
) -> Result<Option<Judge>, RunError> {
    if !tasks.tasks.iter().any(|task| task.config.has_judge_check()) {
        return Ok(None);
    }
    let mut settings = project.manifest().judge.clone().unwrap_or_default();
    if !names_a_judge(&settings) {
        let default = match default {
            Some(default) => default,
            None => PresetStatus::first_ready(project, settings.model.as_ref(), &sandbox.host).map_err(|lacks| {
                RunError::Request(format!("assertions in prose need a judge; name one in the manifest's [judge], or make one of these ready:\n{lacks}"))
            })?,
        };
        settings = reaching_model_like(default, settings);
    }
    let judge = Judge::new(project, settings, retry_policy, sandbox)?;
    if let Some(network) = judge.network() {
        sandbox.enforces(network)?;
    }
    Ok(Some(judge))
}

/// Adds to the judge's settings the agent's preset, and whatever leads that to its model.
fn reaching_model_like(agent: Agent, own: JudgeSettings) -> JudgeSettings {
    let home_files = agent.files.into_iter().filter(AgentFile::is_shared_with_judge);
    JudgeSettings {
        preset: agent.preset,
        custom_preset: agent.custom_preset,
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
