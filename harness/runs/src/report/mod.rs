//! What a run shows: rates with intervals, paired comparisons, gates, and the views of them.

mod checks;
mod compare;
mod finding;
mod forecast;
mod gates;
mod history;
mod judge;
mod labels;
mod matchup;
mod preferences;
mod render;
mod review;
#[cfg(test)]
mod simulation;
mod skills;
pub mod split;
mod stats;
mod stratified;
mod summary;
mod trials;
mod triggers;
mod usage;
mod warnings;

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;
use testbay_base::error::Error;
use testbay_base::text::{printable, suggest};
use testbay_tasks::workspace::SkippedCase;

use crate::stored::StoredRun;
use finding::ErrorRates;
use skills::Rows;
use trials::Trials;

pub use checks::CheckSummary;
pub use compare::{Comparison, TaskChange, TheseTasks};
pub use finding::{Effect, Verdict};
pub use forecast::Forecast;
pub use gates::Gates;
pub use history::RunSummary;
pub use judge::{JudgeSummary, SimulationSummary};
pub use labels::{Agreement, JudgedAssertion, blank_labels};
pub use preferences::{PreferenceSummary, WorkPair};
pub use render::{AttemptView, Sheet, ViewEntry, legible, trial_key};
pub use review::{ReviewNote, ReviewSummary};
pub use skills::{Fraction, SkillSummary};
pub use summary::{AgentSummary, CellSummary, PassAt};
pub use triggers::{TriggerRate, TriggerSummary, WrongQuery};
pub use usage::{UsageChange, UsageChanges};

const VERSION: u32 = 1;

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The agent that every other is compared with. By default each agent is compared with its twin,
    /// or else all are with the first that has no skills.
    pub baseline: Option<String>,
    /// An earlier run, in which each agent is compared with itself.
    pub against: Option<StoredRun>,
}

/// The figures of one run. The same run always gives the same report.
#[derive(Debug, Clone, Serialize)]
pub struct Report {
    pub version: u32,
    pub run_id: String,
    pub run_dir: PathBuf,
    /// Whether some of its trials have no result.
    pub partial: bool,
    /// The git commit that its skills were tested at.
    pub commit: Option<String>,
    /// Whether they differed from that commit.
    pub has_uncommitted_edits: bool,
    pub models: BTreeSet<String>,
    /// Each skill in each comparison, worst first.
    pub skills: Vec<SkillSummary>,
    /// The same for trigger queries, where a trial passes if the skill fired as it should.
    pub triggering: Vec<SkillSummary>,
    /// Whose work a person or the judge preferred, worst first.
    pub preferences: Vec<PreferenceSummary>,
    /// What a person has said of its trials, if anything.
    pub review: Option<ReviewSummary>,
    #[serde(skip)]
    pub pairs: Vec<WorkPair>,
    pub cells: Vec<CellSummary>,
    pub agents: Vec<AgentSummary>,
    /// Each agent against its baseline.
    pub comparisons: Vec<Comparison>,
    pub checks: Vec<CheckSummary>,
    /// Each skill that a check asks about, with each agent that has it.
    pub triggers: Vec<TriggerSummary>,
    pub judge: Option<JudgeSummary>,
    pub simulations: Vec<SimulationSummary>,
    /// What the whole run cost in US dollars, with retries and the judge, as far as that was reported.
    pub total_cost_usd: Option<f64>,
    /// How many trials were taken from earlier runs.
    pub reused: usize,
    /// The cases that could not run.
    pub skipped: Vec<SkippedCase>,
    /// What could make these figures mislead.
    pub warnings: Vec<String>,
    /// The same as `skills`, for tasks that have none.
    #[serde(skip)]
    rest: Vec<SkillSummary>,
    #[serde(skip)]
    trials: Trials,
    /// The agents that are there only to be compared with.
    #[serde(skip)]
    controls: Vec<String>,
}

impl Report {
    /// How many of the planned trials have no result.
    pub fn missing_trials(&self) -> usize {
        self.trials.missing
    }

    /// Whether every comparison has a verdict on the pass rate of each of its skills.
    pub fn is_decided(&self) -> bool {
        let has_work = |row: &&SkillSummary| {
            self.skills.iter().any(|other| other.skill == row.skill && other.baseline.is_some())
        };
        let rows = self
            .skills
            .iter()
            .chain(&self.rest)
            .chain(self.triggering.iter().filter(|row| !has_work(row)));
        let mut verdicts =
            rows.filter(|row| row.baseline.is_some()).map(|row| row.pass_rate.verdict).peekable();
        verdicts.peek().is_some() && verdicts.all(Verdict::is_decided)
    }

    /// Each check of each task that was compared with no skill, and whether it passed every time in every arm.
    pub fn checks_against_no_skill(&self) -> Vec<(&str, &str, bool)> {
        let lacks_skill = |row: &CheckSummary| {
            self.trials.agents.iter().any(|agent| {
                agent.name == row.agent
                    && agent.variant.as_ref().is_some_and(crate::record::Variant::lacks_skills)
            })
        };
        let rows = self
            .checks
            .chunk_by(|a, b| (&a.task, &a.name) == (&b.task, &b.name))
            .filter(|arms| arms.len() > 1 && arms.iter().any(lacks_skill));
        rows.map(|arms| (&*arms[0].task, &*arms[0].name, arms.iter().all(|arm| arm.failed == 0)))
            .collect()
    }

    /// Leaves out what is not about this skill, whose verdict stays the one that the whole run gives it.
    pub fn narrow_to(&mut self, skill: &str) -> Result<(), Error> {
        let of_triggers = self.triggers.iter().map(|row| row.skill.as_str());
        let names: Vec<&str> = self
            .skills
            .iter()
            .map(|row| row.skill.as_str())
            .chain(of_triggers)
            .chain(self.preferences.iter().filter_map(|row| row.skill.as_deref()))
            .collect();
        if !names.contains(&skill) {
            return Err(Error::usage(format!(
                "the run has no skill `{}`; {}",
                printable(skill),
                suggest(skill, &names)
            )));
        }
        self.skills.retain(|row| row.skill == skill);
        self.triggering.retain(|row| row.skill == skill);
        self.triggers.retain(|row| row.skill == skill);
        self.preferences.retain(|row| row.skill.as_deref() == Some(skill));
        let of_whole_run = warnings::of(&self.trials, &self.agents);
        self.warnings.retain(|warning| !of_whole_run.contains(warning));
        self.trials
            .keep_only(|task| task.subjects().any(|name| name == skill) || task.skills.is_empty());
        let trials = &self.trials;
        (self.cells, self.agents, self.checks) =
            (summary::cells(trials), summary::agents(trials), checks::all(trials));
        self.warnings.extend(warnings::of(trials, &self.agents));
        self.review.iter_mut().for_each(|review| {
            review.notes.retain(|note| {
                trials.tasks.iter().any(|task| task.name == note.task && !task.skills.is_empty())
            })
        });
        (self.comparisons, self.rest) = (Vec::new(), Vec::new());
        Ok(())
    }

    /// Reads each trial's last result.
    pub fn new(run: &StoredRun, options: &Options) -> Result<Self, Error> {
        let trials = Trials::read(run)?;
        let (cells, agents) = (summary::cells(&trials), summary::agents(&trials));
        let mut warnings = warnings::of(&trials, &agents);
        let earlier = options.against.as_ref().map(Trials::read).transpose()?;
        let mut matchups = Vec::new();
        if options.baseline.is_some() || earlier.is_none() {
            matchups = matchup::within(&trials, options.baseline.as_deref())?;
        }
        if let Some(earlier) = &earlier {
            matchups.extend(matchup::across(&trials, earlier, &mut warnings)?);
        }
        let look = earlier.iter().map(Trials::look_share).fold(trials.look_share(), f64::min);
        let pairs = matchups.iter().flat_map(|matchup| &matchup.tasks).map(|task| &task.pair);
        let rates = ErrorRates::of_comparison(look, matchups.len(), pairs);
        let (mut comparisons, mut rows) = (Vec::new(), Rows::default());
        let share = look / matchups.len() as f64;
        for matchup in &matchups {
            let (whole, groups) = matchup.groups(&trials, rates);
            comparisons.push(Comparison::new(matchup, &trials, whole, share));
            groups.iter().for_each(|group| rows.add(&trials, matchup, group));
        }
        rows.finish(&trials);
        let pairs = preferences::pairs(&trials, &matchups);
        let twins = trials.agents.iter().filter(|agent| agent.twin_of.is_some());
        let has_skills = |name: &str| {
            trials.agent(name).is_some_and(|agent| !trials.agents[agent].skills.is_empty())
        };
        let skill_less = comparisons
            .iter()
            .filter(|c| has_skills(&c.agent) && !has_skills(&c.baseline))
            .map(|c| c.baseline.clone());
        let record = run.record.as_ref();
        let controls = twins
            .map(|agent| agent.name.clone())
            .chain(skill_less)
            .chain(options.baseline.clone())
            .collect();
        Ok(Self {
            version: VERSION,
            run_id: run.name(),
            run_dir: run.dir.clone(),
            partial: trials.missing > 0,
            commit: record.and_then(|record| record.commit.clone()),
            has_uncommitted_edits: record.is_some_and(|record| record.has_uncommitted_edits),
            models: trials.agent_runs().flat_map(|run| run.answered.models.clone()).collect(),
            skills: rows.skills,
            triggering: rows.triggering,
            rest: rows.rest,
            preferences: preferences::summaries(&trials, &pairs),
            review: ReviewSummary::new(&trials, &pairs),
            pairs,
            cells,
            agents,
            comparisons,
            checks: checks::all(&trials),
            triggers: triggers::all(&trials),
            judge: judge::summary(&trials),
            simulations: judge::simulations(&trials),
            total_cost_usd: trials.cost_usd,
            reused: trials.reused,
            skipped: trials.skipped.clone(),
            warnings,
            controls,
            trials,
        })
    }
}
