use std::ffi::OsString;
use std::path::PathBuf;

use testbay_base::process::Streams;
use testbay_base::progress::Monitor;
use testbay_engine::run;

use crate::exit::{Error, Exit, Outcome};
use crate::options::confinement::Confinement;
use crate::ui::Ui;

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
    consent: crate::options::selection::Consent,
    /// The program and its arguments [default: a shell]
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Exec {
    pub fn run(self, ui: &Ui) -> Outcome {
        self.enter(ui).map_err(Error::instead_of_child)
    }

    fn enter(mut self, ui: &Ui) -> Outcome {
        let (project, tasks, attempt) =
            crate::options::attempt::open(&self.attempt, self.consent, ui)?;
        if self.command.is_empty() {
            let shell =
                if std::path::Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
            self.command.push(shell.into());
        }
        let (confinement, monitor) = (&self.confinement.for_attempts(false), Monitor::default());
        // Apart, as Ctrl-C must stop the set-up, and later must reach the command.
        ui.watch(|monitor| Ok(run::set_up(&project, &tasks, &attempt, confinement, monitor)?))?;
        let streams = Streams::inherit(ui.forwarded_signals()?);
        Exit::of_child(
            run::exec(&project, &tasks, &attempt, &self.command, streams, confinement, &monitor),
            ui,
        )
    }
}
