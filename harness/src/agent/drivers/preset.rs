//! A vendor's agent, started as its table in `presets` says.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Driver;
use super::entry_point;
use super::program::Program;
use crate::agent::presets::{self, PresetSpec};
use crate::agent::skills::{HISTORY, PLUGINS_DIR};
use crate::agent::stream::classify_failure;
use crate::agent::summary::EventSummary;
use crate::agent::{AgentContext, ResolvedAgent};
use crate::attempt::{AttemptError, AttemptFolders, describe_failure};
use crate::environment::SandboxCommand;
use crate::fs::{Dir, IoError};
use crate::journal::Cause;
use crate::manifest::{ClaudeOptions, Preset, Reach};
use crate::process::Ending;
use crate::sandbox::{Host, HostPattern};
use crate::workspace::Part;

/// A folder in the home folder that can stand in for the temp folder.
const TEMP_IN_HOME: &str = "tmp";

/// A preset, with what was found out about it on this machine.
pub(in crate::agent) struct PresetDriver {
    pub spec: &'static PresetSpec,
    base_url: Option<String>,
    credentials: Vec<(OsString, OsString)>,
    /// The paths that its program is installed at.
    installation: Vec<PathBuf>,
}

impl PresetDriver {
    pub fn new(preset: Preset, host: &Host) -> Self {
        let spec = presets::spec(preset);
        let base_url = host.text_variable(spec.base_url_variable).map(str::to_owned);
        let mut credentials = host.variables_named(spec.key_variables.iter().copied());
        if let Some(required) = spec.required_key_variable
            && let [(name, key)] = &credentials[..]
            && name != required
        {
            credentials.push((required.into(), key.clone()));
        }
        // A URL with a password in it is a secret too.
        if base_url.as_ref().is_some_and(|url| url.contains('@')) {
            credentials.extend(host.variables_named([spec.base_url_variable]));
        }
        Self { spec, base_url, credentials, installation: installation(spec.program, host) }
    }

    /// Its whole command line. `extra` follows the model, and `ending` follows all other options.
    pub fn arguments(&self, model: Option<&str>, extra: &[String], ending: &[&str]) -> Vec<String> {
        let mut arguments = vec![self.spec.program.to_owned()];
        arguments.extend(self.spec.arguments.iter().map(|word| (*word).to_owned()));
        if let Some(model) = model {
            arguments.extend(["--model".to_owned(), model.to_owned()]);
        }
        if let (Some(url), Some(url_arguments)) = (&self.base_url, self.spec.base_url_arguments) {
            arguments.extend(url_arguments(url));
        }
        arguments.extend_from_slice(extra);
        arguments
            .extend(ending.iter().chain(self.spec.last_arguments).map(|word| (*word).to_owned()));
        arguments
    }

    /// Writes its fresh state folder and settings.
    pub fn write_home(&self, home: &Dir) -> Result<(), IoError> {
        home.force_folder(self.spec.state_folder.as_ref())?;
        home.force_folder(TEMP_IN_HOME.as_ref())?;
        for file in self.spec.home_files {
            let (parent, name) = home.clear_path(file.path.as_ref())?;
            parent.write_new(&name.to_string_lossy(), file.content.as_bytes())?;
        }
        Ok(())
    }

    pub fn is_installed(&self) -> bool {
        !self.installation.is_empty()
    }

    pub fn has_key(&self) -> bool {
        self.credentials.iter().any(|(_, value)| !value.as_encoded_bytes().trim_ascii().is_empty())
    }

    /// The options that depend on the task: its plugins, and its case's settings.
    fn task_arguments(&self, context: AgentContext<'_>, home: &Path) -> Vec<String> {
        let mut arguments = Vec::new();
        if let Some(option) = self.spec.plugin_argument {
            for plugin in &context.skills.plugins {
                arguments.extend([
                    option.to_owned(),
                    home.join(PLUGINS_DIR).join(&plugin.name).display().to_string(),
                ]);
            }
        }
        if let (Some(options), Some(case_arguments)) =
            (claude_options(context), self.spec.case_arguments)
        {
            arguments.extend(case_arguments(options));
        }
        arguments
    }
}

fn claude_options<'a>(context: AgentContext<'a>) -> Option<&'a ClaudeOptions> {
    context.task.config.case.as_ref()?.claude.as_ref()
}

/// The program on PATH, and the `node_modules` folder that it is a link into.
fn installation(program: &str, host: &Host) -> Vec<PathBuf> {
    let found = host.search_path().map(|folder| folder.join(program)).find(|path| path.is_file());
    let real = found.as_ref().and_then(|path| path.canonicalize().ok());
    let packages = real
        .as_ref()
        .and_then(|real| real.ancestors().filter(|folder| folder.ends_with("node_modules")).last());
    packages.map(Path::to_owned).into_iter().chain(found).collect()
}

impl Driver for PresetDriver {
    fn run(
        &self,
        agent: &ResolvedAgent,
        context: AgentContext<'_>,
        summary: &mut EventSummary<'_>,
    ) -> Result<Ending, AttemptError> {
        let command = agent.command(context)?;
        let program = Path::new(self.spec.program);
        if !command.has_program(program)? {
            return Err(AttemptError::fault(
                Cause::AgentStart,
                entry_point::lacks_program(program),
            ));
        }
        let mut extra = self.task_arguments(context, &command.home_inside);
        extra.extend_from_slice(&agent.config.args);
        let case_model = claude_options(context)
            .filter(|_| self.honours_case_options())
            .and_then(|options| options.model.as_deref());
        let model = agent.config.model.as_deref().or(case_model);
        let history = command.home_inside.join(HISTORY).display().to_string();
        let resume: &[&str] =
            if context.task.part(Part::History).is_some() { &["--resume", &history] } else { &[] };
        let program = Program {
            first_turn: &self.arguments(model, &extra, resume),
            later_turns: &self.arguments(model, &extra, self.spec.continue_arguments),
            stream: Some(self.spec.stream),
        };
        let output = program.converse(command, agent, context, summary)?;
        if let Some(read) = self
            .spec
            .saved_usage
            .filter(|_| output.ending != Ending::Exited(0) || summary.stopped_early)
            && let Ok(state) = context.folders.home()?.descend(self.spec.state_folder)
            && let Some(usage) = read(&state, context.monitor)
        {
            summary.set_total_tokens(usage);
        }
        // If the program failed before its model answered, the model was never tested.
        if let Some(failure) = describe_failure(output.ending)
            && !summary.model_has_answered
            && summary.service_failure.is_none()
        {
            let cause = classify_failure(&output.stderr)
                .filter(|cause| *cause != Cause::Api || output.ending == Ending::TimedOut);
            let message =
                format!("the agent {failure} before its model had answered\n{}", output.stderr);
            return Err(AttemptError::fault(cause.unwrap_or(Cause::AgentStart), message));
        }
        output.check_error_exit_codes(&agent.config)?;
        Ok(output.ending)
    }

    fn has_events(&self) -> bool {
        true
    }

    fn loads_plugins(&self) -> bool {
        self.spec.plugin_argument.is_some()
    }

    fn honours_case_options(&self) -> bool {
        self.spec.case_arguments.is_some()
    }

    fn can_continue(&self) -> bool {
        !self.spec.continue_arguments.is_empty()
    }

    fn default_skills_dir(&self) -> &str {
        self.spec.skills_dir
    }

    /// Its model service and nothing else.
    fn default_network(&self) -> Result<Reach, String> {
        let host = match &self.base_url {
            Some(url) => HostPattern::of_url(url),
            None => self.spec.host.parse().ok(),
        };
        let Some(host) = host else {
            let variable = self.spec.base_url_variable;
            return Err(format!(
                "{variable} is not a URL such as https://example.com; correct or unset it"
            ));
        };
        Ok(Reach::Hosts(vec![host]))
    }

    fn credentials(&self) -> Vec<(OsString, OsString)> {
        self.credentials.clone()
    }

    fn prepare_home(&self, folders: &AttemptFolders<'_>) -> Result<(), AttemptError> {
        Ok(self.write_home(&folders.home()?)?)
    }

    fn configure(&self, command: &mut SandboxCommand<'_>) {
        let spec = self.spec;
        command.allow_read(&self.installation);
        let state = command.home_inside.join(spec.state_folder);
        command.env(spec.state_variable, state.components().as_path());
        for (name, value) in spec.variables {
            command.env(name, value);
        }
        if let Some(url) = &self.base_url {
            command.env(spec.base_url_variable, url);
        }
        if spec.refuses_state_in_temp && command.home_inside.starts_with(command.temp_inside()) {
            command.env("TMPDIR", command.home_inside.join(TEMP_IN_HOME));
        }
        if let Some(name) = spec.temp_variable {
            command.env(name, command.temp_inside());
        }
        if let Some(name) = spec.sandboxed_variable
            && command.is_confined()
        {
            command.env(name, "1");
        }
    }
}
