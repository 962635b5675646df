use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use testbay_engine::view::{Runs, Server};

use crate::exit::{Exit, Outcome};
use crate::stored::{self, find_run};
use crate::ui::Ui;

/// Look at a run's work in a browser, and review it
///
/// Serves the page on loopback until Ctrl-C, and at a terminal opens it. With --format json it opens nothing.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  testbay view\n  testbay view --port 8000")]
pub(crate) struct View {
    /// A run's id or folder
    #[arg(default_value = "latest")]
    run: PathBuf,

    /// The port to listen on [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
}

impl View {
    pub fn run(self, ui: &Ui) -> Outcome {
        let runs = Runs::new(stored::project(ui)?, find_run(&self.run, ui)?);
        let server = Server::bind(runs, self.port.unwrap_or(0))?;
        ui.watch(|monitor| {
            if ui.is_json() {
                ui.json_line(&serde_json::json!({ "url": server.url() }))?;
            } else {
                ui.print(&format!("{}\n", server.url()))?;
                ui.status("Serving until Ctrl-C.");
            }
            if !ui.is_json() && std::io::stdout().is_terminal() {
                let mut opener =
                    Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
                // If no browser opens, the user still has the printed address.
                let _ = opener
                    .arg(server.ticket())
                    .stdin(Stdio::null())
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn();
            }
            server.run(monitor)?;
            Ok(Exit::SUCCESS)
        })
    }
}
