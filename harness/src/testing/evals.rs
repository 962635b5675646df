//! Each case of a skill's evals as a named test.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use libtest_mimic::{Arguments, Failed, Trial};
use testbay_base::progress::Monitor;
use testbay_base::text::printable;
use testbay_engine::run::{self, Ablation, Options, Plan};
use testbay_runs::result::Status;
use testbay_tasks::manifest::Project;
use testbay_tasks::source::{self, Catalog, Suite};
use testbay_tasks::workspace::SkippedCase;

use super::{or_fail, package_root};

/// The `main` of a `harness = false` test target: one test for each case of the suites at `path`, which starts at
/// the package. They cost money, so they are ignored unless the test runner is given `--ignored`.
///
/// A test runs its case with the skill, as `testbay run --no-ablate` does, and passes if each agent passes more than
/// half of its trials. A trial that ends in an error fails the test with its cause. A case that cannot run is a
/// failing test that is not ignored.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     testbay_harness::testing::run_evals("skills")
/// }
/// ```
pub fn run_evals(path: impl AsRef<Path>) -> ExitCode {
    let project = or_fail(Project::discover_if_any(package_root()));
    let project = project.unwrap_or_else(|| or_fail(Project::empty(package_root())));
    let suites = or_fail(source::find_suites(&project, &[package_root().join(path)]));
    let names: Vec<String> =
        suites.iter().flat_map(Suite::named_tasks).map(|(name, _)| name).collect();
    let mut tests: Vec<Trial> = suites.iter().flat_map(Suite::skipped).map(failing_test).collect();
    let shared = Arc::new((project, suites));
    tests.extend(names.into_iter().map(|name| {
        let shared = Arc::clone(&shared);
        Trial::test(name.clone(), move || run_case(&shared.0, &shared.1, name))
            .with_ignored_flag(true)
    }));
    libtest_mimic::run(&Arguments::from_args(), tests).exit_code()
}

fn failing_test(case: SkippedCase) -> Trial {
    let name =
        [case.suite.as_str()].into_iter().chain(case.case.as_deref()).collect::<Vec<_>>().join(":");
    Trial::test(printable(&name), move || Err(printable(&case.message).into()))
}

fn run_case(project: &Project, suites: &[Suite], name: String) -> Result<(), Failed> {
    let monitor = Monitor::default();
    let tasks =
        source::select_cases(&Catalog::new(project), suites, &[name], &monitor)?.into_tasks()?;
    // The test runner decides how much runs at once.
    let options = Options {
        ablation: Some(Ablation::None),
        jobs: Some(std::num::NonZeroUsize::MIN),
        ..Options::default()
    };
    let plan = Plan::new(project, &tasks, &options, &testbay_sandbox::Host::from_env(), &monitor)?;
    let finished = run::run(plan, &options, &|_| {}, &|_| Ok(false), &monitor)?;

    if finished.stopped == Some(run::Stop::Budget) {
        let message = format!(
            "the default budget stopped the case; go on with `testbay run --resume {} --budget USD`",
            finished.run_id
        );
        return Err(message.into());
    }
    let passes_most = |trial: &run::Trial| {
        let of_agent = || finished.trials.iter().filter(|other| other.agent == trial.agent);
        2 * of_agent().filter(|other| other.status == Status::Passed).count() > of_agent().count()
    };
    // The trials that ran before a service refused the rest are no verdict on the case.
    let was_cut_short = finished.stopped.is_some_and(|stop| stop != run::Stop::Decided);
    if !was_cut_short
        && !finished.trials.is_empty()
        && finished.trials.iter().all(|trial| trial.status != Status::Error && passes_most(trial))
    {
        return Ok(());
    }
    let describe = |trial: &run::Trial| {
        let agent = trial.agent.as_ref().map(ToString::to_string).unwrap_or_default();
        let reason = printable(trial.reason.as_deref().unwrap_or_default());
        format!("{} {agent} #{} {reason}\n", trial.status, trial.repetition)
    };
    let lines: String = finished.trials.iter().map(describe).collect();
    let note = if was_cut_short { "The model service stopped the run early. " } else { "" };
    Err(format!("{lines}{note}The run is in {}.", finished.run_dir.display()).into())
}
