//! Proving scratch-root guards by running them, in a sandbox with a `/tmp` of its own.
//!
//! Each guard first runs where nothing is in its way, which shows what its root is called. The other
//! scenarios then put something hostile at that name, and check what is on disk afterwards.

mod assertions;
mod folders;
mod output;
mod report;
mod runner;
mod scenario;
mod target;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use rayon::prelude::*;
use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_lint::guards::{self, GuardSearch};
use testbay_sandbox::Host;
use testbay_tasks::manifest::Project;

use self::runner::{FirstRun, ScenarioRunner};
use self::scenario::Scenario;
use self::target::TestTarget;

pub use report::{GuardReport, Report, ScenarioReport, Verdict};

/// One guard or probe, before it is run.
struct Entry {
    report: GuardReport,
    /// The guard under each shell, or the probe. `Err` says why it cannot be run.
    targets: Result<Vec<TestTarget>, String>,
}

/// Runs the shell guards in and under `paths`, and the probes of `project`.
///
/// This needs bubblewrap, the one back end that can replace `/tmp`.
pub fn check(
    paths: &[PathBuf],
    project: Option<&Project>,
    host: &Host,
    monitor: &Monitor,
) -> Result<Report, Error> {
    let GuardSearch { sites, skipped } =
        guards::find(paths, &project.map(Project::lint_options).unwrap_or_default())?;
    let mut entries = Vec::new();
    for site in &sites {
        entries.push(Entry {
            report: GuardReport::of_guard(site),
            targets: TestTarget::of_guard(&site.guard, host),
        });
    }
    if let Some(project) = project {
        for index in 0..project.manifest().guard.probes.len() {
            entries.push(Entry {
                report: GuardReport::of_probe(project, index),
                targets: Ok(vec![TestTarget::of_probe(project, index)]),
            });
        }
    }
    let mut report = Report { version: 1, guards: Vec::new(), skipped, launches: 0 };
    if entries.is_empty() {
        return Ok(report);
    }

    let runner = ScenarioRunner::new(host, monitor)?;
    let mut distinct: Vec<&TestTarget> =
        entries.iter().flat_map(|entry| entry.targets.iter().flatten()).collect();
    let mut seen = HashSet::new();
    distinct.retain(|target| seen.insert(*target));
    monitor.start("running", distinct.iter().map(|target| target.scenarios().len()).sum());

    let firsts: Vec<_> =
        distinct.par_iter().map(|target| runner.run_first(target)).collect::<Result<_, _>>()?;
    let shell_roots: BTreeSet<&String> = distinct
        .iter()
        .zip(&firsts)
        .filter(|(target, _)| target.probe().is_none())
        .filter_map(|(_, first)| first.root.as_ref())
        .collect();
    let results: Vec<_> = distinct
        .par_iter()
        .zip(&firsts)
        .map(|(target, first)| run_remaining(&runner, target, first, &shell_roots))
        .collect::<Result<_, Error>>()?;
    let results: HashMap<&TestTarget, Vec<ScenarioReport>> =
        distinct.into_iter().zip(results).collect();

    for Entry { report: guard, targets } in &entries {
        report.guards.push(match targets {
            Ok(targets) => guard.clone().with_results(
                targets.iter().map(|target| (target.shell_name(), results[target].as_slice())),
            ),
            Err(reason) => {
                let scenarios: Vec<_> = Scenario::COMMON
                    .iter()
                    .map(|scenario| ScenarioReport::skipped(*scenario, reason))
                    .collect();
                guard.clone().with_results([(None, scenarios.as_slice())].into_iter())
            }
        });
    }
    report.launches = runner.launches();
    Ok(report)
}

/// Runs the scenarios after the first, and returns the reports of all of them.
fn run_remaining(
    runner: &ScenarioRunner<'_>,
    target: &TestTarget,
    first: &FirstRun,
    shell_roots: &BTreeSet<&String>,
) -> Result<Vec<ScenarioReport>, Error> {
    let run = |scenario| match &first.root {
        Some(root) => runner.run(target, scenario, root),
        None => Ok(ScenarioReport::skipped(
            scenario,
            "the first scenario showed no root to stage this against",
        )),
    };
    let mut reports: Vec<ScenarioReport> =
        target.scenarios().into_par_iter().skip(1).map(run).collect::<Result<_, _>>()?;
    reports.insert(0, first.report.clone());
    if let Some(root) = &first.root
        && target.probe().is_some()
    {
        reports.push(assertions::check_same_root(root, shell_roots));
    }
    Ok(reports)
}
