//! Choosing a preset's model service, and finding what it takes to reach that.

use std::ffi::OsString;

use serde_json::Value;
use testbay_base::fs::read_limited;
use testbay_base::text::{printable, suggest};
use testbay_sandbox::HostPattern;
use testbay_tasks::model::{CustomPreset, Program};

use super::PresetSpec;
use super::provider::{Configuration, Connection, GOOGLE_KEY_FILE, Provider, Variables};

const MAX_KEY_FILE_BYTES: u64 = 1 << 20;
/// The fields of Google's credential files that are secret.
const KEY_FILE_SECRETS: [&str; 3] = ["private_key", "refresh_token", "client_secret"];

/// One agent's model service.
#[derive(Default)]
pub(super) struct Service {
    /// The variables that hold a key for the model's host. The program gets placeholders for these.
    pub keys: Vec<(String, String)>,
    /// The secret variables that the program must have itself, because it signs or decodes with them.
    pub credentials: Vec<(OsString, OsString)>,
    /// The variable that lists more headers for the model's host, and its lines.
    pub header_lines: Option<(&'static str, String)>,
    /// The content of the file that [`GOOGLE_KEY_FILE`] names.
    pub key_file: Option<Vec<u8>>,
    pub has_key: bool,
    /// What the user could set to give it a key.
    pub wanted_keys: Vec<String>,
    pub base_url: Option<String>,
    /// The other variables that the program gets.
    pub settings: Vec<(String, String)>,
    /// Where the model is. Any one of these may be the one that is used.
    pub hosts: Vec<HostPattern>,
    pub other_hosts: Vec<HostPattern>,
    /// Why `hosts` is empty, if the user has to mend that or name the hosts.
    pub host_problem: Option<String>,
    pub configuration: Configuration,
    /// What it lacks besides a key, and what to do.
    pub problem: Option<String>,
    /// The model as the program names it, unless `configuration` does that.
    pub model: Option<String>,
    pub provider: Option<&'static Provider>,
}

impl Service {
    pub fn new(
        spec: &PresetSpec,
        program: &Program,
        variables: &Variables<'_>,
    ) -> Result<Self, String> {
        if let Some(custom) = program.custom_preset().filter(|custom| custom.has_own_service()) {
            if program.provider.is_some() {
                return Err(format!(
                    "the preset `{}` has only one service; remove `provider`",
                    custom.id
                ));
            }
            return Ok(Self::of_custom_preset(custom, program, variables));
        }
        let by_name = |name: &str| spec.providers.iter().find(|provider| provider.name == name);
        let names: Vec<&str> = spec.providers.iter().map(|provider| provider.name).collect();
        let model = program.model.as_deref();
        let qualified =
            model.and_then(|model| model.split_once('/')).filter(|_| spec.model_names_provider);
        let (provider, model) = match (&program.provider, qualified) {
            (Some(name), _) => {
                let provider = by_name(name).ok_or_else(|| {
                    format!(
                        "{} has no provider `{}`; {}",
                        spec.program,
                        printable(name),
                        suggest(name, &names)
                    )
                })?;
                let bare = qualified.filter(|(prefix, _)| prefix == name).map(|(_, bare)| bare);
                (provider, bare.or(model))
            }
            (None, Some((prefix, bare))) => match by_name(prefix) {
                Some(provider) => (provider, Some(bare)),
                None => return Ok(Self::of_unknown_provider(prefix, &names, program)),
            },
            (None, None) => match chosen_by_variables(spec.providers, variables) {
                Some(provider) => (provider, model),
                None => return Ok(Self::without_key(spec, model, variables)),
            },
        };
        Ok(Self::of_provider(spec, provider, model, variables))
    }

    /// With no key the first provider is used, and the advice names keys of the others too.
    fn without_key(spec: &PresetSpec, model: Option<&str>, variables: &Variables<'_>) -> Self {
        let Some((first, others)) = spec.providers.split_first() else { return Self::default() };
        let mut service = Self::of_provider(spec, first, model, variables);
        let others = others.iter().filter(|provider| provider.switch_variable.is_none());
        let keys = others.filter_map(|provider| provider.key_variables.first());
        service.wanted_keys.extend(keys.take(2).map(|name| (*name).to_owned()));
        service
    }

    fn of_provider(
        spec: &PresetSpec,
        provider: &'static Provider,
        model: Option<&str>,
        variables: &Variables<'_>,
    ) -> Self {
        let mut service = Self { provider: Some(provider), ..Self::default() };
        service.add_keys(provider.key_variables.iter().copied(), variables);
        let has_base_url =
            provider.base_url_variable.is_some_and(|name| variables.get(name).is_some());
        if let Some(subscription) = provider
            .subscription_variable
            .filter(|name| variables.get(name).is_some() && !has_base_url)
        {
            service.keys.retain(|(name, _)| name == subscription);
        }
        service.header_lines = provider
            .headers_variable
            .and_then(|name| Some((name, variables.get(name)?.to_owned())));
        service
            .wanted_keys
            .extend(provider.account_variables.first().map(|name| (*name).to_owned()));
        match (service.keys.first(), provider.required_key_variable) {
            (Some((name, key)), Some(required)) if name != required => {
                service.keys.push((required.into(), key.clone()))
            }
            (Some(_), _) => {}
            (None, _) => service.add_account(provider.account_variables, variables),
        }
        if provider.decodes_jwt {
            let tokens = service.keys.extract_if(.., |(_, key)| key.matches('.').count() == 2);
            service.credentials.extend(tokens.map(|(name, token)| (name.into(), token.into())));
        }
        let switch = provider.switch_variable.map(|name| (name, "true"));
        let settings =
            provider.settings.iter().filter_map(|name| Some((*name, variables.get(name)?)));
        let settings = settings.chain(switch).chain(provider.variables.iter().copied());
        service.settings.extend(settings.map(|(name, value)| (name.to_owned(), value.to_owned())));

        let hosts = [provider.hosts, provider.other_hosts].map(|hosts| {
            hosts(variables)
                .iter()
                .map(|host| host.parse())
                .collect::<Result<Vec<HostPattern>, _>>()
        });
        match hosts {
            [Ok(hosts), Ok(others)] => (service.hosts, service.other_hosts) = (hosts, others),
            _ => {
                service.host_problem = Some(format!(
                    "the region of {} is no name such as us-east-1; correct it",
                    provider.name
                ))
            }
        }
        let base_url = service.add_base_url(provider.base_url_variable, variables);

        let has_key = service.has_key;
        let connection =
            Connection { provider: provider.name, model, base_url, has_key, variables };
        match (provider.configure)(&connection) {
            Ok(configuration) => service.configuration = configuration,
            Err(problem) => service.problem = Some(problem.to_owned()),
        }
        let prefix =
            if spec.model_names_provider { format!("{}/", provider.name) } else { String::new() };
        service.model =
            model.filter(|_| !service.configuration.names_model).map(|model| prefix + model);
        service
    }

    fn of_custom_preset(
        custom: &CustomPreset,
        program: &Program,
        variables: &Variables<'_>,
    ) -> Self {
        let mut service =
            Self { hosts: custom.hosts.clone(), model: program.model.clone(), ..Self::default() };
        service.add_keys(custom.key_variables.iter().map(String::as_str), variables);
        service.has_key |= custom.key_variables.is_empty();
        service.add_base_url(custom.base_url_variable.as_deref(), variables);
        service
    }

    /// The program may know a provider that testbay does not, but the user then has to name its key and its host.
    fn of_unknown_provider(name: &str, known: &[&str], program: &Program) -> Self {
        let host_problem = format!(
            "the model's provider, `{}`, is not one of {}; start the model with one of those, or give the agent that provider's `network` and `env`",
            printable(name),
            known.join(", ")
        );
        Self {
            has_key: true,
            host_problem: Some(host_problem),
            model: program.model.clone(),
            ..Self::default()
        }
    }

    fn add_keys<'n>(&mut self, names: impl Iterator<Item = &'n str>, variables: &Variables<'_>) {
        for name in names {
            self.wanted_keys.push(name.to_owned());
            self.keys.extend(variables.get(name).map(|key| (name.into(), key.into())));
        }
        self.has_key = !self.keys.is_empty();
    }

    fn add_account(&mut self, names: &[&str], variables: &Variables<'_>) {
        for (name, value) in names.iter().filter_map(|name| Some((*name, variables.get(name)?))) {
            self.has_key = true;
            if name != GOOGLE_KEY_FILE {
                self.credentials.push((name.into(), value.into()));
            // An agent's own value is a path inside its sandbox.
            } else if !variables.own.contains_key(name) {
                match read_limited(value.as_ref(), MAX_KEY_FILE_BYTES) {
                    Ok(content) => self.key_file = Some(content),
                    Err(error) => self.problem = Some(format!("{name} is unusable: {error}")),
                }
            }
        }
    }

    fn add_base_url<'v>(
        &mut self,
        name: Option<&str>,
        variables: &'v Variables<'_>,
    ) -> Option<&'v str> {
        let (name, url) = name.and_then(|name| Some((name, variables.get(name)?)))?;
        self.base_url = Some(url.to_owned());
        self.settings.push((name.to_owned(), url.to_owned()));
        // A URL with a password in it is a secret too.
        if url.contains('@') {
            self.credentials.push((name.into(), url.into()));
        }
        self.hosts = HostPattern::of_url(url).into_iter().collect();
        if self.hosts.is_empty() {
            self.host_problem = Some(format!(
                "{name} is not a URL such as https://example.com; correct or unset it"
            ));
        }
        Some(url)
    }

    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        let lines = self.header_lines.iter().flat_map(|(_, lines)| lines.lines());
        lines
            .filter_map(|line| line.split_once(':'))
            .map(|(name, value)| (name.trim(), value.trim()))
    }

    /// The secrets that enter the sandbox.
    pub fn secrets(&self) -> Vec<(OsString, OsString)> {
        let file: Value = serde_json::from_slice(self.key_file.as_deref().unwrap_or_default())
            .unwrap_or_default();
        let in_file = KEY_FILE_SECRETS.iter().filter_map(|field| file[field].as_str());
        let in_file = in_file.map(|secret| (GOOGLE_KEY_FILE.into(), secret.into()));
        self.credentials.iter().cloned().chain(in_file).collect()
    }
}

/// A provider's switch outranks a base URL, and a base URL outranks a key.
fn chosen_by_variables(
    providers: &'static [Provider],
    variables: &Variables<'_>,
) -> Option<&'static Provider> {
    let is_set = |name: &&str| variables.get(name).is_some();
    let strength = |provider: &Provider| match provider.switch_variable {
        Some(switch) => 4 * u8::from(variables.is_on(switch)),
        None => {
            2 * u8::from(provider.base_url_variable.iter().any(is_set))
                + u8::from(provider.key_variables.iter().any(is_set))
        }
    };
    // The list is reversed so that the first provider wins a tie.
    providers
        .iter()
        .rev()
        .filter(|provider| strength(provider) > 0)
        .max_by_key(|provider| strength(provider))
}
