//! Which arms are compared, on which tasks, and how those tasks fall into one group for each skill.

use std::collections::BTreeMap;

use testbay_base::error::Error;
use testbay_base::text::{printable, some_of, suggest};

use super::finding::{ErrorRates, Finding, Pair, Side};
use super::trials::{Trial, Trials};
use crate::record::Variant;
use crate::result::Status;

pub(super) const JOINER: &str = " + ";

pub(super) struct PairedTask<'a> {
    /// Its index in the agent's run.
    pub task: usize,
    pub name: &'a str,
    /// The baseline's, and the agent's.
    pub trials: [&'a [Trial]; 2],
    pub pair: Pair,
}

impl<'a> PairedTask<'a> {
    fn new(now: &'a Trials, task: usize, trials: [&'a [Trial]; 2]) -> Option<Self> {
        let side = |trials: &[Trial]| Side {
            scored: trials
                .iter()
                .filter_map(|trial| Some((trial.status == Status::Passed, trial.score?)))
                .collect(),
            unscored: trials.iter().filter(|trial| trial.score.is_none()).count(),
        };
        let pair = Pair { baseline: side(trials[0]), agent: side(trials[1]) };
        Some(Self { task, name: &now.tasks[task].name, trials, pair })
            .filter(|_| trials.iter().all(|trials| !trials.is_empty()))
    }
}

/// What a group's tasks ask about.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    /// The work done with this skill or plugin.
    Skill(String),
    /// Whether this skill fires when it should, and only then.
    Triggering(String),
    /// Tasks that have no skill.
    Rest,
}

pub(super) struct Group<'a> {
    pub subject: Subject,
    pub tasks: Vec<&'a PairedTask<'a>>,
    pub finding: Finding,
    /// Its tasks that could not be compared, and that do not always pass now.
    pub uncompared: Vec<usize>,
}

/// One agent against one baseline.
pub(super) struct Matchup<'a> {
    pub agent: usize,
    pub baseline: String,
    pub baseline_run: Option<String>,
    /// The only skill in which the arms differ, if one is known.
    differing_skill: Option<String>,
    /// The baseline's own skills, if it is in the same run.
    baseline_skills: &'a [String],
    pub tasks: Vec<PairedTask<'a>>,
    /// The tasks that the baseline graded differently, or lacks.
    pub unlike: Vec<usize>,
}

impl<'a> Matchup<'a> {
    /// The agent by itself, for a run that compares nothing.
    pub fn alone(agent: usize) -> Self {
        Self {
            agent,
            baseline: String::new(),
            baseline_run: None,
            differing_skill: None,
            baseline_skills: &[],
            tasks: Vec::new(),
            unlike: Vec::new(),
        }
    }

    pub fn subjects(&self, trials: &Trials, task: usize) -> Vec<Subject> {
        let (task, agent) = (&trials.tasks[task], &trials.agents[self.agent]);
        let mut names: Vec<String> = match &self.differing_skill {
            Some(skill) => vec![task.label(skill).to_owned()],
            None => task.subjects().map(str::to_owned).chain(joint_name(&agent.skills)).collect(),
        };
        // A skill that only the baseline has is what the two differ in.
        if names.is_empty() {
            names.extend(joint_name(self.baseline_skills));
        }
        names.sort();
        names.dedup();
        match names.is_empty() {
            true => vec![Subject::Rest],
            false if task.trigger_query.is_some() => {
                names.into_iter().map(Subject::Triggering).collect()
            }
            false => names.into_iter().map(Subject::Skill).collect(),
        }
    }

    /// The error rates for the comparison as a whole, and what each of its groups shows.
    pub fn groups(&'a self, trials: &Trials, rates: ErrorRates) -> (ErrorRates, Vec<Group<'a>>) {
        let mut members: BTreeMap<Subject, Vec<&PairedTask<'_>>> = BTreeMap::new();
        for task in &self.tasks {
            for subject in self.subjects(trials, task.task) {
                members.entry(subject).or_default().push(task);
            }
        }
        // Skills that share all their tasks are tested once.
        let mut distinct: Vec<Vec<usize>> =
            members.values().map(|tasks| tasks.iter().map(|task| task.task).collect()).collect();
        distinct.sort();
        distinct.dedup();
        let [whole, each] = rates.split(distinct.len());
        for subject in self.unlike.iter().flat_map(|task| self.subjects(trials, *task)) {
            members.entry(subject).or_default();
        }
        let group = |(subject, tasks): (Subject, Vec<&'a PairedTask<'a>>)| {
            let finding = Finding::new(&Vec::from_iter(tasks.iter().map(|task| &task.pair)), each);
            let may_have_fallen = |task: &usize| {
                has_failure(trials.cell(*task, self.agent))
                    && self.subjects(trials, *task).contains(&subject)
            };
            let uncompared = self.unlike.iter().copied().filter(may_have_fallen).collect();
            Group { subject, tasks, finding, uncompared }
        };
        (whole, members.into_iter().map(group).collect())
    }
}

pub(super) fn within<'a>(
    trials: &'a Trials,
    baseline: Option<&str>,
) -> Result<Vec<Matchup<'a>>, Error> {
    let agents = &trials.agents;
    let with_all = |baseline: usize| {
        (0..agents.len())
            .filter(|agent| *agent != baseline)
            .map(|agent| (baseline, agent))
            .collect()
    };
    let twins = agents
        .iter()
        .enumerate()
        .filter_map(|(twin, agent)| Some((twin, trials.agent(agent.twin_of.as_ref()?)?)));
    let is_edited = |twin: usize| matches!(agents[twin].variant, Some(Variant::Edited { .. }));
    let mut pairs = Vec::from_iter(
        twins.map(|(twin, agent)| if is_edited(twin) { (agent, twin) } else { (twin, agent) }),
    );
    if let Some(name) = baseline {
        pairs = with_all(trials.agent(name).ok_or_else(|| {
            let names: Vec<&str> = agents.iter().map(|agent| agent.name.as_str()).collect();
            Error::usage(format!(
                "the run has no agent `{}`; {}",
                printable(name),
                suggest(name, &names)
            ))
        })?);
    } else if pairs.is_empty() {
        // Every agent should beat `nop`, and none need beat `oracle`.
        let rank =
            |index: &usize| (!agents[*index].skills.is_empty(), agents[*index].name == "oracle");
        pairs = (0..agents.len()).min_by_key(rank).map(with_all).unwrap_or_default();
    }
    let matchup = |(baseline, agent): (usize, usize)| {
        let paired = |task| {
            PairedTask::new(trials, task, [baseline, agent].map(|arm| trials.cell(task, arm)))
        };
        let lacked = |arm: usize| match &agents[arm].variant {
            Some(Variant::Without(skill)) => Some(skill.clone()),
            _ => None,
        };
        Matchup {
            baseline: agents[baseline].name.clone(),
            differing_skill: lacked(baseline).or(lacked(agent)),
            baseline_skills: &agents[baseline].skills,
            tasks: (0..trials.tasks.len()).filter_map(paired).collect(),
            ..Matchup::alone(agent)
        }
    };
    Ok(pairs.into_iter().map(matchup).collect())
}

/// An agent's own skills are on all its tasks, so nothing shows which of them made a difference.
fn joint_name(skills: &[String]) -> Option<String> {
    Some(skills.join(JOINER)).filter(|name| !name.is_empty())
}

fn has_failure(trials: &[Trial]) -> bool {
    trials.iter().any(|trial| trial.status != Status::Passed)
}

pub(super) fn across<'a>(
    now: &'a Trials,
    earlier: &'a Trials,
    warnings: &mut Vec<String>,
) -> Result<Vec<Matchup<'a>>, Error> {
    let (mut same, mut unlike, mut changed, mut judged_otherwise) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (index, task) in now.tasks.iter().enumerate() {
        let old = earlier.tasks.iter().position(|other| other.name == task.name);
        match old.map(|old| (old, &earlier.tasks[old].grading, &task.grading)) {
            Some((_, Some(old), Some(new))) if !old.is_like(new) => {
                unlike.push(index);
                if old.task == new.task { &mut judged_otherwise } else { &mut changed }
                    .push(task.name.as_str());
            }
            Some((old, ..)) => same.push((old, index)),
            None => {
                changed.push(&task.name);
                // A task that passes every time cannot have fallen.
                if (0..now.agents.len()).any(|agent| has_failure(now.cell(index, agent))) {
                    unlike.push(index);
                }
            }
        }
    }
    let name = &earlier.name;
    if !changed.is_empty() {
        warnings.push(format!(
            "These tasks are not in {name} or have changed since, so they are not compared: {}.",
            some_of(changed)
        ));
    }
    if !judged_otherwise.is_empty() {
        warnings.push(format!(
            "Another judge graded these tasks in {name}, so they are not compared: {}. Have today's judge grade it with `testbay grade {name}`.",
            some_of(judged_otherwise)
        ));
    }
    let matchup = |agent: usize| {
        let name = &now.agents[agent].name;
        let old_agent = earlier.agent(name)?;
        let paired = |(old, task): &(usize, usize)| {
            PairedTask::new(now, *task, [earlier.cell(*old, old_agent), now.cell(*task, agent)])
        };
        Some(Matchup {
            baseline: name.clone(),
            baseline_run: Some(earlier.name.clone()),
            tasks: same.iter().filter_map(paired).collect(),
            unlike: unlike.iter().copied().filter(|task| now.has_cell(*task, agent)).collect(),
            ..Matchup::alone(agent)
        })
    };
    let matchups: Vec<_> = (0..now.agents.len()).filter_map(matchup).collect();
    if matchups.is_empty() {
        let (now, earlier) = (printable(&now.name), printable(&earlier.name));
        return Err(Error::usage(format!(
            "{now} and {earlier} have no agent in common; choose another run"
        )));
    }
    Ok(matchups)
}
