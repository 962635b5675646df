use clap_complete::Shell;

use crate::exit::{Exit, Outcome};
use crate::ui::Ui;

/// Print a shell's completion script
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  source <(testbay completions bash)\n  testbay completions fish > ~/.config/fish/completions/testbay.fish"
)]
pub(crate) struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self, ui: &Ui) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::command(), "testbay", &mut script);
        let script = String::from_utf8_lossy(&script);
        ui.result(&serde_json::json!({ "script": script }), || script.to_string())?;
        Ok(Exit::SUCCESS)
    }
}
