//! Crossing tasks with agents.

use std::collections::HashMap;

use crate::model::Id;

/// Two tasks, by their indices, whose cells would have this one name.
pub struct SharedName {
    pub tasks: [usize; 2],
    pub cell: Id,
}

/// Every task with every agent, or each by itself where there are no agents: the indices of both, and
/// the name of their cell.
pub fn cells(tasks: &[&Id], agents: &[&Id]) -> Result<Vec<(usize, Option<usize>, Id)>, SharedName> {
    let (mut owners, mut cells) = (HashMap::new(), Vec::new());
    for (task, &stem) in tasks.iter().enumerate() {
        for agent in (0..agents.len()).map(Some).chain(agents.is_empty().then_some(None)) {
            let cell = agent.map_or_else(|| stem.clone(), |agent| Id::joined(stem, agents[agent]));
            if let Some(other) = owners.insert(cell.clone(), task) {
                return Err(SharedName { tasks: [other, task], cell });
            }
            cells.push((task, agent, cell));
        }
    }
    Ok(cells)
}
