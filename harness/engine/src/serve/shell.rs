//! Starting a client's command, on pipes or on a terminal.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use russh::Pty;
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, Winsize};
use testbay_base::process::open_pty;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::{Child, Command};

#[derive(Default)]
pub(super) struct ShellRequest {
    /// `None` for a shell that reads its commands from the input.
    pub script: Option<Vec<u8>>,
    pub variables: Vec<(String, String)>,
    pub terminal: Option<TerminalRequest>,
}

pub(super) struct TerminalRequest {
    pub name: String,
    /// Columns and rows.
    pub size: (u32, u32),
    pub modes: Vec<(Pty, u32)>,
}

pub(super) struct Started {
    pub child: Child,
    pub control: Control,
    pub input: Sender,
    pub stdout: Receiver,
    /// `None` on a terminal, which carries both outputs.
    pub stderr: Option<Receiver>,
}

/// What a client can do to its running command.
pub(super) struct Control {
    group: Option<Pid>,
    terminal: Option<OwnedFd>,
}

impl ShellRequest {
    pub fn start(self) -> io::Result<Started> {
        // It is not a login shell, whose profile would replace the task's PATH.
        let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        let mut command = Command::new(shell);
        if let Some(script) = self.script {
            command.arg("-c").arg(OsString::from_vec(script));
        }
        command.env("SHELL", shell).envs(self.variables);

        let (input, stdout, stderr, terminal): (OwnedFd, OwnedFd, Option<OwnedFd>, _);
        if let Some(request) = &self.terminal {
            let (master, slave) = open_pty()?;
            request.apply(&slave)?;
            command
                .env("TERM", &request.name)
                .stdin(slave.try_clone()?)
                .stdout(slave.try_clone()?)
                .stderr(slave);
            (input, stdout, stderr, terminal) =
                (master.try_clone()?, master.try_clone()?, None, Some(master));
        } else {
            let [in_pipe, out_pipe, error_pipe] = [io::pipe()?, io::pipe()?, io::pipe()?];
            command.stdin(in_pipe.0).stdout(out_pipe.1).stderr(error_pipe.1);
            (input, stdout, stderr, terminal) =
                (in_pipe.1.into(), out_pipe.0.into(), Some(error_pipe.0.into()), None);
        }
        for end in [&input, &stdout].into_iter().chain(&stderr) {
            rustix::io::ioctl_fionbio(end, true)?;
        }
        let has_terminal = terminal.is_some();
        let hook = move || {
            rustix::process::setsid()?;
            if has_terminal {
                rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            Ok(())
        };
        // SAFETY: the hook makes only async-signal-safe calls.
        let child = unsafe { command.pre_exec(hook) }.spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        Ok(Started {
            child,
            control: Control { group, terminal },
            input: Sender::from_owned_fd_unchecked(input)?,
            stdout: Receiver::from_owned_fd_unchecked(stdout)?,
            stderr: stderr.map(Receiver::from_owned_fd_unchecked).transpose()?,
        })
    }
}

impl TerminalRequest {
    /// Of the modes, these are the ones that a harness turns off to get clean output.
    fn apply(&self, terminal: &OwnedFd) -> io::Result<()> {
        let mut settings = termios::tcgetattr(terminal)?;
        for (mode, value) in &self.modes {
            match mode {
                Pty::ECHO => settings.local_modes.set(LocalModes::ECHO, *value != 0),
                Pty::ICANON => settings.local_modes.set(LocalModes::ICANON, *value != 0),
                Pty::ONLCR => settings.output_modes.set(OutputModes::ONLCR, *value != 0),
                _ => {}
            }
        }
        termios::tcsetattr(terminal, OptionalActions::Now, &settings)?;
        Ok(termios::tcsetwinsize(terminal, window(self.size))?)
    }
}

impl Control {
    /// Signals the command's whole process group, so that a client's time-out also ends what the shell started.
    pub fn signal(&self, signal: Signal) {
        let _ = self.group.map(|group| kill_process_group(group, signal));
    }

    pub fn resize(&self, size: (u32, u32)) {
        let _ =
            self.terminal.as_ref().map(|terminal| termios::tcsetwinsize(terminal, window(size)));
    }

    /// The client has gone. A command without a terminal goes on, as it does under OpenSSH.
    pub fn hang_up(&self) {
        if self.terminal.is_some() {
            self.signal(Signal::HUP);
        }
    }
}

fn window((columns, rows): (u32, u32)) -> Winsize {
    let cells = |count: u32| count.try_into().unwrap_or(u16::MAX);
    Winsize { ws_col: cells(columns), ws_row: cells(rows), ws_xpixel: 0, ws_ypixel: 0 }
}
