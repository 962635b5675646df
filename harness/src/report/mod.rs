//! What a run shows: rates with intervals, paired comparisons, gates, and the views of them.
//!
//! ```
//! use testbay_harness::report::{Gates, Options, Report};
//! use testbay_harness::run::StoredRun;
//!
//! # use testbay_harness::{manifest::Project, progress::Monitor, run, sandbox::Backend, workspace};
//! # let folder = tempfile::tempdir()?;
//! # let task = "[[task]]\nid = 'a'\nsolve = 'touch done'\ncheck = [{ command = 'test -e done' }]";
//! # std::fs::write(folder.path().join("testbay.toml"), task)?;
//! # let (project, monitor) = (Project::load(&folder)?, Monitor::default());
//! # workspace::pin(&project, &[], &monitor)?;
//! # let mut options = run::Options::default();
//! # options.confinement.backend = Some(Backend::None);
//! # let tasks = workspace::TaskSet::open(&project, &[], &monitor)?;
//! # let finished = run::run(&project, &tasks, &options, &|_| {}, &monitor)?;
//! let report = Report::new(&StoredRun::open(&finished.run_dir)?, &Options::default())?;
//! assert!(report.comparisons[0].sentence().starts_with("oracle against nop is inconclusive"));
//!
//! let mut gates = Gates::default();
//! gates.min_pass_rate = Some(0.8);
//! assert_eq!(report.missed(&gates)?, ["nop passes 0.0%, below 80%"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod checks;
mod compare;
mod forecast;
mod gates;
mod judge;
mod labels;
mod render;
mod stats;
mod stratified;
mod summary;
mod these_tasks;
mod trials;
mod triggers;
mod warnings;

use std::path::PathBuf;

pub use checks::CheckSummary;
pub use compare::{Comparison, TaskChange, Verdict};
pub use forecast::Forecast;
pub use gates::Gates;
pub use judge::JudgeSummary;
pub use labels::{Agreement, JudgedAssertion, blank_labels};
pub use render::{AttemptView, Sheet, ViewEntry};
use serde::Serialize;
pub use summary::{AgentSummary, CellSummary, PassAt};
pub use these_tasks::{Effect, TheseTasks, UsageChange, UsageChanges};
use trials::Trials;
pub use triggers::{TriggerRate, TriggerSummary, WrongQuery};

use crate::run::{RunError, StoredRun};
use crate::workspace::SkippedCase;

const VERSION: u32 = 1;

/// What to compare.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The agent that every other is compared with. By default each agent is compared with its twin,
    /// or else all are with the first that has no skills.
    pub baseline: Option<String>,
    /// An earlier run, in which each agent is compared with itself.
    pub against: Option<StoredRun>,
}

/// The figures of one run. The same run always gives the same report.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The format's version.
    pub version: u32,
    /// The run's name.
    pub run_id: String,
    /// Its folder.
    pub run_dir: PathBuf,
    /// Whether some of its trials have no result.
    pub partial: bool,
    /// Each task with each agent.
    pub cells: Vec<CellSummary>,
    /// Each agent, over all tasks.
    pub agents: Vec<AgentSummary>,
    /// Each agent against its baseline.
    pub comparisons: Vec<Comparison>,
    /// Each check and assertion, with each agent.
    pub checks: Vec<CheckSummary>,
    /// Each skill that a check asks about, with each agent that has it.
    pub triggers: Vec<TriggerSummary>,
    /// The judge's work, if it did any.
    pub judge: Option<JudgeSummary>,
    /// What the whole run cost in US dollars, with retries and the judge, as far as that was reported.
    pub total_cost_usd: Option<f64>,
    /// How many trials were taken from earlier runs.
    pub reused: usize,
    /// The cases that could not run.
    pub skipped: Vec<SkippedCase>,
    /// What could make these figures mislead.
    pub warnings: Vec<String>,
    #[serde(skip)]
    trials: Trials,
    /// The agents that are there only to be compared with.
    #[serde(skip)]
    controls: Vec<String>,
}

impl Report {
    /// Whether every comparison has a verdict on these tasks' pass rate.
    pub fn is_decided(&self) -> bool {
        !self.comparisons.is_empty()
            && self
                .comparisons
                .iter()
                .all(|comparison| comparison.these_tasks.pass_rate.verdict != Verdict::Inconclusive)
    }

    /// Reads each trial's last result.
    pub fn new(run: &StoredRun, options: &Options) -> Result<Self, RunError> {
        let trials = Trials::read(run)?;
        let (cells, agents) = (summary::cells(&trials), summary::agents(&trials));
        let mut warnings = warnings::of(&trials, &agents);
        let mut comparisons = Vec::new();
        if options.baseline.is_some() || options.against.is_none() {
            comparisons = compare::within(&trials, options.baseline.as_deref())?;
        }
        if let Some(earlier) = &options.against {
            comparisons.extend(compare::across(&trials, &Trials::read(earlier)?, &mut warnings)?);
        }
        let twins = trials
            .agents
            .iter()
            .filter(|agent| agent.twin_of.is_some())
            .map(|agent| agent.name.clone());
        let has_skills = |name: &str| {
            trials.agent(name).is_some_and(|agent| !trials.agents[agent].skills.is_empty())
        };
        let skill_less = comparisons
            .iter()
            .filter(|c| has_skills(&c.agent) && !has_skills(&c.baseline))
            .map(|c| c.baseline.clone());
        let controls = twins.chain(skill_less).chain(options.baseline.clone()).collect();
        Ok(Self {
            version: VERSION,
            run_id: run.name(),
            run_dir: run.dir.clone(),
            partial: trials.missing > 0,
            cells,
            agents,
            comparisons,
            checks: checks::all(&trials),
            triggers: triggers::all(&trials),
            judge: judge::summary(&trials),
            total_cost_usd: trials.cost_usd,
            reused: trials.reused,
            skipped: trials.skipped.clone(),
            warnings,
            controls,
            trials,
        })
    }
}
