//! Each task's validation as a named test.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};
use testbay_base::progress::Monitor;
use testbay_base::text::printable;
use testbay_engine::run::{self, ValidateOptions};
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::TaskSet;

use super::{or_fail, package_root};

/// The `main` of a `harness = false` test target: one test for each of the project's own tasks, named
/// by its id, under `cargo test` and cargo-nextest.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     testbay_harness::testing::validate_tasks()
/// }
/// ```
pub fn validate_tasks() -> ExitCode {
    let project = std::sync::Arc::new(or_fail(Project::discover(package_root())));
    let tasks = &project.tasks;
    assert!(
        !tasks.is_empty(),
        "{} declares no task; add a [[task]]",
        project.manifest_path().display()
    );
    let trials = tasks.iter().map(|task| {
        let (project, id) = (project.clone(), task.id.to_string());
        Trial::test(id.clone(), move || validate(&project, id))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn validate(project: &Project, id: String) -> Result<(), Failed> {
    let monitor = Monitor::default();
    // The test runner decides how much runs at once.
    let options =
        ValidateOptions { jobs: Some(std::num::NonZeroUsize::MIN), ..ValidateOptions::default() };
    let tasks = TaskSet::open(project, &[id], &monitor)?;
    let validations = run::validate(project, &tasks, &options, &monitor)?;
    let steps = validations[0].steps.iter();
    let problems: Vec<_> = steps
        .filter_map(|step| Some(format!("{}: {}", step.name, step.problem.as_ref()?)))
        .collect();
    let lines: Vec<_> =
        problems.iter().flat_map(|problem| problem.lines()).map(printable).collect();
    if problems.is_empty() { Ok(()) } else { Err(lines.join("\n").into()) }
}
