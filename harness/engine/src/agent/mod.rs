//! Starting an agent, and reading what it does.
//!
//! A `ResolvedAgent` holds what all agents have: skills, variables, readable paths and limits. How it
//! is started is up to its driver, in `drivers`. The vendors' agents are data, in `presets`.

mod access;
mod arm;
mod availability;
mod drivers;
mod files;
mod installation;
mod invocation;
mod launch;
mod one_shot;
mod outside_files;
mod own_files;
mod presets;
mod resolved;
mod skill_use;
mod skills;
mod stream;
mod summary;
mod user;
mod variables;
pub(crate) mod version;

pub(crate) use access::ReadAccess;
pub(crate) use arm::{Arm, Family};
pub use availability::PresetStatus;
pub(crate) use files::{AgentFiles, append_to_file};
pub(crate) use installation::{grant_installation, of_program as installation_of};
pub(crate) use one_shot::OneShot;
pub(crate) use outside_files::OUTSIDE;
pub(crate) use own_files::OwnFiles;
pub(crate) use presets::{Purpose, ResolvedPreset};
pub(crate) use resolved::{Accounting, ResolvedAgent};
pub(crate) use skill_use::SkillCall;
pub(crate) use skills::PLUGINS_DIR;
pub(crate) use variables::OwnVariables;

use testbay_base::progress::Monitor;
use testbay_runs::journal::SecretVariables;
use testbay_sandbox::Host;
use testbay_tasks::model::{Program, Reach, Start};
use testbay_tasks::skill::SkillSet;
use testbay_tasks::workspace::{Prepared, ResolvedTask};

use crate::attempt::{AttemptFolders, Recorder};
use crate::environment::Environment;
use crate::models::{Meter, Place};

/// What an agent or a judge may reach: its `network` or its preset's service, and its `extra_network`.
pub(crate) fn network_of(
    program: &Program,
    preset: Option<&ResolvedPreset>,
) -> Result<Reach, String> {
    let network = match (&program.network, preset) {
        (Some(declared), _) => declared.clone(),
        (None, Some(preset)) => preset.default_network()?,
        (None, None) => Reach::None,
    };
    Ok(network.with_hosts(&program.extra_network))
}

/// The secrets of an agent or a judge: its preset's, and the caller's variables that its `env` names.
pub(crate) fn secrets_of(
    program: &Program,
    preset: Option<&ResolvedPreset>,
    host: &Host,
) -> SecretVariables {
    let mut secrets = preset.map(ResolvedPreset::secrets).unwrap_or_default();
    let passed = host.variables_named(program.env.iter().map(String::as_str)).into_iter();
    secrets
        .given
        .extend(passed.filter(|(_, value)| !preset.is_some_and(|preset| preset.holds(value))));
    secrets
}

/// The command that the manifest gives for an agent or a judge, as a shell would read it.
pub(crate) fn command_text(program: &Program) -> String {
    if let Start::Command { script, .. } | Start::Acp(script) = &program.start {
        return script.clone();
    }
    let of_preset = program
        .custom_preset()
        .into_iter()
        .flat_map(|custom| custom.command.iter().chain(&custom.acp));
    shlex::try_join(of_preset.map(String::as_str)).unwrap_or_default()
}

/// The attempt that an agent is to work on.
#[derive(Clone, Copy)]
pub(crate) struct AgentContext<'a> {
    pub agent: &'a ResolvedAgent,
    pub task: &'a ResolvedTask,
    /// What is installed for this attempt: see `Arm::skills_for`.
    pub skills: &'a SkillSet,
    pub prepared: &'a Prepared,
    pub folders: &'a AttemptFolders<'a>,
    pub environment: &'a Environment<'a>,
    pub recorder: &'a Recorder<'a>,
    pub meter: &'a std::sync::Arc<Meter>,
    pub stand_ins: &'a crate::stand_in::StandIns<'a>,
    pub monitor: &'a Monitor,
}

/// A model is local if the network allows only servers on this machine.
pub(crate) fn place_of(network: &Reach) -> Place {
    match network {
        Reach::Hosts(hosts) if hosts.iter().all(|host| host.local_server().is_some()) => {
            Place::Local
        }
        _ => Place::Hosted,
    }
}
