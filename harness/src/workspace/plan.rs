//! Everything that can be checked before anything is created.

use std::collections::BTreeMap;

use super::pin::select;
use super::sources::{Part, Revisions, Sources};
use super::testbed::Testbed;
use super::verify::pinned_workspace;
use super::{Identity, RunId, WorkspaceError, output};
use crate::manifest::lock::Lock;
use crate::manifest::{Cell, Id, Project};
use crate::progress::Monitor;
use crate::tree::Layout;

/// Which attempts to prepare. The default is a first attempt at every trial, in a new run.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Request {
    /// Only these tasks, unless empty.
    pub tasks: Vec<String>,
    /// Only these agents, unless empty.
    pub agents: Vec<String>,
    /// Only this repetition.
    pub repetition: Option<u32>,
    /// The run to add to.
    pub run_id: Option<RunId>,
    /// The attempt's number, if not 1.
    pub attempt: Option<u32>,
    /// Sync each copy to disk and read it back before publishing it.
    pub durable: bool,
}

/// A request that passed every check. Only a plan can be staged.
pub(super) struct Plan<'a> {
    pub run_id: RunId,
    pub attempts: Vec<(Identity, &'a Cell)>,
    pub sources: Sources<'a>,
    pub layouts: BTreeMap<&'a Id, Layout>,
    pub lock: Lock,
    pub testbed: Option<Testbed>,
    pub durable: bool,
}

impl<'a> Plan<'a> {
    pub fn new(
        project: &'a Project,
        request: &Request,
        monitor: &'a Monitor,
    ) -> Result<Self, WorkspaceError> {
        let run_id = request.run_id.clone().unwrap_or_else(RunId::generate);
        let tasks = select(project, &request.tasks)?;
        let attempts = attempts(project, request, &run_id)?;
        let sources = Sources::open(project, monitor)?;
        output::check_vacant(
            project,
            &sources.root,
            attempts.iter().map(|(identity, _)| identity),
        )?;

        let lock = Lock::read(&project.lock_path())?;
        let mut layouts = BTreeMap::new();
        for task in &tasks {
            let locked = lock.tasks.get(&task.id).map(|pinned| pinned.revisions.as_slice());
            let mut revisions = Revisions::locked(locked.unwrap_or_default());
            sources.layout(task, Part::Prompt, &mut revisions)?;
            layouts.insert(&task.id, sources.layout(task, Part::Workspace, &mut revisions)?);
        }
        // After the sources, so that a task that cannot be pinned is not answered with "pin it".
        let testbed = Testbed::observe(project)?;
        for task in tasks {
            pinned_workspace(&lock, &task.id)?;
        }
        Ok(Self { run_id, attempts, sources, layouts, lock, testbed, durable: request.durable })
    }
}

fn attempts<'a>(
    project: &'a Project,
    request: &Request,
    run_id: &RunId,
) -> Result<Vec<(Identity, &'a Cell)>, WorkspaceError> {
    for agent in &request.agents {
        project.agent(agent)?;
    }
    let declared = project.manifest().repetitions;
    let repetitions = match request.repetition {
        None => 1..=declared,
        Some(chosen) if (1..=declared).contains(&chosen) => chosen..=chosen,
        Some(chosen) => {
            return Err(WorkspaceError::Request(format!(
                "there is no repetition {chosen}; choose from 1 to {declared}, or raise `repetitions`"
            )));
        }
    };
    let attempt = request.attempt.unwrap_or(1);
    if !(1..=Identity::MAX_ATTEMPT).contains(&attempt) {
        let message =
            format!("there is no attempt {attempt}; choose from 1 to {}", Identity::MAX_ATTEMPT);
        return Err(WorkspaceError::Request(message));
    }
    let chosen = |filter: &[String], id: Option<&Id>| {
        filter.is_empty() || id.is_some_and(|id| filter.iter().any(|name| name == id.as_str()))
    };
    let cells = project.cells().iter().filter(|cell| {
        chosen(&request.tasks, Some(&cell.task)) && chosen(&request.agents, cell.agent.as_ref())
    });
    let trials =
        cells.flat_map(|cell| repetitions.clone().map(move |repetition| (cell, repetition)));
    Ok(trials
        .map(|(cell, repetition)| {
            (
                Identity { run_id: run_id.clone(), cell_id: cell.id.clone(), repetition, attempt },
                cell,
            )
        })
        .collect())
}
