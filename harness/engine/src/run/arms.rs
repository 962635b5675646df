//! Choosing a run's agents, and the baselines that each is compared with.

use std::collections::BTreeSet;

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_runs::record::{AgentEntry, RunRecord, Variant};
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{Id, Start};
use testbay_tasks::skill::{SkillSet, resolve_revision, skills_of};
use testbay_tasks::workspace::ResolvedTask;

use super::{Ablation, Options};
use crate::agent::Family;

/// Whether these tasks are about what a model does with a skill, so that scripted agents would show nothing.
pub(super) fn need_a_model(tasks: &[ResolvedTask]) -> bool {
    tasks.iter().any(|task| task.config.ablate || task.config.is_trigger)
}

/// `ids` are the chosen agents, or with none, all that are declared. Without any they are `oracle` and `nop`.
pub(super) fn choose(
    project: &Project,
    ids: &[String],
    tasks: &[ResolvedTask],
    options: &Options,
    monitor: &Monitor,
) -> Result<Vec<Family>, Error> {
    let scripted = Start::SCRIPTED.map(|(id, _)| id.to_owned());
    let ids = if ids.is_empty() && project.agents.is_empty() { &scripted } else { ids };
    let mut families = Vec::new();
    for agent in project.select_agents(ids)? {
        let baselines =
            baselines_of(&skills_of(project, &agent, monitor)?, project, tasks, options)?;
        if !agent.program.takes_model() || options.models.is_empty() {
            families.push(Family { agent, based_on: None, baselines });
            continue;
        }
        for model in &options.models {
            let mut with_model = agent.clone();
            with_model.program.model = Some(model.clone());
            if options.models.len() > 1 {
                with_model.id = Id::like(&format!("{}-{model}", agent.id));
            }
            families.push(Family {
                agent: with_model,
                based_on: Some(agent.id.clone()),
                baselines: baselines.clone(),
            });
        }
    }
    let baselines = || families.iter().flat_map(|family| &family.baselines);
    let refusal = if !options.models.is_empty()
        && families.iter().all(|family| family.based_on.is_none())
    {
        "--model is for presets and ACP agents, and no chosen agent is one; write the model into its `command`"
    } else if options.skills_from.is_some()
        && !baselines().any(|variant| matches!(variant, Variant::AtRevision { .. }))
    {
        "--skills-from compares versions of skills, but no chosen agent or task has any"
    } else if matches!(options.ablation, Some(Ablation::All | Ablation::Each))
        && !need_a_model(tasks)
        && !baselines().any(Variant::lacks_skills)
    {
        "--ablate takes skills away, but no chosen agent has `skills`"
    } else {
        return Ok(families);
    };
    Err(Error::usage(refusal))
}

/// The baselines that the options ask for, as far as an agent with these skills and the tasks have any to differ in.
fn baselines_of(
    own: &SkillSet,
    project: &Project,
    tasks: &[ResolvedTask],
    options: &Options,
) -> Result<Vec<Variant>, Error> {
    let removable =
        || tasks.iter().filter(|task| !task.config.is_trigger).flat_map(|task| [own, &task.skills]);
    let is_default = tasks.iter().any(|task| task.config.ablate) && !options.noise;
    let mut baselines = Vec::new();
    match options.ablation.unwrap_or(if is_default { Ablation::All } else { Ablation::None }) {
        Ablation::Each => baselines.extend(
            removable()
                .flat_map(SkillSet::names)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .map(Variant::Without),
        ),
        Ablation::All if removable().any(|skills| !skills.is_empty()) => {
            baselines.push(Variant::NoSkills)
        }
        Ablation::All | Ablation::None => {}
    }
    baselines.extend(options.edited.clone());
    if options.noise {
        baselines.push(Variant::Same);
    }
    if let Some(name) = &options.skills_from
        && let Some(folder) = tasks
            .iter()
            .flat_map(|task| [own, &task.skills])
            .flat_map(SkillSet::source_folders)
            .next()
    {
        baselines.push(Variant::AtRevision {
            name: name.clone(),
            commit: resolve_revision(project, &folder, name)?.1,
        });
    }
    Ok(baselines)
}

/// A resumed run keeps its own agents. One of `models` corrects theirs.
pub(super) fn of_record(
    project: &Project,
    record: &RunRecord,
    models: &[String],
) -> Result<Vec<Family>, Error> {
    let entries = record.agents.iter().filter(|entry| entry.twin_of.is_none());
    let mut families =
        entries.map(|entry| of_entry(project, record, entry)).collect::<Result<Vec<_>, _>>()?;
    for Family { agent, based_on, .. } in
        families.iter_mut().filter(|family| family.agent.program.takes_model())
    {
        match models {
            [] => {}
            [model] => {
                agent.program.model = Some(model.clone());
                based_on.get_or_insert_with(|| agent.id.clone());
            }
            _ => {
                return Err(Error::usage(
                    "with --resume, one --model corrects the run's; to compare models, start a new run",
                ));
            }
        }
    }
    Ok(families)
}

fn of_entry(project: &Project, record: &RunRecord, entry: &AgentEntry) -> Result<Family, Error> {
    let id = entry.twin_of.as_ref().unwrap_or(&entry.id);
    let mut agent =
        project.select_agents(&[entry.based_on.as_ref().unwrap_or(id).to_string()])?.remove(0);
    agent.id = id.clone();
    if entry.based_on.is_some() {
        agent.program.model.clone_from(&entry.model);
    }
    let baselines = record.agents.iter().filter(|other| other.twin_of.as_ref() == Some(id));
    Ok(Family {
        agent,
        based_on: entry.based_on.clone(),
        baselines: baselines.filter_map(AgentEntry::variant).cloned().collect(),
    })
}

/// The agent that an attempt was prepared for, and which of its baselines that is, if it is one.
pub(super) fn family_of(
    project: &Project,
    id: &Id,
    record: Option<&RunRecord>,
) -> Result<(Family, Option<Variant>), Error> {
    if let Some(record) = record
        && let Some(entry) = record.agents.iter().find(|entry| entry.id == *id)
    {
        return Ok((of_entry(project, record, entry)?, entry.variant().cloned()));
    }
    let mut ablated = project.agents.iter().cloned().map(|agent| Family {
        agent,
        based_on: None,
        baselines: vec![Variant::NoSkills],
    });
    if project.agent(id.as_str()).is_err()
        && let Some(family) = ablated.find(|family| family.id_of(Some(&Variant::NoSkills)) == *id)
    {
        return Ok((family, Some(Variant::NoSkills)));
    }
    let agent = project.select_agents(&[id.to_string()])?.remove(0);
    Ok((Family { agent, based_on: None, baselines: Vec::new() }, None))
}
