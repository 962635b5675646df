//! Everything that can be checked before anything is created.

use testbay_base::error::Error;
use testbay_base::fs::Dir;

use super::testbed::Testbed;
use super::{Identity, ResolvedTask, RunId, TaskSet, output};
use crate::manifest::{self, Project, SharedName};
use crate::model::Id;

/// Which attempts to prepare. The default is a first attempt at every trial, in a new run.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// Only these agents, unless empty.
    pub agents: Vec<String>,
    /// Only this repetition.
    pub repetition: Option<u32>,
    pub run_id: Option<RunId>,
    /// The attempt's number, if not 1.
    pub attempt: Option<u32>,
    /// Sync each copy to disk and read it back before publishing it.
    pub durable: bool,
}

/// A request that passed every check. Only a plan can be staged.
pub(super) struct Plan<'a> {
    pub run_id: RunId,
    pub attempts: Vec<PlannedAttempt<'a>>,
    pub root: Dir,
    pub testbed: Option<Testbed>,
}

pub(super) struct PlannedAttempt<'a> {
    pub identity: Identity,
    pub task: &'a ResolvedTask,
    pub agent: Option<Id>,
}

impl<'a> Plan<'a> {
    pub fn new(project: &Project, tasks: &'a TaskSet, request: &Request) -> Result<Self, Error> {
        let run_id = request.run_id.clone().unwrap_or_else(RunId::generate);
        let attempts = attempts(project, tasks, request, &run_id)?;
        let root = Dir::open(project.root())?;
        output::check_attempts_absent(
            project,
            &root,
            attempts.iter().map(|planned| &planned.identity),
        )?;
        Ok(Self { run_id, attempts, root, testbed: Testbed::observe(project)? })
    }
}

fn attempts<'a>(
    project: &Project,
    tasks: &'a TaskSet,
    request: &Request,
    run_id: &RunId,
) -> Result<Vec<PlannedAttempt<'a>>, Error> {
    let agents = project.select_agents(&request.agents)?;
    let agents: Vec<_> = agents.iter().map(|agent| &agent.id).collect();
    let declared = project.manifest().repetitions.unwrap_or(1);
    let count_of = |task: &ResolvedTask| task.config.repetitions.unwrap_or(declared);
    let most = tasks.tasks.iter().map(count_of).max().unwrap_or(declared);
    if let Some(chosen) = request.repetition.filter(|chosen| !(1..=most).contains(chosen)) {
        return Err(Error::usage(format!(
            "there is no repetition {chosen}; choose from 1 to {most}, or raise `repetitions`"
        )));
    }
    let attempt = request.attempt.unwrap_or(1);
    if !(1..=Identity::MAX_ATTEMPT).contains(&attempt) {
        let message =
            format!("there is no attempt {attempt}; choose from 1 to {}", Identity::MAX_ATTEMPT);
        return Err(Error::usage(message));
    }
    let mut planned = Vec::new();
    for (task, agent, cell) in cells(tasks, &agents)? {
        let repetitions = (1..=count_of(task))
            .filter(|repetition| request.repetition.is_none_or(|chosen| chosen == *repetition));
        planned.extend(repetitions.map(|repetition| PlannedAttempt {
            identity: Identity {
                run_id: run_id.clone(),
                cell_id: cell.clone(),
                repetition,
                attempt,
            },
            task,
            agent: agent.map(|index| agents[index].clone()),
        }));
    }
    Ok(planned)
}

/// A task, the index of an agent, and the name of their cell.
type Pairing<'a> = (&'a ResolvedTask, Option<usize>, Id);

/// Every task with every agent.
pub fn cells<'a>(tasks: &'a TaskSet, agents: &[&Id]) -> Result<Vec<Pairing<'a>>, Error> {
    let stems: Vec<_> = tasks.tasks.iter().map(|task| &task.stem).collect();
    let cells = manifest::cells(&stems, agents).map_err(|SharedName { tasks: both, cell }| {
        let [first, second] = both.map(|task| &tasks.tasks[task].name);
        Error::usage(format!(
            "tasks `{first}` and `{second}` would both have a cell named `{cell}`; run them apart"
        ))
    })?;
    Ok(cells.into_iter().map(|(task, agent, cell)| (&tasks.tasks[task], agent, cell)).collect())
}
