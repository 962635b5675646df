//! A pseudo-terminal for the command, relayed to the caller's terminal.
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

/// The master and the slave of a new pseudo-terminal.
pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
    grantpt(&master)?;
    unlockpt(&master)?;
    let slave = rustix::fs::open(
        ptsname(&master, Vec::new())?,
        OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    Ok((master, slave))
}

pub struct Terminal {
    master: OwnedFd,
    slave: OwnedFd,
}

impl Terminal {
    /// `None` unless the caller is in the foreground of a terminal, and in no pipeline.
    pub fn open_if_interactive() -> io::Result<Option<Self>> {
        if !io::stdout().is_terminal()
            || tcgetpgrp(stdin()).ok() != Some(rustix::process::getpgrp())
        {
            return Ok(None);
        }
        let (master, slave) = open_pty()?;
        tcsetattr(&slave, OptionalActions::Now, &tcgetattr(stdin())?)?;
        tcsetwinsize(&slave, tcgetwinsize(stdin())?)?;
        Ok(Some(Self { master, slave }))
    }

    /// Lets a command that runs under another uid open its terminal.
    pub fn give_to(&self, uid: u32) -> io::Result<()> {
        std::os::unix::fs::fchown(&self.slave, Some(uid), None)
    }

    /// Connects `command`, and puts the caller's terminal in raw mode until the relay is dropped.
    pub(super) fn attach(self, command: &mut Command) -> io::Result<Relay> {
        command.stdin(self.slave.try_clone()?).stdout(self.slave.try_clone()?);
        if io::stderr().is_terminal() {
            command.stderr(self.slave.try_clone()?);
        }
        rustix::io::ioctl_fionbio(&self.master, true)?;
        let saved = tcgetattr(stdin())?;
        let mut raw = saved.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Relay {
            master: self.master.into(),
            _slave: self.slave,
            saved,
            pending_input: Vec::new(),
            has_input: true,
            tail: super::Tail::default(),
        })
    }
}

pub(super) struct Relay {
    master: File,
    /// Kept open so that the master never reports a hang-up while the command starts or closes its
    /// streams.
    _slave: OwnedFd,
    saved: Termios,
    /// Input that the command's terminal had no room for yet.
    pending_input: Vec<u8>,
    has_input: bool,
    /// The end of what the command has shown.
    pub tail: super::Tail,
}

impl Relay {
    pub fn poll_fds(&self) -> Vec<PollFd<'_>> {
        let master = if self.pending_input.is_empty() {
            PollFlags::IN
        } else {
            PollFlags::IN | PollFlags::OUT
        };
        let input = (self.has_input && self.pending_input.is_empty())
            .then(|| PollFd::from_borrowed_fd(stdin(), PollFlags::IN));
        [PollFd::new(&self.master, master)].into_iter().chain(input).collect()
    }

    /// Moves whatever is ready, in both directions, without waiting.
    pub fn forward_ready(&mut self) {
        let mut input = [PollFd::from_borrowed_fd(stdin(), PollFlags::IN)];
        if self.has_input
            && self.pending_input.is_empty()
            && poll(&mut input, Some(&Timespec::default())) == Ok(1)
        {
            let mut buffer = [0; 4096];
            match rustix::io::retry_on_intr(|| rustix::io::read(stdin(), &mut buffer)) {
                Ok(length @ 1..) => self.pending_input.extend(&buffer[..length]),
                _ => self.has_input = false,
            }
        }
        if let Ok(written) = self.master.write(&self.pending_input) {
            self.pending_input.drain(..written);
        }
        // The kernel sends SIGWINCH only when the size really changes.
        let _ = tcgetwinsize(stdout()).and_then(|size| tcsetwinsize(self.master.as_fd(), size));
        self.forward_output();
    }

    /// The process group that a key such as Ctrl-C would reach.
    pub fn foreground(&self) -> Option<rustix::process::Pid> {
        tcgetpgrp(&self.master).ok()
    }

    pub fn has_hung_up(&self) -> bool {
        !self.has_input
    }

    pub fn drain(&mut self) {
        while self.forward_output() {}
    }

    fn forward_output(&mut self) -> bool {
        let mut buffer = [0; 1 << 14];
        let Ok(length @ 1..) = self.master.read(&mut buffer) else { return false };
        self.tail.add(&buffer[..length]);
        let mut screen = io::stdout().lock();
        screen.write_all(&buffer[..length]).and_then(|()| screen.flush()).is_ok()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = tcsetattr(stdin(), OptionalActions::Drain, &self.saved);
    }
}
