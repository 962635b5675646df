use std::path::PathBuf;

use testbay_harness::attempt::Status;
use testbay_harness::run;

use crate::exit::{Exit, Outcome};
use crate::options::confinement::Confinement;
use crate::ui::{Ui, indented};

/// Grade an attempt's workspace as it is now
///
/// Writes result.json, in place of any earlier one. Exits 0 if it passed, 1 if it failed, and 3 on an
/// error.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay grade \"$attempt\"\n  testbay grade \"$attempt\" --format json"
)]
pub(crate) struct Grade {
    /// The attempt's folder, as `prepare` prints it
    attempt: PathBuf,
    #[command(flatten)]
    confinement: Confinement,
    #[command(flatten)]
    consent: crate::options::selection::Consent,
}

impl Grade {
    pub fn run(self, ui: &Ui) -> Outcome {
        let (project, tasks, attempt) =
            crate::options::attempt::open(&self.attempt, self.consent, ui)?;
        let confinement = &self.confinement.for_attempts();
        let result =
            ui.watch(|monitor| Ok(run::grade(&project, &tasks, &attempt, confinement, monitor)?))?;
        ui.result(&result, || {
            let error =
                result.error.as_ref().and_then(|fault| Some(fault.message.split_once('\n')?.1));
            let output = result.checks.iter().filter_map(|check| check.output.as_deref());
            format!(
                "{}\n{}",
                super::run::verdict(&result),
                output.chain(error).map(indented).collect::<String>()
            )
        })?;
        Ok(if result.status == Status::Error {
            Exit::MACHINE
        } else {
            Exit::check(result.status == Status::Passed)
        })
    }
}
