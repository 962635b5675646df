use testbay_tasks::manifest::Manifest;

use crate::exit::{Exit, Outcome};
use crate::ui::Ui;

/// Print the manifest's JSON Schema, for editors
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  testbay schema > testbay.schema.json")]
pub(crate) struct Schema;

impl Schema {
    pub fn run(self, ui: &Ui) -> Outcome {
        ui.json(&Manifest::schema())?;
        Ok(Exit::SUCCESS)
    }
}
