//! What the caller asks for, before it is resolved.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use testbay_base::fs::Context;

use super::glob::Glob;
use super::plan_builder::PlanBuilder;
use super::{Backend, Host, Origin, Plan, SandboxError, Settings, UserSettings, profile};

/// What a command may reach over the network.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    /// Nothing outside the sandbox.
    None,
    /// Whatever the caller can.
    All,
}

/// The folders of one attempt, and what else it may or must not see.
#[derive(Debug, Clone, Default)]
pub struct Attempt {
    /// More paths to make readable.
    pub read: Vec<PathBuf>,
    /// Paths that stay invisible even inside a system folder: the project, say.
    pub hide: Vec<PathBuf>,
    /// Variables to set, beside the few harmless ones that are always passed on.
    pub variables: Vec<(OsString, OsString)>,
    pub session: PathBuf,
    pub temp: PathBuf,
    pub overrides: AttemptOverrides,
    /// Real paths that stay invisible even inside a `read` path.
    pub withheld: Vec<PathBuf>,
    /// Real paths that testbay created, and whether each is writable.
    pub provided: Vec<(PathBuf, bool)>,
    pub view: super::view::View,
    /// The ports of the machine's loopback that stay reachable, under a back end that has no loopback of its own.
    pub(crate) loopback_ports: Vec<u16>,
    /// Filled by the first plan and used by later ones, which must have the same host, back end and `hide`.
    pub shared: Option<Arc<OnceLock<profile::SharedRules>>>,
}

/// Changes to the default attempt profile. Only bubblewrap honours them.
#[derive(Debug, Clone, Copy, Default)]
pub struct AttemptOverrides {
    pub temp_is_read_only: bool,
    pub unsets_tmpdir: bool,
    /// The uid to run as. The caller has reserved it and has set the folders' owners, so nothing is chowned.
    pub uid: Option<u32>,
    /// A uid that the caller has reserved. The folders are chowned to it, and no new one is
    /// reserved.
    pub account: Option<u32>,
    pub chmod: Option<ChmodOverride>,
}

/// A change to how `chmod` behaves, to expose guard bugs that its normal behaviour would hide.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChmodOverride {
    /// It succeeds and does nothing.
    InertChmod,
    /// It works on other users' files too, within the sandbox's own writable folders.
    ChmodAnything,
}

impl Attempt {
    /// `session` becomes HOME, and `temp`, which must be new for each command, becomes `/tmp`.
    pub fn new(session: impl Into<PathBuf>, temp: impl Into<PathBuf>) -> Self {
        Self { session: session.into(), temp: temp.into(), ..Self::default() }
    }
}

#[derive(Debug, Clone)]
enum Profile {
    Session,
    Remote,
    Attempt(Box<Attempt>),
}

/// A profile and the caller's additions to it. Relative paths start at the workspace.
#[derive(Debug, Clone)]
pub struct Policy {
    profile: Profile,
    workspace: PathBuf,
    paths: Vec<(Origin, PathBuf)>,
    /// Each with the folder that it starts at.
    deny_read: Vec<(PathBuf, String)>,
    network: Option<Network>,
    configured_offline: bool,
    passed_variables: Vec<OsString>,
}

impl Policy {
    fn new(profile: Profile, workspace: PathBuf) -> Self {
        Self {
            profile,
            workspace,
            paths: Vec::new(),
            deny_read: Vec::new(),
            network: None,
            configured_offline: false,
            passed_variables: Vec::new(),
        }
    }

    /// For an interactive agent: its repository, temp folders and caches are writable, and
    /// everything except credentials is readable.
    pub fn session(workspace: impl Into<PathBuf>) -> Self {
        Self::new(Profile::Session, workspace.into())
    }

    /// Like a session, but of the main checkout only what a commit in this worktree needs.
    pub fn remote(workspace: impl Into<PathBuf>) -> Self {
        Self::new(Profile::Remote, workspace.into())
    }

    /// For a trial: only its own folders, the system and toolchains exist, and there is no network.
    pub fn attempt(workspace: impl Into<PathBuf>, attempt: Attempt) -> Self {
        Self::new(Profile::Attempt(attempt.into()), workspace.into())
    }

    /// Makes a path writable. At or below a protected zone, this reopens it.
    pub fn write(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push((Origin::Grant, path.into()));
        self
    }

    /// Makes a path read-only, whether or not it exists.
    pub fn protect(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push((Origin::Protected, path.into()));
        self
    }

    /// Makes what matches a glob unreadable.
    pub fn deny_read(mut self, glob: impl Into<String>) -> Self {
        self.deny_read.push((PathBuf::new(), glob.into()));
        self
    }

    /// Passes on a variable that holds a credential. A session withholds those, as it denies their files.
    pub fn env(mut self, name: impl Into<OsString>) -> Self {
        self.passed_variables.push(name.into());
        self
    }

    /// The names of the host's variables that a session or a remote command would not get, as they hold credentials.
    pub fn withheld_variables<'h>(&self, host: &'h Host) -> Vec<&'h OsString> {
        let is_withheld = |name: &&OsString| {
            profile::is_credential_variable(name) && !self.passed_variables.contains(name)
        };
        host.variables.keys().filter(is_withheld).collect()
    }

    /// Overrides the network of any configuration.
    pub fn network(mut self, network: Network) -> Self {
        self.network = Some(network);
        self
    }

    /// Adds the user's lasting grants and restrictions.
    pub fn with_user(mut self, user: &UserSettings) -> Self {
        self.paths.extend(user.write.iter().map(|path| (Origin::LastingGrant, path.clone())));
        self.with_restrictions(&user.restrictions, Path::new(""))
    }

    /// Adds a project's restrictions, whose paths start at the folder of `manifest`.
    pub fn with_project(mut self, settings: &Settings, manifest: &Path) -> Self {
        if *settings != Settings::default() {
            // Protect the manifest, or one command could remove the restrictions for the next.
            self.paths.push((Origin::Protected, manifest.to_owned()));
        }
        self.with_restrictions(settings, manifest.parent().unwrap_or(manifest))
    }

    fn with_restrictions(mut self, settings: &Settings, start: &Path) -> Self {
        let from_start =
            |path: &PathBuf| if path.starts_with("~") { path.clone() } else { start.join(path) };
        self.paths
            .extend(settings.protect.iter().map(|path| (Origin::Protected, from_start(path))));
        if matches!(self.profile, Profile::Remote) {
            self.paths
                .extend(settings.sockets.iter().map(|path| (Origin::Socket, from_start(path))));
        }
        self.deny_read
            .extend(settings.deny_read.iter().map(|glob| (start.to_owned(), glob.clone())));
        self.configured_offline |= settings.network == Some(Network::None);
        self
    }

    /// Looks at the disk, and settles the access to every path as `backend` will give it.
    pub fn resolve(&self, host: &Host, backend: Backend) -> Result<Plan, SandboxError> {
        let workspace =
            self.workspace.canonicalize().context("open the workspace", &self.workspace)?;
        let is_offline = self.configured_offline || matches!(self.profile, Profile::Attempt(_));
        let network = self.network.unwrap_or(if is_offline { Network::None } else { Network::All });
        let mut builder = PlanBuilder::new(host, backend, workspace.clone(), network);

        let mut grants = Vec::new();
        for (origin, path) in &self.paths {
            let path = workspace.join(host.expand_tilde(path));
            if origin.restricts() {
                require_resolvable(&path)?;
            }
            builder.folder(*origin, &path);
            grants.extend(path.canonicalize().ok().filter(|_| origin.is_grant()));
        }
        for (start, pattern) in &self.deny_read {
            let in_home = pattern.strip_prefix("~/").or((pattern == "~").then_some(""));
            match in_home.zip(host.home()) {
                Some((rest, home)) => deny_matches(&mut builder, &home, rest)?,
                None => deny_matches(&mut builder, &workspace.join(start), pattern)?,
            }
        }
        builder.plan.is_remote = matches!(self.profile, Profile::Remote);
        match &self.profile {
            Profile::Session | Profile::Remote => profile::session(&mut builder, host, &grants),
            Profile::Attempt(attempt) => profile::attempt(&mut builder, host, attempt)?,
        }
        for name in self.withheld_variables(host) {
            builder.plan.host.variables.remove(name);
        }
        builder.finish()
    }
}

/// The builder drops a path that has no real path, and a restriction that the user asked for must not vanish.
fn require_resolvable(path: &Path) -> Result<(), SandboxError> {
    let Err(why) = testbay_base::path::resolve::resolve(path) else { return Ok(()) };
    let path = super::paths::shown(path);
    Err(SandboxError::Policy(format!(
        "cannot protect or deny {path}, because {why}; correct the path"
    )))
}

fn deny_matches(
    builder: &mut PlanBuilder,
    start: &Path,
    pattern: &str,
) -> Result<(), SandboxError> {
    let literal = start.join(pattern);
    let Some(glob) = Glob::new(start, pattern).transpose() else {
        require_resolvable(&literal)?;
        builder.file(Origin::DenyRead, literal);
        return Ok(());
    };
    // A path that exists is denied by its literal name too, even if that name is not a valid pattern.
    if builder.existing(Origin::DenyRead, literal).is_some() && glob.is_err() {
        return Ok(());
    }
    let glob = glob?;
    glob.expand().iter().for_each(|path| builder.file(Origin::DenyRead, path));
    builder.plan.globs.push(glob);
    Ok(())
}
