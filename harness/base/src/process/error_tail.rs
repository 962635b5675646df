//! Keeping the end of what a command writes to the caller's standard error, while it passes through.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::process::Command;
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::{Errno, retry_on_intr};
use rustix::stdio::{stderr, stdout};

const KEPT_BYTES: usize = 64 << 10;

/// At least the last 64 KiB of a stream.
#[derive(Default)]
pub struct Tail(pub Vec<u8>);

impl Tail {
    pub fn add(&mut self, bytes: &[u8]) {
        if self.0.len() > 2 * KEPT_BYTES {
            self.0.drain(..self.0.len() - KEPT_BYTES);
        }
        self.0.extend_from_slice(bytes);
    }
}

/// Copies on a thread of its own, so that a slow reader does not hold up signals and limits.
pub(super) struct ErrorRelay {
    stop: PipeWriter,
    thread: JoinHandle<Tail>,
}

impl ErrorRelay {
    /// `None` if standard error is a device: a program behaves differently on a terminal than on a pipe.
    pub fn attach(command: &mut Command) -> io::Result<Option<Self>> {
        let is_device = |mode| FileType::from_raw_mode(mode) == FileType::CharacterDevice;
        let Some(error) = fstat(stderr()).ok().filter(|error| !is_device(error.st_mode)) else {
            return Ok(None);
        };
        let ((reader, writer), (stopped, stop)) = (io::pipe()?, io::pipe()?);
        // After `2>&1` both streams share the pipe, which keeps their order.
        if fstat(stdout()).is_ok_and(|out| (out.st_dev, out.st_ino) == (error.st_dev, error.st_ino))
        {
            command.stdout(writer.try_clone()?);
        }
        command.stderr(writer);
        let thread = std::thread::Builder::new().spawn(move || relay(reader, &stopped))?;
        Ok(Some(Self { stop, thread }))
    }

    /// Waits until what the command has written so far is passed on.
    pub fn finish(self) -> Tail {
        drop(self.stop);
        self.thread.join().unwrap_or_default()
    }
}

/// Returning closes the pipe, so the command gets SIGPIPE once our own reader has gone.
fn relay(mut reader: PipeReader, stopped: &PipeReader) -> Tail {
    let (mut tail, mut buffer) = (Tail::default(), vec![0; KEPT_BYTES]);
    loop {
        let mut ready = [PollFd::new(&reader, PollFlags::IN), PollFd::new(stopped, PollFlags::IN)];
        if retry_on_intr(|| poll(&mut ready, None)).is_err() || ready[0].revents().is_empty() {
            return tail;
        }
        let Ok(length @ 1..) = reader.read(&mut buffer) else { return tail };
        tail.add(&buffer[..length]);
        if write_all(&buffer[..length]).is_err() {
            return tail;
        }
    }
}

/// The caller's stream may be non-blocking, as Node leaves its pipes.
fn write_all(mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(stderr(), bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN | Errno::INTR) => {
                retry_on_intr(|| {
                    poll(&mut [PollFd::from_borrowed_fd(stderr(), PollFlags::OUT)], None)
                })?;
            }
            Err(other) => return Err(other),
        }
    }
    Ok(())
}
