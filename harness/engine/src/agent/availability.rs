//! Whether a preset can run on this machine.

use std::path::Path;

use serde::Serialize;
use testbay_sandbox::Host;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{Agent, AgentFile, Preset, Program, Task};

use super::presets::ResolvedPreset;

/// A variable whose name has one of these may lead a program to another service.
const REDIRECTING_WORDS: [&str; 7] =
    ["URL", "ENDPOINT", "HOST", "PROXY", "CONFIG", "_USE_", "PROVIDER"];

/// Whether one preset is ready to run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PresetStatus {
    pub preset: String,
    /// Whether its program is on `PATH`.
    pub installed: bool,
    /// Whether it has a key for one of its model services.
    pub has_key: bool,
    /// The variables that can hold its key for that service, or else for its first.
    pub key_variables: &'static [&'static str],
    #[serde(skip)]
    pub(super) wanted_keys: Vec<String>,
    #[serde(skip)]
    pub(super) has_base_url: bool,
    /// What it lacks besides its program and a key, and what to do.
    #[serde(skip)]
    pub(super) other_problem: Option<String>,
}

impl PresetStatus {
    /// Every built-in preset, in the order that they are tried when no agent is named.
    pub fn all(host: &Host) -> Vec<Self> {
        let agents = Preset::all(&[]).map(Agent::of_preset);
        // No built-in preset depends on the project.
        agents.filter_map(|agent| Self::of(&agent.program, Path::new("/"), host)).collect()
    }

    fn of(program: &Program, project_root: &Path, host: &Host) -> Option<Self> {
        Some(ResolvedPreset::new(program, project_root, host).ok()??.status())
    }

    /// What it lacks and what to do, or `None` if it is ready.
    pub fn problem(&self) -> Option<String> {
        let set_key = format!("set {}", self.wanted_keys.join(" or "));
        match (self.installed, self.has_key) {
            (true, true) => self.other_problem.clone(),
            (true, false) => Some(format!("it has no key; {set_key}")),
            (false, true) => Some("it is not on PATH; install it".to_owned()),
            (false, false) => {
                Some(format!("it is not on PATH and has no key; install it, and {set_key}"))
            }
        }
    }

    /// The first preset that is ready to use this model. The error has a line on what each one lacks.
    pub(crate) fn first_ready(
        project: &Project,
        model: Option<&String>,
        host: &Host,
    ) -> Result<Agent, String> {
        let mut lines = String::new();
        for agent in Preset::all(&project.manifest().presets).map(Agent::of_preset) {
            let with_model = Program { model: model.cloned(), ..agent.program.clone() };
            let Some(status) = Self::of(&with_model, project.root(), host) else { continue };
            let Some(problem) = status.problem() else { return Ok(agent) };
            lines += &format!("  {}: {problem}\n", agent.id);
        }
        Err(lines
            + "An agent runs with a fresh home folder, so a login on this machine is not used.")
    }
}

impl ResolvedPreset {
    /// What keeps this agent from attempting these tasks, and what to do.
    pub fn problem(&self, program: &Program, tasks: &[&Task], host: &Host) -> Option<String> {
        let mut status = self.status();
        // The agent may be set up to need no key, or to log in with a variable of the user's own choosing.
        status.has_key |= status.has_base_url
            || has_own_settings(program)
            || program.env.iter().any(|name| host.text_variable(name).is_some())
            || tasks
                .iter()
                .any(|task| task.variables.keys().any(|name| !name.starts_with("EVAL_")));
        // Another `PATH` may lead to the program.
        status.installed |= program.all_variables().contains_key("PATH")
            || tasks.iter().any(|task| task.variables.contains_key("PATH"));
        status.problem()
    }

    /// Whether its model may be somewhere else than the preset expects.
    pub fn may_be_redirected(&self, program: &Program, tasks: &[&Task], host: &Host) -> bool {
        let variables = program.all_variables();
        let of_tasks = tasks.iter().flat_map(|task| task.variables.keys());
        let passed = program.env.iter().filter(|name| host.text_variable(name).is_some());
        let mut unknown =
            passed.chain(variables.keys()).chain(of_tasks).filter(|name| !self.sets(name));
        has_own_settings(program)
            || unknown
                .any(|name| REDIRECTING_WORDS.iter().any(|word| name.to_uppercase().contains(word)))
    }
}

fn has_own_settings(program: &Program) -> bool {
    !program.args().is_empty() || program.all_files().any(AgentFile::is_settings)
}
