//! Proving that a task can tell a solution from no solution, every time.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;

use serde::Serialize;
use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_runs::journal::Cause;
use testbay_runs::result::{AttemptResult, Status, TestOutcome};
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::{ResolvedTask, TaskSet};

use super::{judge, leak, preflight, workers};
use crate::ask::RetryPolicy;
use crate::environment::AttemptOptions;
use crate::grade::solution_can_pass;
use crate::lifecycle::{Control, ControlRun, Runner, describe_unmet_needs, failed_output};

/// How often the start, and the solution, are each graded.
const RUNS: usize = 3;

#[derive(Debug, Clone, Default)]
pub struct ValidateOptions {
    /// How many runs at a time; by default, one for each processor.
    pub jobs: Option<NonZeroUsize>,
    pub attempts: AttemptOptions,
}

/// What was found out about one task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Validation {
    pub id: String,
    /// Whether every step held.
    pub valid: bool,
    pub steps: Vec<Step>,
    /// The tests that the solution makes pass; for a check with no report, its name.
    pub fail_to_pass: Vec<String>,
    pub pass_to_pass: Vec<String>,
    /// What does not make it invalid, but needs attention.
    pub warnings: Vec<String>,
}

/// One thing that a sound task must do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Step {
    /// `hidden-files`, `runs`, `start-fails`, `solution-passes` or `repeatable`.
    pub name: &'static str,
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
) -> Result<Vec<Validation>, Error> {
    tasks.verify(monitor)?;
    let runner = Runner::new(project, tasks, &options.attempts, monitor)?;
    // A judge costs money, so it is asked only if the manifest names one.
    let mut judge = None;
    if judge::is_declared(project) {
        let choice = judge::JudgeChoice::default();
        judge = choice.resolve(project, tasks, RetryPolicy::default(), &runner.sandbox)?;
    }
    let mut planned = Vec::new();
    for task in tasks.tasks.iter().filter(|task| !task.config.checks.is_empty()) {
        planned.extend([(task, Control::Start); RUNS]);
        if task.has_solution() {
            planned.extend([(task, Control::Solution); RUNS]);
        }
    }
    monitor.start("validating", planned.len());
    let finished = workers::map(
        planned.len(),
        options.jobs,
        || runner.reserve_uid(),
        |account, index| {
            let (task, control) = planned[index];
            let uid = account.as_ref().map(|account| account.uid);
            let run = runner.run_control(task, control, judge.as_ref(), uid)?;
            monitor.advance(1, 0);
            Ok(run)
        },
    )?;
    let mut by_task: HashMap<&str, ControlRuns> = HashMap::new();
    for ((task, control), run) in planned.iter().zip(finished) {
        let runs = by_task.entry(&task.name).or_default();
        match control {
            Control::Start => runs.start.push(run),
            Control::Solution => runs.solution.push(run),
        }
    }
    let validation = |task: &ResolvedTask| {
        let mut validation =
            assess(task, &by_task.remove(task.name.as_str()).unwrap_or_default(), judge.is_some());
        validation.warnings.extend(match task.prompt(monitor)? {
            None => Some("it has no `prompt`, so only scripted agents can attempt it".to_owned()),
            Some(text) if preflight::is_placeholder(text) => {
                Some("its prompt is a placeholder, which `run` refuses".to_owned())
            }
            Some(_) => None,
        });
        Ok(validation)
    };
    tasks.tasks.iter().map(validation).collect()
}

#[derive(Default)]
struct ControlRuns {
    start: Vec<ControlRun>,
    /// Empty if the task has no solution.
    solution: Vec<ControlRun>,
}

impl ControlRuns {
    fn solution_passes(&self) -> bool {
        !self.solution.is_empty()
            && self.solution.iter().all(|run| run.result.status == Status::Passed)
    }
}

fn first_with(runs: &[ControlRun], status: Status) -> Option<&AttemptResult> {
    runs.iter().map(|run| &run.result).find(|result| result.status == status)
}

fn assess(task: &ResolvedTask, runs: &ControlRuns, has_judge: bool) -> Validation {
    let step = |name, problem: Option<String>| Step { name, ok: problem.is_none(), problem };
    let cannot_run = why_it_cannot_run(runs);
    let can_run = cannot_run.is_none();
    let mut steps = vec![step("hidden-files", leak::find(task)), step("runs", cannot_run)];
    let (mut fail_to_pass, mut pass_to_pass) = (Vec::new(), Vec::new());
    let mut warnings = Vec::new();
    if can_run {
        let is_unjudged = task.config.has_judge_check() && !has_judge;
        let start_passes = first_with(&runs.start, Status::Passed).is_some();
        // Doing nothing is the right way to leave a skill unused.
        let may_pass = task.config.has_only_skill_checks();
        if start_passes && is_unjudged {
            warnings.push("only its assertions in prose can fail it, and they were not tried; name a [judge] to try them".to_owned());
        } else {
            let problem = "the checks pass before any work is done".to_owned();
            steps.push(step("start-fails", (start_passes && !may_pass).then_some(problem)));
        }
        if !runs.solution.is_empty() {
            steps.push(step(
                "solution-passes",
                first_with(&runs.solution, Status::Failed).map(explain),
            ));
            let tests = runs.solution[0].result.checks.iter().flat_map(|check| &check.tests);
            let skipped: Vec<_> =
                tests.filter(|test| test.outcome == TestOutcome::Skipped).collect();
            warnings.extend(skipped.first().map(|first| {
                format!(
                    "its solution skips {}, such as `{}`, so no agent has to pass those",
                    testbay_base::text::counted(skipped.len(), "test"),
                    first.name
                )
            }));
            let untried = (0..task.config.checks.len())
                .filter(|index| !solution_can_pass(&task.config.checks[*index], task));
            warnings.extend(untried.map(|index| {
                format!(
                    "its solution cannot show that `{}` can be passed",
                    task.config.check_name(index)
                )
            }));
        } else if task.skills.is_empty() {
            warnings.push(
                "it has no `solution`, so nothing shows that its checks can be passed".to_owned(),
            );
        }
        let differs =
            disagreement(&runs.start, "start").or_else(|| disagreement(&runs.solution, "solution"));
        steps.push(step("repeatable", differs));
    }
    if can_run && let (Some(start), Some(solution)) = (runs.start.first(), runs.solution.first()) {
        let before = outcomes(&start.result);
        for (name, after) in outcomes(&solution.result) {
            match (before.get(&name), after) {
                (Some(TestOutcome::Passed), TestOutcome::Passed) => pass_to_pass.push(name),
                (_, TestOutcome::Passed) => fail_to_pass.push(name),
                _ => {}
            }
        }
    }
    let unneeded =
        runs.solution.iter().take(1).flat_map(|run| &run.needs).filter(|_| runs.solution_passes());
    warnings.extend(unneeded.map(|need| format!("its solution passes here without {need}")));
    Validation {
        id: task.name.clone(),
        valid: steps.iter().all(|step| step.ok),
        steps,
        fail_to_pass,
        pass_to_pass,
        warnings,
    }
}

fn why_it_cannot_run(runs: &ControlRuns) -> Option<String> {
    if runs.start.is_empty() {
        return Some("it has nothing to grade it by; add a [[task.check]]".to_owned());
    }
    let start_error = first_with(&runs.start, Status::Error);
    if let Some(fault) = start_error.and_then(|result| result.error.as_ref())
        && fault.cause == Cause::Unsupported
    {
        return Some(fault.message.clone());
    }
    if !runs.solution_passes() && !runs.start[0].needs.is_empty() {
        let failed = runs
            .solution
            .iter()
            .map(|run| &run.result)
            .find(|result| result.status != Status::Passed);
        return Some(describe_unmet_needs(&runs.start[0].needs, failed));
    }
    let deciding = if runs.solution.is_empty() { &runs.start } else { &runs.solution };
    if let Some(fault) = deciding.iter().find_map(|run| run.task_fault.clone()) {
        return Some(fault);
    }
    first_with(&runs.solution, Status::Error).or(start_error)?.reason.clone()
}

fn explain(result: &AttemptResult) -> String {
    let reason = result.reason.as_deref().unwrap_or_default();
    format!("with the solution, {reason}{}", failed_output(result))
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

fn disagreement(runs: &[ControlRun], subject: &str) -> Option<String> {
    let (first, others) = runs.split_first()?;
    let expected = outcomes(&first.result);
    others.iter().find_map(|other| {
        let found = outcomes(&other.result);
        let mut names = expected.keys().chain(found.keys());
        let what = match names.find(|name| expected.get(*name) != found.get(*name)) {
            Some(test) => format!("`{test}`"),
            None if first.result.score != other.result.score => "the score".to_owned(),
            None => return None,
        };
        Some(format!("{what} differs between runs of the {subject}; make the check deterministic"))
    })
}
