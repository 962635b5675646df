//! The options that choose a sandbox back end, shared by every command that runs something.

use clap::ValueEnum;
use testbay_engine::environment::AttemptOptions;
use testbay_sandbox::Backend;

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum BackendName {
    Bwrap,
    Landlock,
    Seatbelt,
}

impl From<BackendName> for Backend {
    fn from(name: BackendName) -> Self {
        match name {
            BackendName::Bwrap => Self::Bwrap,
            BackendName::Landlock => Self::Landlock,
            BackendName::Seatbelt => Self::Seatbelt,
        }
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Confinement {
    /// Use this back end [default: the best that works here]
    #[arg(long, value_enum)]
    backend: Option<BackendName>,
    /// Run even where the back end cannot enforce every rule
    #[arg(long)]
    pub best_effort: bool,
    /// Run with no sandbox at all
    #[arg(long, conflicts_with_all = ["backend", "best_effort"])]
    no_sandbox: bool,
}

impl Confinement {
    pub fn for_attempts(&self) -> AttemptOptions {
        AttemptOptions {
            backend: self.chosen(),
            best_effort: self.best_effort,
            fresh: false,
            host: None,
        }
    }

    /// The back end that the user asked for, if any.
    pub fn chosen(&self) -> Option<Backend> {
        if self.no_sandbox { Some(Backend::None) } else { self.backend.map(Backend::from) }
    }
}
