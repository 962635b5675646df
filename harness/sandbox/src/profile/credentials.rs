//! The locations of credentials, and of the sockets of the user's services.

use std::path::{Path, PathBuf};

use crate::paths::entries;
use crate::plan_builder::PlanBuilder;
use crate::rule::PathKind;
use crate::{Host, Origin};

const IN_HOME: &[&str] = &[
    // SSH, GnuPG and git
    ".ssh",
    ".gnupg",
    ".netrc",
    ".git-credentials",
    ".password-store",
    ".local/share/keyrings",
    // Clouds and containers
    ".aws",
    ".azure",
    ".oci",
    ".kube",
    ".docker",
    ".vault-token",
    ".terraform.d/credentials.tfrc.json",
    // Package registries
    ".npmrc",
    ".yarnrc.yml",
    ".pypirc",
    ".gem/credentials",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
    ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens",
    // Agents
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".gemini/.env",
    ".local/share/opencode/auth.json",
];
const IN_CONFIG: &[&str] = &[
    "gh",
    "glab-cli",
    "hub",
    "gcloud",
    "git/credentials",
    "containers/auth.json",
    "github-copilot",
    "pypoetry/auth.toml",
];
/// Each variable that relocates credentials, and their path relative to its value.
const LOCATION_VARIABLES: &[(&str, &str)] = &[
    ("GNUPGHOME", ""),
    ("NETRC", ""),
    ("GH_CONFIG_DIR", ""),
    ("DOCKER_CONFIG", ""),
    ("CLOUDSDK_CONFIG", ""),
    ("AZURE_CONFIG_DIR", ""),
    ("AWS_SHARED_CREDENTIALS_FILE", ""),
    ("GOOGLE_APPLICATION_CREDENTIALS", ""),
    ("NPM_CONFIG_USERCONFIG", ""),
    ("CARGO_HOME", "credentials"),
    ("CARGO_HOME", "credentials.toml"),
    ("HF_HOME", "token"),
    ("HF_HOME", "stored_tokens"),
    ("XDG_CACHE_HOME", "huggingface/token"),
    ("XDG_CACHE_HOME", "huggingface/stored_tokens"),
    ("XDG_DATA_HOME", "keyrings"),
    ("XDG_DATA_HOME", "opencode/auth.json"),
    ("CLAUDE_CONFIG_DIR", ".claude.json"),
    ("CLAUDE_CONFIG_DIR", ".credentials.json"),
    ("CODEX_HOME", "auth.json"),
    ("GEMINI_CLI_HOME", ".gemini/oauth_creds.json"),
    ("GEMINI_CLI_HOME", ".gemini/.env"),
];
/// The variables that hold the same credentials as those files. A `*` stands for a host or a registry.
#[rustfmt::skip]
const VARIABLES: &[&str] = &[
    // Code hosts
    "GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN",
    // Clouds and containers
    "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_BEARER_TOKEN_*",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN", "AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PASSWORD", "AZURE_PASSWORD",
    "ARM_CLIENT_SECRET", "CLOUDSDK_AUTH_ACCESS_TOKEN", "GOOGLE_CREDENTIALS", "GOOGLE_OAUTH_ACCESS_TOKEN",
    "OCI_CLI_KEY_CONTENT", "DOCKER_AUTH_CONFIG", "VAULT_TOKEN", "TFE_TOKEN", "TF_TOKEN_*",
    // Package registries
    "NPM_TOKEN", "NODE_AUTH_TOKEN", "NPM_CONFIG_*_AUTH", "NPM_CONFIG_*_AUTHTOKEN", "YARN_NPM_AUTH_*", "TWINE_PASSWORD",
    "UV_PUBLISH_TOKEN", "UV_PUBLISH_PASSWORD", "POETRY_PYPI_TOKEN_*", "POETRY_HTTP_BASIC_*_PASSWORD", "GEM_HOST_API_KEY",
    "CARGO_REGISTRY_TOKEN", "CARGO_REGISTRIES_*_TOKEN", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN",
    // Agents
    "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_OAUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "OPENAI_API_KEY",
    "CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "GEMINI_API_KEY", "GOOGLE_API_KEY", "OPENCODE_API_KEY", "OPENROUTER_API_KEY",
    "COPILOT_GITHUB_TOKEN",
];
const SSH_SETTINGS: &[&str] = &["config", "config.d", "conf.d", "known_hosts", "allowed_signers"];
const SYSTEM_SOCKETS: &[&str] = &[
    "/run/docker.sock",
    "/var/run/docker.sock",
    "/run/podman",
    "/run/containerd",
    "/run/dbus",
    "/tmp/.X11-unix",
];

pub(crate) fn is_credential_variable(name: &std::ffi::OsStr) -> bool {
    let name = name.to_string_lossy().to_uppercase();
    VARIABLES.iter().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => name == *pattern,
    })
}

pub(super) fn deny_credentials(builder: &mut PlanBuilder, host: &Host) {
    let home = host.real_home();
    let in_config = |config: PathBuf| IN_CONFIG.iter().map(move |name| config.join(name));
    let in_home = home.iter().flat_map(|home| {
        IN_HOME.iter().map(|name| home.join(name)).chain(in_config(home.join(".config")))
    });
    for path in in_home {
        // Most of these paths do not exist, and one `lstat` is cheaper than resolving them.
        if path.symlink_metadata().is_ok() {
            builder.file(Origin::Credential, path);
        } else {
            builder.exact(Origin::Credential, path, PathKind::Missing { folder: false });
        }
    }
    let moved = LOCATION_VARIABLES
        .iter()
        .filter_map(|(variable, name)| Some(host.path(variable)?.join(name)))
        .chain(host.path("XDG_CONFIG_HOME").into_iter().flat_map(in_config))
        // This variable holds a list of files.
        .chain(host.variable("KUBECONFIG").into_iter().flat_map(std::env::split_paths));
    // A variable is often set to /dev/null, to turn a login off.
    for path in moved.filter(|path| path.is_absolute() && !is_device(path)) {
        builder.file(Origin::Credential, path);
    }
}

fn is_device(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with("/dev/shm")
}

/// Leaves ssh its host aliases, known hosts and public keys, with which it can use the SSH agent.
pub(super) fn allow_ssh_settings(builder: &mut PlanBuilder, host: &Host) {
    let Some(folder) = host.home().and_then(|home| home.join(".ssh").canonicalize().ok()) else {
        return;
    };
    for entry in entries(&folder) {
        let (path, name) = (entry.path(), entry.file_name());
        if !SSH_SETTINGS.iter().any(|known| name == *known)
            && path.extension().is_none_or(|end| end != "pub")
        {
            continue;
        }
        match path.read_link() {
            // The target gets no rule of its own, because a command might be able to point it at a private key.
            Ok(target) => builder.links_in_credentials.push((path, target)),
            Err(_) => builder.exact(Origin::SshSettings, &path, PathKind::of(&path)),
        }
    }
}

pub(super) fn deny_sockets(builder: &mut PlanBuilder, host: &Host) {
    let uid = rustix::process::geteuid().as_raw();
    let per_user = [format!("/run/user/{uid}"), format!("/tmp/tmux-{uid}")].map(Into::into);
    let named =
        ["SSH_AUTH_SOCK", "XDG_RUNTIME_DIR"].into_iter().filter_map(|variable| host.path(variable));
    let keychains = host
        .home()
        .map(|home| home.join("Library/Keychains"))
        .into_iter()
        .chain(["/Library/Keychains".into()]);
    for path in SYSTEM_SOCKETS.iter().map(Into::into).chain(per_user).chain(named).chain(keychains)
    {
        // Denying a runtime folder that is set to /tmp would also deny the workspace.
        let is_in_the_way =
            builder.plan.workspace.starts_with(&path) || host.temp_folders.contains(&path);
        if !is_in_the_way {
            builder.existing(Origin::Socket, path);
        }
    }
}
