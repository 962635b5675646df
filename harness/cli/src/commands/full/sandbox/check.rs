use std::path::PathBuf;

use clap::ValueEnum;
use testbay_base::text::printable;
use testbay_sandbox::{Backend, Host, Operation};

use super::policy::PolicyFlags;
use crate::exit::{Exit, Outcome};
use crate::options::confinement::BackendName;
use crate::ui::{BAD, GOOD, Ui};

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
    pub fn run(self, host: &Host, ui: &Ui) -> Outcome {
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
