use std::ffi::OsString;

use testbay_base::process::Streams;
use testbay_base::progress::Monitor;
use testbay_sandbox::{Backend, Host, Job, Policy, SandboxError};

use super::policy::PolicyFlags;
use crate::exit::{Exit, Outcome};
use crate::options::confinement::Confinement;
use crate::ui::{Ui, forward_signals};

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
    /// Pass on this variable, although it holds a credential (repeatable)
    #[arg(long = "env", value_name = "NAME", value_parser = variable_name)]
    variables: Vec<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

fn variable_name(text: &str) -> Result<String, &'static str> {
    if text.contains('=') {
        Err("give only the name, and set the variable in your shell")
    } else {
        Ok(text.to_owned())
    }
}

impl Run {
    pub fn run(self, host: &Host, ui: &Ui) -> Outcome {
        let policy = self.variables.iter().fold(self.flags.policy(host, ui)?, Policy::env);
        let withheld: Vec<_> =
            policy.withheld_variables(host).iter().map(|name| name.to_string_lossy()).collect();
        if !withheld.is_empty() {
            ui.status(&format!(
                "Withholding {}; pass one on with --env NAME.",
                withheld.join(", ")
            ));
        }
        let mut job = Job::new(self.command);
        job.best_effort = self.confinement.best_effort;
        job.explain_denials = true;
        let signal = forward_signals()?;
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
        Exit::of_child(result.map(|finished| finished.ending).map_err(Into::into), ui)
    }
}
