//! Setting an agent's own `variables`.

use std::collections::BTreeMap;

use testbay_sandbox::Host;

use crate::environment::SandboxCommand;

/// The variables, with the caller's PATH in place of `$PATH`, as a task's have.
#[derive(Default)]
pub(crate) struct OwnVariables(BTreeMap<String, String>);

impl OwnVariables {
    pub fn new(mut variables: BTreeMap<String, String>, host: &Host) -> Self {
        if let Some(path) = variables.get_mut("PATH") {
            *path = path.replace("$PATH", host.text_variable("PATH").unwrap_or_default());
        }
        Self(variables)
    }

    pub fn set(&self, command: &mut SandboxCommand<'_>) {
        for (name, value) in &self.0 {
            match value.strip_prefix("~/") {
                Some(in_home) => {
                    command.env(name, format!("{}/{in_home}", command.home_inside.display()))
                }
                None => command.env(name, value),
            }
        }
    }
}
