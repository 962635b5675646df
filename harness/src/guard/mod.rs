//! Proving scratch-root guards by running them, in a sandbox with a `/tmp` of its own.
//!
//! Each guard first runs where nothing is in its way, which shows what its root is called. The other
//! scenarios then put something hostile at that name, and judge what is on disk afterwards.
//!
//! ```
//! use testbay_harness::guard::{self, Verdict};
//! use testbay_harness::progress::Monitor;
//! use testbay_harness::sandbox::Host;
//!
//! # let skills = tempfile::tempdir()?;
//! let report = guard::check(&[skills.path().into()], None, &Host::from_env(), &Monitor::default())?;
//! for guard in report.guards.iter().filter(|guard| guard.verdict == Verdict::Fail) {
//!     eprintln!("{}:{}", guard.path, guard.line);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod judge;
mod report;
mod scenario;
mod stage;
mod subject;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use rayon::prelude::*;

pub use report::{GuardReport, Report, ScenarioReport, Verdict};

use self::scenario::Scenario;
use self::stage::Theatre;
use self::subject::Subject;
use crate::error::{Failure, Kind};
use crate::fs::IoError;
use crate::lint::{self, LintError};
use crate::manifest::Project;
use crate::progress::{Interrupted, Monitor};
use crate::sandbox::{Host, SandboxError};

/// The guards could not be run. A guard that fails is not an error, but a [`Verdict`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GuardError {
    /// The guards could not be looked for.
    #[error(transparent)]
    Lint(#[from] LintError),
    /// The sandbox failed.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] IoError),
    /// The work was cancelled.
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

impl Failure for GuardError {
    fn kind(&self) -> Kind {
        match self {
            Self::Lint(error) => error.kind(),
            Self::Sandbox(error) => error.kind(),
            Self::Io(error) => error.kind(),
            Self::Interrupted(_) => Kind::Interrupted,
        }
    }
}

/// Runs the shell guards in and under `paths`, and the probes of `project`.
///
/// This needs bubblewrap, the one back end that can replace `/tmp`.
pub fn check(
    paths: &[PathBuf],
    project: Option<&Project>,
    host: &Host,
    monitor: &Monitor,
) -> Result<Report, GuardError> {
    let (sites, skipped) =
        lint::guards::find(paths, &project.map(Project::lint_options).unwrap_or_default())?;
    let probes = project.into_iter().flat_map(|project| {
        (0..project.manifest().guard.probes.len()).map(move |index| (project, index))
    });
    let mut entries: Vec<(GuardReport, Result<Vec<Subject>, String>)> = sites
        .iter()
        .map(|site| (GuardReport::of_guard(site), Subject::of_guard(&site.guard, host)))
        .collect();
    entries.extend(probes.map(|(project, index)| {
        (GuardReport::of_probe(project, index), Ok(vec![Subject::of_probe(project, index)]))
    }));
    let mut report = Report { version: 1, guards: Vec::new(), skipped, launches: 0 };
    if entries.is_empty() {
        return Ok(report);
    }

    let theatre = Theatre::open(host, monitor)?;
    let mut distinct: Vec<&Subject> =
        entries.iter().flat_map(|(_, subjects)| subjects.iter().flatten()).collect();
    let mut seen = std::collections::HashSet::new();
    distinct.retain(|subject| seen.insert(*subject));
    monitor.start(
        "running",
        distinct.iter().map(|subject| Scenario::for_subject(subject).count()).sum(),
    );

    let firsts: Vec<_> =
        distinct.par_iter().map(|subject| theatre.discover(subject)).collect::<Result<_, _>>()?;
    let shell_roots: BTreeSet<&String> = distinct
        .iter()
        .zip(&firsts)
        .filter(|(s, _)| s.probe().is_none())
        .filter_map(|(_, first)| first.1.as_ref())
        .collect();
    let run_rest = |(subject, (first, root)): (&&Subject, &(ScenarioReport, Option<String>))| {
        let rest = Scenario::for_subject(subject).skip(1).collect::<Vec<_>>().into_par_iter().map(
            |scenario| match root {
                Some(root) => theatre.perform(subject, scenario, root),
                None => Ok(ScenarioReport::skipped(
                    scenario,
                    "the first scenario showed no root to stage this against",
                )),
            },
        );
        let mut scenarios =
            [vec![first.clone()], rest.collect::<Result<_, GuardError>>()?].concat();
        scenarios.extend(
            root.as_ref()
                .filter(|_| subject.probe().is_some())
                .map(|root| judge::agreement(root, &shell_roots)),
        );
        Ok(scenarios)
    };
    let results: Vec<_> =
        distinct.par_iter().zip(&firsts).map(run_rest).collect::<Result<_, GuardError>>()?;
    let results: HashMap<&Subject, Vec<ScenarioReport>> =
        distinct.into_iter().zip(results).collect();

    for (guard, subjects) in &entries {
        report.guards.push(match subjects {
            Ok(subjects) => guard.clone().with_results(
                subjects.iter().map(|subject| (subject.shell_name(), results[subject].as_slice())),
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
    report.launches = theatre.launches();
    Ok(report)
}
