//! Writing an attempt's events, logs and charges, with secrets redacted.

use std::cell::RefCell;
use std::sync::Arc;

use testbay_base::fs::{Dir, IoError};
use testbay_runs::bill::{Bill, Payer};
use testbay_runs::journal::{Event, Journal, Log, Secrets};

use super::AttemptError;

pub(crate) struct Recorder<'a> {
    attempt_root: &'a Dir,
    journal: RefCell<Journal>,
    listener: Option<&'a dyn Fn(&Event)>,
    secrets: Secrets,
    pub bill: Arc<Bill>,
}

impl<'a> Recorder<'a> {
    /// `listener` sees each event as it happens, for `--live`.
    pub fn open(
        attempt_root: &'a Dir,
        secrets: Secrets,
        listener: Option<&'a dyn Fn(&Event)>,
        payer: Option<Arc<dyn Payer>>,
    ) -> Result<Self, IoError> {
        let journal = Journal::open(attempt_root.path(), secrets.clone())?;
        let bill = Arc::new(Bill::new(attempt_root.path(), payer));
        Ok(Self { attempt_root, journal: journal.into(), listener, secrets, bill })
    }

    /// Appends to `events.jsonl`.
    pub fn event(&self, event: &Event) -> Result<(), IoError> {
        self.journal.borrow_mut().add(event, self.listener)
    }

    /// Starts the file `logs/<name>`.
    pub fn log(&self, name: &str) -> Result<Log<'a>, IoError> {
        Log::new(self.attempt_root, name, &self.secrets)
    }

    /// Adds a command's output to its log, and shows it to the listener.
    pub fn output(&self, log: &mut Log<'_>, bytes: &[u8]) {
        let redacted = log.add(bytes);
        if !redacted.is_empty() && self.listener.is_some() {
            let text = String::from_utf8_lossy(&redacted).into_owned();
            // This event is only displayed, so there is no write that could fail.
            let _ = self.event(&Event::Output { text });
        }
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub fn redact(&self, text: &str) -> String {
        self.secrets.redact_text(text)
    }

    /// Runs `work` between a `phase_started` and a `phase_finished` event.
    pub fn phase<T>(
        &self,
        name: &str,
        work: impl FnOnce() -> Result<T, AttemptError>,
    ) -> Result<T, AttemptError> {
        self.event(&Event::PhaseStarted { phase: name.to_owned() })?;
        let result = work();
        let problem = result.as_ref().err().map(ToString::to_string);
        let recorded = self.event(&Event::PhaseFinished { phase: name.to_owned(), problem });
        let value = result?;
        recorded?;
        Ok(value)
    }
}
