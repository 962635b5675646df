//! Crossing tasks with agents.

use std::collections::HashMap;

use super::{Id, Manifest};
use crate::text::Complaint;
use crate::text::located::Document;

/// One task with one agent.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cell {
    /// `<task>--<agent>`, shortened with a digest past 64 characters.
    pub id: Id,
    /// The task.
    pub task: Id,
    /// The agent, unless the manifest declares none.
    pub agent: Option<Id>,
}

impl Cell {
    pub(crate) fn new(task: &Id, agent: Option<&Id>) -> Self {
        let id = agent.map_or_else(|| task.clone(), |agent| Id::joined(task, agent));
        Self { id, task: task.clone(), agent: agent.cloned() }
    }
}

pub(super) fn cells(manifest: &Manifest, document: &Document) -> Result<Vec<Cell>, Complaint> {
    let mut agents: Vec<Option<&Id>> =
        manifest.agents.iter().map(|agent| Some(&agent.id)).collect();
    if agents.is_empty() {
        agents.push(None);
    }
    let mut owners = HashMap::new();
    let mut cells = Vec::new();
    for (index, task) in manifest.tasks.iter().enumerate() {
        for agent in &agents {
            let cell = Cell::new(&task.id, *agent);
            if let Some(other) = owners.insert(cell.id.clone(), &task.id) {
                let message = format!(
                    "tasks `{other}` and `{}` would both have a cell named `{}`; rename one",
                    task.id, cell.id
                );
                return Err(document.complain(&format!("task[{index}].id"), message));
            }
            cells.push(cell);
        }
    }
    Ok(cells)
}
