//! A project's `[sandbox]` table, and the user's `sandbox.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use testbay_base::fs::{Context, Dir, LockMode, optional, read_limited, stored, write_atomic};
use testbay_base::path::resolve::resolve;
use testbay_base::text::closest;
use testbay_base::text::located::Document;
use testbay_base::user::NoHome;

use super::{Host, Network, SandboxError};

const FILE_NAME: &str = "sandbox.json";
const KEYS: [&str; 5] = ["write", "protect", "deny_read", "sockets", "network"];
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;

/// Each key with its value exactly as it was written.
type Content = BTreeMap<String, Box<RawValue>>;

/// Restrictions on the session and remote profiles. Nothing here can widen them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a [sandbox] table")]
#[schemars(rename = "Sandbox")]
pub struct Settings {
    /// Paths to make read-only.
    pub protect: Vec<PathBuf>,
    /// Globs to make unreadable.
    pub deny_read: Vec<String>,
    /// Sockets, or folders of them, that the remote profile must not reach.
    pub sockets: Vec<PathBuf>,
    /// `none` turns the network off; `all` changes nothing.
    pub network: Option<Network>,
    #[schemars(skip)]
    write: NoGrants,
}

/// Rejects a `write` key in a project's settings, with an explanation.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct NoGrants;

impl<'de> Deserialize<'de> for NoGrants {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(de::Error::custom(
            "a project can only tighten the sandbox; grant the path yourself with `testbay sandbox allow PATH`",
        ))
    }
}

/// The user's own `sandbox.json`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct UserSettings {
    /// Lasting grants: absolute paths, or paths that start with `~`.
    pub write: Vec<PathBuf>,
    /// The same restrictions that a project can set.
    pub restrictions: Settings,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct UserKeys {
    version: Option<u32>,
    write: Vec<PathBuf>,
    protect: Vec<PathBuf>,
    deny_read: Vec<String>,
    sockets: Vec<PathBuf>,
    network: Option<Network>,
}

impl UserSettings {
    /// Where the file is, or would be.
    pub fn path(host: &Host) -> Result<PathBuf, SandboxError> {
        Ok(host.user_dirs.as_ref().ok_or(NoHome)?.config.join(FILE_NAME))
    }

    /// Reads the file. No file is no settings; a malformed one is an error.
    pub fn load(host: &Host) -> Result<Self, SandboxError> {
        Self::path(host).map_or_else(|_| Ok(Self::default()), |path| Ok(read(&path)?.0))
    }
}

/// The settings, and the file's content with every key that it has.
fn read(path: &Path) -> Result<(UserSettings, Content), SandboxError> {
    let Some(bytes) = optional(read_limited(path, MAX_BYTES))? else {
        return Ok(Default::default());
    };
    let document = Document::new(path, &bytes)?;
    let (content, keys): (Content, UserKeys) = (document.parse()?, document.parse()?);
    document.require_version(keys.version, VERSION)?;
    // Unknown keys are allowed for other tools, but a misspelt one would silently drop a
    // restriction.
    for key in content.keys() {
        if let Some(known) = closest(key, KEYS).filter(|known| known != key) {
            let problem = format!("unknown key; did you mean `{known}`?");
            return Err(document.complain(key, problem).into());
        }
    }
    let is_relative = |path: &PathBuf| !path.is_absolute() && !path.starts_with("~");
    if let Some(index) = keys.write.iter().position(is_relative) {
        let problem = "a grant must be an absolute path, or start with `~`";
        return Err(document.complain(&format!("write[{index}]"), problem).into());
    }
    let UserKeys { write, protect, deny_read, sockets, network, .. } = keys;
    let restrictions = Settings { protect, deny_read, sockets, network, write: NoGrants };
    Ok((UserSettings { write, restrictions }, content))
}

/// Saves a lasting grant. Gives the path as it was saved, and whether it is new.
pub fn allow(host: &Host, path: &Path) -> Result<(PathBuf, bool), SandboxError> {
    let refuse =
        |why: &str| SandboxError::Policy(format!("cannot grant {}: {why}", path.display()));
    let absolute =
        std::path::absolute(host.expand_tilde(path)).map_err(|error| refuse(&error.to_string()))?;
    let granted = resolve(&absolute).map_err(refuse)?.path;

    let file = UserSettings::path(host)?;
    let folder = file.parent().unwrap_or(&file);
    std::fs::create_dir_all(folder).context("create", folder)?;
    let lock = Dir::open(folder)?;
    lock.lock(LockMode::Exclusive)?;
    let (settings, mut content) = read(&file)?;
    let is_new = !settings.write.iter().any(|earlier| host.expand_tilde(earlier) == granted);
    if is_new {
        let grants: Vec<&Path> =
            settings.write.iter().map(PathBuf::as_path).chain([granted.as_path()]).collect();
        let grants = serde_json::value::to_raw_value(&grants)
            .map_err(|_| refuse("JSON cannot hold a name that is not UTF-8"))?;
        content.insert("write".to_owned(), grants);
        write_atomic(&file, &stored::encode(&file, &content)?)?;
    }
    Ok((granted, is_new))
}
