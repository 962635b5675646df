//! `run --dry-run`: what would run, and what cannot.

use serde_json::json;
use testbay_harness::internal::counted;
use testbay_harness::manifest::Project;
use testbay_harness::printable;
use testbay_harness::run::{self, Options};
use testbay_harness::source::{self, Suite};

use crate::exit::{Exit, Outcome};
use crate::options::selection::{SuitesOrTasks, catalog};
use crate::ui::{BAD, Table, Ui, WARN};

pub(super) fn run(
    project: &Project,
    chosen: &SuitesOrTasks,
    options: &Options,
    ui: &Ui,
) -> Outcome {
    let names = &chosen.selection.tasks;
    let (suites, tasks) = if chosen.paths.is_empty() {
        let selection =
            ui.watch(|monitor| Ok(source::select(&catalog(project), names, monitor)?))?;
        let paths = if names.is_empty() { project.suite_paths() } else { Vec::new() };
        (source::find_suites(project, &paths)?, selection.outline())
    } else {
        let suites = source::find_suites(project, &chosen.paths)?;
        let tasks = source::outline(&suites, names)?;
        (suites, tasks)
    };
    let trials = if tasks.is_empty() { 0 } else { run::count_trials(project, &tasks, options)? };
    ui.result(&json!({ "suites": suites, "trials": trials }), || {
        format!(
            "{}{} of {} would run.\n",
            render(&suites),
            counted(trials, "trial"),
            counted(tasks.len(), "task")
        )
    })?;
    Ok(Exit::check(suites.iter().all(|suite| suite.problems.is_empty())))
}

fn render(suites: &[Suite]) -> String {
    let mut table = Table::new(["suite", "format", "cases", "assertions", "problems"]);
    let (mut warnings, mut problems) = (String::new(), String::new());
    for suite in suites {
        let counts =
            [suite.cases, suite.assertions, suite.problems.len()].map(|count| count.to_string());
        table.add([suite.path.clone(), suite.format.to_string()].into_iter().chain(counts));
        let path = printable(&suite.path);
        warnings.extend(
            suite
                .warnings
                .iter()
                .map(|warning| format!("{WARN}warning{WARN:#}: {path}: {}\n", printable(warning))),
        );
        for problem in &suite.problems {
            let case = problem
                .case
                .as_ref()
                .map(|case| format!(", case {}", printable(case)))
                .unwrap_or_default();
            problems +=
                &format!("{BAD}cannot run{BAD:#}: {path}{case}: {}\n", printable(&problem.message));
        }
    }
    [table.to_string(), warnings, problems]
        .into_iter()
        .filter(|part| !part.is_empty())
        .map(|part| part + "\n")
        .collect()
}
