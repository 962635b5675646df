//! Choosing a run's judge.

use super::RunError;
use crate::agent::PresetStatus;
use crate::environment::SandboxContext;
use crate::grade::{Judge, RetryPolicy};
use crate::manifest::{Agent, JudgeSettings, Preset, Project};
use crate::workspace::TaskSet;

/// The vendor's agent that judges where the manifest names no judge.
pub(super) struct DefaultJudge {
    pub preset: Preset,
    pub model: Option<String>,
    /// The agent whose key, variables and network it shares.
    pub agent: Option<Agent>,
}

impl DefaultJudge {
    /// All of a run's agents share one judge, or a difference between them could be one between judges.
    pub fn first_of<'a>(agents: impl IntoIterator<Item = &'a Agent>) -> Option<Self> {
        agents.into_iter().find_map(|agent| {
            Some(Self {
                preset: agent.preset?,
                model: agent.model.clone(),
                agent: Some(agent.clone()),
            })
        })
    }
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
    default: Option<DefaultJudge>,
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
            None => {
                let preset = PresetStatus::first_ready(&sandbox.host).map_err(|lacks| {
                    RunError::Request(format!("assertions in prose need a judge; name one in the manifest's [judge], or make one of these ready:\n{lacks}"))
                })?;
                DefaultJudge { preset, model: None, agent: None }
            }
        };
        settings.preset = Some(default.preset);
        settings.model = settings.model.or(default.model);
        if let Some(agent) = default.agent {
            settings.env.extend(agent.env);
            settings.network = settings.network.or(agent.network);
        }
    }
    let judge = Judge::new(project, settings, retry_policy, sandbox)?;
    if let Some(network) = judge.network() {
        sandbox.enforces(network)?;
    }
    Ok(Some(judge))
}
