//! Small values that several tables of the manifest share.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use testbay_base::path::WorkspacePath;
use testbay_base::text::printable;
use testbay_sandbox::HostPattern;

/// What a command may reach over the network.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    /// Nothing but its own loopback.
    #[default]
    None,
    /// Whatever the caller can.
    All,
    /// These hosts, through a proxy.
    #[serde(untagged)]
    Hosts(Vec<HostPattern>),
}

/// The ways of writing a [`Reach`].
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "write \"none\", \"all\", or a list of hosts")]
pub(crate) enum ReachForm {
    Switch(bool),
    Word(String),
    Hosts(Vec<String>),
}

impl<'de> Deserialize<'de> for Reach {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match ReachForm::deserialize(deserializer)? {
            ReachForm::Switch(on) => Ok(if on { Self::All } else { Self::None }),
            ReachForm::Word(word) if word.eq_ignore_ascii_case("none") => Ok(Self::None),
            ReachForm::Word(word) if word.eq_ignore_ascii_case("all") => Ok(Self::All),
            ReachForm::Word(word) => Err(de::Error::custom(format!(
                "write \"none\", \"all\", or a list of hosts such as [\"{}\"]",
                printable(&word)
            ))),
            ReachForm::Hosts(hosts) if hosts.is_empty() => Ok(Self::None),
            ReachForm::Hosts(hosts) => {
                let parsed = hosts.iter().map(|host| host.parse().map_err(de::Error::custom));
                parsed.collect::<Result<_, _>>().map(Self::Hosts)
            }
        }
    }
}

impl Reach {
    pub(crate) fn is_none(&self) -> bool {
        *self == Self::None
    }

    /// Adds what `other` reaches.
    pub fn with(self, other: &Self) -> Self {
        match other {
            Self::None => self,
            Self::All => Self::All,
            Self::Hosts(hosts) => self.with_hosts(hosts),
        }
    }

    /// What `asked` has and this lacks, as values for `--allow`.
    pub fn lacking(&self, asked: &Self) -> Vec<String> {
        match (self, asked) {
            (Self::All, _) | (_, Self::None) => Vec::new(),
            (_, Self::All) => vec!["all".to_owned()],
            (own, Self::Hosts(hosts)) => {
                let is_had = |host| matches!(own, Self::Hosts(had) if had.contains(host));
                hosts.iter().filter(|host| !is_had(*host)).map(ToString::to_string).collect()
            }
        }
    }

    pub fn allows(&self, host: &str, port: u16) -> bool {
        *self == Self::All
            || matches!(self, Self::Hosts(hosts) if hosts.iter().any(|own| own.allows(host, port)))
    }

    pub fn with_hosts(self, more: &[HostPattern]) -> Self {
        match self {
            Self::None if !more.is_empty() => Self::Hosts(more.to_vec()),
            Self::Hosts(hosts) => Self::Hosts([&hosts, more].concat()),
            Self::None | Self::All => self,
        }
    }
}

pub(crate) fn hosts<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<HostPattern>, D::Error> {
    const FORM: &str = "write a list of hosts, such as [\"api.example.com\"]";
    let hosts = Vec::<String>::deserialize(input).map_err(|_| de::Error::custom(FORM))?;
    hosts.iter().map(|host| host.parse().map_err(de::Error::custom)).collect()
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::All => f.write_str("all"),
            Self::Hosts(hosts) => {
                f.write_str(&hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// An absolute path as a sandboxed command sees it, such as `/app`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct SandboxPath(String);

impl SandboxPath {
    pub fn as_path(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl TryFrom<String> for SandboxPath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        let shown = printable(&path);
        if !path.starts_with('/') {
            return Err(format!("`{shown}` must be an absolute path, such as `/app`"));
        }
        let relative = WorkspacePath::new(&format!(".{path}")).map_err(|e| e.to_string())?;
        match relative.as_str().split('/').next() {
            Some("proc" | "dev" | "sys") => {
                Err(format!("`{shown}` belongs to the kernel; choose a folder such as `/app`"))
            }
            Some(".") => Ok(Self("/".to_owned())),
            _ => Ok(Self(format!("/{}", relative.as_str()))),
        }
    }
}

impl fmt::Display for SandboxPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.0))
    }
}

pub(crate) fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    const FORM: &str =
        "write a number and a unit in quotes, such as \"90s\", \"10m\" or \"1h 30m\"";
    let text = String::deserialize(input).map_err(|_| de::Error::custom(FORM))?;
    // In lower case `10M` is ten minutes, as its writer meant, and not ten months.
    match humantime::parse_duration(text.to_lowercase().trim()) {
        Ok(duration) if !duration.is_zero() => Ok(Some(duration)),
        _ => Err(de::Error::custom(format!("`{}` is not a time limit; {FORM}", printable(&text)))),
    }
}

pub(crate) fn size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    const FORM: &str = "write a number and a unit in quotes, such as \"512 MiB\" or \"4GB\"";
    let text = String::deserialize(input).map_err(|_| de::Error::custom(FORM))?;
    match text.trim().parse::<bytesize::ByteSize>() {
        Ok(size) if size.0 >= 1 << 20 => Ok(Some(size.0)),
        _ => Err(de::Error::custom(format!(
            "`{}` is not a size of 1 MiB or more; {FORM}",
            printable(&text)
        ))),
    }
}

/// Why `name` cannot name an environment variable, if it cannot.
fn variable_fault(name: &str) -> Option<String> {
    let is_valid = !name.is_empty() && !name.contains(|c: char| c == '=' || c.is_control());
    // Only what precedes `=` is shown: the rest may be a secret.
    let shown = printable(name.split('=').next().unwrap_or_default());
    (!is_valid).then(|| format!("give only the name of a variable, such as `{shown}`"))
}

/// Why these cannot be set in an environment, if they cannot.
pub(crate) fn variables_fault(variables: &BTreeMap<String, String>) -> Option<String> {
    if variables.values().any(|value| value.contains('\0')) {
        return Some("a value cannot hold a NUL".to_owned());
    }
    variables.keys().find_map(|name| variable_fault(name))
}

/// Why `command` cannot be given to a shell, if it cannot.
pub(crate) fn command_fault(command: &str) -> Option<&'static str> {
    if command.trim().is_empty() {
        Some("the command is empty; write one, or remove the key")
    } else {
        command.contains('\0').then_some("a command cannot hold a NUL character; remove it")
    }
}

/// Why a folder cannot be put at `path`, if it cannot.
pub(crate) fn root_fault(path: Option<&SandboxPath>) -> Option<&'static str> {
    match path?.as_path().parent() {
        None => Some("`/` cannot be replaced; choose a folder such as `/app`"),
        Some(_) => None,
    }
}

/// A mistake in the value of one key of a table.
#[derive(Debug)]
pub struct KeyError {
    pub key: &'static str,
    pub message: String,
}

impl KeyError {
    pub(crate) fn require(key: &'static str, holds: bool, message: &str) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self { key, message: message.to_owned() }) }
    }

    pub(crate) fn refuse(key: &'static str, fault: Option<&str>) -> Result<(), Self> {
        Self::require(key, fault.is_none(), fault.unwrap_or_default())
    }

    pub(crate) fn require_variable_names(key: &'static str, names: &[String]) -> Result<(), Self> {
        Self::refuse(key, names.iter().find_map(|name| variable_fault(name)).as_deref())
    }
}
