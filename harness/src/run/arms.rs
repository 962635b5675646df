//! The agents of a run: those that were chosen, and with ablation, their twins without skills.

use super::{AgentEntry, Options, RunError, RunRecord, StoredRun};
use crate::agent::{PresetStatus, ResolvedAgent};
use crate::environment::SandboxContext;
use crate::manifest::{Agent, Id, Project};
use crate::progress::Monitor;
use crate::sandbox::Host;
use crate::workspace::{TaskOutline, TaskSet};

const TWIN_SUFFIX: &str = "-no-skills";

/// One agent of a run, before its files are read.
#[derive(Clone)]
pub(super) struct Arm {
    /// Its settings, under the id that it is declared with, or for a model of `--model`, its new one.
    config: Agent,
    /// The declared agent that `--model` made it from.
    pub based_on: Option<Id>,
    pub has_twin: bool,
}

impl Arm {
    /// The arm that a stored run's agent is, or is the twin of.
    fn of_entry(
        project: &Project,
        record: &RunRecord,
        entry: &AgentEntry,
    ) -> Result<Self, RunError> {
        let id = entry.twin_of.as_ref().unwrap_or(&entry.id);
        let mut config =
            project.select_agents(&[entry.based_on.as_ref().unwrap_or(id).to_string()])?.remove(0);
        config.id = id.clone();
        if entry.based_on.is_some() {
            config.model.clone_from(&entry.model);
        }
        let has_twin = record.agents.iter().any(|other| other.twin_of.as_ref() == Some(id));
        Ok(Self { config, based_on: entry.based_on.clone(), has_twin })
    }

    fn twin_id(&self) -> Id {
        Id::like(&format!("{}{TWIN_SUFFIX}", self.config.id))
    }

    fn resolve(
        &self,
        project: &Project,
        sandbox: &SandboxContext,
        monitor: &Monitor,
    ) -> Result<ResolvedAgent, RunError> {
        let mut agent = ResolvedAgent::new(project, self.config.clone(), sandbox, monitor)?;
        agent.is_ablated = self.has_twin;
        agent.based_on.clone_from(&self.based_on);
        Ok(agent)
    }

    fn resolve_twin(
        &self,
        project: &Project,
        sandbox: &SandboxContext,
        monitor: &Monitor,
    ) -> Result<ResolvedAgent, RunError> {
        let id = self.twin_id();
        if project.agent(id.as_str()).is_ok() {
            return Err(RunError::Request(format!(
                "--ablate needs the name `{id}`; rename that agent"
            )));
        }
        let config = Agent { skills: Vec::new(), plugins: Vec::new(), ..self.config.clone() };
        let mut twin =
            Self { config, has_twin: true, ..self.clone() }.resolve(project, sandbox, monitor)?;
        twin.config.id = id;
        twin.twin_of = Some(self.config.id.clone());
        Ok(twin)
    }
}

/// A resumed run keeps its own arms. `default` names the agent for a suite, where none is declared or chosen.
pub(super) fn choose(
    project: &Project,
    tasks: &[TaskOutline],
    options: &Options,
    resumed: Option<&RunRecord>,
    default: impl FnOnce() -> Result<String, RunError>,
) -> Result<Vec<Arm>, RunError> {
    if let Some(record) = resumed {
        let entries = record.agents.iter().filter(|entry| entry.twin_of.is_none());
        return entries.map(|entry| Arm::of_entry(project, record, entry)).collect();
    }
    let has_cases = tasks.iter().any(|task| task.is_case);
    let mut ids = options.agents.clone();
    if ids.is_empty() && project.manifest().agents.is_empty() {
        ids = if has_cases {
            vec![default()?]
        } else {
            [Agent::ORACLE, Agent::NOP].map(str::to_owned).into()
        };
    }
    let ablate = !options.no_ablate && (options.ablate || has_cases);
    let compared = || tasks.iter().filter(|task| !task.is_trigger);
    let tasks_have_skills = compared().any(|task| task.has_skills);
    let mut arms = Vec::new();
    for config in project.select_agents(&ids)? {
        let has_skills =
            tasks_have_skills || !config.skills.is_empty() || !config.plugins.is_empty();
        let has_twin = ablate && has_skills && compared().next().is_some();
        if config.preset.is_none() || options.models.is_empty() {
            arms.push(Arm { config, based_on: None, has_twin });
            continue;
        }
        for model in &options.models {
            let id = if options.models.len() == 1 {
                config.id.clone()
            } else {
                Id::like(&format!("{}-{model}", config.id))
            };
            let with_model = Agent { id, model: Some(model.clone()), ..config.clone() };
            arms.push(Arm { config: with_model, based_on: Some(config.id.clone()), has_twin });
        }
    }
    if !options.models.is_empty() && arms.iter().all(|arm| arm.based_on.is_none()) {
        return Err(RunError::Request("--model is for presets, and no chosen agent is one; write the model into its `command`".to_owned()));
    }
    if options.ablate && !has_cases && arms.iter().all(|arm| !arm.has_twin) {
        return Err(RunError::Request(
            "--ablate takes skills away, but no chosen agent has `skills`".to_owned(),
        ));
    }
    Ok(arms)
}

/// The first preset that is installed and has a key.
pub(super) fn ready_preset(host: &Host) -> Result<String, RunError> {
    let preset = PresetStatus::first_ready(host)
        .map_err(|lacks| RunError::Request(format!("no agent is ready to run:\n{lacks}")))?;
    Ok(preset.name().to_owned())
}

/// The agents that a run of these tasks with these options has, twins included.
#[doc(hidden)]
pub fn agent_ids(
    project: &Project,
    tasks: &TaskSet,
    options: &Options,
) -> Result<Vec<Id>, RunError> {
    let resumed =
        options.resume.as_ref().map(StoredRun::open).transpose()?.and_then(|run| run.record);
    let arms = choose(project, &tasks.outline(), options, resumed.as_ref(), || {
        ready_preset(&Host::from_env())
    })?;
    let twins = arms.iter().filter(|arm| arm.has_twin).map(Arm::twin_id);
    Ok(twins.chain(arms.iter().map(|arm| arm.config.id.clone())).collect())
}

/// Each twin comes before its agent.
pub(super) fn resolve(
    project: &Project,
    arms: &[Arm],
    sandbox: &SandboxContext,
    monitor: &Monitor,
) -> Result<Vec<ResolvedAgent>, RunError> {
    let mut agents = Vec::new();
    for arm in arms {
        if arm.has_twin {
            agents.push(arm.resolve_twin(project, sandbox, monitor)?);
        }
        agents.push(arm.resolve(project, sandbox, monitor)?);
    }
    Ok(agents)
}

/// The agent that an attempt was prepared for, which may be a twin. Without one it is `nop`.
pub(super) fn resolve_one(
    project: &Project,
    id: Option<&Id>,
    record: Option<&RunRecord>,
    sandbox: &SandboxContext,
    monitor: &Monitor,
) -> Result<ResolvedAgent, RunError> {
    let Some(id) = id else { return Ok(ResolvedAgent::nop(project)) };
    if let Some(record) = record
        && let Some(entry) = record.agents.iter().find(|entry| entry.id == *id)
    {
        let arm = Arm::of_entry(project, record, entry)?;
        return if entry.twin_of.is_some() {
            arm.resolve_twin(project, sandbox, monitor)
        } else {
            arm.resolve(project, sandbox, monitor)
        };
    }
    let alone = |config| Arm { config, based_on: None, has_twin: false };
    if project.agent(id.as_str()).is_err()
        && let Some(arm) =
            project.manifest().agents.iter().cloned().map(alone).find(|arm| arm.twin_id() == *id)
    {
        return arm.resolve_twin(project, sandbox, monitor);
    }
    alone(project.select_agents(&[id.to_string()])?.remove(0)).resolve(project, sandbox, monitor)
}
