use std::path::PathBuf;

use serde_json::json;
use testbay_harness::internal::init;

use crate::exit::{Exit, Outcome};
use crate::ui::{Ui, shown};

/// Write a small project that works as it is: three tasks, a skill and two scripted agents
///
/// Nothing is overwritten.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  testbay init\n  testbay init evals")]
pub(crate) struct Init {
    /// The project's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
}

impl Init {
    pub fn run(self, ui: &Ui) -> Outcome {
        let files =
            ui.watch(|monitor| Ok(init(&self.folder, &crate::examples::starter(), monitor)?))?;
        let paths: Vec<_> = files.iter().map(|path| path.to_string_lossy()).collect();
        ui.result(&json!({ "files": paths }), || {
            files.iter().map(|path| shown(path) + "\n").collect()
        })?;
        let place = if self.folder.as_os_str() == "." {
            String::new()
        } else {
            format!(" in {}", self.folder.display())
        };
        ui.status(&format!("Next, run `testbay validate` and `testbay run`{place}."));
        Ok(Exit::SUCCESS)
    }
}
