//! What a run may be asked to do.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use crate::ask::RetryPolicy;
use crate::environment::AttemptOptions;

/// How to run the matrix.
#[derive(Debug, Clone)]
pub struct Options {
    /// Only these agents, unless empty. Where none is declared, a suite gets the first preset that is ready,
    /// and other tasks get `oracle` and `nop`.
    pub agents: Vec<String>,
    /// In place of the manifest's `repetitions`.
    pub repetitions: Option<u32>,
    /// By default, as the tasks ask.
    pub ablation: Option<Ablation>,
    /// Add a twin that has the skills as they were at this git revision.
    pub skills_from: Option<String>,
    /// Add this twin, which has an edit of a skill.
    pub edited: Option<testbay_runs::record::Variant>,
    /// How many earlier runs made the same comparison on these tasks. Each makes the test of significance stricter.
    pub earlier_looks: u32,
    /// Tell each agent that has the skill under test to use it.
    pub invoke: bool,
    /// Add a twin that differs in nothing.
    pub noise: bool,
    /// Take trials with the same inputs from earlier runs, if they are at most this old.
    pub reuse: Option<Duration>,
    /// The most US dollars that the whole run may cost, or infinity. A resumed run keeps its own unless this is set.
    pub budget_usd: Option<f64>,
    /// The limit for a run that has no budget of its own.
    pub default_budget_usd: f64,
    /// Run one repetition at a time, so that [`run`](super::run()) can stop after any of them.
    pub until_decided: bool,
    /// The model of every preset. With several, each preset runs once with each, as `<agent>-<model>`.
    pub models: Vec<String>,
    /// The judge's model, in place of the manifest's or its preset's own.
    pub judge_model: Option<String>,
    /// With `resume`, give each of these tasks one more repetition, and leave errors as they are.
    pub one_more_of: Vec<String>,
    /// The folder of a run to finish. It decides the agents, and `repetitions` can only add to its own.
    pub resume: Option<PathBuf>,
    /// Only this share of the trials. An earlier start of the same shard is resumed.
    pub shard: Option<testbay_runs::shard::Shard>,
    /// How many trials at a time; by default, as many as fit in memory if they wait for a model.
    pub jobs: Option<NonZeroUsize>,
    /// How many more attempts a trial gets after an error, and how many more calls the judge does.
    pub retries: u32,
    /// The first wait after a model service has failed. It doubles each time.
    pub backoff: Duration,
    pub keep: Keep,
    /// Give each attempt a layer over one shared copy of its task, where the task has no image, and no `setup` that each attempt runs.
    pub overlay: bool,
    /// Take the user's word that this machine has what the tasks list in `needs`.
    pub needs_met: bool,
    /// Pass every event of every attempt to the listener.
    pub live: bool,
    pub attempts: AttemptOptions,
}

impl Options {
    pub(super) fn retry_policy(&self) -> RetryPolicy {
        RetryPolicy { retries: self.retries, backoff: self.backoff }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            agents: Vec::new(),
            repetitions: None,
            ablation: None,
            skills_from: None,
            edited: None,
            earlier_looks: 0,
            invoke: false,
            noise: false,
            reuse: None,
            budget_usd: None,
            default_budget_usd: super::DEFAULT_BUDGET_USD,
            until_decided: false,
            models: Vec::new(),
            judge_model: None,
            one_more_of: Vec::new(),
            resume: None,
            shard: None,
            jobs: None,
            retries: RetryPolicy::default().retries,
            backoff: RetryPolicy::default().backoff,
            keep: Keep::All,
            overlay: false,
            needs_met: false,
            live: false,
            attempts: AttemptOptions::default(),
        }
    }
}

/// The baselines without skills that each agent is compared with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ablation {
    None,
    /// One, which has no skills.
    All,
    /// One for each skill, which lacks only that.
    Each,
}

/// Which attempts keep their workspace and session folder. Records, patches and logs always stay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    All,
    /// Those that did not pass.
    Failed,
    None,
}
