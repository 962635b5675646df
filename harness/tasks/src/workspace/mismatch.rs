//! Files that differ from the lock.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use testbay_base::error::{Error, Kind};
use testbay_base::text::printable;
use testbay_base::tree::Change;

use crate::model::Id;

/// One part of a task that is not what the lock says.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Mismatch {
    /// The task; none for a skill.
    pub task: Option<Id>,
    /// `workspace`, `prompt`, `solution`, or `check-1` and so on.
    pub part: String,
    /// Every path that differs.
    pub changes: Vec<Change>,
    /// Why, and what to do, if the cause is not an edit but a conversion of line ends or the like.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Box<str>>,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let owner = self.task.as_ref().map(|task| format!(" of task `{task}`")).unwrap_or_default();
        writeln!(f, "the {}{owner} differs from testbay.lock:", printable(&self.part))?;
        f.write_str(&indented(&self.changes))
    }
}

/// All the parts that differ, so that one command reports them together.
#[derive(Default)]
pub(super) struct Mismatches(pub Vec<Mismatch>);

impl Mismatches {
    /// Keeps a result's mismatches, and passes on any other error.
    pub fn add<T>(&mut self, result: Result<T, Error>) -> Result<(), Error> {
        let Err(error) = result else { return Ok(()) };
        let Some(Self(found)) = error.cause() else { return Err(error) };
        self.0.extend_from_slice(found);
        Ok(())
    }

    pub fn require_none(mut self) -> Result<(), Error> {
        self.0.dedup();
        let listed = serde_json::json!(self.0);
        if self.0.is_empty() {
            Ok(())
        } else {
            Err(Error::caused_by(Kind::ChecksumMismatch, self).with("mismatches", listed))
        }
    }
}

impl fmt::Display for Mismatches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let edited = "If that is intended, run `testbay pin` and commit testbay.lock.";
        let advice: BTreeSet<&str> =
            self.0.iter().map(|mismatch| mismatch.cause.as_deref().unwrap_or(edited)).collect();
        self.0.iter().try_for_each(|mismatch| write!(f, "{mismatch}"))?;
        f.write_str(&Vec::from_iter(advice).join("\n"))
    }
}

pub(super) fn not_pinned(task: &Id) -> Error {
    Error::new(
        Kind::NotPinned,
        format!("task `{task}` is not in testbay.lock; run `testbay pin` and commit the lock"),
    )
}

pub(super) fn indented(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items.into_iter().map(|item| format!("  {item}\n")).collect()
}
