use std::path::PathBuf;

use testbay_base::text::counted;
use testbay_engine::run::{self, RegradeOptions};
use testbay_runs::report::{Options, Report};

use crate::exit::{Exit, Outcome};
use crate::options::budget;
use crate::options::comparison::find_run;
use crate::options::confinement::Confinement;
use crate::options::selection::Consent;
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

    /// Ask the judge again, even about what it has decided
    #[arg(long)]
    fresh: bool,

    /// The judge's model, in place of the run's
    #[arg(long, value_name = "NAME")]
    judge_model: Option<String>,

    /// The most US dollars to pay the judge, or `none` [default: 20]
    #[arg(long, value_name = "USD", value_parser = budget::parse)]
    budget: Option<f64>,

    #[command(flatten)]
    confinement: Confinement,

    #[command(flatten)]
    consent: Consent,
}

impl Compare {
    pub fn run(self, ui: &Ui) -> Outcome {
        let (run, comparing) =
            (find_run(&self.run, ui)?, Options { baseline: self.baseline, against: None });
        let pairs = Report::new(&run, &comparing)?.pairs;
        let (project, tasks) = super::grade::open_tasks(&run, self.consent, ui)?;
        let attempts = self.confinement.for_attempts(self.fresh);
        let options = RegradeOptions {
            jobs: ui.jobs(),
            budget_usd: self.budget,
            judge_model: self.judge_model,
            attempts,
        };
        let not_compared = ui.watch(|monitor| {
            Ok(run::compare(&project, &tasks, (&run, &pairs), &options, monitor)?)
        })?;
        let report = Report::new(&run, &comparing)?;
        let output = serde_json::json!({ "preferences": report.preferences, "not_compared": not_compared, "report": report });
        ui.result(&output, || Table::from_iter(report.preference_sheet()).to_string())?;
        let Some(first) = not_compared.first() else { return Ok(Exit::SUCCESS) };
        ui.warn(&format!(
            "{} could not be compared. The first: {first}",
            counted(not_compared.len(), "pair")
        ));
        Ok(Exit::MACHINE)
    }
}
