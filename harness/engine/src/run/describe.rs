//! Writing down what a run will do.

use std::collections::BTreeMap;

use testbay_base::fs::stored::Stored;
use testbay_runs::record::{AgentEntry, RunRecord, TaskEntry, Variant};
use testbay_tasks::workspace::{ResolvedTask, RunId, TaskSet};

use super::repetitions::Repetitions;
use crate::agent::ResolvedAgent;
use crate::grade::Judge;

pub(super) fn record(
    tasks: &TaskSet,
    agents: &[ResolvedAgent],
    judge: Option<&Judge>,
    repetitions: Repetitions<'_>,
) -> RunRecord {
    let task_entry =
        |task| entry_of(task, Some(repetitions.of(task)).filter(|own| *own != repetitions.default));
    let agent_entry = |agent: &ResolvedAgent| AgentEntry {
        id: agent.config.id.clone(),
        twin_of: agent.twin_of.clone(),
        scripted: agent.is_scripted(),
        skills: agent.skills.names(),
        checksum: agent.checksum(&tasks.tasks),
        based_on: agent.based_on.clone(),
        model: agent.config.model.clone(),
        variant: agent.variant.clone().filter(|variant| *variant != Variant::NoSkills),
    };
    let mut notes = Vec::new();
    for task in &tasks.tasks {
        let of_case = task.config.case.iter().flat_map(|case| case.notes.clone());
        let of_agents = agents.iter().flat_map(|agent| {
            agent
                .ignores(task)
                .into_iter()
                .chain(super::leak::in_skills(task, &agent.skills_for(task)))
        });
        for note in of_case.chain(of_agents) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
    }
    RunRecord {
        version: RunRecord::VERSION,
        run_id: RunId::generate(),
        repetitions: repetitions.default,
        tasks: tasks.tasks.iter().map(task_entry).collect(),
        agents: agents.iter().map(agent_entry).collect(),
        shard: None,
        partial: false,
        judge: judge.map(|judge| judge.entry.clone()),
        skipped: tasks.skipped.clone(),
        notes,
        unlocked: false,
        until_decided: false,
        stopped_after: None,
        extensions: 0,
        budget_usd: None,
        judge_model: None,
        commit: None,
        has_uncommitted_edits: false,
    }
}

fn entry_of(task: &ResolvedTask, repetitions: Option<u32>) -> TaskEntry {
    let config = &task.config;
    let under_test = task.skills.all().filter(|skill| !skill.is_sibling);
    let mut skills: BTreeMap<_, _> =
        under_test.map(|skill| (skill.name.clone(), skill.files.checksum())).collect();
    skills.extend(task.skills.plugins.iter().map(|plugin| {
        (format!("{}{}", TaskEntry::PLUGIN_PREFIX, plugin.name), plugin.files.checksum())
    }));
    TaskEntry {
        name: task.name.clone(),
        reference: task.reference.clone().unwrap_or_else(|| task.name.clone()),
        stem: task.stem.clone(),
        checksum: task.checksum,
        leak: super::leak::find(task),
        repetitions,
        added: None,
        trigger_query: config.prompt_text.clone().filter(|_| config.is_trigger()),
        case_id: config.case.as_ref().map(|case| case.id.clone()),
        title: config.title.clone().filter(|_| config.case.is_some()),
        skills,
    }
}
