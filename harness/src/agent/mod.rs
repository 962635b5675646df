//! Starting an agent, and reading what it does.
//!
//! A `ResolvedAgent` holds what all agents have: skills, variables, readable paths and limits. How it
//! is started is up to its driver, in `drivers`. The vendors' agents are data, in `presets`.

mod access;
mod drivers;
mod presets;
mod resolved;
mod skills;
mod stream;
mod summary;

pub(crate) use resolved::ResolvedAgent;

use crate::attempt::{AttemptFolders, Recorder};
use crate::environment::Environment;
use crate::progress::Monitor;
use crate::workspace::{Prepared, ResolvedTask};

/// The attempt that an agent is to work on.
#[derive(Clone, Copy)]
pub(crate) struct AgentContext<'a> {
    pub task: &'a ResolvedTask,
    pub prepared: &'a Prepared,
    pub folders: &'a AttemptFolders<'a>,
    pub environment: &'a Environment<'a>,
    pub recorder: &'a Recorder<'a>,
    pub monitor: &'a Monitor,
}
