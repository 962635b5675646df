//! The agents of a run: those that were chosen, and the twins that each is compared with.

use std::collections::BTreeSet;
use std::path::PathBuf;

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_runs::record::{AgentEntry, RunRecord, Variant};
use testbay_runs::report::PlannedCell;
use testbay_runs::stored::StoredRun;
use testbay_sandbox::Host;
use testbay_tasks::manifest::{Agent, Id, Project};
use testbay_tasks::workspace::{
    PluginManifest, ResolvedTask, TaskOutline, TaskSet, resolve_revision, skills_in_plugin,
};

use super::Options;
use crate::agent::{PresetStatus, ResolvedAgent};
use crate::environment::SandboxContext;

/// One agent of a run and its twins, before any file is read.
#[derive(Clone)]
pub(super) struct Arm {
    /// Its settings, under the id that it is declared with, or for a model of `--model`, its new one.
    config: Agent,
    /// The declared agent that `--model` made it from.
    pub based_on: Option<Id>,
    pub twins: Vec<Variant>,
}

impl Arm {
    /// The arm that a stored run's agent is, or is the twin of.
    fn of_entry(project: &Project, record: &RunRecord, entry: &AgentEntry) -> Result<Self, Error> {
        let id = entry.twin_of.as_ref().unwrap_or(&entry.id);
        let mut config =
            project.select_agents(&[entry.based_on.as_ref().unwrap_or(id).to_string()])?.remove(0);
        config.id = id.clone();
        if entry.based_on.is_some() {
            config.model.clone_from(&entry.model);
        }
        let twins = record
            .agents
            .iter()
            .filter(|other| other.twin_of.as_ref() == Some(id))
            .filter_map(|twin| twin.variant().cloned());
        Ok(Self { config, based_on: entry.based_on.clone(), twins: twins.collect() })
    }

    fn twin_id(&self, variant: &Variant) -> Id {
        Id::like(&format!("{}{}", self.config.id, variant.suffix()))
    }

    fn resolve(
        &self,
        project: &Project,
        sandbox: &SandboxContext,
        monitor: &Monitor,
    ) -> Result<ResolvedAgent, Error> {
        let mut agent = ResolvedAgent::new(project, self.config.clone(), sandbox, monitor)?;
        agent.is_compared = !self.twins.is_empty();
        agent.is_ablated = self.twins.iter().any(Variant::lacks_skills);
        agent.based_on.clone_from(&self.based_on);
        Ok(agent)
    }

    fn resolve_twin(
        &self,
        variant: &Variant,
        project: &Project,
        tasks: &[ResolvedTask],
        sandbox: &SandboxContext,
        monitor: &Monitor,
    ) -> Result<ResolvedAgent, Error> {
        let id = self.twin_id(variant);
        if project.agent(id.as_str()).is_ok() {
            return Err(Error::usage(format!(
                "the twin of `{}` needs the name `{id}`; rename that agent",
                self.config.id
            )));
        }
        let mut config = self.config.clone();
        if *variant == Variant::NoSkills {
            (config.skills, config.plugins) = (Vec::new(), Vec::new());
        }
        let mut twin = Self { config, ..self.clone() }.resolve(project, sandbox, monitor)?;
        twin.config.id = id;
        twin.become_twin(self.config.id.clone(), variant.clone(), tasks, monitor)?;
        Ok(twin)
    }

    /// The cells of this agent and its twins for one task.
    pub fn cells(
        &self,
        project: &Project,
        task: &TaskOutline,
        repetitions: u32,
    ) -> Vec<PlannedCell> {
        let has_skill = |name: &str| {
            skill_names(
                &[&own_skill_folders(project, &self.config)[..], &task.skill_folders].concat(),
            )
            .contains(name)
        };
        let twins =
            self.twins.iter().filter(|variant| variant.attempts(task.is_trigger, has_skill));
        let agents = twins
            .map(|variant| (self.twin_id(variant), Some(self.config.id.clone())))
            .chain([(self.config.id.clone(), None)]);
        agents
            .map(|(agent, twin_of)| PlannedCell {
                task: task.name.clone(),
                agent,
                twin_of,
                repetitions,
                is_trigger: task.is_trigger,
            })
            .collect()
    }
}

fn own_skill_folders(project: &Project, agent: &Agent) -> Vec<PathBuf> {
    agent
        .skills
        .iter()
        .chain(&agent.plugins)
        .map(|path| testbay_base::path::collapse(&project.root().join(path.as_path())))
        .collect()
}

fn skill_names(folders: &[PathBuf]) -> BTreeSet<String> {
    let names =
        |folder: &PathBuf| match PluginManifest::read(folder).map(|_| skills_in_plugin(folder)) {
            Some(names)
                if !names.is_empty()
                    || !folder.join(testbay_tasks::workspace::SKILL_FILE).is_file() =>
            {
                names
            }
            _ => Vec::from_iter(folder.file_name().map(|name| name.to_string_lossy().into_owned())),
        };
    folders.iter().collect::<BTreeSet<_>>().into_iter().flat_map(names).collect()
}

/// The twins that the options ask for, as far as this agent and these tasks have skills to differ in.
fn twins_of(
    agent: &Agent,
    project: &Project,
    tasks: &[TaskOutline],
    options: &Options,
) -> Result<Vec<Variant>, Error> {
    let folders_of = |tasks: &[&TaskOutline]| -> Vec<PathBuf> {
        let own = own_skill_folders(project, agent).into_iter().filter(|_| !tasks.is_empty());
        own.chain(tasks.iter().flat_map(|task| task.skill_folders.clone())).collect()
    };
    let removable = folders_of(&tasks.iter().filter(|task| !task.is_trigger).collect::<Vec<_>>());
    let is_default = tasks.iter().any(|task| task.is_case) && !options.no_ablate && !options.noise;
    let mut twins = Vec::new();
    if options.ablate_each {
        twins.extend(skill_names(&removable).into_iter().map(Variant::Without));
    } else if (is_default || (options.ablate && !options.no_ablate)) && !removable.is_empty() {
        twins.push(Variant::NoSkills);
    }
    if options.noise {
        twins.push(Variant::Same);
    }
    if let Some((name, folder)) =
        options.skills_from.as_ref().zip(folders_of(&tasks.iter().collect::<Vec<_>>()).first())
    {
        twins.push(Variant::AtRevision {
            name: name.clone(),
            commit: resolve_revision(project, folder, name)?.1,
        });
    }
    Ok(twins)
}

/// A resumed run keeps its own arms. `default` names the agent for a suite, where none is declared or chosen.
pub(super) fn choose(
    project: &Project,
    tasks: &[TaskOutline],
    options: &Options,
    resumed: Option<&RunRecord>,
    default: impl FnOnce() -> Result<String, Error>,
) -> Result<Vec<Arm>, Error> {
    if let Some(record) = resumed {
        let entries = record.agents.iter().filter(|entry| entry.twin_of.is_none());
        let mut arms = entries
            .map(|entry| Arm::of_entry(project, record, entry))
            .collect::<Result<Vec<_>, _>>()?;
        for arm in arms.iter_mut().filter(|arm| arm.config.takes_model()) {
            match &options.models[..] {
                [] => {}
                [model] => {
                    arm.config.model = Some(model.clone());
                    arm.based_on.get_or_insert_with(|| arm.config.id.clone());
                }
                _ => return Err(Error::usage("with --resume, one --model corrects the run's; to compare models, start a new run".to_owned())),
            }
        }
        return Ok(arms);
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
    let mut arms = Vec::new();
    for config in project.select_agents(&ids)? {
        let twins = twins_of(&config, project, tasks, options)?;
        if !config.takes_model() || options.models.is_empty() {
            arms.push(Arm { config, based_on: None, twins });
            continue;
        }
        for model in &options.models {
            let id = if options.models.len() == 1 {
                config.id.clone()
            } else {
                Id::like(&format!("{}-{model}", config.id))
            };
            let with_model = Agent { id, model: Some(model.clone()), ..config.clone() };
            arms.push(Arm {
                config: with_model,
                based_on: Some(config.id.clone()),
                twins: twins.clone(),
            });
        }
    }
    if !options.models.is_empty() && arms.iter().all(|arm| arm.based_on.is_none()) {
        return Err(Error::usage("--model is for presets and ACP agents, and no chosen agent is one; write the model into its `command`".to_owned()));
    }
    let twins = || arms.iter().flat_map(|arm| &arm.twins);
    if options.skills_from.is_some()
        && !twins().any(|twin| matches!(twin, Variant::AtRevision { .. }))
    {
        return Err(Error::usage(
            "--skills-from compares versions of skills, but no chosen agent or task has any"
                .to_owned(),
        ));
    }
    if (options.ablate || options.ablate_each) && !has_cases && !twins().any(Variant::lacks_skills)
    {
        return Err(Error::usage(
            "--ablate takes skills away, but no chosen agent has `skills`".to_owned(),
        ));
    }
    Ok(arms)
}

/// The first preset that is installed and has a key.
pub(super) fn ready_preset(
    project: &Project,
    options: &Options,
    host: &Host,
) -> Result<String, Error> {
    let agent = PresetStatus::first_ready(project, options.models.first(), host)
        .map_err(|lacks| Error::usage(format!("no agent is ready to run:\n{lacks}")))?;
    Ok(agent.id.to_string())
}

/// The agents that a run of these tasks with these options has, twins included.
pub fn agent_ids(project: &Project, tasks: &TaskSet, options: &Options) -> Result<Vec<Id>, Error> {
    let resumed =
        options.resume.as_ref().map(StoredRun::open).transpose()?.and_then(|run| run.record);
    let arms = choose(project, &tasks.outline(), options, resumed.as_ref(), || {
        ready_preset(project, options, &Host::from_env())
    })?;
    let twins = arms.iter().flat_map(|arm| arm.twins.iter().map(|variant| arm.twin_id(variant)));
    Ok(twins.chain(arms.iter().map(|arm| arm.config.id.clone())).collect())
}

/// Each twin comes before its agent.
pub(super) fn resolve(
    project: &Project,
    arms: &[Arm],
    tasks: &[ResolvedTask],
    sandbox: &SandboxContext,
    monitor: &Monitor,
) -> Result<Vec<ResolvedAgent>, Error> {
    let mut agents = Vec::new();
    for arm in arms {
        for variant in &arm.twins {
            agents.push(arm.resolve_twin(variant, project, tasks, sandbox, monitor)?);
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
    tasks: &[ResolvedTask],
    sandbox: &SandboxContext,
    monitor: &Monitor,
) -> Result<ResolvedAgent, Error> {
    let Some(id) = id else { return Ok(ResolvedAgent::nop(project)) };
    if let Some(record) = record
        && let Some(entry) = record.agents.iter().find(|entry| entry.id == *id)
    {
        let arm = Arm::of_entry(project, record, entry)?;
        return if let Some(variant) = entry.variant() {
            arm.resolve_twin(variant, project, tasks, sandbox, monitor)
        } else {
            arm.resolve(project, sandbox, monitor)
        };
    }
    let alone = |config| Arm { config, based_on: None, twins: Vec::new() };
    if project.agent(id.as_str()).is_err()
        && let Some(arm) = project
            .manifest()
            .agents
            .iter()
            .cloned()
            .map(alone)
            .find(|arm| arm.twin_id(&Variant::NoSkills) == *id)
    {
        let arm = Arm { twins: vec![Variant::NoSkills], ..arm };
        return arm.resolve_twin(&Variant::NoSkills, project, tasks, sandbox, monitor);
    }
    alone(project.select_agents(&[id.to_string()])?.remove(0)).resolve(project, sandbox, monitor)
}
