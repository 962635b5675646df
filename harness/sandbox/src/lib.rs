//! Sandbox policies, which can be queried in process and enforced by the operating system.
//!
//! A [`Policy`] is resolved once into a [`Plan`]: a list of real paths, each with its access. Both
//! [`Plan::check`] and every back end work from that list and from nothing else, so they cannot drift.

mod account;
mod allow_list;
mod backend;
mod denial;
mod doctor;
mod glob;
mod host;
pub mod image;
mod launch;
mod paths;
mod placeholder;
mod plan;
mod plan_builder;
mod policy;
mod profile;
#[cfg(feature = "attempts")]
mod proxy;
mod rule;
#[cfg(feature = "attempts")]
mod self_test;
mod settings;
mod view;

use std::path::PathBuf;

use testbay_base::error::{Failure, Kind};
use testbay_base::fs::IoError;
use testbay_base::text::Complaint;
use testbay_base::user::NoHome;

use paths::shown;

pub use account::Account;
pub use allow_list::{HostPattern, HostPatternError, is_loopback};
pub use backend::{Backend, Description, Gap};
pub use denial::Denial;
pub use doctor::{Diagnosis, diagnose};
pub use host::Host;
pub use launch::{Finished, Job};
pub use plan::{Decision, Operation, Plan};
pub use policy::{Attempt, ChmodOverride, Network, Policy};
pub use profile::{SharedRules, TRUST_STORES, is_system};
#[cfg(feature = "attempts")]
pub use proxy::{
    Call, Front, Gateway, Key, Keys, Meter, Proxy, Tls, UpstreamProxy, crypto_provider,
};
pub use rule::{Access, Origin, Rule};
#[cfg(feature = "attempts")]
pub use self_test::{Promise, PromiseStatus, self_test};
pub use settings::{Settings, UserSettings, allow};
pub use view::ImageView;

/// A policy could not be resolved or enforced.
#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("{0}")]
    Policy(String),
    #[error(transparent)]
    Settings(#[from] Complaint),
    #[error("{backend} cannot be used here: {reason}{}", resource_limit_remedy(reason).unwrap_or("; `testbay doctor` says what to do"))]
    Unavailable { backend: Backend, reason: String },
    /// The back end cannot enforce every rule, and its best effort was not asked for.
    #[error(
        "{backend} cannot enforce all of this policy:\n{}Pass --best-effort to run without these, or see `testbay doctor` for a back end that can.",
        gaps.iter().map(|gap| format!("  {gap}\n")).collect::<String>()
    )]
    Unenforceable { backend: Backend, gaps: Vec<Gap> },
    /// The back end failed before the command started.
    #[error("{backend} could not set the sandbox up{}", if said.is_empty() { String::new() } else { format!(": {said}{}", resource_limit_remedy(said).unwrap_or_default()) })]
    Launch { backend: Backend, said: String },
    #[error("no sandbox works on this machine ({0}); `testbay doctor` says what to do")]
    NoneWorks(String),
    #[error("cannot find the program `{}` in the sandbox; check its name and PATH", shown(.0))]
    NoProgram(PathBuf),
    #[error("`{}` cannot be run in the sandbox; check its mode, its `#!` line, and that it is readable there", shown(.0))]
    NotExecutable(PathBuf),
    #[error(transparent)]
    NoHome(#[from] NoHome),
    #[error(transparent)]
    Io(#[from] IoError),
}

/// The remedy, if a back end's error output shows that descriptors or processes ran out.
fn resource_limit_remedy(said: &str) -> Option<&'static str> {
    let is_mentioned = |errno: &i32| {
        let words = std::io::Error::from_raw_os_error(*errno).to_string();
        said.contains(words.split(" (").next().unwrap_or(&words))
    };
    let remedy = testbay_base::fs::remedy(&std::io::Error::from_raw_os_error(
        [libc::EMFILE, libc::EAGAIN].into_iter().find(is_mentioned)?,
    ));
    Some(if said.contains(remedy) { "" } else { remedy })
}

impl Failure for SandboxError {
    fn kind(&self) -> Kind {
        match self {
            Self::Policy(_) | Self::Settings(_) => Kind::Policy,
            Self::NoProgram(_) | Self::NotExecutable(_) => Kind::Usage,
            Self::NoneWorks(_)
            | Self::Unavailable { .. }
            | Self::Unenforceable { .. }
            | Self::Launch { .. } => Kind::NoSandbox,
            Self::NoHome(_) | Self::Io(_) => Kind::Io,
        }
    }
}

#[cfg(test)]
mod tests;
