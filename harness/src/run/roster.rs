//! Who attempts what in a run, checked before any of it begins.

use super::{Options, RunError, RunRecord};
use crate::agent::Player;
use crate::attempt::Arena;
use crate::manifest::{Agent, Id, Project};
use crate::progress::Monitor;
use crate::workspace::{PLACEHOLDER, Stock, TaskSet};

const TWIN_SUFFIX: &str = "-no-skills";

/// The agents that a run with these options has, twins included.
#[doc(hidden)]
pub fn agent_ids(project: &Project, options: &Options) -> Result<Vec<Id>, RunError> {
    let resumed =
        options.resume.as_ref().map(super::StoredRun::open).transpose()?.and_then(|run| run.record);
    let (agents, ablate) = chosen(project, options, resumed.as_ref())?;
    let twins = agents.iter().filter(|agent| ablate && !agent.skills.is_empty()).map(twin_id);
    Ok(twins.chain(agents.iter().map(|agent| agent.id.clone())).collect())
}

/// The declared agents that run, and whether their twins do.
fn chosen(
    project: &Project,
    options: &Options,
    resumed: Option<&RunRecord>,
) -> Result<(Vec<Agent>, bool), RunError> {
    let (mut ids, mut ablate) = (options.agents.clone(), options.ablate);
    if let Some(record) = resumed {
        let declared = record.agents.iter().filter(|agent| agent.twin_of.is_none());
        ids = declared.map(|agent| agent.id.to_string()).collect();
        ablate = ids.len() < record.agents.len();
    } else if ids.is_empty() && project.manifest().agents.is_empty() {
        ids = [Agent::ORACLE, Agent::NOP].map(str::to_owned).into();
    }
    Ok((project.select_agents(&ids)?, ablate))
}

pub(super) fn players(
    project: &Project,
    options: &Options,
    resumed: Option<&RunRecord>,
    arena: &Arena,
    monitor: &Monitor,
) -> Result<Vec<Player>, RunError> {
    let ((agents, ablate), mut players) = (chosen(project, options, resumed)?, Vec::new());
    for agent in agents {
        if ablate && !agent.skills.is_empty() {
            players.push(twin(project, &agent, arena, monitor)?);
        }
        let player = Player::new(project, agent, arena, monitor)?;
        if !player.is_defined() {
            return Err(RunError::Request(format!(
                "agent `{}` has no way to start; give it a `command`, a `preset` or a `replay`",
                player.agent.id
            )));
        }
        players.push(player);
    }
    if ablate && players.iter().all(|player| player.twin_of.is_none()) {
        return Err(RunError::Request(
            "--ablate takes skills away, but no chosen agent has `skills`".to_owned(),
        ));
    }
    Ok(players)
}

fn twin_id(agent: &Agent) -> Id {
    Id::like(&format!("{}{TWIN_SUFFIX}", agent.id))
}

fn twin(
    project: &Project,
    agent: &Agent,
    arena: &Arena,
    monitor: &Monitor,
) -> Result<Player, RunError> {
    let id = twin_id(agent);
    if project.agent(id.as_str()).is_ok() {
        return Err(RunError::Request(format!(
            "--ablate needs the name `{id}`; rename that agent"
        )));
    }
    let mut player =
        Player::new(project, Agent { skills: Vec::new(), ..agent.clone() }, arena, monitor)?;
    player.twin_of = Some(std::mem::replace(&mut player.agent.id, id));
    Ok(player)
}

/// The agent that an attempt was prepared for.
pub(super) fn player_named(
    project: &Project,
    id: Option<&Id>,
    arena: &Arena,
    monitor: &Monitor,
) -> Result<Player, RunError> {
    let Some(id) = id else { return Ok(Player::built_in(project, false)) };
    let mut declared = project.manifest().agents.iter();
    if let Some(agent) =
        declared.find(|agent| twin_id(agent) == *id && project.agent(id.as_str()).is_err())
    {
        return twin(project, agent, arena, monitor);
    }
    Ok(Player::new(project, project.select_agents(&[id.to_string()])?.remove(0), arena, monitor)?)
}

/// Fails if a task hands everyone a skill that only some agents should have.
pub(super) fn require_private_skills(tasks: &TaskSet, players: &[Player]) -> Result<(), RunError> {
    let is_everyones = |name: &str| {
        players.iter().all(|player| player.skills.iter().any(|skill| skill.name == name))
    };
    let private =
        players.iter().flat_map(|player| &player.skills).filter(|skill| !is_everyones(&skill.name));
    for (skill, page) in
        private.filter_map(|skill| Some((&skill.name, skill.bundle.tree().get("SKILL.md")?)))
    {
        for stock in &tasks.stocks {
            if let Some((path, _)) = stock
                .given()
                .find(|(path, file)| file.digest == page.digest && path.ends_with(".md"))
            {
                return Err(RunError::Request(format!(
                    "task `{}` gives every agent the skill `{skill}`, as `{path}`, so none would be without it; `exclude` it from the assets",
                    stock.name
                )));
            }
        }
    }
    Ok(())
}

pub(super) fn require_checks(stock: &Stock) -> Result<(), RunError> {
    if stock.task.checks.is_empty() {
        return Err(RunError::Request(format!(
            "task `{}` has nothing to grade it by; add a [[task.check]]",
            stock.name
        )));
    }
    Ok(())
}

pub(super) fn is_placeholder(prompt: &[u8]) -> bool {
    memchr::memmem::find(prompt, PLACEHOLDER.as_bytes()).is_some()
}

/// Each task's verified prompt. Fails for a task that could not be run fairly.
pub(super) fn prompts(
    tasks: &TaskSet,
    players: &[Player],
    monitor: &Monitor,
) -> Result<Vec<Option<Vec<u8>>>, RunError> {
    let is_read = players.iter().any(|player| !player.is_scripted());
    let checked = |stock: &Stock| {
        require_checks(stock)?;
        let (name, prompt) = (&stock.name, stock.prompt(monitor)?);
        match (&prompt, &stock.task.prompt) {
            (Some(text), Some(path)) if is_placeholder(text) => Err(RunError::Request(format!(
                "the prompt of task `{name}` is a placeholder; write the real one in {path}, and run `testbay pin`"
            ))),
            (None, _) if is_read => Err(RunError::Request(format!(
                "task `{name}` has no instructions for an agent; give it a `prompt`"
            ))),
            _ => Ok(prompt),
        }
    };
    tasks.stocks.iter().map(checked).collect()
}
