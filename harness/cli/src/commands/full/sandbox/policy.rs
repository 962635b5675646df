//! The options that make a policy.

use std::path::PathBuf;

use clap::ValueEnum;
use testbay_sandbox::{Host, Network, Policy, UserSettings};

use crate::exit::Error;
use crate::ui::Ui;
use crate::ui::project::current_dir;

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
pub(super) struct PolicyFlags {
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
    pub fn policy(&self, host: &Host, ui: &Ui) -> Result<Policy, Error> {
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
