//! Running a parser on hostile input in a process of its own, which can be limited and may crash.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rustix::process::{Pid, Resource, WaitOptions, waitpid};

use super::lower_limit;

/// The bytes that `work` gives, or `None` if it panicked, or took more time or memory than this. It runs in a copy of
/// this process that has no other thread and no open file, so it must only compute. macOS does not limit memory.
pub fn run_forked(
    time: Duration,
    memory: u64,
    work: impl FnOnce() -> Vec<u8>,
) -> io::Result<Option<Vec<u8>>> {
    let (mut reader, mut writer) = io::pipe()?;
    let pages_in_use = std::fs::read_to_string("/proc/self/statm")
        .ok()
        .and_then(|sizes| sizes.split(' ').next()?.parse::<u64>().ok());
    // SAFETY: the child never returns, and shares no lock with other threads but the allocator's, which is safe across
    // a fork. If the child does block on some other lock, the alarm ends it.
    let child = unsafe { libc::fork() };
    if child == 0 {
        super::reaper::close_all_but(writer.as_raw_fd());
        lower_limit(Resource::Core, 0);
        if let Some(pages) = pages_in_use {
            lower_limit(Resource::As, pages * rustix::param::page_size() as u64 + memory);
        }
        // SAFETY: these calls take no pointer.
        unsafe {
            libc::signal(libc::SIGALRM, libc::SIG_DFL);
            libc::alarm(time.as_secs().max(1) as u32);
        }
        let is_done = catch_unwind(AssertUnwindSafe(work))
            .is_ok_and(|bytes| writer.write_all(&bytes).is_ok());
        // SAFETY: it ends the child without running the parent's destructors.
        unsafe { libc::_exit(i32::from(!is_done)) }
    }
    let child = Pid::from_raw(child.max(0)).ok_or_else(io::Error::last_os_error)?;
    drop(writer);
    let mut bytes = Vec::new();
    let read = reader.read_to_end(&mut bytes);
    let status = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))?;
    read?;
    Ok(Some(bytes).filter(|_| status.is_some_and(|(_, status)| status.exit_status() == Some(0))))
}

#[test]
fn work_that_goes_wrong_gives_nothing() {
    let run = |work: fn() -> Vec<u8>| run_forked(Duration::from_secs(1), 1 << 30, work).unwrap();
    assert_eq!(run(|| vec![7; 200_000]), Some(vec![7; 200_000]));
    assert_eq!(run(|| std::process::abort()), None);
    assert_eq!(
        run(|| loop {
            std::hint::spin_loop()
        }),
        None
    );
    if cfg!(target_os = "linux") {
        assert_eq!(
            run(|| vec![std::hint::black_box(Vec::<u8>::with_capacity(8 << 30)).len() as u8]),
            None
        );
    }
}
