//! The checks that a run must pass before its first trial.

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_base::text::{printable, suggest};
use testbay_tasks::skill::SkillSet;
use testbay_tasks::workspace::{self, PLACEHOLDER, ResolvedTask, TaskSet};

use crate::agent::{Accounting, ResolvedAgent};
use crate::environment::SandboxContext;

/// Fails unless every agent can start here, and reach its model. Returns warnings.
pub(super) fn check_machine(
    tasks: &TaskSet,
    agents: &[ResolvedAgent],
    sandbox: &SandboxContext,
) -> Result<Vec<String>, Error> {
    let configs = || tasks.tasks.iter().map(|task| &task.config);
    let of_agents = agents.iter().map(|agent| &agent.network);
    let of_setups = configs().filter_map(|task| Some(&task.setup.as_ref()?.network));
    let of_checks = configs().flat_map(|task| task.command_checks()).map(|check| &check.network);
    let of_tasks = tasks.tasks.iter().map(|task| &task.network);
    for network in of_agents.chain(of_setups).chain(of_checks).chain(of_tasks) {
        sandbox.enforces(network)?;
    }
    let mut warnings = Vec::new();
    for agent in agents {
        // A forgotten key would otherwise show only as an agent that always fails.
        let id = agent.arm.based_on.as_ref().unwrap_or(&agent.arm.agent.id);
        let unset = agent
            .program()
            .env
            .iter()
            .filter(|name| !name.contains('*') && sandbox.host.variable(name).is_none());
        let unset = unset.map(|name| format!("{name}, in the `env` of agent `{id}`, is not set"));
        for warning in unset.chain(require_ready(agent, tasks, sandbox)?) {
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
    }
    let mut lacking = tasks.tasks.iter().filter_map(|task| {
        Some((task, testbay_tasks::needs::of(task, &sandbox.host).into_iter().next()?))
    });
    if let Some((task, need)) = lacking.next() {
        let cases = testbay_base::text::counted(1 + lacking.count(), "case");
        warnings.push(format!(
            "{cases} may lack something, which `--dry-run` lists. In {}, {}",
            task.name,
            printable(&need.message)
        ));
    }
    Ok(warnings)
}

/// Fails unless every agent can attempt every task, and be compared fairly with the others.
pub(super) fn check_plan(
    tasks: &TaskSet,
    agents: &[ResolvedAgent],
    monitor: &Monitor,
) -> Result<(), Error> {
    workspace::cells(tasks, &agents.iter().map(|agent| &agent.arm.id).collect::<Vec<_>>())?;
    require_private_skills(tasks, agents)?;
    require_gradable(tasks, agents)?;
    let needs_prompt = agents.iter().any(|agent| !agent.is_scripted());
    for task in &tasks.tasks {
        require_checks(task)?;
        task.mocks(monitor).map_err(|error| {
            Error::usage(format!("task `{}` cannot run: {}", task.name, error.message))
        })?;
        if let Some(leak) = super::leak::of_solution(task) {
            return Err(Error::usage(format!(
                "task `{}` gives its answer away: {}",
                task.name,
                printable(&leak)
            )));
        }
        require_named_skills(task, agents)?;
        require_real_prompt(task, needs_prompt, monitor)?;
        require_room_for_files(task, agents)?;
    }
    Ok(())
}

/// A budget that cannot count an agent would not be held.
pub(super) fn require_known_costs(agents: &[ResolvedAgent]) -> Result<(), Error> {
    let Some(agent) = agents.iter().find(|agent| agent.accounting() == Accounting::Unknown) else {
        return Ok(());
    };
    Err(Error::usage(format!(
        "the budget cannot count agent `{}`, which reports no usage; give it a `stream`, make it a [[preset]] with `hosts` and `key_variables`, or pass `--budget none`",
        &agent.arm.agent.id
    )))
}

/// Returns a warning if the agent can start, but may not reach its model.
fn require_ready(
    agent: &ResolvedAgent,
    tasks: &TaskSet,
    sandbox: &SandboxContext,
) -> Result<Option<String>, Error> {
    let id = &agent.arm.agent.id;
    if !agent.can_start() {
        return Err(Error::usage(format!(
            "agent `{id}` has no way to start; give it a `command`, a `preset`, an `acp` or a `replay`"
        )));
    }
    let Some(preset) = agent.preset() else { return Ok(None) };
    let refuse = |problem| Error::usage(format!("agent `{id}` cannot run, as {problem}"));
    let tasks: Vec<_> = tasks.tasks.iter().map(|task| &task.config).collect();
    if let Some(problem) = preset.problem(agent.program(), &tasks, &sandbox.host) {
        return Err(refuse(problem));
    }
    let is_enforced =
        sandbox.backend.capabilities().confines && sandbox.enforces(&agent.network)?;
    match preset.network_problem(&agent.network).filter(|_| is_enforced) {
        Some(problem) if preset.may_be_redirected(agent.program(), &tasks, &sandbox.host) => {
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
                &agent.arm.agent.id,
                task.name
            )));
        }
    }
    Ok(())
}

/// Fails if an agent reports no tool calls, and every task has a check that reads them. Where only some have, their
/// trials end as `unsupported` before the agent starts.
fn require_gradable(tasks: &TaskSet, agents: &[ResolvedAgent]) -> Result<(), Error> {
    let blind = agents
        .iter()
        .find(|agent| tasks.tasks.iter().all(|task| agent.blind_check(task).is_some()));
    let Some((agent, task)) = blind.zip(tasks.tasks.first()) else { return Ok(()) };
    Err(Error::usage(format!(
        "check `{}` of task `{}` reads tool calls, and agent `{}` reports none; give it a `stream`",
        agent.blind_check(task).unwrap_or_default(),
        task.name,
        agent.arm.agent.id
    )))
}

fn require_named_skills(task: &ResolvedTask, agents: &[ResolvedAgent]) -> Result<(), Error> {
    for (index, check) in task.config.checks.iter().enumerate() {
        let Some(wanted) = check.skill() else { continue };
        let place = format!("check `{}` of task `{}`", task.config.check_name(index), task.name);
        let sets = || agents.iter().map(|agent| &agent.arm.skills).chain([&task.skills]);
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
    let is_everyones = |name: &str| {
        agents.iter().all(|agent| agent.arm.skills.all().any(|skill| skill.name == name))
    };
    let private = agents
        .iter()
        .flat_map(|agent| agent.arm.skills.all())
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
    // With `ablate`, the arms can be compared without any check.
    if task.config.checks.is_empty() && !task.config.ablate {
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
    match (task.prompt(monitor)?, task.config.prompt_file()) {
        (Some(text), Some(path)) if is_placeholder(text) => Err(Error::usage(format!(
            "the prompt of task `{name}` is a placeholder; write the real one in {path}, and run `testbay pin`"
        ))),
        (None, _) if is_needed => Err(Error::usage(format!(
            "task `{name}` has no instructions for an agent; give it a `prompt` or a `prompt_text`"
        ))),
        _ => Ok(()),
    }
}
