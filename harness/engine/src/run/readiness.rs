//! Which agents a plan would use, and whether this machine has them.

use testbay_sandbox::Host;

use super::Plan;
use crate::agent::ResolvedAgent;

#[derive(Debug, Default)]
pub struct Readiness {
    /// Their ids, without the baselines. It is empty if no agent was named and no preset is ready.
    pub agents: Vec<String>,
    /// Each missing program or key that would stop the run, and what to do.
    pub problems: Vec<String>,
}

impl Plan<'_> {
    pub fn readiness(&self, host: &Host) -> Readiness {
        if let Some(lacks) = &self.none_ready {
            let problems = vec![format!("no agent is ready to run:\n{lacks}")];
            return Readiness { agents: Vec::new(), problems };
        }
        let tasks: Vec<_> = self.tasks.tasks.iter().map(|task| &task.config).collect();
        let problem_of = |agent: &ResolvedAgent| {
            let problem = agent.preset()?.problem(agent.program(), &tasks, host)?;
            Some(format!("agent `{}` cannot run, as {problem}", agent.arm.agent.id))
        };
        let mut problems: Vec<String> = self.agents.iter().filter_map(problem_of).collect();
        // An agent and its baselines are neighbours, and have the same problem.
        problems.dedup();
        let agents = self.record.agents.iter().filter(|agent| agent.twin_of.is_none());
        Readiness { agents: agents.map(|agent| agent.id.to_string()).collect(), problems }
    }
}
