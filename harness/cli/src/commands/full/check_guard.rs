use std::path::PathBuf;

use testbay_base::error::Kind;
use testbay_base::text::{counted, printable};
use testbay_engine::guard::{self, GuardReport, Report, ScenarioReport, Verdict};
use testbay_sandbox::Host;

use crate::exit::{Error, Exit, Outcome};
use crate::ui::{BAD, GOOD, Ui, WARN, multiline, shown};

/// Test a skill's temp-folder checks against a hostile /tmp
///
/// Cuts the guards out of the skills and runs them, and the manifest's probes, in a sandbox with a
/// /tmp of its own. Needs bubblewrap. Exits 1 if a guard fails, and 3 if one could not be run at all.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  testbay check-guard skills")]
pub(crate) struct CheckGuard {
    /// Files and folders [default: the current folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl CheckGuard {
    pub fn run(self, ui: &Ui) -> Outcome {
        let project = ui.project_if_any()?;
        let report = ui.watch(|monitor| {
            Ok(guard::check(&self.paths, project.as_ref(), &Host::from_env(), monitor)?)
        })?;
        crate::commands::lint::warn_of(&report.skipped, ui);
        if report.guards.is_empty() {
            let message = "there is no shell guard or [[guard.probe]] to check; `testbay scratch snippet NAME` prints a shell guard, and one in another language is declared as a probe";
            return Err(Error::new(Kind::NoInput, message));
        }
        ui.result(&report, || [table(&report), details(&report)].concat())?;
        let count = |verdict| report.guards.iter().filter(|guard| guard.verdict == verdict).count();
        let (passed, failed, skipped) =
            (count(Verdict::Pass), count(Verdict::Fail), count(Verdict::Skipped));
        ui.status(&format!(
            "{}: {passed} passed, {failed} failed, {skipped} skipped.",
            counted(report.guards.len(), "guard")
        ));
        Ok(if failed == 0 && skipped > 0 { Exit::MACHINE } else { Exit::check(failed == 0) })
    }
}

fn location(guard: &GuardReport) -> String {
    let probe = guard.probe.as_ref().map(|name| format!(" ({})", printable(name)));
    format!("{}:{}{}", shown(guard.path.as_ref()), guard.line, probe.unwrap_or_default())
}

/// A row for each guard and a lettered column for each scenario, then the key.
fn table(report: &Report) -> String {
    let mut columns: Vec<&ScenarioReport> = Vec::new();
    for scenario in report.guards.iter().flat_map(|guard| &guard.scenarios) {
        if columns.iter().all(|column| column.name != scenario.name) {
            columns.push(scenario);
        }
    }
    let mut text: String =
        ('a'..='z').take(columns.len()).map(|letter| format!("{letter} ")).collect();
    text += "\n";
    for guard in &report.guards {
        for column in &columns {
            text += &match guard
                .scenarios
                .iter()
                .find(|scenario| scenario.name == column.name)
                .map(|scenario| scenario.verdict)
            {
                Some(Verdict::Pass) => format!("{GOOD}.{GOOD:#} "),
                Some(Verdict::Fail) => format!("{BAD}F{BAD:#} "),
                Some(Verdict::Skipped) => format!("{WARN}s{WARN:#} "),
                None => "  ".to_owned(),
            };
        }
        text +=
            &format!(" {:<7} {}\n", format!("{:?}", guard.verdict).to_lowercase(), location(guard));
    }
    text += "\n";
    text.extend(
        ('a'..='z').zip(columns).map(|(letter, column)| {
            format!("{letter} {:<20} {}\n", column.name, column.description)
        }),
    );
    text
}

/// Each failure under its guard, and each other remark once.
fn details(report: &Report) -> String {
    let mut text = String::new();
    let mut remarks = std::collections::BTreeSet::new();
    for guard in &report.guards {
        if guard.verdict == Verdict::Fail {
            text += &format!("\n{BAD}failed{BAD:#} {}\n", location(guard));
        }
        for ScenarioReport { name, verdict, reason, failed_under, output, .. } in &guard.scenarios {
            let Some(reason) = reason.as_deref().map(printable) else { continue };
            match verdict {
                Verdict::Fail => {
                    let shells = if failed_under.is_empty() {
                        String::new()
                    } else {
                        format!(" ({})", failed_under.join(", "))
                    };
                    text += &format!("  {name}{shells}: {reason}\n");
                    text.extend(
                        multiline(output.as_deref().unwrap_or_default())
                            .lines()
                            .take(10)
                            .map(|line| format!("    | {line}\n")),
                    );
                }
                Verdict::Skipped => remarks.extend([format!("{WARN}skipped{WARN:#}: {reason}\n")]),
                Verdict::Pass => {
                    remarks.extend([format!("note: {}, {name}: {reason}\n", location(guard))])
                }
            }
        }
    }
    if remarks.is_empty() {
        text
    } else {
        format!("{text}\n{}", remarks.into_iter().collect::<String>())
    }
}
