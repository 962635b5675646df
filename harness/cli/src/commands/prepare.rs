use testbay_base::text::counted;
use testbay_tasks::workspace::{self, Request, RunId};

use crate::exit::{Exit, Outcome};
use crate::options::selection::Selection;
use crate::ui::{Ui, shown};

/// Make a checksum-verified workspace for each trial
///
/// With no options, a first attempt at every task, agent and repetition, in a new run. Prints each
/// attempt's folder.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay prepare\n  testbay prepare --task greeter --repetition 1 --format json"
)]
pub(crate) struct Prepare {
    #[command(flatten)]
    selection: Selection,
    /// Only this agent (repeatable)
    #[arg(long = "agent", value_name = "ID")]
    agents: Vec<String>,
    /// Only this repetition, from 1
    #[arg(long, value_name = "N")]
    repetition: Option<u32>,
    /// Add to this run instead of starting a new one
    #[arg(long, value_name = "ID")]
    run_id: Option<RunId>,
    /// The attempt's number [default: 1]
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    /// Sync each copy to disk and read it back before publishing it
    #[arg(long)]
    durable: bool,
}

impl Prepare {
    pub fn run(self, ui: &Ui) -> Outcome {
        let project = self.selection.project(ui)?;
        let tasks = self.selection.open(&project, ui)?;
        let request = Request {
            agents: self.agents,
            repetition: self.repetition,
            run_id: self.run_id,
            attempt: self.attempt,
            durable: self.durable,
        };
        let run =
            ui.watch(|monitor| Ok(workspace::prepare(&project, &tasks, &request, monitor)?))?;
        ui.result(&run, || {
            run.attempts.iter().map(|attempt| shown(&attempt.attempt_root) + "\n").collect()
        })?;
        ui.status(&format!(
            "Prepared {} in {}.",
            counted(run.attempts.len(), "attempt"),
            run.run_id
        ));
        Ok(Exit::SUCCESS)
    }
}
