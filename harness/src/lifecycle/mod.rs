//! One attempt's life. `steps` lists it, and is the same for `run`, `validate`, `exec` and `grade`.

mod control;
mod deleter;
mod memo;
mod overlay;
mod result;
mod runner;
mod snapshots;
mod steps;

pub(crate) use control::{Control, ControlRun, describe_unmet_needs};
pub(crate) use memo::locked;
pub(crate) use runner::Runner;
pub(crate) use steps::{OpenAttempt, is_set_up};

use crate::agent::ResolvedAgent;
use crate::grade::Judge;
use crate::journal::Event;
use crate::workspace::ResolvedTask;

/// Which agent attempts which task, and why.
#[derive(Clone, Copy)]
pub(crate) struct AttemptSpec<'a> {
    pub task: &'a ResolvedTask,
    pub agent: &'a ResolvedAgent,
    /// Every attempt at a task with assertions in prose has one, except a control run.
    pub judge: Option<&'a Judge>,
    pub purpose: Purpose,
    /// The unprivileged uid that the calling thread has reserved, when root runs testbay.
    pub uid: Option<u32>,
    /// Sees each event as it happens.
    pub listener: Option<&'a dyn Fn(&Event)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A trial of `testbay run`.
    Trial,
    /// A run of `nop` or `oracle` that tests the task itself, for `validate` or to confirm a suspicion.
    Control(Control),
    /// No agent is started: `exec`, `grade`, and judging an attempt again in a resumed run.
    Manual,
}
