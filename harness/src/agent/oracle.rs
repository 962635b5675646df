//! The agent that applies the task's own solution.

use std::path::Path;

use super::DEFAULT_TIME;
use crate::attempt::{Halt, Site, default_limits};
use crate::journal::Cause;
use crate::workspace::{Part, WORKSPACE};

pub(super) fn apply_solution(site: &Site<'_>) -> Result<(), Halt> {
    let solution = site.stock.part(Part::Solution);
    let Some(command) = &site.stock.task.solve else {
        let missing =
            || Halt::fault(Cause::BrokenTask, "the task has no `solution` for the oracle to apply");
        let workspace = site.root.enter(WORKSPACE.as_ref())?;
        return Ok(solution.ok_or_else(missing)?.lay_over(&workspace, site.monitor)?);
    };
    let (mut enclosure, folder) = (site.enclose()?, site.new_folder()?);
    solution.map(|solution| solution.copy(&folder, false, site.monitor)).transpose()?;
    let inside = enclosure.provide(folder.path(), Some(Path::new("/solution")), true);
    enclosure.set("TESTBAY_SOLUTION", inside);
    enclosure.limits = default_limits(site.stock.task.timeout.unwrap_or(DEFAULT_TIME));
    enclosure.perform(command, "agent.stdout", "the task's `solve`", Cause::BrokenTask)
}
