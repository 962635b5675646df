use std::path::PathBuf;

use serde_json::json;
use testbay_base::text::printable;
use testbay_sandbox as sandbox;
use testbay_sandbox::{Host, UserSettings};

use crate::exit::{Exit, Outcome};
use crate::ui::Ui;

/// Make a path writable in every later sandbox of yours
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  testbay sandbox allow ~/datasets")]
pub(crate) struct Allow {
    /// The file or folder
    path: PathBuf,
}

impl Allow {
    pub fn run(self, host: &Host, ui: &Ui) -> Outcome {
        let (granted, added) = sandbox::allow(host, &self.path)?;
        let file = UserSettings::path(host)?;
        if !granted.exists() {
            ui.warn(&format!(
                "{} does not exist; the grant has no effect until it does",
                granted.display()
            ));
        }
        let (granted, file) = (granted.to_string_lossy(), file.to_string_lossy());
        let verb = if added { "granted" } else { "already granted" };
        ui.result(&json!({ "path": granted, "added": added, "file": file }), || {
            format!("{verb} {} in {}\n", printable(&granted), printable(&file))
        })?;
        Ok(Exit::SUCCESS)
    }
}
