//! Supervising a child process: its streams, limits and signals, and killing its descendants.

mod child;
pub mod descriptors;
mod error_tail;
mod forked;
mod netns;
pub mod reaper;
mod servers;
pub mod signals;
mod stopwatch;
mod terminal;
mod usage;

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, Rlimit, Signal, setrlimit};

pub use child::StatusChannel;
pub(crate) use child::SupervisedChild;
use error_tail::ErrorRelay;
pub use error_tail::Tail;
pub use forked::run_forked;
pub use netns::{NetnsListeners, join_on_exec};
pub use servers::{KEEP_ALIVE_SCRIPT, Servers};
pub use stopwatch::Stopwatch;
pub use terminal::{Terminal, open_pty};

/// How often limits and requests to stop are looked at.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a command has between SIGTERM and SIGKILL.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// Where a command's standard streams go.
pub enum Streams<'a> {
    /// To the caller's own. On a terminal the command gets a terminal of its own.
    Inherit {
        /// A signal number stored here is passed on to the command. A signal handler may store it.
        signal: Arc<AtomicUsize>,
    },
    /// To a function.
    Capture {
        /// Its standard input; empty without one.
        stdin: Option<File>,
        /// Receives the output as it comes.
        sink: &'a mut dyn FnMut(Stream, &[u8]),
    },
}

impl<'a> Streams<'a> {
    pub fn inherit(signal: Arc<AtomicUsize>) -> Self {
        Self::Inherit { signal }
    }

    pub fn capture(stdin: Option<File>, sink: &'a mut dyn FnMut(Stream, &[u8])) -> Self {
        Self::Capture { stdin, sink }
    }
}

/// One of a command's two outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

/// What a command and all its descendants may use together. The default is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Limits {
    /// Wall-clock time, not counting any time in which the caller was suspended.
    pub time: Option<Duration>,
    /// Bytes of resident memory that no file backs.
    pub memory: Option<u64>,
    /// Processes and threads at one time.
    pub processes: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// By itself, with this status; 128 plus the number of a fatal signal, as in a shell.
    Exited(u8),
    TimedOut,
    OutOfMemory,
    TooManyProcesses,
    /// The caller cancelled it, or the caller's terminal was closed.
    Cancelled,
}

/// Why the command is being stopped, and when its grace period began.
#[derive(Clone, Copy)]
struct StopRequest {
    ending: Ending,
    since: Instant,
}

/// Runs `command`, which reports on `channel`, until it and its descendants are gone.
///
/// With inherited streams, `error_tail` gets the end of the error output, if that passes through this process.
///
/// Returns `None` if the sandbox never started its command. The calling thread must stay in
/// here throughout, because a parent-death signal follows the thread that spawned.
pub fn supervise(
    mut command: Command,
    channel: StatusChannel,
    streams: &mut Streams<'_>,
    terminal: Option<Terminal>,
    limits: Limits,
    error_tail: Option<&mut Tail>,
    is_cancelled: &dyn Fn() -> bool,
) -> io::Result<Option<Ending>> {
    let mut outputs = Vec::new();
    if let Streams::Capture { stdin, .. } = streams {
        let ((out, out_writer), (err, err_writer)) = (io::pipe()?, io::pipe()?);
        let stdin = stdin.as_ref().map(File::try_clone).transpose()?;
        command
            .stdin(stdin.map_or_else(Stdio::null, Stdio::from))
            .stdout(out_writer)
            .stderr(err_writer);
        outputs = vec![(Stream::Out, out), (Stream::Err, err)];
    }
    let error_relay = match streams {
        Streams::Inherit { .. } if error_tail.is_some() => ErrorRelay::attach(&mut command)?,
        _ => None,
    };
    let mut relay = terminal.map(|terminal| terminal.attach(&mut command)).transpose()?;
    let servers = channel.servers.clone();
    let mut child = SupervisedChild::spawn(command, channel, limits)?;
    let (began, mut measured, mut last_tick) = (Stopwatch::start(), Instant::now(), Instant::now());
    let mut stopping: Option<StopRequest> = None;

    while !child.has_exited() {
        let mut fds = vec![PollFd::new(child.reports(), PollFlags::IN)];
        fds.extend(outputs.iter().map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN)));
        fds.extend(relay.iter().flat_map(|relay| relay.poll_fds()));
        match poll(&mut fds, Timespec::try_from(POLL_INTERVAL).ok().as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready: Vec<bool> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
        drop(fds);
        if ready[0] {
            child.read_report()?;
        }
        let mut is_ready = ready[1..].iter();
        outputs.retain_mut(|(stream, pipe)| {
            is_ready.next() != Some(&true) || forward_output(*stream, pipe, streams)
        });
        relay.iter_mut().for_each(terminal::Relay::forward_ready);

        if let Streams::Inherit { signal } = streams
            && child.has_started()
            && let Some(signal) = Signal::from_named_raw(signal.swap(0, Ordering::Relaxed) as i32)
        {
            match relay.as_ref().and_then(terminal::Relay::foreground) {
                Some(group) => rustix::process::kill_process_group(group, signal).unwrap_or(()),
                None => child.signal(signal),
            }
        }
        stopwatch::tick(&mut last_tick);
        if let Some(stop) = stopping {
            if stop.since.elapsed() >= GRACE_PERIOD {
                child.kill();
            }
        } else if is_cancelled() || relay.as_ref().is_some_and(terminal::Relay::has_hung_up) {
            stopping = Some(StopRequest { ending: Ending::Cancelled, since: Instant::now() });
            child.signal(Signal::TERM);
        } else if limits.time.is_some_and(|limit| began.elapsed() >= limit) {
            stopping = Some(StopRequest { ending: Ending::TimedOut, since: Instant::now() });
            child.signal(Signal::TERM);
        }
        if measured.elapsed() >= 2 * POLL_INTERVAL {
            measured = Instant::now();
            if let Some(ending) = usage::exceeded_limit(child.pid(), limits) {
                stopping.get_or_insert(StopRequest { ending, since: measured });
                child.kill();
            }
        }
    }

    let servers = servers.filter(|_| child.stays() && stopping.is_none());
    let status = if servers.is_some() { child.status() } else { child.finish()? };
    // The command has exited, so at most one pipe buffer of its output is left.
    for (stream, pipe) in &mut outputs {
        rustix::io::ioctl_fionbio(pipe.as_fd(), true)?;
        (0..32).take_while(|_| forward_output(*stream, pipe, streams)).count();
    }
    if let Some(servers) = servers {
        servers.keep(child, outputs.into_iter().map(|(_, pipe)| pipe));
        return Ok(status.map(Ending::Exited));
    }
    relay.iter_mut().for_each(terminal::Relay::drain);
    if let Some(tail) = error_tail {
        *tail = error_relay
            .map(ErrorRelay::finish)
            .or(relay.as_mut().map(|relay| std::mem::take(&mut relay.tail)))
            .unwrap_or_default();
    }
    if stopping.is_none()
        && status.is_some()
        && child.lost_its_sandbox()
        && matches!(streams, Streams::Capture { .. })
    {
        return Err(io::Error::other("it was killed from outside, perhaps for want of memory"));
    }
    Ok(stopping.map(|stop| stop.ending).or(status.map(Ending::Exited)))
}

/// Lowers one of this process's resource limits. A failure is ignored, as it means that the limit is lower already.
pub(crate) fn lower_limit(resource: Resource, max: u64) {
    let _ = setrlimit(resource, Rlimit { current: Some(max), maximum: Some(max) });
}

/// Runs a trusted program without a sandbox. No process that it starts outlives it, or testbay.
pub fn run_within(
    mut command: Command,
    limits: Limits,
    sink: &mut dyn FnMut(Stream, &[u8]),
    is_cancelled: &dyn Fn() -> bool,
) -> io::Result<Ending> {
    let channel = StatusChannel::for_reaper()?;
    reaper::install(&mut command, channel.status_fd(), false);
    let streams = &mut Streams::capture(None, sink);
    supervise(command, channel, streams, None, limits, None, is_cancelled)?
        .ok_or(io::ErrorKind::NotFound.into())
}

/// Moves one read's worth to the sink, and says whether there may be more.
fn forward_output(stream: Stream, pipe: &mut PipeReader, streams: &mut Streams<'_>) -> bool {
    let mut buffer = [0; 1 << 16];
    match (pipe.read(&mut buffer), streams) {
        (Ok(length @ 1..), Streams::Capture { sink, .. }) => {
            sink(stream, &buffer[..length]);
            true
        }
        (result, _) => result.is_err_and(|error| error.kind() == io::ErrorKind::Interrupted),
    }
}
