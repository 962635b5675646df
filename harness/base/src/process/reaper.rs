//! A subreaper process that kills a command's descendants.
//!
//! bubblewrap needs a reaper too. `--die-with-parent` takes effect only after the namespace is set
//! up, so killing testbay before then would leave the sandbox hanging or unsupervised.
//!
//! The reaper is forked off just before the command is executed. It adopts every orphan, and kills
//! them all when the command exits, or when testbay asks or dies. As a copy of a threaded process it
//! may only make system calls: nothing here allocates, locks or panics.

use std::ffi::CString;
use std::io::{self, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, wait};

/// Makes `command` run under a reaper that reports on `reports`. `pre_exec` hooks that are added later run in
/// the command alone.
pub fn install(command: &mut Command, reports: RawFd, takes_terminal: bool) {
    let supervisor = rustix::process::getpid();
    let hook = move || {
        let watched = become_reaper(supervisor)?;
        // SAFETY: this process has one thread, and both sides go on with system calls only.
        let forked = unsafe { libc::fork() };
        if forked < 0 {
            return Err(io::Error::last_os_error());
        }
        match Pid::from_raw(forked) {
            Some(command) => run_reaper(command, Some(reports), &watched),
            None => {
                // SAFETY: the set is initialised.
                unsafe {
                    libc::sigprocmask(libc::SIG_UNBLOCK, &raw const watched, std::ptr::null_mut())
                };
                // In a new session the command cannot inject input into the caller's terminal.
                rustix::process::setsid()?;
                if takes_terminal {
                    rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
                }
                Ok(())
            }
        }
    };
    // SAFETY: the hook makes only async-signal-safe calls.
    unsafe { command.pre_exec(hook) };
}

/// Like [`install`], for a wrapper that reports its own status and needs no later hook. `posix_spawn` starts
/// it, which saves copying this process a second time. The program's path must be absolute, and its arguments
/// and its whole environment must be set by now.
pub fn install_above_wrapper(command: &mut Command) -> io::Result<()> {
    let supervisor = rustix::process::getpid();
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let arguments = CStringArray::new(words.map(|word| word.as_bytes().to_vec()))?;
    let pairs = command
        .get_envs()
        .filter_map(|(name, value)| Some([name.as_bytes(), b"=", value?.as_bytes()].concat()));
    let variables = CStringArray::new(pairs)?;
    let hook = move || {
        let watched = become_reaper(supervisor)?;
        let (mut pid, arguments, variables) = (0, arguments.as_ptr(), variables.as_ptr());
        // SAFETY: both arrays end in a null pointer, and the attributes and the set are initialised before use.
        let status = unsafe {
            let (mut attributes, mut unblocked) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sigemptyset(&raw mut unblocked);
            libc::posix_spawnattr_init(&raw mut attributes);
            libc::posix_spawnattr_setsigmask(&raw mut attributes, &raw const unblocked);
            libc::posix_spawnattr_setflags(
                &raw mut attributes,
                (libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETPGROUP) as _,
            );
            libc::posix_spawn(
                &raw mut pid,
                *arguments,
                std::ptr::null(),
                &raw const attributes,
                arguments,
                variables,
            )
        };
        match Pid::from_raw(pid).filter(|_| status == 0) {
            Some(wrapper) => run_reaper(wrapper, None, &watched),
            None => Err(io::Error::from_raw_os_error(status)),
        }
    };
    // SAFETY: the hook makes only system calls. On Linux, neither glibc's `posix_spawn` nor musl's allocates.
    unsafe { command.pre_exec(hook) };
    Ok(())
}

/// Strings as `execve` takes them.
struct CStringArray {
    /// As numbers, so that the array can be sent to a hook. The last is null.
    addresses: Vec<usize>,
    _strings: Vec<CString>,
}

impl CStringArray {
    fn new(strings: impl Iterator<Item = Vec<u8>>) -> io::Result<Self> {
        let strings = strings.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let addresses =
            strings.iter().map(|string| string.as_ptr().expose_provenance()).chain([0]).collect();
        Ok(Self { addresses, _strings: strings })
    }

    fn as_ptr(&self) -> *const *mut libc::c_char {
        self.addresses.as_ptr().cast()
    }
}

/// Makes this process a subreaper, and returns the signals that it must wait for.
fn become_reaper(supervisor: Pid) -> io::Result<libc::sigset_t> {
    // Leave the caller's process group, or Ctrl-C would kill the reaper before it has cleaned up.
    rustix::process::setsid()?;
    let watched = block(&[libc::SIGCHLD, libc::SIGTERM]);
    #[cfg(target_os = "linux")]
    {
        rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?;
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    }
    // The supervisor may have died before the signal was requested.
    if rustix::process::getppid() != Some(supervisor) {
        return Err(io::ErrorKind::BrokenPipe.into());
    }
    Ok(watched)
}

fn block(signals: &[libc::c_int]) -> libc::sigset_t {
    extern "C" fn ignore(_: libc::c_int) {}
    // SAFETY: a signal set is plain data, and is initialised before it is used.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&raw mut set);
        for signal in signals {
            libc::sigaddset(&raw mut set, *signal);
            // macOS discards a signal whose action is to ignore it, even while it is blocked.
            libc::signal(*signal, ignore as *const () as libc::sighandler_t);
        }
        libc::sigprocmask(libc::SIG_BLOCK, &raw const set, std::ptr::null_mut());
        set
    }
}

fn run_reaper(command: Pid, reports: Option<RawFd>, watched: &libc::sigset_t) -> ! {
    close_all_but(reports.unwrap_or(RawFd::MAX - 1));
    report(reports, "child-pid", command.as_raw_pid());
    let mut status = None;
    while status.is_none() {
        let mut signal = 0;
        // SAFETY: both pointers are to live values.
        unsafe { libc::sigwait(watched, &raw mut signal) };
        if signal == libc::SIGTERM {
            let _ = rustix::process::kill_process(command, Signal::KILL);
        }
        while let Ok(Some((pid, ended))) = wait(WaitOptions::NOHANG) {
            if pid == command {
                status =
                    ended.exit_status().or(ended.terminating_signal().map(|signal| 128 + signal));
            }
        }
    }
    let _ = kill_process_group(command, Signal::KILL);
    // Killing a child reparents its own children to the reaper, so repeat until none is left.
    while kill_children() && wait(WaitOptions::empty()).is_ok() {
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
    }
    report(reports, "exit-code", status.unwrap_or_default());
    // SAFETY: ends the process without running the parent's exit handlers.
    unsafe { libc::_exit(status.unwrap_or_default()) }
}

/// Kills every child, and returns whether there were any. A child's pid cannot be reused before it
/// is waited for.
fn kill_children() -> bool {
    use rustix::fs::{Mode, OFlags, open};
    let mut buffer = [0; 1 << 14];
    let listing = open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty());
    let length = listing.and_then(|listing| rustix::io::read(listing, &mut buffer)).unwrap_or(0);
    // Only whole entries: each ends with a space.
    let entries = buffer[..length]
        .split_inclusive(|byte| *byte == b' ')
        .filter_map(|entry| entry.strip_suffix(b" "));
    let children =
        entries.filter_map(|entry| Pid::from_raw(std::str::from_utf8(entry).ok()?.parse().ok()?));
    children.filter(|child| rustix::process::kill_process(*child, Signal::KILL).is_ok()).count() > 0
}

fn report(fd: Option<RawFd>, key: &str, value: i32) {
    let Some(fd) = fd else { return };
    let mut line = io::Cursor::new([0; 64]);
    let _ = writeln!(line, "{{\"{key}\": {value}}}");
    // SAFETY: `fd` is the one descriptor that was left open.
    let fd = unsafe { BorrowedFd::borrow_raw(fd) };
    let _ = rustix::io::write(fd, &line.get_ref()[..line.position() as usize]);
}

/// Closes every descriptor but `kept`. The reaper never calls exec, so close-on-exec would not
/// release other threads' pipes.
pub(super) fn close_all_but(kept: RawFd) {
    // SAFETY: nothing in this process uses any other descriptor again.
    unsafe {
        #[cfg(target_os = "linux")]
        if libc::syscall(libc::SYS_close_range, 0, kept - 1, 0) == 0 {
            libc::syscall(libc::SYS_close_range, kept + 1, libc::c_uint::MAX, 0);
            return;
        }
        for fd in (0..libc::getdtablesize().min(1 << 16)).filter(|fd| *fd != kept) {
            libc::close(fd);
        }
    }
}
