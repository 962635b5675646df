//! `verdicts.json`: what the judge has decided about one attempt, so that it is never paid for the same question twice.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use testbay_base::fs::stored::{self, Stored};
use testbay_runs::result::Votes;

use crate::attempt::{AttemptError, AttemptFolders};

pub(crate) const VERDICTS: &str = "verdicts.json";

/// The votes on one assertion, and the evidence that one of the majority gave.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::grade) struct Decision {
    pub votes: Votes,
    pub evidence: String,
    /// What most of the votes found that the case lacked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lack: Option<crate::grade::blocked::Lack>,
}

impl Decision {
    /// `None` unless most of the votes agree that it is met, or that it is not.
    pub fn passed(&self) -> Option<bool> {
        let Votes { passed, failed, unseen } = self.votes;
        (passed.abs_diff(failed) > unseen).then_some(passed > failed)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Verdicts {
    version: u32,
    /// By a checksum of the judge, the evidence and the assertion.
    pub decisions: BTreeMap<String, Decision>,
}

impl Stored for Verdicts {
    const VERSION: u32 = 1;
    const MAX_BYTES: u64 = 64 << 20;
    const REMEDY: &'static str = "remove it, and the judge will be asked again";

    fn version(&self) -> u32 {
        self.version
    }
}

impl Verdicts {
    pub fn read(folders: &AttemptFolders<'_>) -> Result<Self, AttemptError> {
        Ok(stored::read(&folders.root.path().join(VERDICTS))?.unwrap_or_default())
    }

    pub fn write(&mut self, folders: &AttemptFolders<'_>) -> Result<(), AttemptError> {
        self.version = Self::VERSION;
        Ok(folders.write_atomic(VERDICTS, &stored::encode(folders.root.path(), self)?)?)
    }
}
