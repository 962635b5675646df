//! The agents of a run: those that were chosen, and with `--ablate`, their twins without skills.

use super::{Options, RunError, RunRecord, StoredRun};
use crate::agent::ResolvedAgent;
use crate::environment::SandboxContext;
use crate::manifest::{Agent, Id, Project};
use crate::progress::Monitor;

const TWIN_SUFFIX: &str = "-no-skills";

struct Chosen {
    agents: Vec<Agent>,
    ablate: bool,
}

impl Chosen {
    /// A resumed run keeps its own choice.
    fn new(
        project: &Project,
        options: &Options,
        resumed: Option<&RunRecord>,
    ) -> Result<Self, RunError> {
        let mut ids = options.agents.clone();
        let mut ablate = options.ablate;
        if let Some(record) = resumed {
            let declared = record.agents.iter().filter(|agent| agent.twin_of.is_none());
            ids = declared.map(|agent| agent.id.to_string()).collect();
            ablate = ids.len() < record.agents.len();
        } else if ids.is_empty() && project.manifest().agents.is_empty() {
            ids = [Agent::ORACLE, Agent::NOP].map(str::to_owned).into();
        }
        Ok(Self { agents: project.select_agents(&ids)?, ablate })
    }

    fn has_twin(&self, agent: &Agent) -> bool {
        self.ablate && !agent.skills.is_empty()
    }
}

/// The agents that a run with these options has, twins included.
#[doc(hidden)]
pub fn agent_ids(project: &Project, options: &Options) -> Result<Vec<Id>, RunError> {
    let resumed =
        options.resume.as_ref().map(StoredRun::open).transpose()?.and_then(|run| run.record);
    let chosen = Chosen::new(project, options, resumed.as_ref())?;
    let twins = chosen.agents.iter().filter(|agent| chosen.has_twin(agent)).map(twin_id);
    Ok(twins.chain(chosen.agents.iter().map(|agent| agent.id.clone())).collect())
}

pub(super) fn resolve(
    project: &Project,
    options: &Options,
    resumed: Option<&RunRecord>,
    sandbox: &SandboxContext,
    monitor: &Monitor,
) -> Result<Vec<ResolvedAgent>, RunError> {
    let chosen = Chosen::new(project, options, resumed)?;
    let mut arms = Vec::new();
    for config in &chosen.agents {
        if chosen.has_twin(config) {
            arms.push(twin(project, config, sandbox, monitor)?);
        }
        let agent = ResolvedAgent::new(project, config.clone(), sandbox, monitor)?;
        if !agent.can_start() {
            return Err(RunError::Request(format!(
                "agent `{}` has no way to start; give it a `command`, a `preset` or a `replay`",
                config.id
            )));
        }
        arms.push(agent);
    }
    if chosen.ablate && arms.iter().all(|agent| agent.twin_of.is_none()) {
        return Err(RunError::Request(
            "--ablate takes skills away, but no chosen agent has `skills`".to_owned(),
        ));
    }
    Ok(arms)
}

/// The agent that an attempt was prepared for, which may be a twin. Without one it is `nop`.
pub(super) fn resolve_one(
    project: &Project,
    id: Option<&Id>,
    sandbox: &SandboxContext,
    monitor: &Monitor,
) -> Result<ResolvedAgent, RunError> {
    let Some(id) = id else { return Ok(ResolvedAgent::nop(project)) };
    if project.agent(id.as_str()).is_err()
        && let Some(agent) = project.manifest().agents.iter().find(|agent| twin_id(agent) == *id)
    {
        return twin(project, agent, sandbox, monitor);
    }
    let config = project.select_agents(&[id.to_string()])?.remove(0);
    Ok(ResolvedAgent::new(project, config, sandbox, monitor)?)
}

fn twin_id(agent: &Agent) -> Id {
    Id::like(&format!("{}{TWIN_SUFFIX}", agent.id))
}

fn twin(
    project: &Project,
    agent: &Agent,
    sandbox: &SandboxContext,
    monitor: &Monitor,
) -> Result<ResolvedAgent, RunError> {
    let id = twin_id(agent);
    if project.agent(id.as_str()).is_ok() {
        return Err(RunError::Request(format!(
            "--ablate needs the name `{id}`; rename that agent"
        )));
    }
    let config = Agent { skills: Vec::new(), ..agent.clone() };
    let mut twin = ResolvedAgent::new(project, config, sandbox, monitor)?;
    twin.config.id = id;
    twin.twin_of = Some(agent.id.clone());
    Ok(twin)
}
