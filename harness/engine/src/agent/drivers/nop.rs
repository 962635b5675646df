//! The agents for which testbay starts nothing.

use testbay_base::process::Ending;

use super::Driver;
use crate::agent::summary::EventSummary;
use crate::agent::{AgentContext, ResolvedAgent};
use crate::attempt::AttemptError;

/// The built-in agent that leaves the workspace as it is.
pub(in crate::agent) struct Nop;

impl Driver for Nop {
    fn run(
        &self,
        _: &ResolvedAgent,
        _: AgentContext<'_>,
        _: &mut EventSummary<'_>,
    ) -> Result<Ending, AttemptError> {
        Ok(Ending::Exited(0))
    }

    fn is_scripted(&self) -> bool {
        true
    }
}

/// An agent that has only a name. A person or another harness does its work, through `exec`.
pub(super) struct External;

impl Driver for External {
    fn run(
        &self,
        _: &ResolvedAgent,
        _: AgentContext<'_>,
        _: &mut EventSummary<'_>,
    ) -> Result<Ending, AttemptError> {
        Ok(Ending::Exited(0))
    }

    fn can_start(&self) -> bool {
        false
    }
}
