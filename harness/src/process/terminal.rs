//! A terminal of the command's own, relayed to the caller's.
//!
//! On the caller's terminal a command could push keystrokes for the caller's shell to run later.
//! Without one, it would have no job control and no `/dev/tty`.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::stdio::{stdin, stdout};
use rustix::termios::{
    OptionalActions, Termios, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr, tcsetwinsize,
};

pub(crate) struct Terminal {
    ours: OwnedFd,
    theirs: OwnedFd,
}

impl Terminal {
    /// `None` unless the caller is in the foreground of a terminal, and in no pipeline.
    pub fn open_if_interactive() -> io::Result<Option<Self>> {
        if !io::stdout().is_terminal()
            || tcgetpgrp(stdin()).ok() != Some(rustix::process::getpgrp())
        {
            return Ok(None);
        }
        let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
        grantpt(&ours)?;
        unlockpt(&ours)?;
        let theirs = rustix::fs::open(
            ptsname(&ours, Vec::new())?,
            OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        tcsetattr(&theirs, OptionalActions::Now, &tcgetattr(stdin())?)?;
        tcsetwinsize(&theirs, tcgetwinsize(stdin())?)?;
        Ok(Some(Self { ours, theirs }))
    }

    /// Lets a command that runs under another uid open its terminal.
    pub fn give_to(&self, uid: u32) -> io::Result<()> {
        std::os::unix::fs::fchown(&self.theirs, Some(uid), None)
    }

    /// Connects `command`, and puts the caller's terminal in raw mode until the relay is dropped.
    pub(super) fn attach(self, command: &mut Command) -> io::Result<Relay> {
        command.stdin(self.theirs.try_clone()?).stdout(self.theirs.try_clone()?);
        if io::stderr().is_terminal() {
            command.stderr(self.theirs.try_clone()?);
        }
        rustix::io::ioctl_fionbio(&self.ours, true)?;
        let saved = tcgetattr(stdin())?;
        let mut raw = saved.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Relay {
            ours: self.ours.into(),
            _theirs: self.theirs,
            saved,
            typed: Vec::new(),
            has_input: true,
        })
    }
}

pub(super) struct Relay {
    ours: File,
    /// Kept open, so that our end never reports a hang-up while the command starts or closes its own.
    _theirs: OwnedFd,
    saved: Termios,
    /// Input that the command's terminal had no room for yet.
    typed: Vec<u8>,
    has_input: bool,
}

impl Relay {
    pub fn interests(&self) -> Vec<PollFd<'_>> {
        let ours =
            if self.typed.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT };
        let input = (self.has_input && self.typed.is_empty())
            .then(|| PollFd::from_borrowed_fd(stdin(), PollFlags::IN));
        [PollFd::new(&self.ours, ours)].into_iter().chain(input).collect()
    }

    /// Moves whatever is ready, in both directions, without waiting.
    pub fn pump(&mut self) {
        let mut input = [PollFd::from_borrowed_fd(stdin(), PollFlags::IN)];
        if self.has_input
            && self.typed.is_empty()
            && poll(&mut input, Some(&Timespec::default())) == Ok(1)
        {
            let mut buffer = [0; 4096];
            match rustix::io::retry_on_intr(|| rustix::io::read(stdin(), &mut buffer)) {
                Ok(length @ 1..) => self.typed.extend(&buffer[..length]),
                _ => self.has_input = false,
            }
        }
        if let Ok(written) = self.ours.write(&self.typed) {
            self.typed.drain(..written);
        }
        // The kernel sends SIGWINCH only when the size really changes.
        let _ = tcgetwinsize(stdout()).and_then(|size| tcsetwinsize(self.ours.as_fd(), size));
        self.show();
    }

    /// The process group that a key such as Ctrl-C would reach.
    pub fn foreground(&self) -> Option<rustix::process::Pid> {
        tcgetpgrp(&self.ours).ok()
    }

    pub fn has_hung_up(&self) -> bool {
        !self.has_input
    }

    pub fn drain(&mut self) {
        while self.show() {}
    }

    fn show(&mut self) -> bool {
        let mut buffer = [0; 1 << 14];
        let Ok(length @ 1..) = self.ours.read(&mut buffer) else { return false };
        let mut screen = io::stdout().lock();
        screen.write_all(&buffer[..length]).and_then(|()| screen.flush()).is_ok()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = tcsetattr(stdin(), OptionalActions::Drain, &self.saved);
    }
}
