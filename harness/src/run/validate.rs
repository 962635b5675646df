//! Proving that a task can tell a solution from no solution, every time.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;

use serde::Serialize;

use super::rehearsal::{Rehearsal, has_solution, unmet_needs};
use super::runner::Runner;
use super::{RunError, leak, roster, workers};
use crate::attempt::{AttemptResult, Confinement, Status, TestOutcome};
use crate::journal::Cause;
use crate::manifest::Project;
use crate::progress::Monitor;
use crate::workspace::{Stock, TaskSet};

/// How often the start, and the solution, are each graded.
const RUNS: usize = 3;

/// How to validate.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ValidateOptions {
    /// How many runs at a time; by default, one for each processor.
    pub jobs: Option<NonZeroUsize>,
    /// The sandbox.
    pub confinement: Confinement,
}

/// What was found out about one task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Validation {
    /// The task.
    pub id: String,
    /// Whether every step held.
    pub valid: bool,
    /// What was checked.
    pub steps: Vec<Step>,
    /// The tests that the solution makes pass; for a check with no report, its name.
    pub fail_to_pass: Vec<String>,
    /// The tests that pass from the start.
    pub pass_to_pass: Vec<String>,
    /// What does not make it invalid, but needs attention.
    pub warnings: Vec<String>,
}

/// One thing that a sound task must do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// `hidden-files`, `runs`, `start-fails`, `solution-passes` or `repeatable`.
    pub name: &'static str,
    /// Whether it held.
    pub ok: bool,
    /// Why not, and what to do.
    pub problem: Option<String>,
}

/// Grades each task's start and its solution three times each, in private folders.
pub fn validate(
    project: &Project,
    tasks: &TaskSet,
    options: &ValidateOptions,
    monitor: &Monitor,
) -> Result<Vec<Validation>, RunError> {
    tasks.verify(monitor)?;
    let runner = Runner::new(project, tasks, &options.confinement, monitor)?;
    let gradable = tasks.stocks.iter().filter(|stock| !stock.task.checks.is_empty());
    let sides = gradable.flat_map(|stock| [false, true].map(|is_oracle| (stock, is_oracle)));
    let sides = sides.filter(|(stock, is_oracle)| !is_oracle || has_solution(stock));
    let runs: Vec<_> = sides.flat_map(|side| [side; RUNS]).collect();
    monitor.start("validating", runs.len());
    let results = workers::map(
        runs.len(),
        options.jobs,
        || runner.account(),
        |account, index| {
            let (stock, is_oracle) = runs[index];
            let rehearsal =
                runner.rehearse(stock, is_oracle, account.as_ref().map(|account| account.uid))?;
            monitor.advance(1, 0);
            Ok(rehearsal)
        },
    )?;
    let mut by_side: HashMap<_, Vec<Rehearsal>> = HashMap::new();
    for ((stock, is_oracle), rehearsal) in runs.iter().zip(results) {
        by_side.entry((&stock.name, *is_oracle)).or_default().push(rehearsal);
    }
    let validation = |stock: &Stock| {
        let [start, solved] = [false, true]
            .map(|side| by_side.get(&(&stock.name, side)).map_or(&[][..], Vec::as_slice));
        let mut validation = judge(stock, start, solved);
        validation.warnings.extend(match stock.prompt(monitor)? {
            None => Some("it has no `prompt`, so only scripted agents can attempt it".to_owned()),
            Some(text) if roster::is_placeholder(&text) => {
                Some("its prompt is a placeholder, which `run` refuses".to_owned())
            }
            Some(_) => None,
        });
        Ok(validation)
    };
    tasks.stocks.iter().map(validation).collect()
}

fn judge(stock: &Stock, start: &[Rehearsal], solved: &[Rehearsal]) -> Validation {
    let step = |name, problem: Option<String>| Step { name, ok: problem.is_none(), problem };
    let with = |runs: &[Rehearsal], status| {
        runs.iter().map(|run| run.0.clone()).find(|result| result.status == status)
    };
    let is_solved =
        !solved.is_empty() && solved.iter().all(|(result, _)| result.status == Status::Passed);
    let control = if solved.is_empty() { start } else { solved };
    let broken = (start
        .is_empty()
        .then(|| "it has nothing to grade it by; add a [[task.check]]".to_owned()))
    .or_else(|| {
        with(start, Status::Error)?
            .error
            .filter(|fault| fault.cause == Cause::Unsupported)
            .map(|fault| fault.message)
    })
    .or_else(|| (!is_solved && !stock.task.needs.is_empty()).then(|| unmet_needs(stock)))
    .or_else(|| control.iter().find_map(|(_, fault)| fault.clone()))
    .or_else(|| with(solved, Status::Error).or_else(|| with(start, Status::Error))?.reason);
    let mut steps = vec![step("hidden-files", leak::find(stock)), step("runs", broken)];
    let (mut fail_to_pass, mut pass_to_pass) = (Vec::new(), Vec::new());
    if steps[1].ok {
        let passes_unsolved = with(start, Status::Passed)
            .map(|_| "the checks pass before any work is done".to_owned());
        let unsolved = solved.is_empty().then(|| "it has no `solution`; add one".to_owned());
        let unsolved =
            unsolved.or_else(|| with(solved, Status::Failed).map(|result| explain(&result)));
        steps.push(step("start-fails", passes_unsolved));
        steps.push(step("solution-passes", unsolved));
        steps.push(step(
            "repeatable",
            disagreement(start, "start").or_else(|| disagreement(solved, "solution")),
        ));
    }
    if let Some(((before, _), (after, _))) =
        start.first().zip(solved.first()).filter(|_| steps[1].ok)
    {
        let before = outcomes(before);
        for (name, _) in
            outcomes(after).into_iter().filter(|(_, outcome)| *outcome == TestOutcome::Passed)
        {
            let passed = before.get(&name) == Some(&TestOutcome::Passed);
            if passed { &mut pass_to_pass } else { &mut fail_to_pass }.push(name);
        }
    }
    let unbuilt = stock.task.needs.iter().filter(|_| is_solved);
    let warnings = unbuilt.map(|need| format!("its solution passes here without {need}")).collect();
    Validation {
        id: stock.name.clone(),
        valid: steps.iter().all(|step| step.ok),
        steps,
        fail_to_pass,
        pass_to_pass,
        warnings,
    }
}

fn explain(result: &AttemptResult) -> String {
    let mut text = format!("with the solution, {}", result.reason.as_deref().unwrap_or_default());
    text.extend(
        result.checks.iter().find_map(|check| Some(format!("\n{}", check.output.as_ref()?))),
    );
    text
}

fn outcomes(result: &AttemptResult) -> BTreeMap<String, TestOutcome> {
    let mut outcomes = BTreeMap::new();
    for check in &result.checks {
        if check.tests.is_empty() {
            outcomes.insert(
                check.name.clone(),
                if check.passed { TestOutcome::Passed } else { TestOutcome::Failed },
            );
        }
        for test in &check.tests {
            let worst = outcomes.entry(test.name.clone()).or_insert(test.outcome);
            *worst = test.outcome.max(*worst);
        }
    }
    outcomes
}

fn disagreement(runs: &[Rehearsal], side: &str) -> Option<String> {
    let ((first, _), others) = runs.split_first()?;
    let expected = outcomes(first);
    others.iter().find_map(|(other, _)| {
        let found = outcomes(other);
        let test = expected
            .keys()
            .chain(found.keys())
            .find(|name| expected.get(*name) != found.get(*name));
        let what = test
            .map(|test| format!("`{test}`"))
            .or((first.score != other.score).then(|| "the score".to_owned()))?;
        Some(format!("{what} differs between runs of the {side}; make the check deterministic"))
    })
}
