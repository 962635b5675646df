//! What a policy depends on outside itself.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use testbay_base::user::UserDirs;

use super::paths::is_executable;

/// Where programs are looked for when PATH is unset.
pub(super) const DEFAULT_PATH: &str = "/usr/bin:/bin";

/// The caller's environment and the machine's temp folders, as a value.
#[derive(Debug, Clone)]
pub struct Host {
    pub variables: BTreeMap<OsString, OsString>,
    /// The temp folders that all users share. `TMPDIR` is added to them.
    pub temp_folders: Vec<PathBuf>,
    /// testbay's own folders, unless the user has no home.
    pub user_dirs: Option<UserDirs>,
}

impl Host {
    pub fn from_env() -> Self {
        let temp_folders = ["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from).into();
        Self {
            variables: std::env::vars_os().collect(),
            temp_folders,
            user_dirs: UserDirs::from_env().ok(),
        }
    }

    /// The variables with these names, except for keys and passwords: their values do not change what a command does.
    pub fn settings_named(&self, names: &[String]) -> Vec<(OsString, OsString)> {
        let is_key = |name: &&String| {
            ["_KEY", "_TOKEN", "_SECRET", "_PASSWORD"].iter().any(|end| name.ends_with(end))
        };
        self.variables_named(names.iter().filter(|name| !is_key(name)).map(String::as_str))
    }

    /// The variables with these names, where they are set.
    pub fn variables_named<'n>(
        &self,
        names: impl IntoIterator<Item = &'n str>,
    ) -> Vec<(OsString, OsString)> {
        let found =
            names.into_iter().filter_map(|name| self.variables.get_key_value(OsStr::new(name)));
        found.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// A variable's value, unless it is unset, blank or not text.
    pub fn text_variable(&self, name: &str) -> Option<&str> {
        self.variable(name)?.to_str().filter(|value| !value.trim().is_empty())
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// A variable's value, if that is an absolute path. A relative one would follow the current folder.
    pub(super) fn path(&self, name: &str) -> Option<PathBuf> {
        self.variable(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    pub(super) fn home(&self) -> Option<PathBuf> {
        self.path("HOME").or_else(|| std::env::home_dir().filter(|home| home.is_absolute()))
    }

    pub(super) fn real_home(&self) -> Option<PathBuf> {
        self.home()?.canonicalize().ok()
    }

    /// testbay's own configuration, store and cache.
    pub(super) fn own_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.user_dirs.iter().flat_map(|own| [&own.config, &own.data, &own.cache])
    }

    /// Where a tool keeps its files: in its variable, or else at `default` below the home folder.
    pub(super) fn tool_home(&self, variable: &str, default: &str) -> Option<PathBuf> {
        self.path(variable).or_else(|| Some(self.home()?.join(default)))
    }

    /// The absolute entries of PATH.
    pub fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.variable("PATH").unwrap_or(OsStr::new(DEFAULT_PATH)))
            .filter(|folder| folder.is_absolute())
    }

    /// `path` with a leading `~` replaced.
    pub fn expand_tilde(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.to_owned(),
        }
    }

    /// A system program, from the system's own folders before any that PATH adds.
    pub fn system_program(&self, name: &str) -> Option<PathBuf> {
        let system = ["/usr/bin", "/bin"].map(PathBuf::from);
        system
            .into_iter()
            .chain(self.search_path())
            .map(|folder| folder.join(name))
            .find(|program| is_executable(program))
    }
}
