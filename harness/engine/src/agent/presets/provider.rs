//! The model services that a preset can use, and those that several presets share.

use std::collections::BTreeMap;

use serde_json::Value;
use testbay_sandbox::Host;

/// Names a file with Google Cloud credentials.
pub(super) const GOOGLE_KEY_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";

/// One model service, as one preset reaches it.
pub(super) struct Provider {
    /// What an agent's `provider` calls it.
    pub name: &'static str,
    /// The program's own variable for choosing it. If it has one, a key alone does not choose it.
    pub switch_variable: Option<&'static str>,
    pub key_variables: &'static [&'static str],
    /// If the program reads the key from only one variable, that one. The key is copied to it.
    pub required_key_variable: Option<&'static str>,
    /// The key variable of a subscription. If it is set, no key that is billed by use is passed on.
    pub subscription_variable: Option<&'static str>,
    /// A variable that lists more headers, one `Name: value` on each line.
    pub headers_variable: Option<&'static str>,
    /// Whether the program reads its account from a key that is a JSON Web Token, and so needs the real one.
    pub decodes_jwt: bool,
    /// The credentials of a whole cloud account. They never choose a provider, and are passed on only
    /// where there is no key.
    pub account_variables: &'static [&'static str],
    /// Variables that are passed on and are no secret, such as a region.
    pub settings: &'static [&'static str],
    pub variables: &'static [(&'static str, &'static str)],
    /// Where the model is, unless `base_url_variable` is set.
    pub hosts: fn(&Variables<'_>) -> Vec<String>,
    /// What the program needs besides, such as a host that exchanges tokens.
    pub other_hosts: fn(&Variables<'_>) -> Vec<String>,
    pub base_url_variable: Option<&'static str>,
    /// Whatever else tells the program to use it. An error says what the user must supply.
    pub configure: fn(&Connection<'_>) -> Result<Configuration, &'static str>,
}

/// An agent's own `variables`, and behind those, the caller's.
pub(super) struct Variables<'a> {
    pub own: BTreeMap<String, String>,
    pub host: &'a Host,
}

impl Variables<'_> {
    /// A blank value counts as none, so an agent can hide one of the caller's.
    pub fn get(&self, name: &str) -> Option<&str> {
        match self.own.get(name) {
            Some(value) => Some(value.as_str()).filter(|value| !value.trim().is_empty()),
            None => self.host.text_variable(name),
        }
    }

    pub fn is_on(&self, name: &str) -> bool {
        let value = self.get(name).unwrap_or_default().trim().to_lowercase();
        matches!(value.as_str(), "1" | "true" | "yes" | "on")
    }
}

/// What the user has chosen of a provider.
pub(super) struct Connection<'a> {
    pub provider: &'static str,
    /// Without the provider's name.
    pub model: Option<&'a str>,
    pub base_url: Option<&'a str>,
    pub has_key: bool,
    pub variables: &'a Variables<'a>,
}

#[derive(Default)]
pub(in crate::agent) struct Configuration {
    pub arguments: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
    /// A file of settings, by its path from the home folder.
    pub file: Option<(&'static str, Value)>,
    /// Whether these name the model, so that no option has to.
    pub names_model: bool,
}

impl Configuration {
    pub(super) fn of_arguments(arguments: Vec<String>) -> Self {
        Self { arguments, ..Self::default() }
    }

    pub(super) fn of_file(path: &'static str, settings: Value) -> Self {
        Self { file: Some((path, settings)), ..Self::default() }
    }
}

impl Provider {
    pub const DEFAULTS: Self = Self {
        name: "",
        switch_variable: None,
        key_variables: &[],
        required_key_variable: None,
        subscription_variable: None,
        headers_variable: None,
        decodes_jwt: false,
        account_variables: &[],
        settings: &[],
        variables: &[],
        hosts: |_| Vec::new(),
        other_hosts: |_| Vec::new(),
        base_url_variable: None,
        configure: |_| Ok(Configuration::default()),
    };

    pub const ANTHROPIC: Self = Self {
        name: "anthropic",
        key_variables: &["ANTHROPIC_API_KEY"],
        hosts: |_| vec!["api.anthropic.com".to_owned()],
        base_url_variable: Some("ANTHROPIC_BASE_URL"),
        ..Self::DEFAULTS
    };

    pub const OPENAI: Self = Self {
        name: "openai",
        key_variables: &["OPENAI_API_KEY"],
        hosts: |_| vec!["api.openai.com".to_owned()],
        base_url_variable: Some("OPENAI_BASE_URL"),
        ..Self::DEFAULTS
    };

    pub const GOOGLE: Self = Self {
        name: "google",
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        required_key_variable: Some("GEMINI_API_KEY"),
        hosts: |_| vec!["generativelanguage.googleapis.com".to_owned()],
        base_url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
        ..Self::DEFAULTS
    };

    pub const OPENROUTER: Self = Self {
        name: "openrouter",
        key_variables: &["OPENROUTER_API_KEY"],
        hosts: |_| vec!["openrouter.ai".to_owned()],
        ..Self::DEFAULTS
    };

    pub const BEDROCK: Self = Self {
        name: "amazon-bedrock",
        key_variables: &["AWS_BEARER_TOKEN_BEDROCK"],
        account_variables: &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"],
        settings: &["AWS_REGION", "AWS_DEFAULT_REGION"],
        // The sandbox cannot reach the instance's own credentials, and the SDK would wait for them.
        variables: &[("AWS_EC2_METADATA_DISABLED", "true")],
        hosts: |variables| vec![format!("bedrock-runtime.{}.amazonaws.com", aws_region(variables))],
        ..Self::DEFAULTS
    };

    pub const VERTEX: Self = Self {
        name: "google-vertex",
        account_variables: &[GOOGLE_KEY_FILE],
        settings: &["GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"],
        // As for Bedrock.
        variables: &[("METADATA_SERVER_DETECTION", "none")],
        // With an API key the location is ignored.
        hosts: |variables| {
            let locations = variables.get("GOOGLE_CLOUD_LOCATION").into_iter().chain(["global"]);
            locations.map(vertex_host).collect()
        },
        other_hosts: |variables| {
            let hosts =
                ["oauth2", "sts", "iamcredentials"].map(|api| format!("{api}.googleapis.com"));
            if variables.get(GOOGLE_KEY_FILE).is_some() { hosts.into() } else { Vec::new() }
        },
        ..Self::DEFAULTS
    };
}

pub(super) fn aws_region<'a>(variables: &'a Variables<'_>) -> &'a str {
    variables.get("AWS_REGION").or(variables.get("AWS_DEFAULT_REGION")).unwrap_or("us-east-1")
}

pub(super) fn vertex_host(location: &str) -> String {
    match location {
        "global" => "aiplatform.googleapis.com".to_owned(),
        "us" | "eu" => format!("aiplatform.{location}.rep.googleapis.com"),
        region => format!("{region}-aiplatform.googleapis.com"),
    }
}

/// A base URL that ends in the API's version. The vendors' own variables leave that out.
pub(super) fn with_version(url: &str, version: &str) -> String {
    let url = url.trim_end_matches('/');
    format!(
        "{}/{version}",
        url.strip_suffix(version).map_or(url, |rest| rest.trim_end_matches('/'))
    )
}
