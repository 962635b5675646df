//! The options of the commands in which an agent works on a skill.

use std::path::Path;

use testbay_engine::edit::Session;
use testbay_engine::run::{Options, Progress};
use testbay_tasks::manifest::Project;

use super::budget;
use crate::commands::full::Live;
use crate::exit::Error;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub(crate) struct Editing {
    /// The agent that reads and writes: a preset, or an agent of the manifest [default: the first that has a model]
    #[arg(long, value_name = "ID")]
    editor: Option<String>,

    /// The model of a preset or an ACP agent
    #[arg(long, value_name = "NAME")]
    model: Option<String>,

    /// The most US dollars that all its steps together may cost, or `none` [default: 20]
    #[arg(long, value_name = "USD", value_parser = budget::parse)]
    budget: Option<f64>,
}

impl Editing {
    pub fn with_session<T>(
        &self,
        (project, skill): (&Project, &Path),
        options: Options,
        ui: &Ui,
        work: impl FnOnce(&mut Session<'_>) -> Result<T, testbay_base::error::Error>,
    ) -> Result<T, Error> {
        let options = Options {
            models: Vec::from_iter(self.model.clone()),
            budget_usd: self.budget,
            jobs: ui.jobs(),
            ..options
        };
        let live = Live::new(ui);
        let listener = |progress: Progress<'_>| live.show(progress);
        ui.watch(|monitor| {
            Ok(work(&mut Session::new(
                project,
                skill,
                (self.editor.clone(), options),
                &listener,
                monitor,
            )?)?)
        })
    }
}
