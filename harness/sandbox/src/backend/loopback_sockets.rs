//! Keeping a command's TCP connections on this machine, without a network namespace.
//!
//! A Landlock rule names a port and no address, so it opens that port on every host. Here a seccomp
//! filter hands each `socket` call to a thread of ours, which answers with a socket that is bound to
//! the loopback device. Undoing that takes `CAP_NET_RAW`. Unlike a filter on `connect`, this reads
//! nothing from the command's memory, so it has no race, and needs no permission to trace.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use seccompiler::BpfProgram;
use testbay_base::process::descriptors;

/// False where another supervisor already has the one listener that a process may have, as in some
/// containers and in WSL.
pub(super) fn is_available() -> bool {
    static IS_AVAILABLE: LazyLock<bool> = LazyLock::new(|| {
        // A filter belongs to one thread, and ends with it.
        let probe = || {
            let is_bound = loopback_socket(AddressFamily::INET, SocketFlags::empty()).is_ok();
            let Ok(filter) = super::seccomp::notify_on_inet_socket() else { return false };
            is_bound && rustix::thread::set_no_new_privs(true).is_ok() && load(&filter).is_ok()
        };
        // If no thread can start, answer yes: the launch then fails too, and reports the real cause.
        std::thread::Builder::new().spawn(probe).map_or(true, |probe| probe.join().unwrap_or(false))
    });
    *IS_AVAILABLE
}

/// An earlier hook must set `no_new_privs`. The answering thread ends with the command's last descendant.
pub(super) fn install(command: &mut Command) -> io::Result<()> {
    let filter = super::seccomp::notify_on_inet_socket().map_err(io::Error::other)?;
    let (ours, theirs) = UnixStream::pair()?;
    std::thread::Builder::new().spawn(move || {
        if let Ok(Some(listener)) = descriptors::receive(&ours) {
            drop(ours);
            answer_requests(&listener);
        }
    })?;
    let hook = move || Ok(descriptors::send(&theirs, load(&filter)?)?);
    // SAFETY: the hook makes only async-signal-safe calls.
    unsafe { command.pre_exec(hook) };
    Ok(())
}

/// Applies the filter to this thread, and gives the descriptor that its requests arrive on.
fn load(filter: &BpfProgram) -> io::Result<OwnedFd> {
    let program =
        libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
    // With the second flag, a signal cannot make `socket` fail with EINTR while we answer it.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel only reads the program, whose instructions have the layout of `sock_filter`.
    match unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, and so is ours alone.
        fd => Ok(unsafe { OwnedFd::from_raw_fd(fd as _) }),
    }
}

fn answer_requests(listener: &OwnedFd) {
    loop {
        let mut ready = [PollFd::new(listener, PollFlags::IN)];
        let polled = rustix::io::retry_on_intr(|| poll(&mut ready, None));
        if polled.is_err() || !ready[0].revents().contains(PollFlags::IN) {
            return;
        }
        // SAFETY: the request is plain data, and the kernel wants it zeroed.
        let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // It fails if the caller has been killed meanwhile.
        if ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request).is_ok()
            && let Err(errno) = send_socket(listener, &request)
        {
            let error = -errno.raw_os_error();
            let mut refusal = libc::seccomp_notif_resp { id: request.id, val: 0, error, flags: 0 };
            let _ = ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut refusal);
        }
    }
}

/// Another filter has already refused all but plain TCP.
fn send_socket(listener: &OwnedFd, request: &libc::seccomp_notif) -> Result<(), Errno> {
    let [family, kind, ..] = request.data.args;
    let flags = SocketFlags::from_bits_retain(kind as _);
    let socket =
        loopback_socket(AddressFamily::from_raw(family as _), flags & SocketFlags::NONBLOCK)?;
    let mut answer = libc::seccomp_notif_addfd {
        id: request.id,
        flags: libc::SECCOMP_ADDFD_FLAG_SEND as _,
        srcfd: socket.as_raw_fd() as _,
        newfd: 0,
        newfd_flags: (flags & SocketFlags::CLOEXEC).bits(),
    };
    ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut answer)
}

fn loopback_socket(family: AddressFamily, flags: SocketFlags) -> Result<OwnedFd, Errno> {
    let socket =
        rustix::net::socket_with(family, SocketType::STREAM, flags | SocketFlags::CLOEXEC, None)?;
    let device = c"lo";
    // SAFETY: the pointer and the length describe the name.
    let status = unsafe {
        let (name, length) = (device.as_ptr().cast(), device.count_bytes() as _);
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_BINDTODEVICE, name, length)
    };
    check(status).map(|()| socket)
}

fn ioctl<T>(listener: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> Result<(), Errno> {
    // SAFETY: each caller in this file passes the structure that its request takes.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) })
}

fn check(status: libc::c_int) -> Result<(), Errno> {
    if status >= 0 {
        return Ok(());
    }
    Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO))
}
