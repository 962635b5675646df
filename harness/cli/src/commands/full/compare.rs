use std::path::PathBuf;

use testbay_base::text::counted;
use testbay_engine::run;
use testbay_runs::report::{Options, Report};

use crate::exit::{Exit, Outcome};
use crate::options::judging::Judging;
use crate::stored::find_run;
use crate::ui::{Table, Ui};

/// Have the judge say which arm's work is better, without running an agent
///
/// Each pair of trials is put to the judge in both orders, and a choice that changes with the order is a tie.
/// Exits 0 if every pair has an answer, and 3 otherwise.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay compare\n  testbay compare --judge-model opus --budget 5"
)]
pub(crate) struct Compare {
    /// A run's id or folder
    #[arg(default_value = "latest")]
    run: PathBuf,

    /// Compare every other agent with this one [default: as `report` does]
    #[arg(long, value_name = "AGENT")]
    baseline: Option<String>,

    #[command(flatten)]
    judging: Judging,
}

impl Compare {
    pub fn run(self, ui: &Ui) -> Outcome {
        let (run, comparing) =
            (find_run(&self.run, ui)?, Options { baseline: self.baseline, against: None });
        let pairs = Report::new(&run, &comparing)?.pairs;
        let (project, tasks, options) = self.judging.open(&run, ui)?;
        let not_compared = ui.watch(|monitor| {
            Ok(run::compare(&project, &tasks, (&run, &pairs), &options, monitor)?)
        })?;
        let report = Report::new(&run, &comparing)?;
        let output = serde_json::json!({ "preferences": report.preferences, "not_compared": not_compared, "report": report });
        ui.result(&output, || Table::from_iter(report.preference_sheet()).to_string())?;
        ui.status("This counts which work was preferred, not by how much. Each reason is in logs/compare-*.log of an attempt.");
        let Some(first) = not_compared.first() else { return Ok(Exit::SUCCESS) };
        ui.warn(&format!(
            "{} could not be compared. The first: {first}",
            counted(not_compared.len(), "pair")
        ));
        Ok(Exit::MACHINE)
    }
}
