//! Listing the installed packs, each checked against its checksum.

use std::path::PathBuf;

use serde::Serialize;
use testbay_base::error::{Error, Kind};
use testbay_base::progress::Monitor;
use testbay_base::tree::Checksum;

use super::verified::read_verified;
use super::{Store, Version};

/// A pack's current version, and whether it can be used.
#[derive(Debug, Clone, Serialize)]
pub struct PackState {
    #[serde(flatten)]
    pub version: Version,
    /// What consent is given to.
    pub identity: Checksum,
    pub path: PathBuf,
    pub approved: bool,
    /// Whether its files are as they were installed.
    pub valid: bool,
    /// If not, what is wrong and what to do.
    pub problem: Option<String>,
}

impl Store {
    /// Each pack's current version. One that is damaged does not hide the others.
    pub fn packs(&self, monitor: &Monitor) -> Result<Vec<PackState>, Error> {
        let registry = self.registry()?;
        let state = |version: &Version| {
            let problem = match read_verified(self, version, None, monitor) {
                Err(error) if error.kind == Kind::Interrupted => return Err(error),
                other => other.err().map(|error| error.to_string()),
            };
            let identity = version.identity();
            let approved = registry
                .packs
                .get(&version.name)
                .is_some_and(|pack| pack.approved.contains(&identity));
            Ok(PackState {
                version: version.clone(),
                identity,
                path: self.path_of(version),
                approved,
                valid: problem.is_none(),
                problem,
            })
        };
        registry.current().map(state).collect()
    }
}
