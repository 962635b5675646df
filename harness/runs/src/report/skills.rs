//! One row for each skill and comparison: the first thing that every view shows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use testbay_base::text::counted;

use super::TaskChange;
use super::finding::{Effect, ErrorRates, Finding, Verdict};
use super::matchup::{Group, JOINER, Matchup, Subject};
use super::trials::{Trial, Trials, skill_name};
use crate::journal::Cause;
use crate::result::Status;

/// What one skill's tasks show, with one agent against one baseline.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SkillSummary {
    /// The skill, or the plugin that it is in.
    pub skill: String,
    pub agent: String,
    /// The agent that it is compared with, if there is one.
    pub baseline: Option<String>,
    /// The run that the baseline is in, when that is another.
    pub baseline_run: Option<String>,
    /// `worse` if the pass rate or the score is, or a task has collapsed. Otherwise `better` if either is.
    pub verdict: Verdict,
    /// For whole trials.
    pub pass_rate: Effect,
    /// For their scores.
    pub score: Effect,
    /// The agent's scored trials that passed.
    pub passed: Fraction,
    /// The baseline's.
    pub baseline_passed: Fraction,
    /// The agent's scored trials that used the skill, of those whose events could show that.
    pub used: Fraction,
    /// The trials of both that have no score.
    pub unscored: usize,
    /// Their commonest cause, and what to do.
    pub unscored_because: Option<String>,
    /// What this run paid for the trials of both, in US dollars.
    pub cost_usd: Option<f64>,
    /// The tasks whose pass rate has clearly fallen.
    pub collapsed: Vec<TaskChange>,
    /// The tasks that look worse, and have had too few repetitions to tell.
    pub too_few: Vec<String>,
    #[serde(skip)]
    pub(super) fallen: Vec<String>,
    #[serde(skip)]
    pub(super) may_hide_fall: bool,
    #[serde(skip)]
    pub(super) tasks: Vec<usize>,
}

/// Some of a number of trials.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Fraction {
    pub trials: usize,
    pub of: usize,
}

impl FromIterator<bool> for Fraction {
    fn from_iter<I: IntoIterator<Item = bool>>(flags: I) -> Self {
        flags.into_iter().fold(Self::default(), |sum, flag| Self {
            trials: sum.trials + usize::from(flag),
            of: sum.of + 1,
        })
    }
}

/// The rows of a report, by what they are about.
#[derive(Debug, Clone, Default)]
pub(super) struct Rows {
    pub skills: Vec<SkillSummary>,
    pub triggering: Vec<SkillSummary>,
    /// For tasks that have no skill. These are gated like the others, and shown only as a comparison.
    pub rest: Vec<SkillSummary>,
}

impl Rows {
    pub fn add(&mut self, trials: &Trials, matchup: &Matchup<'_>, group: &Group<'_>) {
        let tasks: Vec<usize> = group.tasks.iter().map(|task| task.task).collect();
        let baseline: Vec<&Trial> = group.tasks.iter().flat_map(|task| task.trials[0]).collect();
        let Group { subject, finding, .. } = group;
        let too_few = finding.too_few.iter().map(|task| group.tasks[*task].name.to_owned());
        let changes = group.tasks.iter().filter_map(|task| TaskChange::of(task));
        let fallen = changes.filter(|change| change.agent < change.baseline);
        let mut row = SkillSummary {
            baseline: Some(matchup.baseline.clone()),
            baseline_run: matchup.baseline_run.clone(),
            collapsed: TaskChange::collapsed(finding, &group.tasks),
            too_few: too_few.collect(),
            fallen: fallen.map(|change| change.task).collect(),
            ..SkillSummary::new(trials, matchup, subject, tasks, &baseline, finding)
        };
        if group.tasks.is_empty() || !group.uncompared.is_empty() {
            (row.verdict, row.may_hide_fall) = (row.verdict.min(Verdict::Blocked), true);
            let run = matchup.baseline_run.as_deref().unwrap_or_default();
            row.unscored_because = Some(format!(
                "some of its tasks are not in {run}, or were graded otherwise there. Choose another run, or `testbay grade {run}`"
            ));
        }
        match group.subject {
            Subject::Skill(_) => self.skills.push(row),
            Subject::Triggering(_) => self.triggering.push(row),
            Subject::Rest => self.rest.push(row),
        }
    }

    /// Adds a row for each skill that no comparison has, and puts the worst first.
    pub fn finish(&mut self, trials: &Trials) {
        let nothing = Finding::new(&[], ErrorRates::of_comparison(1.0, 1, std::iter::empty()));
        for (agent, about) in
            trials.agents.iter().enumerate().filter(|(_, agent)| agent.twin_of.is_none())
        {
            let (alone, mut by_skill) = (Matchup::alone(agent), BTreeMap::<_, Vec<_>>::new());
            for task in (0..trials.tasks.len()).filter(|task| !trials.cell(*task, agent).is_empty())
            {
                for subject in alone.subjects(trials, task) {
                    by_skill.entry(subject).or_default().push(task);
                }
            }
            for (subject, tasks) in
                by_skill.into_iter().filter(|(subject, _)| matches!(subject, Subject::Skill(_)))
            {
                let mut row = SkillSummary::new(trials, &alone, &subject, tasks, &[], &nothing);
                let has_agent = |other: &SkillSummary| {
                    other.agent == about.name || other.baseline.as_ref() == Some(&about.name)
                };
                if !self.skills.iter().any(|other| other.skill == row.skill && has_agent(other)) {
                    row.verdict =
                        if row.unscored > row.passed.of { Verdict::Blocked } else { row.verdict };
                    self.skills.push(row);
                }
            }
        }
        let order = |row: &SkillSummary| {
            let change =
                row.pass_rate.difference.unwrap_or(0.0) + row.score.difference.unwrap_or(0.0);
            let rate = row.passed.trials as f64 / row.passed.of.max(1) as f64;
            // Rounded, so that equal figures keep the skills in the order of their names.
            (row.verdict, (change * 1e9).round() as i64, (rate * 1e9).round() as i64)
        };
        self.skills.sort_by_key(order);
        self.triggering.sort_by_key(order);
    }
}

impl SkillSummary {
    fn new(
        trials: &Trials,
        matchup: &Matchup<'_>,
        subject: &Subject,
        tasks: Vec<usize>,
        baseline: &[&Trial],
        finding: &Finding,
    ) -> Self {
        let skill = if let Subject::Skill(name) | Subject::Triggering(name) = subject {
            name.clone()
        } else {
            String::new()
        };
        let own: Vec<&Trial> =
            tasks.iter().flat_map(|task| trials.cell(*task, matchup.agent)).collect();
        let passed = |trials: &[&Trial]| {
            let scored = trials.iter().filter(|trial| trial.is_scored());
            scored.map(|trial| trial.status == Status::Passed).collect()
        };
        let is_plugin =
            tasks.iter().any(|task| trials.tasks[*task].plugins().any(|plugin| plugin == skill));
        let is_own =
            |name: &str| is_plugin || skill.split(JOINER).any(|label| skill_name(label) == name);
        let runs = own.iter().filter(|trial| trial.is_scored()).flat_map(|trial| &trial.run);
        let used = runs
            .filter(|run| run.tool_calls.is_some())
            .map(|run| run.skills.iter().any(|skill| skill.used && is_own(&skill.name)))
            .collect();
        let unscored: Vec<&Trial> =
            own.iter().chain(baseline).filter(|trial| !trial.is_scored()).copied().collect();
        let paid_here =
            own.iter().chain(baseline.iter().filter(|_| matchup.baseline_run.is_none()));
        Self {
            agent: trials.agents[matchup.agent].name.clone(),
            baseline: None,
            baseline_run: None,
            verdict: finding.verdict,
            pass_rate: finding.pass_rate,
            score: finding.score,
            passed: passed(&own),
            baseline_passed: passed(baseline),
            used,
            unscored: unscored.len(),
            unscored_because: commonest_cause(&unscored, &trials.name),
            cost_usd: paid_here.filter_map(|trial| trial.cost_usd).reduce(|a, b| a + b),
            collapsed: Vec::new(),
            too_few: Vec::new(),
            fallen: Vec::new(),
            may_hide_fall: finding.may_hide_fall,
            skill,
            tasks,
        }
    }
}

pub(super) fn commonest_cause(unscored: &[&Trial], run: &str) -> Option<String> {
    let mut counts = HashMap::<_, usize>::new();
    unscored.iter().for_each(|trial| *counts.entry(trial.cause).or_default() += 1);
    let example = unscored.iter().min_by_key(|trial| Reverse(counts[&trial.cause]))?;
    let remedy = match example.cause {
        None => format!("Grade them again with `testbay grade {run}`"),
        Some(Cause::Api | Cause::RateLimit | Cause::Quota | Cause::Machine | Cause::Unfinished) => {
            format!("Try them again with `testbay run --resume {run}`")
        }
        Some(Cause::Budget) => format!("Go on with `testbay run --resume {run} --budget USD`"),
        Some(Cause::Login | Cause::AgentStart | Cause::Judge | Cause::Simulation) => {
            format!("Correct that, and run `testbay run --resume {run}`")
        }
        Some(Cause::Unseen) => format!(
            "Reword what cannot be seen, or choose another judge, and run `testbay grade {run}`"
        ),
        Some(Cause::Blocked) => "Then run them again".to_owned(),
        Some(_) => "Correct that, and run them again".to_owned(),
    };
    Some(format!(
        "in {}, {:.500}. {remedy}",
        counted(counts[&example.cause], "trial"),
        example.reason.trim_end_matches('.')
    ))
}
