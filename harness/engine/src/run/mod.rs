//! Planning and scheduling a run of every task with every agent, doing one step of an attempt by hand,
//! and validating tasks.

mod arms;
mod budget;
mod compare;
mod dispatch;
mod finished;
mod judge;
mod leak;
mod manual;
mod merge;
mod open_run;
mod options;
mod plan;
mod preflight;
mod queue;
mod readiness;
mod regrade;
mod reuse;
mod schedule;
mod start_test;
mod stored_attempts;
mod trial;
mod validate;
mod workers;

pub use crate::agent::PresetStatus;
pub use budget::DEFAULT_BUDGET_USD;
pub use compare::compare;
pub use finished::{Finished, Stop, Trial};
pub(crate) use manual::open_attempt;
pub use manual::{exec, grade, set_up};
pub use merge::{MergeOptions, merge};
pub use options::{Ablation, Keep, Options};
pub use plan::Plan;
pub(crate) use plan::single_prompt;
pub use readiness::Readiness;
pub use regrade::{KeptResult, RegradeOptions, Regraded, regrade};
pub use schedule::{Progress, run};
pub use start_test::start_problem;
pub use validate::{Step, ValidateOptions, Validation, validate};
