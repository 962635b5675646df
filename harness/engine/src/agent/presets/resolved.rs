//! A built-in preset or a `[[preset]]`, with one agent's settings and what was found on this machine.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use testbay_base::text::printable;
use testbay_runs::journal::SecretVariables;
use testbay_sandbox::{Gateway, Host, HostPattern, Key, Keys};
use testbay_tasks::model::{CustomPreset, Preset, Program, Reach, StreamFormat};

use super::provider::{Configuration, GOOGLE_KEY_FILE, Variables};
use super::service::Service;
use super::{PresetSpec, Purpose, spec};
use crate::agent::availability::PresetStatus;
use crate::agent::files::AgentFiles;
use crate::agent::installation;
use crate::attempt::{AttemptError, AttemptFolders};
use crate::environment::{ModelService, SandboxCommand};
use crate::models::Meter;
use crate::stand_in::StandIns;

/// A folder in the home folder that can stand in for the temp folder.
const TEMP_IN_HOME: &str = "tmp";
const MIN_HEADER_KEY_BYTES: usize = 12;

/// How testbay and a preset's program talk.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::agent) enum Protocol {
    /// It reads the prompt, and prints its reply.
    Text,
    /// It reads the prompt, and prints events.
    Stream(StreamFormat),
    Acp,
}

pub(crate) struct ResolvedPreset {
    name: String,
    pub(in crate::agent) spec: &'static PresetSpec,
    pub(in crate::agent) protocol: Protocol,
    /// The program and its first arguments.
    command: Vec<String>,
    last_arguments: &'static [&'static str],
    pub(in crate::agent) continue_arguments: Vec<String>,
    model_flag: Option<String>,
    pub(in crate::agent) skills_dir: String,
    state_variable: Option<String>,
    state_folder: String,
    service: Service,
    keys: Keys,
    /// The paths that its program is installed at.
    installation: Vec<PathBuf>,
    is_installed: bool,
    missing_helper: Option<&'static str>,
}

impl ResolvedPreset {
    /// `None` for an agent that has no preset.
    pub fn new(
        program: &Program,
        project_root: &Path,
        host: &Host,
    ) -> Result<Option<Self>, String> {
        let Some(preset) = program.preset() else { return Ok(None) };
        let custom = program.custom_preset();
        let spec = match preset {
            Preset::BuiltIn(vendor) => spec(*vendor),
            Preset::Custom(custom) => custom.extends.map_or(&PresetSpec::DEFAULTS, spec),
        };
        let owned =
            |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>();
        let variables = Variables { own: program.all_variables(), host };
        let service = Service::new(spec, program, &variables)?;
        let mut keys = Keys {
            all: Vec::new(),
            go_in_any_header: custom.is_some_and(CustomPreset::has_own_service),
        };
        for (_, key) in &service.keys {
            if keys.find(key).is_none() {
                keys.all.push(Key::new(key));
            }
        }
        // A gateway's key may be in a header of its own. A short value is no key.
        for (_, value) in service.headers().filter(|(_, value)| value.len() >= MIN_HEADER_KEY_BYTES)
        {
            keys.go_in_any_header = true;
            keys.all.extend(keys.find(value).is_none().then(|| Key::new(value)));
        }
        let mut resolved = Self {
            name: preset.name().to_owned(),
            spec,
            protocol: spec.stream.map_or(Protocol::Text, Protocol::Stream),
            command: owned(&[&[spec.program], spec.arguments].concat()),
            last_arguments: spec.last_arguments,
            continue_arguments: owned(spec.continue_arguments),
            model_flag: Some("--model".to_owned()),
            skills_dir: spec.skills_dir.to_owned(),
            state_variable: spec.state_variable.map(str::to_owned),
            state_folder: spec.state_folder.to_owned(),
            service,
            keys,
            installation: Vec::new(),
            is_installed: false,
            missing_helper: None,
        };
        if let Some(custom) = custom {
            resolved.customise(custom, project_root);
        }
        resolved.installation = installation::of_program(resolved.program(), project_root, host);
        resolved.is_installed = !resolved.installation.is_empty();
        if let Some(helper) = spec.helper_program {
            let paths = installation::of_program(helper, project_root, host);
            resolved.missing_helper = Some(helper).filter(|_| paths.is_empty());
            resolved.installation.extend(paths);
        }
        Ok(Some(resolved))
    }

    fn customise(&mut self, custom: &CustomPreset, project_root: &Path) {
        let root = project_root.to_string_lossy();
        let expand = |word: &String| {
            word.replace("${TESTBAY_PROJECT_ROOT}", &root).replace("$TESTBAY_PROJECT_ROOT", &root)
        };
        if !custom.command.is_empty() {
            self.command = custom.command.iter().map(expand).collect();
        }
        self.protocol = custom.stream.map_or(self.protocol, Protocol::Stream);
        if !custom.acp.is_empty() {
            self.command = custom.acp.iter().map(expand).collect();
            (self.protocol, self.last_arguments, self.model_flag) = (Protocol::Acp, &[], None);
        }
        if let Some(arguments) = &custom.continue_args {
            self.continue_arguments.clone_from(arguments);
        }
        self.model_flag = custom.model_flag.clone().or(self.model_flag.take());
        if let Some(folder) = &custom.skills_dir {
            self.skills_dir = folder.as_str().to_owned();
        }
        if custom.extends.is_none() {
            self.state_folder = format!(".{}", custom.id);
        }
        self.state_variable = custom.state_variable.clone().or(self.state_variable.take());
    }

    pub fn program(&self) -> &str {
        &self.command[0]
    }

    pub fn installation(&self) -> &[PathBuf] {
        &self.installation
    }

    /// The model, where the program is told of it by an option or through the protocol.
    pub(in crate::agent) fn model(&self) -> Option<&str> {
        self.service.model.as_deref()
    }

    /// The model to choose through the Agent Client Protocol.
    pub(in crate::agent) fn acp_model(&self) -> Option<&str> {
        self.model().filter(|_| self.model_flag.is_none())
    }

    /// Its whole command line. `extra` follows the model.
    pub(in crate::agent) fn arguments(&self, model: Option<&str>, extra: &[String]) -> Vec<String> {
        let mut arguments = self.command.clone();
        if let Some((flag, model)) = self.model_flag.as_ref().zip(model) {
            arguments.extend([flag.clone(), model.to_owned()]);
        }
        arguments.extend_from_slice(&self.service.configuration.arguments);
        arguments.extend_from_slice(extra);
        arguments.extend(self.last_arguments.iter().map(|word| (*word).to_owned()));
        arguments
    }

    pub(in crate::agent) fn status(&self) -> PresetStatus {
        let service = &self.service;
        PresetStatus {
            preset: self.name.clone(),
            installed: self.is_installed,
            has_key: service.has_key,
            key_variables: service.provider.map_or(&[], |provider| provider.key_variables),
            wanted_keys: service.wanted_keys.clone(),
            has_base_url: service.base_url.is_some(),
            other_problem: service.problem.clone().or(self
                .missing_helper
                .map(|name| format!("it needs `{name}`, which is not on PATH; install that"))),
        }
    }

    /// The values to redact. They include the keys, which never enter the sandbox, and their placeholders.
    pub fn secrets(&self) -> SecretVariables {
        let held = self
            .service
            .keys
            .iter()
            .map(|(name, key)| (name.as_str(), key.as_str()))
            .chain(self.service.headers().filter(|(_, value)| self.keys.find(value).is_some()))
            .flat_map(|(name, key)| {
                let placeholder = self.keys.find(key).map(|key| key.placeholder.as_str());
                [key].into_iter().chain(placeholder).map(move |value| (name.into(), value.into()))
            });
        SecretVariables { given: self.service.secrets(), withheld: held.collect() }
    }

    /// Whether the gateway holds this value, so that the program gets a placeholder for it.
    pub fn holds(&self, value: &OsStr) -> bool {
        value.to_str().is_some_and(|value| self.keys.find(value).is_some())
    }

    /// The hosts that get the key, and whose replies are metered. If `network` leaves out the provider's hosts, the
    /// agent's settings must point the program at another, so every listed host counts.
    pub fn model_hosts(&self, network: &Reach) -> Vec<HostPattern> {
        let Service { hosts, other_hosts, keys, provider, .. } = &self.service;
        // An unknown program may reject the gateway's certificate, so one that has no key to protect connects directly.
        let is_plain = hosts.iter().all(|host| host.local_server().is_some());
        match network {
            _ if provider.is_none()
                && self.keys.go_in_any_header
                && keys.is_empty()
                && !is_plain =>
            {
                Vec::new()
            }
            Reach::Hosts(listed) if hosts.is_empty() || self.network_problem(network).is_some() => {
                listed.clone()
            }
            Reach::Hosts(_) | Reach::All => {
                let need_key =
                    other_hosts.iter().filter(|_| provider.is_some() && !keys.is_empty());
                hosts.iter().chain(need_key).cloned().collect()
            }
            Reach::None => Vec::new(),
        }
    }

    /// Sends the command's calls to its model through the gateway, which replaces each of its keys by a placeholder.
    /// A host that only the task grants is not in `own_network`, and never gets a key.
    pub fn connect(
        &self,
        command: &mut SandboxCommand<'_>,
        own_network: &Reach,
        meter: &Arc<Meter>,
    ) -> Result<Option<Arc<Gateway>>, AttemptError> {
        let hosts = self.model_hosts(own_network);
        let is_https = |url: &String| url.trim().to_lowercase().starts_with("https:");
        let service = ModelService {
            hosts,
            keys: self.keys.clone(),
            is_tls_only: self.service.base_url.iter().any(is_https),
        };
        command.use_gateway(service, meter)
    }

    /// Whether the program loads whole plugins. If not, their skills are installed like any others.
    pub(in crate::agent) fn loads_plugins(&self) -> bool {
        self.spec.plugin_argument.is_some() && self.protocol != Protocol::Acp
    }

    /// Whether the program can be started with the options of a `claude plugin eval` case.
    pub(in crate::agent) fn honours_case_options(&self) -> bool {
        self.spec.case_arguments.is_some() && self.protocol != Protocol::Acp
    }

    pub(in crate::agent) fn takes_follow_ups(&self) -> bool {
        !self.continue_arguments.is_empty() || self.protocol == Protocol::Acp
    }

    pub(in crate::agent) fn takes_servers(&self) -> bool {
        self.spec.mcp.is_some() || self.protocol == Protocol::Acp
    }

    pub(in crate::agent) fn takes_questions(&self) -> bool {
        self.spec.takes_questions && self.protocol != Protocol::Acp
    }

    /// How its program is told of the attempt's MCP servers, unless the protocol does that.
    pub(in crate::agent) fn server_settings(&self, stand_ins: &StandIns<'_>) -> Configuration {
        let configure = self.spec.mcp.filter(|_| self.protocol != Protocol::Acp);
        configure
            .zip(stand_ins.mcp_config())
            .map(|(configure, config)| configure(config))
            .unwrap_or_default()
    }

    pub(in crate::agent) fn stream(&self) -> Option<StreamFormat> {
        if let Protocol::Stream(format) = self.protocol { Some(format) } else { None }
    }

    /// For checksums: the provider, its variables other than keys, and the options that this release adds.
    pub fn service_settings(&self) -> impl serde::Serialize {
        (
            self.service.provider.map(|provider| provider.name),
            &self.service.settings,
            self.spec.variables,
            self.spec.without_own_skills,
        )
    }

    /// Whether this variable is one of the provider's own settings.
    pub(in crate::agent) fn sets(&self, variable: &str) -> bool {
        self.service.settings.iter().any(|(name, _)| name == variable)
    }

    /// The hosts of the model service, and no others.
    pub fn default_network(&self) -> Result<Reach, String> {
        let Service { hosts, other_hosts, host_problem, .. } = &self.service;
        match host_problem {
            Some(problem) => Err(problem.clone()),
            None => Ok(Reach::None.with_hosts(hosts).with_hosts(other_hosts)),
        }
    }

    /// What is wrong and what to do, if this network keeps the agent from its model.
    pub fn network_problem(&self, network: &Reach) -> Option<String> {
        let allowed: &[HostPattern] = match network {
            Reach::All => return None,
            Reach::None => &[],
            Reach::Hosts(allowed) => allowed,
        };
        let hosts = &self.service.hosts;
        if hosts.iter().any(|host| allowed.iter().any(|pattern| overlap(pattern, host))) {
            return None;
        }
        Some(format!(
            "its `network` leaves out {}, where its model is; add that, or write `extra_network` to keep the default hosts",
            printable(&hosts.first()?.to_string())
        ))
    }

    /// Its settings files, which an agent's own are laid over.
    pub(in crate::agent) fn add_files(&self, files: &mut AgentFiles) {
        files.add_home_folder(&self.state_folder);
        files.add_home_folder(TEMP_IN_HOME);
        for file in self.spec.home_files {
            files.add_to_home(file.path, file.content.into());
        }
        if let Some((path, settings)) = &self.service.configuration.file {
            files.add_to_home(path, settings.to_string().into());
        }
    }

    /// Adds its variables to a sandbox. [`Self::connect`] must follow, once no more are added.
    pub fn configure(
        &self,
        command: &mut SandboxCommand<'_>,
        folders: &AttemptFolders<'_>,
        purpose: Purpose,
    ) -> Result<(), AttemptError> {
        let (spec, service) = (self.spec, &self.service);
        if let Some(name) = &self.state_variable {
            command.env(name, command.home_inside.join(&self.state_folder).components().as_path());
        }
        for (name, value) in spec.variables.iter().chain((spec.variables_for)(purpose)) {
            command.env(name, value);
        }
        for (name, value) in &service.settings {
            command.env(name, value);
        }
        for (name, value) in &service.configuration.variables {
            command.env(name, value);
        }
        service.keys.iter().for_each(|(name, key)| command.env(name, key));
        if let Some((variable, _)) = &service.header_lines {
            let line = |(name, value)| {
                format!(
                    "{name}: {}\n",
                    self.keys.find(value).map_or(value, |key| key.placeholder.as_str())
                )
            };
            command.env(variable, service.headers().map(line).collect::<String>().trim_end());
        }
        command.envs(service.credentials.iter().cloned());
        if let Some(content) = &service.key_file {
            // A copy, as the sandbox masks the usual place. It is deleted when the attempt ends.
            let folder = folders.temp_dir()?;
            folder.write_new("credentials.json", content)?;
            let path = folder.path().join("credentials.json");
            let inside = command.mount_read_only(&path, &path);
            command.env(GOOGLE_KEY_FILE, inside);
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
        Ok(())
    }
}

/// Whether some connection is allowed by both.
fn overlap(first: &HostPattern, second: &HostPattern) -> bool {
    let covers = |pattern: &HostPattern, other: &HostPattern| {
        let text = other.to_string();
        let with_port =
            text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = with_port.unwrap_or((&text, 443));
        pattern.allows(host, port)
    };
    let local_ports = first.local_server().zip(second.local_server());
    covers(first, second)
        || covers(second, first)
        || local_ports.is_some_and(|((_, first), (_, second))| first == second)
}
