//! An attempt's identity, and the folder names derived from it.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use testbay_base::fs::random_hex;
use testbay_base::text::printable;

use crate::model::Id;

pub const CELLS: &str = "cells";
/// The file in a run that holds a person's verdicts and comments.
pub const REVIEWS: &str = "reviews.jsonl";
pub const TRIAL_PREFIX: &str = "repetition-";
pub const ATTEMPT_PREFIX: &str = "attempt-";
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";

/// The name of a run: `run-<UTC time>-<12 hex digits>`. Generated ones sort by age.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(String);

/// The text is not a [`RunId`].
#[derive(Debug, thiserror::Error)]
#[error(
    "`{}` is not a run id; one is a UTC time and 12 hex digits, like run-20261225T084126Z-0123456789ab",
    printable(.0)
)]
pub struct RunIdError(String);

impl RunId {
    /// A new id for a run that starts now.
    pub fn generate() -> Self {
        let now = Timestamp::now();
        // The microseconds lead the suffix, which keeps runs of the same second in order.
        let (time, microseconds) = (now.strftime(TIME_FORMAT), now.subsec_microsecond());
        Self(format!("run-{time}-{microseconds:05x}{}", random_hex(7)))
    }

    /// Whether it was made by a clock that was ahead, and so says nothing of which run is the newest.
    pub fn is_in_future(&self) -> bool {
        let soon = Timestamp::now() + jiff::SignedDuration::from_mins(1);
        self.0 > format!("run-{}", soon.strftime(TIME_FORMAT))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for RunId {
    type Error = RunIdError;

    fn try_from(id: String) -> Result<Self, RunIdError> {
        let parts = id.strip_prefix("run-").and_then(|rest| rest.split_once('-'));
        let valid = parts.is_some_and(|(time, suffix)| {
            jiff::civil::DateTime::strptime(TIME_FORMAT, time)
                .is_ok_and(|parsed| parsed.strftime(TIME_FORMAT).to_string() == time)
                && suffix.len() == 12
                && suffix.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        });
        if valid { Ok(Self(id)) } else { Err(RunIdError(id)) }
    }
}

impl FromStr for RunId {
    type Err = RunIdError;

    fn from_str(id: &str) -> Result<Self, RunIdError> {
        Self::try_from(id.to_owned())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The four things that name one attempt.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub run_id: RunId,
    pub cell_id: Id,
    /// The repetition, from 1.
    pub repetition: u32,
    /// The try at that repetition, from 1.
    pub attempt: u32,
}

impl Identity {
    /// An attempt's folder name has six digits.
    pub(crate) const MAX_ATTEMPT: u32 = 999_999;

    /// The folders from the output root down to the one that holds this trial's attempts.
    pub(crate) fn trial_folders(&self) -> [String; 4] {
        let [cells, cell, repetition] = Self::folders_in_run(&self.cell_id, self.repetition);
        [self.run_id.to_string(), cells, cell, repetition]
    }

    pub fn folders_in_run(cell: &Id, repetition: u32) -> [String; 3] {
        [CELLS.to_owned(), cell.to_string(), format!("{TRIAL_PREFIX}{repetition:04}")]
    }

    /// The number of the attempt whose folder has this name.
    pub fn attempt_number(folder: &std::ffi::OsStr) -> Option<u32> {
        folder.to_str()?.strip_prefix(ATTEMPT_PREFIX)?.parse().ok()
    }

    pub fn attempt_folder(&self) -> String {
        format!("{ATTEMPT_PREFIX}{:06}", self.attempt)
    }

    pub(crate) fn new_session_id(&self) -> String {
        let Self { run_id, cell_id, repetition, attempt } = self;
        format!("session-{run_id}-{cell_id}-rep{repetition:04}-att{attempt:06}-{}", random_hex(12))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_documented_form_is_a_run_id() {
        assert!(RunId::generate().as_str().parse::<RunId>().is_ok());
        for id in [
            "run-20261225T084126Z-0123456789ab\n",
            "run-20261225T084126Z-0123456789AB",
            "run-20261225T084126Z-0123456789a",
            "run-20261325T084126Z-0123456789ab",
            "run-2026125T084126Z-0123456789ab",
            "run-20261225T084126Z-../../../etc",
            "20261225T084126Z-0123456789ab",
        ] {
            assert!(id.parse::<RunId>().is_err(), "{id:?}");
        }
    }
}
