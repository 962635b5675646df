//! One attempt's life. `steps` lists it, and is the same for `run`, `validate`, `exec` and `grade`.

mod control;
mod deleter;
mod memo;
mod overlay;
mod result;
mod reused_work;
mod runner;
mod snapshots;
mod steps;

pub(crate) use control::{Control, ControlRun, describe_unmet_needs, failed_output};
pub(crate) use memo::Memo;
pub(crate) use reused_work::EarlierWork;
pub(crate) use runner::Runner;
pub(crate) use steps::{OpenAttempt, is_set_up};

use std::sync::Arc;

use testbay_base::tree::Checksum;
use testbay_runs::bill::Payer;
use testbay_runs::journal::Event;
use testbay_tasks::workspace::ResolvedTask;

use crate::agent::ResolvedAgent;
use crate::grade::Judge;
use crate::stand_in::Simulators;

/// Which agent attempts which task, and why.
#[derive(Clone, Copy)]
pub(crate) struct AttemptSpec<'a> {
    pub task: &'a ResolvedTask,
    pub agent: &'a ResolvedAgent,
    /// Every attempt at a task with assertions in prose has one, except a control run.
    pub judge: Option<&'a Judge>,
    /// Only a trial and `exec` have them.
    pub simulators: Option<&'a Simulators>,
    pub purpose: Purpose,
    /// The unprivileged uid that the calling thread has reserved, when root runs testbay.
    pub uid: Option<u32>,
    /// Sees each event as it happens.
    pub listener: Option<&'a dyn Fn(&Event)>,
    pub payer: Option<&'a Arc<dyn Payer>>,
    /// Covers all that could change what the agent does, if that can be known.
    pub work_inputs: Option<Checksum>,
    /// Work that is restored in place of running the agent.
    pub earlier_work: Option<&'a EarlierWork>,
}

impl<'a> AttemptSpec<'a> {
    pub fn new(
        task: &'a ResolvedTask,
        agent: &'a ResolvedAgent,
        purpose: Purpose,
        uid: Option<u32>,
    ) -> Self {
        Self {
            task,
            agent,
            judge: None,
            simulators: None,
            purpose,
            uid,
            listener: None,
            payer: None,
            work_inputs: None,
            earlier_work: None,
        }
    }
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
