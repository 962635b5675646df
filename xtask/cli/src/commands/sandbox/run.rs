use std::ffi::OsString;

use testbay_harness::process::Streams;
use testbay_harness::progress::Monitor;
use testbay_harness::sandbox::{Backend, Host, Job, SandboxError};

use super::policy::PolicyFlags;
use crate::exit::{Exit, Outcome};
use crate::options::confinement::Confinement;
use crate::ui::Ui;

/// Run a command in the sandbox
///
/// Exits with the command's status, with 127 if there is no such program, and with 125 for a failure
/// of its own.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay sandbox run -- cargo test\n  testbay sandbox run --network none --deny-read '**/.env' -- bash"
)]
pub(crate) struct Run {
    #[command(flatten)]
    flags: PolicyFlags,
    #[command(flatten)]
    confinement: Confinement,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self, host: &Host, ui: &Ui) -> Outcome {
        let policy = self.flags.policy(host, ui)?;
        let mut job = Job::new(self.command);
        job.best_effort = self.confinement.best_effort;
        job.explain_denials = true;
        let signal = ui.forwarded_signals()?;
        let launch = |backend: Backend| {
            let plan = policy.resolve(host, backend)?;
            if job.best_effort && !ui.globals.quiet {
                plan.gaps().iter().for_each(|gap| ui.warn(&format!("not enforced: {gap}")));
            }
            plan.run(&job, Streams::inherit(signal.clone()), &Monitor::default())
        };
        // Probing first would double the start-up time, so the best back end is simply tried.
        let first = self.confinement.chosen().unwrap_or(Backend::preferred());
        let result = match launch(first) {
            Err(error @ (SandboxError::Unavailable { .. } | SandboxError::Launch { .. }))
                if self.confinement.chosen().is_none() =>
            {
                Backend::detect(host)
                    .and_then(|working| if working == first { Err(error) } else { launch(working) })
            }
            result => result,
        };
        for path in result.iter().flat_map(|finished| &finished.restored) {
            let path = path.display();
            ui.warn(&format!("the command changed the protected path {path}, which was put back"));
        }
        for denial in result.iter().flat_map(|finished| &finished.denials) {
            ui.warn(&denial.to_string());
        }
        Exit::of_child(result.map(|finished| finished.ending), ui)
    }
}
