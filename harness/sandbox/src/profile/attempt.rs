//! The attempt profile: an allow-list over an empty root.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use testbay_base::fs::Context;

use super::{credentials, devices, toolchains};
use crate::account::is_root;
use crate::paths::entries;
use crate::plan::Isolation;
use crate::plan_builder::PlanBuilder;
use crate::rule::PathKind;
use crate::{Attempt, Backend, Host, Network, Origin, SandboxError};

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/nix",
    "/snap",
    "/proc",
    "/sys/devices/system/cpu",
    // macOS
    "/System",
    "/Library",
    "/Applications",
    "/private/var/db",
    "/private/var/select",
];
const INHERITED_VARIABLES: &[&str] = &[
    "PATH",
    "LANG",
    "LANGUAGE",
    "TERM",
    "COLORTERM",
    "TZ",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "JAVA_HOME",
    "GOROOT",
];

/// These name the certificates to trust. Each is passed on only if the attempt can read what it names.
pub const TRUST_STORES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "CODEX_CA_CERTIFICATE",
];

/// Whether an attempt sees the machine's own files at this path.
pub fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|folder| path.starts_with(folder))
}

/// The rules and variables that do not depend on the attempt. Finding them takes hundreds of system calls, so a
/// run does it once.
#[derive(Debug)]
pub struct SharedRules {
    builder: PlanBuilder,
    variables: BTreeMap<OsString, OsString>,
}

impl SharedRules {
    /// An image brings its own system and its own variables.
    fn for_image(host: &Host, backend: Backend, hide: &[PathBuf]) -> Self {
        let mut builder = PlanBuilder::new(host, backend, "/".into(), Network::None);
        builder.exact(Origin::Unlisted, "/", PathKind::Folder);
        for path in hide.iter().chain(host.own_folders()).filter(|path| path.parent().is_some()) {
            builder.existing(Origin::Invisible, path);
        }
        Self {
            builder,
            variables: host.variables_named(["TERM", "COLORTERM"]).into_iter().collect(),
        }
    }

    fn find(host: &Host, backend: Backend, hide: &[PathBuf]) -> Self {
        let mut builder = PlanBuilder::new(host, backend, "/".into(), Network::None);
        builder.exact(Origin::Unlisted, "/", PathKind::Folder);
        devices(&mut builder);
        let system: Vec<PathBuf> =
            SYSTEM.iter().filter_map(|folder| builder.existing(Origin::System, folder)).collect();
        // macOS shows the whole data volume at this path too, home folders included.
        let homes = host.home().into_iter().chain(["/System/Volumes/Data".into()]);
        let hidden = hide.iter().chain(host.own_folders()).cloned().chain(homes);
        let hidden = hidden.filter(|path| path.parent().is_some());
        let hidden: Vec<PathBuf> =
            hidden.filter_map(|path| builder.existing(Origin::Invisible, path)).collect();

        let toolchains = toolchains::find(host, &hidden);
        for folder in &toolchains.folders {
            builder.existing(Origin::Toolchain, folder);
        }
        if backend == Backend::Landlock && is_root() {
            // The command may have to stay uid 0, which owns these.
            for private in private_files("/etc".into(), 2) {
                builder.existing(Origin::Invisible, private);
            }
        }

        let is_inherited =
            |name: &str| INHERITED_VARIABLES.contains(&name) || name.starts_with("LC_");
        let inherited =
            host.variables.iter().filter(|(name, _)| name.to_str().is_some_and(is_inherited));
        let mut variables: BTreeMap<OsString, OsString> =
            inherited.map(|(name, value)| (name.clone(), value.clone())).collect();
        let stores = TRUST_STORES.iter().filter_map(|name| Some((name, host.variable(name)?)));
        let readable = stores.filter(|(_, list)| {
            std::env::split_paths(list).all(|path| is_public(&path, &system, &hidden))
        });
        variables.extend(readable.map(|(name, list)| (name.into(), list.to_owned())));
        variables.extend(toolchains.variables);
        Self { builder, variables }
    }
}

pub fn attempt(
    builder: &mut PlanBuilder,
    host: &Host,
    attempt: &Attempt,
) -> Result<(), SandboxError> {
    let workspace = builder.plan.workspace.clone();
    let real = |path: &PathBuf| path.canonicalize().context("open", path);
    let (session, temp) = (real(&attempt.session)?, real(&attempt.temp)?);
    let own_cell = OnceLock::new();
    let is_image = attempt.view.image.is_some();
    let cell = attempt.shared.as_deref().filter(|_| !is_image).unwrap_or(&own_cell);
    let find = if is_image { SharedRules::for_image } else { SharedRules::find };
    let shared = cell.get_or_init(|| find(host, builder.plan.backend, &attempt.hide));
    builder.extend(&shared.builder);
    if builder.plan.network != Network::None && !is_image {
        // Often a symlink into /run.
        builder.existing(Origin::System, "/etc/resolv.conf");
    }
    for path in &attempt.read {
        let path = workspace.join(host.expand_tilde(path));
        if !path.exists() {
            let path = path.display();
            let problem = format!("the `read` path {path} does not exist; correct or remove it");
            return Err(SandboxError::Policy(problem));
        }
        for readable in reachable_parts(path, builder.plan.backend) {
            builder.existing(Origin::DeclaredRead, readable);
        }
    }
    // Credentials need masking only if a declared `read` path could expose them.
    if !attempt.read.is_empty() {
        credentials::deny_credentials(builder, host);
    }
    for path in &attempt.withheld {
        builder.existing(Origin::Withheld, path);
    }
    for (path, is_writable) in &attempt.provided {
        let origin = if *is_writable { Origin::Session } else { Origin::Provided };
        builder.exact(origin, path, PathKind::of(path));
    }
    builder.exact(Origin::Workspace, &workspace, PathKind::Folder);
    builder.exact(Origin::Session, &session, PathKind::Folder);
    builder.exact(Origin::Temp, &temp, PathKind::Folder);

    let mut variables = shared.variables.clone();
    let tmpdir: PathBuf =
        if builder.plan.backend.capabilities().remaps_paths { "/tmp".into() } else { temp.clone() };
    // zsh puts here-documents at this prefix, and ignores TMPDIR.
    variables.insert("TMPPREFIX".into(), tmpdir.join("zsh").into());
    if builder.plan.backend == Backend::Seatbelt {
        // Apple's git and python3 find their programs through this cache. The user's own must stay closed, as it
        // decides what runs outside the sandbox too.
        variables.insert("xcrun_db".into(), tmpdir.join("xcrun_db").into());
    }
    variables.extend([("HOME".into(), session.clone().into()), ("TMPDIR".into(), tmpdir.into())]);
    variables.extend(
        ["USER", "LOGNAME"]
            .map(|name| (name.into(), if is_image { "root" } else { "testbay" }.into())),
    );
    variables.extend(attempt.variables.iter().cloned());
    variables.retain(|name, _| !(attempt.overrides.unsets_tmpdir && name == "TMPDIR"));
    builder.plan.isolation = Some(Isolation {
        temp,
        session,
        overrides: attempt.overrides,
        view: attempt.view.clone(),
        loopback_ports: attempt.loopback_ports.clone(),
        variables,
    });
    Ok(())
}

/// Whether every attempt can read this path, under whatever uid. The folders are real paths: on
/// macOS, /etc is itself a symlink.
fn is_public(path: &Path, system: &[PathBuf], hidden: &[PathBuf]) -> bool {
    let Some(real) = path.canonicalize().ok().filter(|_| is_system(path)) else { return false };
    let is_in = |folders: &[PathBuf]| folders.iter().any(|folder| real.starts_with(folder));
    is_in(system)
        && !is_in(hidden)
        && real.metadata().is_ok_and(|metadata| metadata.mode() & 0o004 != 0)
}

/// The uid that root's attempts run as cannot enter a folder of mode 700, but what is in one can be
/// mounted by itself. A symlink is left out: its target was not declared.
fn reachable_parts(path: PathBuf, backend: Backend) -> Vec<PathBuf> {
    let is_closed =
        path.metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.mode() & 0o005 != 0o005);
    if !(is_closed && backend.capabilities().changes_user && is_root()) {
        return vec![path];
    }
    entries(&path).map(|entry| entry.path()).filter(|entry| !entry.is_symlink()).collect()
}

/// What only its owner or group may read, up to `depth` folders down.
fn private_files(folder: PathBuf, depth: u32) -> Vec<PathBuf> {
    let inspect = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.mode() & 0o004 == 0 => vec![entry.path()],
        Ok(metadata) if metadata.is_dir() && depth > 1 => private_files(entry.path(), depth - 1),
        _ => Vec::new(),
    };
    entries(&folder).flat_map(inspect).collect()
}
