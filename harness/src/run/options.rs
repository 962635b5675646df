//! What a run may be asked to do.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use crate::attempt::Confinement;

/// How to run the matrix.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// Only these agents, unless empty. Where none is declared, `oracle` and `nop` run.
    pub agents: Vec<String>,
    /// In place of the manifest's `repetitions`.
    pub repetitions: Option<u32>,
    /// Add a twin without skills for each agent that has any.
    pub ablate: bool,
    /// The folder of a run to finish. It decides the agents and the repetitions.
    pub resume: Option<PathBuf>,
    /// Only this share of the trials. An earlier start of the same shard is resumed.
    pub shard: Option<super::Shard>,
    /// How many trials at a time; by default, one for each processor.
    pub jobs: Option<NonZeroUsize>,
    /// How many more attempts a trial gets after an error.
    pub retries: u32,
    /// The first wait after a model service has failed. It doubles each time.
    pub backoff: Duration,
    /// Which workspaces to keep.
    pub keep: Keep,
    /// Give each attempt a layer over one shared copy of its task, where the task has no `setup`.
    pub overlay: bool,
    /// Pass every event of every attempt to the listener.
    pub live: bool,
    /// The sandbox.
    pub confinement: Confinement,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            agents: Vec::new(),
            repetitions: None,
            ablate: false,

            resume: None,
            shard: None,
            jobs: None,
            retries: 2,
            backoff: Duration::from_secs(10),
            keep: Keep::All,
            overlay: false,
            live: false,
            confinement: Confinement::default(),
        }
    }
}

/// Which attempts keep their workspace and session folder. Records, patches and logs always stay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// Every one.
    All,
    /// Those that did not pass.
    Failed,
    /// None.
    None,
}
