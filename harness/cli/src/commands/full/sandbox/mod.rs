mod allow;
mod check;
mod explain;
mod policy;
mod run;

use clap::Subcommand;
use testbay_sandbox::Host;

use crate::exit::{Error, Outcome};
use crate::ui::Ui;

/// Run a command in the sandbox, or ask what the sandbox allows
///
/// The workspace is the current folder.
#[derive(Debug, Subcommand)]
#[command(after_help = "Examples:\n  testbay sandbox run -- cargo test")]
pub(crate) enum Sandbox {
    Run(run::Run),
    Check(check::Check),
    Explain(explain::Explain),
    Allow(allow::Allow),
}

impl Sandbox {
    pub fn run(self, ui: &Ui) -> Outcome {
        let host = Host::from_env();
        match self {
            Self::Run(command) => command.run(&host, ui).map_err(Error::instead_of_child),
            Self::Check(command) => command.run(&host, ui),
            Self::Explain(command) => command.run(&host, ui),
            Self::Allow(command) => command.run(&host, ui),
        }
    }
}
