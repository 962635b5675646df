//! What a run will do. `--dry-run` prints this plan, `run` stores it as `run.json`, and `--resume` reads that back.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use testbay_base::error::Error;
use testbay_base::fs::stored::Stored;
use testbay_base::progress::Monitor;
use testbay_base::text::some_of;
use testbay_runs::record::{AgentEntry, RunRecord, TaskEntry, Variant};
use testbay_runs::shard::Shard;
use testbay_runs::stored::StoredRun;
use testbay_sandbox::Host;
use testbay_tasks::manifest::{MAX_REPETITIONS, Project};
use testbay_tasks::model::{Id, Note, Prompt, Task, Vendor};
use testbay_tasks::workspace::{Part, PinnedFiles, ResolvedTask, RunId, TaskSet};

use super::{Options, arms, leak, preflight};
use crate::agent::{PresetStatus, ResolvedAgent};

/// Making a plan writes nothing, and needs no sandbox and no key.
pub struct Plan<'a> {
    /// It has no judge yet, as choosing one needs a key.
    pub record: RunRecord,
    /// The preset that was chosen because no agent was named or declared.
    pub default_preset: Option<String>,
    /// What each preset lacks, if none is ready to be the default. The plan then uses the first, to count the trials.
    pub(super) none_ready: Option<String>,
    pub(super) project: &'a Project,
    pub(super) tasks: &'a TaskSet,
    /// Each baseline comes before its agent.
    pub(super) agents: Vec<ResolvedAgent>,
    pub(super) resumed: Option<StoredRun>,
}

impl<'a> Plan<'a> {
    /// Fails for whatever would stop the run on any machine.
    pub fn new(
        project: &'a Project,
        tasks: &'a TaskSet,
        options: &Options,
        host: &Host,
        monitor: &Monitor,
    ) -> Result<Self, Error> {
        let resumed =
            options.resume.as_deref().map(|dir| open_resumable(project, dir)).transpose()?;
        let earlier = resumed.as_ref().and_then(|run| run.record.as_ref());
        options.shard.as_ref().map(Shard::check).transpose()?;
        if options.reuse.is_some()
            && (options.shard.is_some() || earlier.is_some_and(|record| record.shard.is_some()))
        {
            return Err(Error::usage(
                "two shards could reuse the same earlier trial, which would then count twice; leave out --reuse",
            ));
        }
        let (repetitions, own_repetitions) = repetitions(project, &tasks.tasks, options, earlier)?;
        tasks.verify(monitor)?;

        let (mut default_preset, mut none_ready) = (None, None);
        if earlier.is_none()
            && options.agents.is_empty()
            && project.agents.is_empty()
            && arms::need_a_model(&tasks.tasks)
        {
            let ready = PresetStatus::first_ready(project, options.models.first(), host);
            default_preset = Some(
                ready.as_ref().map_or(Vendor::ALL[0].name(), |agent| agent.id.as_str()).to_owned(),
            );
            none_ready = ready.err();
        }
        let ids =
            if default_preset.is_some() { default_preset.as_slice() } else { &options.agents };
        let families = match earlier {
            Some(record) => arms::of_record(project, record, &options.models)?,
            None => arms::choose(project, ids, &tasks.tasks, options, monitor)?,
        };
        let invoke = earlier.map_or(options.invoke, |record| record.invoke);
        let mut agents = Vec::new();
        for family in &families {
            for variant in family.baselines.iter().map(Some).chain([None]) {
                let mut arm = family.arm(variant, project, &tasks.tasks, monitor)?;
                arm.invokes = invoke;
                agents.push(ResolvedAgent::new(project, arm, host, monitor)?);
            }
        }
        preflight::check_plan(tasks, &agents, monitor)?;

        let namesakes = namesakes(&tasks.tasks);
        let task_entry = |(task, own): (&ResolvedTask, u32)| TaskEntry {
            skill_folder: task
                .skill_folder
                .clone()
                .filter(|folder| namesakes.contains(folder.as_str())),
            ..task_entry(task, Some(own).filter(|own| *own != repetitions))
        };
        let record = RunRecord {
            version: RunRecord::VERSION,
            run_id: RunId::generate(),
            repetitions,
            tasks: tasks.tasks.iter().zip(own_repetitions).map(task_entry).collect(),
            agents: agents.iter().map(|agent| agent_entry(agent, &tasks.tasks)).collect(),
            shard: options.shard.clone(),
            partial: false,
            judge: None,
            skipped: tasks.skipped.clone(),
            notes: notes(&tasks.tasks, &agents),
            unlocked: project.is_unlocked(),
            grants: project.grants.clone(),
            user: None,
            ignored_keys: project.manifest().ignore_keys.clone(),
            invoke,
            until_decided: options.until_decided,
            stopped_after: None,
            extensions: options.earlier_looks,
            budget_usd: options.budget_usd.filter(|usd| usd.is_finite()),
            judge_model: options.judge_model.clone().or_else(|| earlier?.judge_model.clone()),
            commit: None,
            has_uncommitted_edits: false,
        };
        Ok(Self {
            record,
            default_preset: default_preset.filter(|_| none_ready.is_none()),
            none_ready,
            project,
            tasks,
            agents,
            resumed,
        })
    }
}

/// One task without checks, which gives an agent this prompt and these files.
pub(crate) fn single_prompt(name: &str, prompt: String, workspace: PinnedFiles) -> TaskSet {
    // A task may lack checks only if it has `ablate`.
    let task = Task {
        id: Id::like(name),
        prompt: Some(Prompt::Text(prompt)),
        ablate: true,
        ..Task::default()
    };
    let mut tasks = TaskSet::default();
    tasks.tasks.push(ResolvedTask::from_parts(task, [(Part::Workspace, workspace)].into()));
    tasks
}

/// The run's number of repetitions, which is the commonest, and each task's.
fn repetitions(
    project: &Project,
    tasks: &[ResolvedTask],
    options: &Options,
    resumed: Option<&RunRecord>,
) -> Result<(u32, Vec<u32>), Error> {
    if let Some(record) = resumed {
        let own: BTreeMap<_, _> = record
            .tasks
            .iter()
            .filter_map(|entry| Some((&entry.name, entry.repetitions?)))
            .collect();
        return Ok((
            record.repetitions,
            tasks.iter().map(|task| *own.get(&task.name).unwrap_or(&record.repetitions)).collect(),
        ));
    }
    if options.repetitions.is_some_and(|count| !(1..=MAX_REPETITIONS).contains(&count)) {
        return Err(Error::usage(format!("the repetitions must be from 1 to {MAX_REPETITIONS}")));
    }
    let of_task = |task: &ResolvedTask| {
        options
            .repetitions
            .or(task.config.repetitions)
            .or(project.manifest().repetitions)
            .unwrap_or(1)
    };
    let own: Vec<u32> = tasks.iter().map(of_task).collect();
    let mut sorted = own.clone();
    sorted.sort_unstable();
    let commonest =
        sorted.chunk_by(|a, b| a == b).max_by_key(|same| same.len()).map_or(1, |same| same[0]);
    Ok((commonest, own))
}

/// The folders of the tested skills that share their name with another.
fn namesakes(tasks: &[ResolvedTask]) -> HashSet<&str> {
    let mut by_name: BTreeMap<_, HashSet<&str>> = BTreeMap::new();
    for folder in tasks.iter().filter_map(|task| task.skill_folder.as_deref()) {
        by_name.entry(folder.rsplit('/').next()).or_default().insert(folder);
    }
    by_name.into_values().filter(|folders| folders.len() > 1).flatten().collect()
}

fn task_entry(task: &ResolvedTask, repetitions: Option<u32>) -> TaskEntry {
    let config = &task.config;
    let skills = task.skills.tested().map(|skill| (skill.name.clone(), skill.files.checksum()));
    let plugins = task.skills.plugins.iter().map(|plugin| {
        (format!("{}{}", TaskEntry::PLUGIN_PREFIX, plugin.name), plugin.files.checksum())
    });
    TaskEntry {
        name: task.name.clone(),
        reference: task.reference.clone().unwrap_or_else(|| task.name.clone()),
        stem: task.stem.clone(),
        checksum: task.checksum,
        leak: leak::find(task),
        repetitions,
        added: None,
        trigger_query: config
            .is_trigger
            .then(|| config.prompt_text().unwrap_or(&task.name).to_owned()),
        case_id: config.written_id.clone(),
        title: config.title.clone(),
        skills: skills.chain(plugins).collect(),
        // `claude plugin eval` scores such a case in both arms.
        needs_skill: config.claude.is_none()
            && config.has_judge_check()
            && config.checks.iter().all(|check| check.needs_skills),
        skill_folder: None,
        blocked: false,
        ungraded: config.checks.is_empty(),
    }
}

fn agent_entry(agent: &ResolvedAgent, tasks: &[ResolvedTask]) -> AgentEntry {
    let arm = &agent.arm;
    AgentEntry {
        id: arm.id.clone(),
        twin_of: arm.variant.as_ref().map(|_| arm.agent.id.clone()),
        scripted: agent.is_scripted(),
        skills: arm.skills.names(),
        checksum: agent.checksum(tasks),
        based_on: arm.based_on.clone(),
        model: agent.program().model.clone(),
        variant: arm.variant.clone().filter(|variant| *variant != Variant::NoSkills),
    }
}

/// What a reader of the results should know, each sentence once.
fn notes(tasks: &[ResolvedTask], agents: &[ResolvedAgent]) -> Vec<String> {
    let mut notes = Vec::new();
    for task in tasks {
        notes.extend(task.config.notes.iter().map(Note::as_sentence));
        notes.extend(task.manual_skill().filter(|_| task.config.can_invoke()).map(|skill| {
            format!(
                "{} has `disable-model-invocation`, so the arm with it invokes it by name.",
                skill.name
            )
        }));
        for agent in agents {
            notes.extend(agent.ignores(task));
            if agent.arm.variant != Some(Variant::NoSkills) {
                notes.extend(leak::in_skills(task, &agent.arm.skills_for(task)));
            }
        }
    }
    let baselines = agents.iter().filter(|agent| agent.arm.variant == Some(Variant::NoSkills));
    let kept = baselines.flat_map(|agent| tasks.iter().map(|task| agent.arm.skills_for(task)));
    let kept = some_of(kept.flat_map(|set| {
        let plugins =
            set.host_plugins.iter().map(|plugin| format!("the rest of the plugin {}", plugin.name));
        Vec::from_iter(plugins.chain(set.supporting.iter().map(|skill| skill.name.clone())))
    }));
    if !kept.is_empty() {
        notes.push(format!(
            "The baseline lacks only the tested skill. Both arms have what that links to or comes with: {kept}."
        ));
    }
    let mut seen = HashSet::new();
    notes.retain(|note| seen.insert(note.clone()));
    notes
}

pub(super) fn open_resumable(project: &Project, dir: &Path) -> Result<StoredRun, Error> {
    let run = StoredRun::open(dir)?;
    let Some(record) = &run.record else {
        let message = format!(
            "`run` did not start {}; finish its attempts with `exec` and `grade`",
            run.name()
        );
        return Err(Error::usage(message));
    };
    let home = project.output_root().join(record.run_id.as_str());
    if run.dir != home {
        return Err(Error::usage(format!(
            "a run is resumed in its project; move {} to {}",
            run.dir.display(),
            home.display()
        )));
    }
    Ok(run)
}

#[cfg(test)]
mod tests;
