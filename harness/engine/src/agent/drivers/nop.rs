//! The agents for which testbay starts nothing.

use testbay_base::process::Ending;

use super::Driver;
use crate::agent::AgentContext;
use crate::agent::summary::EventSummary;
use crate::attempt::AttemptError;

/// Leaves the workspace as it is.
#[derive(PartialEq)]
pub(in crate::agent) enum Nop {
    BuiltIn,
    /// The agent has only a name. A person or another harness does its work, through `exec`.
    External,
}

impl Driver for Nop {
    fn run(&self, _: AgentContext<'_>, _: &mut EventSummary<'_>) -> Result<Ending, AttemptError> {
        Ok(Ending::Exited(0))
    }

    fn is_scripted(&self) -> bool {
        *self == Self::BuiltIn
    }

    fn can_start(&self) -> bool {
        *self == Self::BuiltIn
    }
}
