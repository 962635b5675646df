//! The checks that a run must pass before its first trial.

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::text::{printable, suggest};
use testbay_tasks::workspace::{self, PLACEHOLDER, ResolvedTask, SkillSet, TaskSet};

use crate::agent::{Accounting, ResolvedAgent};
use crate::environment::SandboxContext;

/// Fails unless every agent can attempt every task, and be compared fairly with the others. Returns warnings.
pub(super) fn check(
    tasks: &TaskSet,
    agents: &[ResolvedAgent],
    sandbox: &SandboxContext,
    monitor: &Monitor,
) -> Result<Vec<String>, Error> {
    workspace::cells(tasks, &agents.iter().map(|agent| &agent.config.id).collect::<Vec<_>>())?;
    let setups = tasks.tasks.iter().filter_map(|task| task.config.setup.as_ref());
    let of_checks =
        tasks.tasks.iter().flat_map(|task| &task.config.checks).map(|check| &check.network);
    for network in agents
        .iter()
        .map(|agent| &agent.network)
        .chain(setups.map(|setup| &setup.network))
        .chain(of_checks)
    {
        sandbox.enforces(network)?;
    }
    let mut warnings = Vec::new();
    for agent in agents {
        warnings.extend(require_ready(agent, tasks, sandbox)?);
    }
    warnings.dedup();
    require_private_skills(tasks, agents)?;
    let needs_prompt = agents.iter().any(|agent| !agent.is_scripted());
    for task in &tasks.tasks {
        require_checks(task)?;
        if let Some(leak) = super::leak::of_solution(task) {
            return Err(Error::usage(format!(
                "task `{}` gives its answer away: {}",
                task.name,
                printable(&leak)
            )));
        }
        require_observable(task, agents)?;
        require_real_prompt(task, needs_prompt, monitor)?;
        require_room_for_files(task, agents)?;
    }
    Ok(warnings)
}

/// A budget that cannot count an agent would not be held.
pub(super) fn require_known_costs(agents: &[ResolvedAgent]) -> Result<(), Error> {
    let Some(agent) = agents.iter().find(|agent| agent.accounting() == Accounting::Unknown) else {
        return Ok(());
    };
    Err(Error::usage(format!(
        "the budget cannot count agent `{}`, which reports no usage; give it a `stream`, make it a [[preset]] with `hosts` and `key_variables`, or pass `--budget none`",
        agent.twin_of.as_ref().unwrap_or(&agent.config.id)
    )))
}

/// Returns a warning if the agent can start, but may not reach its model.
fn require_ready(
    agent: &ResolvedAgent,
    tasks: &TaskSet,
    sandbox: &SandboxContext,
) -> Result<Option<String>, Error> {
    let id = agent.twin_of.as_ref().unwrap_or(&agent.config.id);
    if !agent.can_start() {
        return Err(Error::usage(format!(
            "agent `{id}` has no way to start; give it a `command`, a `preset`, an `acp` or a `replay`"
        )));
    }
    let Some(preset) = agent.preset() else { return Ok(None) };
    let refuse = |problem| Error::usage(format!("agent `{id}` cannot run, as {problem}"));
    let tasks: Vec<_> = tasks.tasks.iter().map(|task| &task.config).collect();
    if let Some(problem) = preset.problem(&agent.config, &tasks, &sandbox.host) {
        return Err(refuse(problem));
    }
    let is_enforced =
        sandbox.backend.capabilities().confines && sandbox.enforces(&agent.network)?;
    match preset.network_problem(&agent.network).filter(|_| is_enforced) {
        Some(problem) if preset.may_be_redirected(&agent.config, &tasks, &sandbox.host) => {
            Ok(Some(format!(
                "unless its own settings name another service, agent `{id}` will fail, as {problem}"
            )))
        }
        Some(problem) => Err(refuse(problem)),
        None => Ok(None),
    }
}

/// An agent's own files are left out of what is graded, so none may take the place of a task's.
fn require_room_for_files(task: &ResolvedTask, agents: &[ResolvedAgent]) -> Result<(), Error> {
    for agent in agents {
        if let Some(path) = agent.file_in_the_way(task) {
            return Err(Error::usage(format!(
                "`{}`, in the `files` of agent `{}`, would replace a file of task `{}`; install it elsewhere, such as under `~/`",
                printable(&path.to_string_lossy()),
                agent.twin_of.as_ref().unwrap_or(&agent.config.id),
                task.name
            )));
        }
    }
    Ok(())
}

/// Fails if one of a task's checks could not see what it asks about, and so would give a verdict on nothing.
fn require_observable(task: &ResolvedTask, agents: &[ResolvedAgent]) -> Result<(), Error> {
    let blind_agent = agents.iter().find(|agent| !agent.is_scripted() && !agent.has_events());
    for (index, check) in task.config.checks.iter().enumerate() {
        let place = format!("check `{}` of task `{}`", task.config.check_name(index), task.name);
        if let Some(agent) =
            blind_agent.filter(|_| check.needs_events() && task.config.case.is_none())
        {
            let id = agent.twin_of.as_ref().unwrap_or(&agent.config.id);
            return Err(Error::usage(format!(
                "{place} reads tool calls, and agent `{id}` reports none; give it a `stream`"
            )));
        }
        let Some(wanted) = &check.skill else { continue };
        let sets = || agents.iter().map(|agent| &agent.skills).chain([&task.skills]);
        if sets().all(|set| set.find(&wanted.name).is_none())
            && !agents.iter().all(ResolvedAgent::is_scripted)
        {
            let names: Vec<String> = sets().flat_map(SkillSet::names).collect();
            let hint = suggest(&wanted.name, &names.iter().map(String::as_str).collect::<Vec<_>>());
            return Err(Error::usage(format!(
                "{place} names the skill `{}`, which no chosen agent has; {hint}",
                printable(&wanted.name)
            )));
        }
    }
    Ok(())
}

/// Fails if a task hands everyone a skill that only some agents should have.
fn require_private_skills(tasks: &TaskSet, agents: &[ResolvedAgent]) -> Result<(), Error> {
    let is_everyones =
        |name: &str| agents.iter().all(|agent| agent.skills.all().any(|skill| skill.name == name));
    let private = agents
        .iter()
        .flat_map(|agent| agent.skills.all())
        .filter(|skill| !is_everyones(&skill.name));
    for (skill, page) in
        private.filter_map(|skill| Some((&skill.name, skill.files.tree().get("SKILL.md")?)))
    {
        for task in &tasks.tasks {
            if let Some((path, _)) = task
                .visible_files()
                .find(|(path, file)| file.digest == page.digest && path.ends_with(".md"))
            {
                return Err(Error::usage(format!(
                    "task `{}` gives every agent the skill `{skill}`, as `{path}`, so none would be without it; `exclude` it from the assets",
                    task.name
                )));
            }
        }
    }
    Ok(())
}

pub(super) fn require_checks(task: &ResolvedTask) -> Result<(), Error> {
    if task.config.checks.is_empty() {
        return Err(Error::usage(format!(
            "task `{}` has nothing to grade it by; add a [[task.check]]",
            task.name
        )));
    }
    Ok(())
}

pub(super) fn is_placeholder(prompt: &[u8]) -> bool {
    memchr::memmem::find(prompt, PLACEHOLDER.as_bytes()).is_some()
}

fn require_real_prompt(
    task: &ResolvedTask,
    is_needed: bool,
    monitor: &Monitor,
) -> Result<(), Error> {
    let name = &task.name;
    match (task.prompt(monitor)?, &task.config.prompt) {
        (Some(text), Some(path)) if is_placeholder(text) => Err(Error::usage(format!(
            "the prompt of task `{name}` is a placeholder; write the real one in {path}, and run `testbay pin`"
        ))),
        (None, _) if is_needed => Err(Error::usage(format!(
            "task `{name}` has no instructions for an agent; give it a `prompt` or a `prompt_text`"
        ))),
        _ => Ok(()),
    }
}
