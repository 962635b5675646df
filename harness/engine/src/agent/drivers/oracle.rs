//! The built-in agent that applies the task's own solution.

use std::path::Path;

use testbay_base::process::Ending;
use testbay_runs::journal::Cause;
use testbay_tasks::workspace::Part;

use super::Driver;
use crate::agent::AgentContext;
use crate::agent::resolved::DEFAULT_TIMEOUT;
use crate::agent::summary::EventSummary;
use crate::attempt::AttemptError;

pub(in crate::agent) struct Oracle;

impl Driver for Oracle {
    fn run(
        &self,
        context: AgentContext<'_>,
        _: &mut EventSummary<'_>,
    ) -> Result<Ending, AttemptError> {
        let AgentContext { task, folders, monitor, .. } = context;
        match (&task.config.solve, task.part(Part::Solution)) {
            (Some(script), _) => run_solve(script, context)?,
            (None, Some(solution)) => solution.copy_over(&folders.workspace()?, monitor)?,
            (None, None) => {
                let message = "the task has no `solution` for the oracle to apply";
                return Err(AttemptError::fault(Cause::BrokenTask, message));
            }
        }
        Ok(Ending::Exited(0))
    }

    fn is_scripted(&self) -> bool {
        true
    }
}

fn run_solve(script: &str, context: AgentContext<'_>) -> Result<(), AttemptError> {
    let AgentContext { task, folders, environment, monitor, .. } = context;
    let mut command = environment.command()?;
    let folder = folders.temp_dir()?;
    if let Some(solution) = task.part(Part::Solution) {
        solution.copy(&folder, false, monitor)?;
    }
    let inside = command.mount_writable(folder.path(), Path::new("/solution"));
    command.env("TESTBAY_SOLUTION", inside);
    command.limit_time(task.config.timeout.unwrap_or(DEFAULT_TIMEOUT));
    command.network = task.config.solve_network.clone();
    command.run_shell_or_fail(script, "agent.stdout", "the task's `solve`", Cause::BrokenTask)
}
