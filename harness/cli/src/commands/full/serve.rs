use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use testbay_base::error::Kind;
use testbay_base::text::shell_word;
use testbay_engine::serve::{self, Endpoint};

use crate::exit::{Error, Exit, Outcome};
use crate::options::confinement::Confinement;
use crate::options::selection::Consent;
use crate::stored;
use crate::ui::Ui;

/// Let another harness work in an attempt's sandbox, over ssh
///
/// Prints how to log in, and serves on loopback until Ctrl-C or SIGTERM. That ends everything that
/// clients started, and exits 0. The first call runs the task's setup.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay serve \"$attempt\"\n  testbay serve \"$attempt\" --format json"
)]
pub(crate) struct Serve {
    /// The attempt's folder, as `prepare` prints it
    #[arg(required_unless_present = "inside")]
    attempt: Option<PathBuf>,
    #[command(flatten)]
    confinement: Confinement,
    #[command(flatten)]
    consent: Consent,
    /// Be the server in the sandbox. Only `serve` itself passes this
    #[arg(long, hide = true, exclusive = true)]
    inside: bool,
}

impl Serve {
    pub fn run(self, ui: &Ui) -> Outcome {
        let Some(attempt) = &self.attempt else {
            return serve::run_inside()
                .map(|()| Exit::SUCCESS)
                .map_err(|error| Error::new(Kind::Io, error.to_string()));
        };
        let (project, tasks, attempt) = stored::open_attempt(attempt, self.consent, ui)?;
        let confinement = &self.confinement.for_attempts();
        ui.watch(|monitor| {
            let announced = RefCell::new(Ok(()));
            let on_ready = |endpoint: &Endpoint| {
                // If the address cannot be printed, nobody can log in, so the server stops.
                *announced.borrow_mut() = announce(endpoint, ui)
                    .inspect_err(|_| monitor.cancel_flag().store(true, Ordering::Relaxed));
            };
            serve::serve(
                &project,
                &tasks,
                &attempt,
                confinement,
                &["serve", "--inside"],
                &on_ready,
                monitor,
            )?;
            announced.into_inner().map(|()| Exit::SUCCESS)
        })
    }
}

fn announce(endpoint: &Endpoint, ui: &Ui) -> Result<(), Error> {
    if ui.is_json() {
        return ui.json_line(endpoint);
    }
    let Endpoint { host, port, user, identity_file, known_hosts_file, .. } = endpoint;
    // ssh splits an option's value at spaces, unless it has quotes of its own.
    let known_hosts = shell_word(&format!("UserKnownHostsFile=\"{}\"", known_hosts_file.display()));
    let identity = shell_word(&identity_file.to_string_lossy());
    ui.print(&format!(
        "ssh -p {port} -i {identity} -o IdentitiesOnly=yes -o {known_hosts} {user}@{host}\n"
    ))?;
    ui.status("Serving until Ctrl-C. Then `testbay grade` the attempt.");
    Ok(())
}
