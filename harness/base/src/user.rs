//! Where testbay keeps one user's own files.

use std::path::PathBuf;

use etcetera::BaseStrategy;

/// The per-user folders: the platform's own, or all beneath `TESTBAY_HOME` when that is set.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UserDirs {
    /// Settings that the user edits.
    pub config: PathBuf,
    pub data: PathBuf,
    /// What can be fetched again.
    pub cache: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot find a home folder for testbay's own files; set HOME or TESTBAY_HOME")]
pub struct NoHome;

impl UserDirs {
    /// Reads the locations from the environment. Nothing is created.
    pub fn from_env() -> Result<Self, NoHome> {
        if let Some(home) = std::env::var_os("TESTBAY_HOME").filter(|home| !home.is_empty()) {
            return Ok(Self::beneath(std::path::absolute(home).map_err(|_| NoHome)?));
        }
        let base = etcetera::base_strategy::choose_native_strategy().map_err(|_| NoHome)?;
        // macOS reserves its preferences folder for property lists.
        let config = if cfg!(target_os = "macos") { base.data_dir() } else { base.config_dir() };
        Ok(Self {
            config: config.join("testbay"),
            data: base.data_dir().join("testbay"),
            cache: base.cache_dir().join("testbay"),
        })
    }

    /// The layout that `TESTBAY_HOME=home` selects.
    pub fn beneath(home: PathBuf) -> Self {
        Self { cache: home.join("cache"), data: home.clone(), config: home }
    }
}
