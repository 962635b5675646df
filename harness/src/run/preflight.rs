//! The checks that a run must pass before its first trial.

use super::RunError;
use crate::agent::ResolvedAgent;
use crate::environment::SandboxContext;
use crate::progress::Monitor;
use crate::workspace::{self, PLACEHOLDER, ResolvedTask, TaskSet};

/// Fails unless every agent can attempt every task, and be compared fairly with the others.
pub(super) fn check(
    tasks: &TaskSet,
    agents: &[ResolvedAgent],
    sandbox: &SandboxContext,
    monitor: &Monitor,
) -> Result<(), RunError> {
    workspace::cells(tasks, &agents.iter().map(|agent| &agent.config.id).collect::<Vec<_>>())?;
    let setups = tasks.tasks.iter().filter_map(|task| task.config.setup.as_ref());
    for network in
        agents.iter().map(|agent| &agent.network).chain(setups.map(|setup| &setup.network))
    {
        sandbox.enforces(network)?;
    }
    require_private_skills(tasks, agents)?;
    let needs_prompt = agents.iter().any(|agent| !agent.is_scripted());
    for task in &tasks.tasks {
        require_checks(task)?;
        require_real_prompt(task, needs_prompt, monitor)?;
    }
    Ok(())
}

/// Fails if a task hands everyone a skill that only some agents should have.
fn require_private_skills(tasks: &TaskSet, agents: &[ResolvedAgent]) -> Result<(), RunError> {
    let is_everyones =
        |name: &str| agents.iter().all(|agent| agent.skills.iter().any(|skill| skill.name == name));
    let private =
        agents.iter().flat_map(|agent| &agent.skills).filter(|skill| !is_everyones(&skill.name));
    for (skill, page) in
        private.filter_map(|skill| Some((&skill.name, skill.files.tree().get("SKILL.md")?)))
    {
        for task in &tasks.tasks {
            if let Some((path, _)) = task
                .visible_files()
                .find(|(path, file)| file.digest == page.digest && path.ends_with(".md"))
            {
                return Err(RunError::Request(format!(
                    "task `{}` gives every agent the skill `{skill}`, as `{path}`, so none would be without it; `exclude` it from the assets",
                    task.name
                )));
            }
        }
    }
    Ok(())
}

pub(super) fn require_checks(task: &ResolvedTask) -> Result<(), RunError> {
    if task.config.checks.is_empty() {
        return Err(RunError::Request(format!(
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
) -> Result<(), RunError> {
    let name = &task.name;
    match (task.prompt(monitor)?, &task.config.prompt) {
        (Some(text), Some(path)) if is_placeholder(text) => Err(RunError::Request(format!(
            "the prompt of task `{name}` is a placeholder; write the real one in {path}, and run `testbay pin`"
        ))),
        (None, _) if is_needed => Err(RunError::Request(format!(
            "task `{name}` has no instructions for an agent; give it a `prompt`"
        ))),
        _ => Ok(()),
    }
}
