use std::ffi::OsString;
use std::path::PathBuf;

use testbay_base::process::Streams;
use testbay_base::progress::Monitor;
use testbay_engine::run;

use crate::exit::{Error, Exit, Outcome};
use crate::options::confinement::Confinement;
use crate::options::selection::Consent;
use crate::stored;
use crate::ui::{Ui, forward_signals};

/// Enter an attempt's sandbox, as its agent would
///
/// The first call runs the task's setup. Exits with the command's status, or 125 for a failure of
/// testbay's own.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay exec \"$attempt\"\n  testbay exec \"$attempt\" -- sh -c 'my-agent < \"$TESTBAY_PROMPT_FILE\"'"
)]
pub(crate) struct Exec {
    /// The attempt's folder, as `prepare` prints it
    attempt: PathBuf,
    #[command(flatten)]
    confinement: Confinement,
    #[command(flatten)]
    consent: Consent,
    /// The program and its arguments [default: a shell]
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Exec {
    pub fn run(self, ui: &Ui) -> Outcome {
        self.enter(ui).map_err(Error::instead_of_child)
    }

    fn enter(mut self, ui: &Ui) -> Outcome {
        let (project, tasks, attempt) = stored::open_attempt(&self.attempt, self.consent, ui)?;
        if self.command.is_empty() {
            let shell =
                if std::path::Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
            self.command.push(shell.into());
        }
        let (confinement, monitor) = (&self.confinement.for_attempts(), Monitor::default());
        // Set-up is a step of its own, because Ctrl-C cancels set-up but is passed on to the command.
        ui.watch(|monitor| Ok(run::set_up(&project, &tasks, &attempt, confinement, monitor)?))?;
        let streams = Streams::inherit(forward_signals()?);
        Exit::of_child(
            run::exec(&project, &tasks, &attempt, &self.command, streams, confinement, &monitor),
            ui,
        )
    }
}
