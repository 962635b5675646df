//! `run --dry-run`: what would run, and what cannot.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use serde_json::json;
use testbay_base::text::{counted, printable};
use testbay_engine::run::{Options, Plan, Readiness};
use testbay_runs::report::Forecast;
use testbay_sandbox::Host;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::Note;
use testbay_tasks::needs;
use testbay_tasks::source::{self, Suite};

use crate::exit::{Exit, Outcome};
use crate::options::selection::{SuitesOrTasks, catalog};
use crate::ui::{BAD, Table, Ui, WARN, multiline};

pub(super) fn run(
    project: &Project,
    chosen: &SuitesOrTasks,
    tags: &[String],
    options: &Options,
    ui: &Ui,
) -> Outcome {
    let names = &chosen.selection.tasks;
    let paths = if chosen.paths.is_empty() && names.is_empty() {
        project.suite_paths()
    } else {
        chosen.paths.clone()
    };
    let source::Survey { mut suites, passed_over } = source::survey(project, &paths)?;
    let host = Host::from_env();
    let (tasks, forecast, mut notes, readiness) = ui.watch(|monitor| {
        let selection = if chosen.paths.is_empty() {
            source::select(&catalog(project), names, monitor)?
        } else {
            source::select_cases(&catalog(project), &suites, names, monitor)?
        };
        let mut tasks = selection.unapproved_tasks();
        tasks.retain_tagged(tags);
        if tasks.tasks.is_empty() {
            return Ok((tasks, Forecast::default(), Vec::new(), Readiness::default()));
        }
        let (readiness, record) = {
            let plan = Plan::new(project, &tasks, options, &host, monitor)?;
            (plan.readiness(&host), plan.record)
        };
        let forecast = Forecast::new(project, &record)?;
        Ok((tasks, forecast, record.notes, readiness))
    })?;
    for suite in &mut suites {
        suite.add_findings(&tasks);
        suite.add_needs(&tasks, &host);
    }
    for task in tasks.tasks.iter().filter(|task| task.config.written_id.is_none()) {
        notes.extend(
            needs::of(task, &host)
                .iter()
                .map(|need| format!("In {}, {}.", task.name, need.message)),
        );
    }
    let mut output = json!(forecast);
    let warned: HashSet<_> =
        suites.iter().flat_map(|suite| &suite.warnings).map(Note::as_sentence).collect();
    notes.retain(|note| !warned.contains(note));
    notes.extend(passed_over.sentences());
    output["suites"] = json!(suites);
    output["passed_over"] = json!(passed_over);
    output["warnings"] = json!(notes);
    output["agents"] = json!(readiness.agents);
    output["agent_problems"] = json!(readiness.problems);
    ui.result(&output, || {
        let size = format!(
            "{} of {} would run.",
            counted(forecast.trials, "trial"),
            counted(tasks.tasks.len(), "task")
        );
        let may_be_fewer =
            options.reuse.is_some() || options.budget_usd.is_some() || options.until_decided;
        let caveat = if may_be_fewer {
            "That is the most: --reuse, --budget and --until-decided are not counted.\n"
        } else {
            ""
        };
        let budget = options.budget_usd.unwrap_or(options.default_budget_usd);
        let over_budget = match forecast.estimated_cost_usd {
            Some(cost) if cost > budget => format!(
                "The run would stop at its budget of ${budget:.2}; raise that with --budget.\n"
            ),
            _ => String::new(),
        };
        let notes: String = notes.iter().map(|note| format!("{}\n", printable(note))).collect();
        format!(
            "{}{notes}{size}\n{}{over_budget}{caveat}{}",
            render(&suites),
            render_forecast(&forecast),
            render_readiness(&readiness)
        )
    })?;
    Ok(Exit::check(suites.iter().all(|suite| suite.problems.is_empty())))
}

fn render_readiness(Readiness { agents, problems }: &Readiness) -> String {
    let mut text = String::new();
    if !agents.is_empty() {
        text += &format!("The run would use {}.\n", printable(&agents.join(", ")));
    }
    for problem in problems {
        text += &format!("{WARN}warning{WARN:#}: {}\n", multiline(problem));
    }
    text
}

pub(in crate::commands::full) fn render(suites: &[Suite]) -> String {
    let mut table = Table::new(["suite", "format", "cases", "assertions", "problems"]);
    let (mut warnings, mut problems) = (String::new(), String::new());
    for suite in suites {
        let counts =
            [suite.cases, suite.assertions, suite.problems.len()].map(|count| count.to_string());
        table.add([suite.path.clone(), suite.format.to_string()].into_iter().chain(counts));
        let path = printable(&suite.path);
        warnings.extend(suite.warnings.iter().map(|warning| {
            format!("{WARN}warning{WARN:#}: {path}: {}\n", printable(&warning.message))
        }));
        warnings += &render_needs(suite);
        for problem in &suite.problems {
            let case = problem
                .case
                .as_ref()
                .map(|case| format!(", case {}", printable(case)))
                .unwrap_or_default();
            problems += &format!(
                "{BAD}cannot run{BAD:#}: {path}{case}: {}\n",
                printable(&problem.message.message)
            );
        }
    }
    [table.to_string(), warnings, problems]
        .into_iter()
        .filter(|part| !part.is_empty())
        .map(|part| part + "\n")
        .collect()
}

/// A line for each need, with the cases that have it.
fn render_needs(suite: &Suite) -> String {
    let is_warned = |subject: &str| {
        suite.warnings.iter().any(|warning| warning.subject.as_deref() == Some(subject))
    };
    let mut by_message: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for need in suite.needs.iter().filter(|need| !is_warned(&need.subject)) {
        by_message.entry(&need.message).or_default().push(&need.case);
    }
    let line = |(message, cases): (&str, Vec<&str>)| {
        let place = format!(
            "{}, {} {:.100}",
            suite.path,
            if cases.len() == 1 { "case" } else { "cases" },
            cases.join(", ")
        );
        format!("{WARN}needs{WARN:#}: {}: {}\n", printable(&place), printable(message))
    };
    by_message.into_iter().map(line).collect()
}

pub(in crate::commands::full) fn render_forecast(forecast: &Forecast) -> String {
    if forecast.trials == 0 {
        return String::new();
    }
    let reach = match forecast.detectable_difference {
        Some(difference) => format!(
            "That gives an 80% chance of detecting a difference of {:.0} points in pass rate.\n",
            difference * 100.0
        ),
        None => "That is too few to find any difference; raise --repetitions.\n".to_owned(),
    };
    let of_one = forecast.detectable_for_one_skill.map(|difference| {
        format!(
            "That is over all the skills. A typical one, run by itself, needs {:.0} points.\n",
            difference * 100.0
        )
    });
    let reach = reach + &of_one.unwrap_or_default();
    let time = |seconds: f64| {
        format!(
            "take {} of trial time",
            humantime::format_duration(Duration::from_secs(seconds.ceil() as u64))
        )
    };
    let parts: Vec<String> = forecast
        .estimated_cost_usd
        .map(|cost| format!("cost ${cost:.2}"))
        .into_iter()
        .chain(forecast.estimated_seconds.map(time))
        .collect();
    if parts.is_empty() {
        return reach + "No earlier run shows what that would cost.\n";
    }
    format!("{reach}Going by earlier runs, they would {}.\n", parts.join(" and "))
}
