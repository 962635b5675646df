//! One attempt on disk, while it is being worked on.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Arena, Halt};
use crate::fs::{Dir, IoError};
use crate::journal::{Cause, Event, Journal, Log};
use crate::progress::Monitor;
use crate::workspace::{Prepared, Stock};

pub(crate) const PROMPT: &str = "prompt.md";
pub(crate) const PATCH: &str = "changes.patch";
/// With less than this free, a command's failure may be the disk's.
const LOW_DISK_BYTES: u64 = 1 << 20;

pub(crate) struct Site<'a> {
    pub arena: &'a Arena,
    pub stock: &'a Stock,
    pub record: &'a Prepared,
    /// The attempt's folder.
    pub root: &'a Dir,
    /// A private folder that is thrown away afterwards.
    pub scratch: &'a Dir,
    /// The shared copy of the task's assets that the workspace is a layer over, if it is one.
    pub lower: Option<PathBuf>,
    /// The uid that owns that copy, when root runs.
    pub uid: Option<u32>,
    pub journal: RefCell<Journal<'a>>,
    /// What the sandbox did not enforce.
    pub gaps: RefCell<BTreeSet<String>>,
    pub folders_made: Cell<u32>,
    pub monitor: &'a Monitor,
}

impl<'a> Site<'a> {
    pub fn new_folder(&self) -> Result<Dir, IoError> {
        let number = self.folders_made.replace(self.folders_made.get() + 1);
        self.scratch.subfolder(number.to_string())
    }

    pub fn note(&self, event: &Event) -> Result<(), IoError> {
        self.journal.borrow_mut().add(event)
    }

    pub fn log(&self, name: &str) -> Result<Log<'a>, IoError> {
        Log::new(self.root, name, &self.journal.borrow().secrets)
    }

    /// Adds a command's output to its log, and shows it to whoever is watching.
    pub fn relay(&self, log: &mut Log<'_>, bytes: &[u8]) {
        let clean = log.add(bytes);
        if !clean.is_empty() && self.journal.borrow().is_watched() {
            // It is never stored, so there is no write to fail.
            let _ =
                self.note(&Event::Output { text: String::from_utf8_lossy(&clean).into_owned() });
        }
    }

    pub fn redact(&self, text: &str) -> String {
        self.journal.borrow().secrets.redact_text(text)
    }

    /// Does `work` between the two events of a phase.
    pub fn phase<T>(&self, name: &str, work: impl FnOnce() -> Result<T, Halt>) -> Result<T, Halt> {
        self.note(&Event::PhaseStarted { phase: name.to_owned() })?;
        let result = work();
        let problem = result.as_ref().err().map(ToString::to_string);
        let noted = self.note(&Event::PhaseFinished { phase: name.to_owned(), problem });
        result.and_then(|value| Ok(noted.map(|()| value)?))
    }

    /// A command that met a full disk must not be scored for it.
    pub fn check_disk(&self) -> Result<(), Halt> {
        let is_full = rustix::fs::fstatvfs(self.root).is_ok_and(|disk| {
            (disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LOW_DISK_BYTES)
                || (disk.f_files > 0 && disk.f_favail == 0)
        });
        let message =
            "the disk is full; free some space (`testbay clean` removes old runs) and resume";
        if is_full { Err(Halt::fault(Cause::Machine, message)) } else { Ok(()) }
    }
}
