use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};
use serde_json::json;
use testbay_harness::progress::Monitor;
use testbay_harness::sandbox::{
    self, Backend, Host, Job, Network, Operation, Policy, SandboxError, UserSettings,
};
use testbay_harness::text::printable;

use super::confinement::{BackendName, Confinement};
use crate::exit::{Error, Exit, Outcome};
use crate::ui::{BAD, GOOD, Ui, current_dir};

/// One policy, asked or enforced
///
/// The workspace is the current folder.
#[derive(Debug, Subcommand)]
#[command(after_help = "Examples:\n  testbay sandbox run -- cargo test")]
pub(crate) enum Sandbox {
    Run(Run),
    Check(Check),
    Explain(Explain),
    Allow(Allow),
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

#[derive(Debug, Clone, Copy, Default, ValueEnum)]
enum Profile {
    #[default]
    Session,
    Remote,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum NetworkName {
    None,
    All,
}

#[derive(Debug, clap::Args)]
struct PolicyFlags {
    /// The profile to start from
    #[arg(long, value_enum, default_value_t)]
    profile: Profile,
    /// Make this path writable, for this call only
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// Make this path read-only
    #[arg(long, value_name = "PATH")]
    protect: Vec<PathBuf>,
    /// Make what matches unreadable
    #[arg(long, value_name = "GLOB")]
    deny_read: Vec<String>,
    /// What may be reached [default: all]
    #[arg(long, value_enum)]
    network: Option<NetworkName>,
}

impl PolicyFlags {
    fn policy(&self, host: &Host, ui: &Ui) -> Result<Policy, Error> {
        let mut policy = match self.profile {
            Profile::Session => Policy::session(current_dir()?),
            Profile::Remote => Policy::remote(current_dir()?),
        };
        policy = policy.with_user(&UserSettings::load(host)?);
        if let Some(project) = ui.project_if_any()? {
            policy = project.tighten(policy);
        }
        policy = self.write.iter().fold(policy, Policy::write);
        policy = self.protect.iter().fold(policy, Policy::protect);
        policy = self.deny_read.iter().fold(policy, Policy::deny_read);
        Ok(match self.network {
            Some(NetworkName::None) => policy.network(Network::None),
            Some(NetworkName::All) => policy.network(Network::All),
            None => policy,
        })
    }
}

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
    fn run(self, host: &Host, ui: &Ui) -> Outcome {
        let policy = self.flags.policy(host, ui)?;
        let mut job = Job::new(self.command);
        job.best_effort = self.confinement.best_effort;
        let signal = ui.forwarded_signals()?;
        let launch = |backend: Backend| {
            let plan = policy.resolve(host, backend)?;
            if job.best_effort && !ui.globals.quiet {
                plan.gaps().iter().for_each(|gap| ui.warn(&format!("not enforced: {gap}")));
            }
            plan.run(
                &job,
                testbay_harness::process::Streams::Inherit { signal: signal.clone() },
                &Monitor::default(),
            )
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
        Exit::of_child(result.map(|finished| finished.ending), ui)
    }
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum OperationName {
    Read,
    Write,
}

/// Say whether a path may be read or written, and which rule decides
///
/// Exits 0 if it may, and 1 if not.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay sandbox check write .git/hooks/pre-commit\n  testbay sandbox check --lexical read ../notes.md"
)]
pub(crate) struct Check {
    #[command(flatten)]
    flags: PolicyFlags,
    /// Collapse `..` before following symlinks, and leave `~` alone, as many file tools do
    #[arg(long)]
    lexical: bool,
    /// Answer for this back end
    #[arg(long, value_enum)]
    backend: Option<BackendName>,
    /// What is to be done
    #[arg(value_enum)]
    operation: OperationName,
    /// The path, which need not exist
    path: PathBuf,
}

impl Check {
    fn run(self, host: &Host, ui: &Ui) -> Outcome {
        let plan = self
            .flags
            .policy(host, ui)?
            .resolve(host, self.backend.map_or(Backend::preferred(), Backend::from))?;
        let operation = match self.operation {
            OperationName::Read => Operation::Read,
            OperationName::Write => Operation::Write,
        };
        let decision = if self.lexical {
            plan.check_lexical(operation, &self.path)
        } else {
            plan.check(operation, &self.path)
        };
        let (style, word) = if decision.allowed { (GOOD, "allowed") } else { (BAD, "denied") };
        ui.result(&decision, || {
            format!(
                "{style}{word}{style:#} {}: {}\n",
                printable(&decision.path.to_string_lossy()),
                decision.reason
            )
        })?;
        Ok(Exit::check(decision.allowed))
    }
}

/// Print the resolved policy
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay sandbox explain --profile remote\n  testbay sandbox explain --backend landlock"
)]
pub(crate) struct Explain {
    #[command(flatten)]
    flags: PolicyFlags,
    /// Print what this back end would be given instead
    #[arg(long, value_enum)]
    backend: Option<BackendName>,
}

impl Explain {
    fn run(self, host: &Host, ui: &Ui) -> Outcome {
        let backend = self
            .backend
            .map_or_else(|| Backend::detect(host).unwrap_or(Backend::preferred()), Backend::from);
        let plan = self.flags.policy(host, ui)?.resolve(host, backend)?;
        let description = plan.describe()?;
        let notes = [plan.notes(), &description.notes].concat();
        let result = json!({
            "backend": backend,
            "workspace": plan.workspace().to_string_lossy(),
            "network": plan.network(),
            "rules": plan.rules().collect::<Vec<_>>(),
            "backend_input": description.lines,
            "not_enforced": description.gaps,
            "notes": notes,
        });
        ui.result(&result, || {
            let mut lines = description.lines.clone();
            if self.backend.is_none() {
                lines = vec![
                    format!("back end   {backend}"),
                    format!(
                        "network    {}\n",
                        if plan.network() == Network::All { "all" } else { "none" }
                    ),
                ];
                let rules = plan.rules().filter(|rule| rule.origin != sandbox::Origin::Device);
                lines.extend(rules.map(|rule| {
                    format!(
                        "{:<10} {}  ({})",
                        rule.access,
                        printable(&rule.path.to_string_lossy()),
                        rule.origin.reason()
                    )
                }));
            }
            lines.push(String::new());
            lines.extend(
                description.gaps.iter().map(|gap| format!("{BAD}not enforced{BAD:#}: {gap}")),
            );
            lines.extend(notes.iter().map(|note| format!("note: {}", printable(note))));
            lines.join("\n") + "\n"
        })?;
        Ok(Exit::SUCCESS)
    }
}

/// Make a path writable in every later sandbox of yours
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  testbay sandbox allow ~/datasets")]
pub(crate) struct Allow {
    /// The file or folder
    path: PathBuf,
}

impl Allow {
    fn run(self, host: &Host, ui: &Ui) -> Outcome {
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
