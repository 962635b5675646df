//! The direct child process, a reaper, through which the command and its descendants are
//! controlled.
//!
//! The reaper, or the bubblewrap beneath it, writes bubblewrap's status protocol: a line with
//! `child-pid`, which is also the command's process group, and a line with `exit-code` if the
//! command was started.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{Limits, NetnsListeners, Servers};

/// A sandbox that is kept alive can write to the status pipe, so it is not trusted to end its lines.
const MAX_REPORT_BYTES: usize = 1 << 16;

/// The pipes between this process and a supervised child.
pub struct StatusChannel {
    reports: PipeReader,
    reports_writer: PipeWriter,
    /// bubblewrap waits on this before it starts the command, so that limits can be set first.
    block_pipe: Option<(PipeReader, PipeWriter)>,
    listeners: Option<NetnsListeners>,
    is_namespace: bool,
    /// Becomes the sandbox's owner, if the sandbox reports that it outlives its command.
    pub(super) servers: Option<std::sync::Arc<Servers>>,
    command_writer: Option<PipeWriter>,
}

impl StatusChannel {
    pub fn for_reaper() -> io::Result<Self> {
        let (reports, reports_writer) = io::pipe()?;
        Ok(Self {
            reports,
            reports_writer,
            block_pipe: None,
            listeners: None,
            is_namespace: false,
            servers: None,
            command_writer: None,
        })
    }

    pub fn for_namespace(limits: Limits, listeners: Option<NetnsListeners>) -> io::Result<Self> {
        let must_wait = limits.processes.is_some() || listeners.is_some();
        let block_pipe = must_wait.then(io::pipe).transpose()?;
        Ok(Self { block_pipe, listeners, is_namespace: true, ..Self::for_reaper()? })
    }

    pub fn status_fd(&self) -> RawFd {
        self.reports_writer.as_raw_fd()
    }

    /// Lets the sandbox outlive its command, and gives the descriptor that the command reports on.
    pub fn keep_alive(&mut self, servers: &std::sync::Arc<Servers>) -> io::Result<RawFd> {
        // The command opens the pipe anew, perhaps under another uid.
        rustix::fs::fchmod(&self.reports_writer, rustix::fs::Mode::from_raw_mode(0o622))?;
        self.servers = Some(servers.clone());
        Ok(self.command_writer.insert(self.reports_writer.try_clone()?).as_raw_fd())
    }

    pub fn block_fd(&self) -> Option<RawFd> {
        self.block_pipe.as_ref().map(|(reader, _)| reader.as_raw_fd())
    }
}

#[cfg_attr(not(target_os = "linux"), expect(unused, reason = "only a namespace is given limits"))]
pub struct SupervisedChild {
    child: Child,
    reports: PipeReader,
    block_pipe: Option<PipeWriter>,
    limits: Limits,
    listeners: Option<NetnsListeners>,
    is_namespace: bool,
    unread: Vec<u8>,
    group: Option<Pid>,
    status: Option<u8>,
    has_exited: bool,
    stays: bool,
    is_kept_alive: bool,
}

impl SupervisedChild {
    pub fn spawn(mut command: Command, channel: StatusChannel, limits: Limits) -> io::Result<Self> {
        Ok(Self {
            child: command.spawn()?,
            reports: channel.reports,
            block_pipe: channel.block_pipe.map(|(_, writer)| writer),
            limits,
            listeners: channel.listeners,
            is_namespace: channel.is_namespace,
            unread: Vec::new(),
            group: None,
            status: None,
            has_exited: false,
            stays: false,
            is_kept_alive: channel.servers.is_some(),
        })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn reports(&self) -> &PipeReader {
        &self.reports
    }

    pub fn has_started(&self) -> bool {
        self.group.is_some_and(|group| {
            rustix::process::getpgid(Some(group)).map_or(true, |own| own == group)
        })
    }

    pub fn has_exited(&self) -> bool {
        self.has_exited
    }

    /// Whether the sandbox lives on although its command has ended.
    pub fn stays(&self) -> bool {
        self.stays
    }

    pub fn status(&self) -> Option<u8> {
        self.status
    }

    /// The first process of its namespace.
    pub fn init(&self) -> Option<Pid> {
        self.group
    }

    pub fn read_report(&mut self) -> io::Result<()> {
        let mut buffer = [0; 1024];
        let length = match self.reports.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            other => other?,
        };
        self.has_exited |= length == 0;
        if self.unread.len() > MAX_REPORT_BYTES {
            self.unread.clear();
        }
        self.unread.extend(&buffer[..length]);
        while let Some(end) = memchr::memchr(b'\n', &self.unread) {
            let report: serde_json::Value =
                serde_json::from_slice(&self.unread[..end]).unwrap_or_default();
            self.unread.drain(..=end);
            if let Some(status) = report["exit-code"].as_u64() {
                (self.status, self.has_exited) = (Some(status as u8), true);
                self.stays = report["stays"] == true;
            // The command could forge a later `child-pid`, so only the first counts.
            } else if let Some(pid) =
                report["child-pid"].as_i64().filter(|pid| *pid > 1 && self.group.is_none())
            {
                self.group = Pid::from_raw(pid as i32);
                self.set_up_namespace()?;
            }
        }
        Ok(())
    }

    fn set_up_namespace(&mut self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        if let Some(init) = self.group.filter(|_| self.is_namespace) {
            use rustix::process::{Resource, Rlimit, prlimit};
            // RLIMIT_NPROC is set inside the namespace, because outside it would count all of the
            // user's processes. It only stops a fork bomb that outruns our polling, so it is set
            // higher.
            if let Some(max) =
                self.limits.processes.map(|max| max.saturating_mul(2).saturating_add(16))
            {
                let _ = prlimit(
                    Some(init),
                    Resource::Nproc,
                    Rlimit { current: Some(max), maximum: Some(max) },
                );
            }
            self.listeners.as_ref().map(|listeners| listeners.open(init)).transpose()?;
        }
        (self.block_pipe, self.listeners) = (None, None);
        Ok(())
    }

    /// Signals the command's process group, as a terminal would.
    pub fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            let _ = kill_process_group(group, signal);
        }
    }

    /// Kills the command and all its descendants.
    pub fn kill(&self) {
        // Send SIGTERM, not SIGKILL: the reaper must survive to kill the descendants.
        let _ = kill_process(self.pid(), Signal::TERM);
    }

    /// Whether bubblewrap ended without reporting the command's status. The command cannot cause that,
    /// because bubblewrap is outside its namespace.
    pub fn lost_its_sandbox(&self) -> bool {
        self.is_namespace && self.status.is_none()
    }

    /// Waits until all descendants are gone, and returns the command's status if it was started.
    pub fn finish(&mut self) -> io::Result<Option<u8>> {
        // A sandbox that is kept alive goes on running after it has reported a status.
        if self.is_kept_alive && self.status.is_some() {
            self.kill();
        }
        // A child that was killed has not reported whether the command started, so assume that it
        // did.
        let ended = self.child.wait()?;
        let killed =
            ended.code().filter(|code| *code > 128).or(ended.signal().map(|signal| 128 + signal));
        Ok(self.status.or(killed.map(|status| status as u8)))
    }
}

impl Drop for SupervisedChild {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.kill();
            let _ = self.finish();
        }
    }
}
