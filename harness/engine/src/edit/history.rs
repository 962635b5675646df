//! What `improve` stores between commands, so that it can go on, and can count its tries.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use testbay_base::error::Error;
use testbay_base::fs::stored::{self, Stored};
use testbay_base::sync::locked;
use testbay_base::tree::Checksum;

use super::write_file;

/// What is kept of one skill's searches. `clean` leaves it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct History {
    version: u32,
    /// How many confirmations each held-out case has been in since one last succeeded, by a checksum of its prompt.
    pub looks: BTreeMap<String, u32>,
    /// Covers what the search below was of. It is absent once that has ended.
    pub inputs: Option<Checksum>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Step {
    pub name: String,
    pub run: String,
    pub is_done: bool,
}

impl Stored for History {
    const VERSION: u32 = 1;
    const MAX_BYTES: u64 = 16 << 20;
    const REMEDY: &'static str = "remove it";

    fn version(&self) -> u32 {
        self.version
    }
}

pub(super) fn save(
    history: &Mutex<History>,
    file: &Path,
    change: impl FnOnce(&mut History),
) -> Result<(), Error> {
    let mut history = locked(history);
    change(&mut history);
    history.version = History::VERSION;
    write_file(file, &stored::encode(file, &*history)?)
}
