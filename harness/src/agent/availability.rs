//! Which of the vendors' agents can run on this machine.

use serde::Serialize;

use super::drivers::preset::PresetDriver;
use crate::manifest::Preset;
use crate::sandbox::Host;

/// Whether one preset is ready to run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PresetStatus {
    /// The preset.
    pub preset: Preset,
    /// Whether its program is on `PATH`.
    pub installed: bool,
    /// Whether one of `key_variables` is set.
    pub has_key: bool,
    /// The variables that can hold its key.
    pub key_variables: &'static [&'static str],
}

impl PresetStatus {
    /// Every preset, in the order that they are tried when no agent is named.
    pub fn all(host: &Host) -> Vec<Self> {
        Preset::ALL.into_iter().map(|preset| Self::of(preset, host)).collect()
    }

    pub(crate) fn of(preset: Preset, host: &Host) -> Self {
        let driver = PresetDriver::new(preset, host);
        Self {
            preset,
            installed: driver.is_installed(),
            has_key: driver.has_key(),
            key_variables: driver.spec.key_variables,
        }
    }

    /// A preset that is given variables of the user's own choosing may log in with one of those.
    pub(crate) fn with_own_variables(self, env: &[String], host: &Host) -> Self {
        Self {
            has_key: self.has_key || env.iter().any(|name| host.text_variable(name).is_some()),
            ..self
        }
    }

    pub(crate) fn has_base_url(&self, host: &Host) -> bool {
        host.text_variable(super::presets::spec(self.preset).base_url_variable).is_some()
    }

    /// What it lacks and what to do, or `None` if it is ready.
    pub fn problem(&self) -> Option<String> {
        let set_key = format!("set {}", self.key_variables.join(" or "));
        match (self.installed, self.has_key) {
            (true, true) => None,
            (true, false) => Some(format!("it has no key; {set_key}")),
            (false, true) => Some("it is not on PATH; install it".to_owned()),
            (false, false) => {
                Some(format!("it is not on PATH and has no key; install it, and {set_key}"))
            }
        }
    }

    /// The first preset that is ready. The error has a line on what each one lacks.
    pub(crate) fn first_ready(host: &Host) -> Result<Preset, String> {
        let mut lines = String::new();
        for status in Self::all(host) {
            let Some(problem) = status.problem() else { return Ok(status.preset) };
            lines += &format!("  {}: {problem}\n", status.preset.name());
        }
        Err(lines
            + "An agent runs with a fresh home folder, so a login on this machine is not used.")
    }
}
