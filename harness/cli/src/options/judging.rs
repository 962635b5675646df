//! The options of the commands that put stored work to the judge.

use testbay_engine::environment::AttemptOptions;
use testbay_engine::run::RegradeOptions;
use testbay_runs::stored::StoredRun;
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::TaskSet;

use super::budget;
use super::confinement::Confinement;
use super::selection::{Consent, Selection};
use crate::exit::Error;
use crate::stored;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub(crate) struct Judging {
    /// Ask the judge again, even about what it has decided
    #[arg(long)]
    fresh: bool,
    /// The judge's model for a run, in place of the one that it had
    #[arg(long, value_name = "NAME")]
    pub judge_model: Option<String>,
    /// The most US dollars to pay the judge for a run, or `none` [default: 20]
    #[arg(long, value_name = "USD", value_parser = budget::parse)]
    budget: Option<f64>,
    #[command(flatten)]
    confinement: Confinement,
    #[command(flatten)]
    pub consent: Consent,
}

impl Judging {
    pub fn for_attempts(&self) -> AttemptOptions {
        AttemptOptions { fresh: self.fresh, ..self.confinement.for_attempts() }
    }

    /// The run's project, its tasks as they are now, and how to judge them.
    pub fn open(
        self,
        run: &StoredRun,
        ui: &Ui,
    ) -> Result<(Project, TaskSet, RegradeOptions), Error> {
        let options = RegradeOptions {
            attempts: self.for_attempts(),
            jobs: ui.jobs(),
            budget_usd: self.budget,
            judge_model: self.judge_model,
        };
        let project = stored::project_above(&run.dir, ui)?;
        let selection =
            Selection { tasks: stored::task_references(run, &project), consent: self.consent };
        let tasks = selection.open_remaining(&project, ui)?;
        Ok((project, tasks, options))
    }
}
