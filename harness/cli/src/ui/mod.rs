//! A command's access to the output streams, signals and the project.

mod bar;
pub(crate) mod project;
mod signals;
#[cfg(feature = "all-commands")]
mod summary;
mod table;
mod text;

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex};

use anstyle::{AnsiColor, Style};
use clap::ColorChoice;
use serde::Serialize;
use serde_json::json;
use testbay_base::error::Kind;
use testbay_base::fs::IoError;
use testbay_base::progress::Monitor;
use testbay_base::sync::locked;

use self::bar::Bar;
use self::signals::CancelOnSignal;
use crate::exit::{Error, Exit};
use crate::options::globals::{Format, Globals};

pub(crate) use self::signals::forward_signals;
#[cfg(feature = "all-commands")]
pub(crate) use self::summary::{Length, summary};
pub(crate) use self::table::Table;
pub(crate) use self::text::{first_lines, indented, json_text, multiline, shown};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();

pub(crate) struct Ui {
    pub globals: Globals,
    /// The whole command line.
    pub arguments: Vec<std::ffi::OsString>,
    /// The active progress bar, which must be suspended while a line is written.
    bar: Mutex<Option<Arc<Bar>>>,
}

impl Ui {
    pub fn new(globals: Globals) -> Self {
        match globals.color {
            ColorChoice::Auto => {}
            ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
            ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
        }
        if let Some(jobs) = globals.jobs {
            // This fails only where an embedding program has set the pool up; then its choice stands.
            let _ = rayon::ThreadPoolBuilder::new().num_threads(jobs.get().into()).build_global();
        }
        Self { globals, arguments: Vec::new(), bar: Mutex::new(None) }
    }

    pub fn format(&self) -> Format {
        self.globals.format.unwrap_or_default()
    }

    pub fn is_json(&self) -> bool {
        self.format() == Format::Json
    }

    /// Asks a person at a terminal. Any answer but yes counts as no.
    pub fn confirm(&self, question: &str, monitor: &Monitor) -> bool {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        let stdin = io::stdin();
        if self.is_json() || !stdin.is_terminal() || !io::stderr().is_terminal() {
            return false;
        }
        self.clear_bar();
        let _ = write!(anstream::stderr(), "{question} [y/N] ");
        // Poll, because a blocking read would restart after Ctrl-C.
        let tick = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
        while monitor.check().is_ok()
            && poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&tick)).unwrap_or(0) == 0
        {
        }
        let mut answer = String::new();
        monitor.check().is_ok()
            && stdin.read_line(&mut answer).is_ok()
            && matches!(&*answer.trim().to_lowercase(), "y" | "yes")
    }

    /// Runs long work with a progress bar. The first Ctrl-C asks it to stop; the second exits the process.
    pub fn watch<T>(&self, work: impl FnOnce(&Monitor) -> Result<T, Error>) -> Result<T, Error> {
        let wanted = !self.globals.quiet && io::stderr().is_terminal();
        let bar = wanted.then(|| Arc::new(Bar::new()));
        let monitor = match bar.clone() {
            Some(bar) => Monitor::default().with_listener(move |event| bar.update(event)),
            None => Monitor::default(),
        };
        let _cancel_on_signal = CancelOnSignal::begin(monitor.cancel_flag())?;
        *locked(&self.bar) = bar;
        let result = work(&monitor);
        self.clear_bar();
        // Ctrl-C also reaches a child such as git, whose death is then not the real cause.
        result.map_err(|error| match monitor.check() {
            Ok(()) => error,
            Err(interrupted) => Error::new(Kind::Interrupted, interrupted.to_string()),
        })
    }

    fn clear_bar(&self) {
        if let Some(bar) = locked(&self.bar).take() {
            bar.clear();
        }
    }

    pub fn jobs(&self) -> Option<std::num::NonZeroUsize> {
        self.globals.jobs.map(Into::into)
    }

    pub fn is_talkative(&self) -> bool {
        !self.globals.quiet && !self.is_json()
    }

    /// Writes a styled line to stderr. Anything in it that came from outside must be `printable`.
    pub fn tell(&self, line: &str) {
        let write = || drop(anstream::stderr().write_all(format!("{line}\n").as_bytes()));
        let bar = locked(&self.bar).clone();
        match bar {
            Some(bar) => bar.above(write),
            None => write(),
        }
    }

    /// Prints a command's result: `value` as JSON, or the text that `human` makes.
    pub fn result(
        &self,
        value: &impl Serialize,
        human: impl FnOnce() -> String,
    ) -> Result<(), Error> {
        if self.is_json() { self.json(value) } else { self.print(&human()) }
    }

    pub fn json(&self, value: &impl Serialize) -> Result<(), Error> {
        let text =
            serde_json::to_string_pretty(value).map_err(|e| Error::new(Kind::Io, e.to_string()))?;
        self.print_raw(json_text(&text).as_bytes())
    }

    /// Prints JSON on one line, so that a program can read it while the command is still running.
    pub fn json_line(&self, value: &impl Serialize) -> Result<(), Error> {
        let text = serde_json::to_string(value).map_err(|e| Error::new(Kind::Io, e.to_string()))?;
        self.print_raw(json_text(&text).as_bytes())
    }

    /// Writes styled text to stdout. Anything in it that came from outside must be `printable`.
    pub fn print(&self, text: &str) -> Result<(), Error> {
        write_and_flush(anstream::stdout().lock(), text.as_bytes())
    }

    /// Writes bytes to stdout exactly as they are.
    pub fn print_raw(&self, bytes: &[u8]) -> Result<(), Error> {
        write_and_flush(io::stdout().lock(), bytes)
    }

    /// Tells a person what happened, on stderr.
    pub fn status(&self, message: &str) {
        if self.is_talkative() {
            self.tell(&multiline(message));
        }
    }

    pub fn warn(&self, message: &str) {
        self.tell(&format!("{WARN}warning{WARN:#}: {}", multiline(message)));
    }

    pub fn fail(&self, error: Error) -> Exit {
        let mut body = json!({ "kind": error.kind.name(), "message": error.message });
        for (key, value) in error.details {
            body[key] = value;
        }
        if !self.is_json() || self.json(&json!({ "error": body })).is_err() {
            let _ =
                writeln!(anstream::stderr(), "{BAD}error{BAD:#}: {}", multiline(&error.message));
        }
        error.exit
    }
}

fn write_and_flush(mut stream: impl Write, bytes: &[u8]) -> Result<(), Error> {
    match stream.write_all(bytes).and_then(|()| stream.flush()) {
        // The reader closed the pipe, as `head` does, which is not an error.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result.map_err(|error| IoError::new("write to", "standard output", error))?),
    }
}
