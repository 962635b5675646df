//! Starting an agent, and reading what it does.
//!
//! A `ResolvedAgent` holds what all agents have: skills, variables, readable paths and limits. How it
//! is started is up to its driver, in `drivers`. The vendors' agents are data, in `presets`.

mod access;
mod availability;
mod drivers;
mod one_shot;
mod own_files;
mod presets;
mod resolved;
mod skill_use;
mod skills;
mod stream;
mod summary;
mod variant;

pub(crate) use access::ReadAccess;
pub use availability::PresetStatus;
pub(crate) use one_shot::OneShot;
pub(crate) use own_files::{OwnFiles, programs_in};
pub(crate) use presets::base_url_variable;
pub(crate) use resolved::ResolvedAgent;
pub(crate) use skill_use::SkillCall;
pub(crate) use skills::HISTORY;
pub use variant::Variant;

use crate::attempt::{AttemptFolders, Recorder};
use crate::environment::Environment;
use crate::progress::Monitor;
use crate::workspace::{Prepared, ResolvedTask, SkillSet};

/// The attempt that an agent is to work on.
#[derive(Clone, Copy)]
pub(crate) struct AgentContext<'a> {
    pub task: &'a ResolvedTask,
    /// What is installed for this attempt: see `ResolvedAgent::skills_for`.
    pub skills: &'a SkillSet,
    pub prepared: &'a Prepared,
    pub folders: &'a AttemptFolders<'a>,
    pub environment: &'a Environment<'a>,
    pub recorder: &'a Recorder<'a>,
    pub monitor: &'a Monitor,
}
