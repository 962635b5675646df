//! Opening listening sockets in a sandbox's network namespace from outside it.
//!
//! A socket stays in the namespace where it was created. So a short-lived child joins that
//! namespace, creates the sockets and sends them back, and no testbay process runs in the sandbox.

use std::net::TcpListener;
use std::sync::mpsc::Sender;

/// The ports to listen on, and who gets the listeners before the command starts.
#[derive(Debug, Clone)]
pub struct NetnsListeners {
    pub ports: Vec<u16>,
    pub opened: Sender<Vec<TcpListener>>,
}

#[cfg(target_os = "linux")]
pub use linux::join_on_exec;

#[cfg(not(target_os = "linux"))]
pub fn join_on_exec(_: &mut std::process::Command, _: rustix::process::Pid) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io;
    use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
    use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
    use std::os::unix::net::UnixStream;

    use rustix::net::{self, AddressFamily, SocketType};
    use rustix::process::{Pid, WaitOptions, waitpid};
    use rustix::thread::move_into_link_name_space as join;

    use crate::process::descriptors;

    const NS_GET_USERNS: libc::Ioctl = 0xb701;

    /// A process's network namespace, and the user namespace that owns it.
    fn namespaces_of(init: Pid) -> io::Result<(File, OwnedFd)> {
        let network = File::open(format!("/proc/{init}/ns/net"))?;
        // SAFETY: the request takes no argument, and gives a new descriptor or -1.
        match unsafe { libc::ioctl(network.as_raw_fd(), NS_GET_USERNS) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, and so is ours alone.
            fd => Ok((network, unsafe { OwnedFd::from_raw_fd(fd) })),
        }
    }

    /// Starts `command` in the network namespace of `init`. Anyone but root must enter the user namespace that owns
    /// it too, and is uid 0 there.
    pub fn join_on_exec(command: &mut std::process::Command, init: Pid) -> io::Result<()> {
        let ((network, owner), is_root) =
            (namespaces_of(init)?, rustix::process::geteuid().is_root());
        let hook = move || {
            if !is_root {
                join(owner.as_fd(), None)?;
            }
            Ok(join(network.as_fd(), None)?)
        };
        // SAFETY: the hook makes only system calls.
        unsafe { std::os::unix::process::CommandExt::pre_exec(command, hook) };
        Ok(())
    }

    impl super::NetnsListeners {
        pub fn open(&self, init: Pid) -> io::Result<()> {
            let (network, owner) = namespaces_of(init)?;
            let (parent_socket, child_socket) = UnixStream::pair()?;
            // SAFETY: the child makes only system calls, and ends without running exit handlers.
            let child = unsafe {
                let pid = libc::fork();
                if pid == 0 {
                    // Root's sandbox has no user namespace of its own to join.
                    let _ = join(owner.as_fd(), None);
                    let sent = join(network.as_fd(), None).and_then(|()| {
                        self.ports.iter().try_for_each(|_| send_socket(&child_socket))
                    });
                    libc::_exit(sent.err().map_or(0, |errno| errno.raw_os_error()));
                }
                Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?
            };
            let status = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))?;
            match status.and_then(|(_, status)| status.exit_status()) {
                Some(0) => {}
                errno => return Err(io::Error::from_raw_os_error(errno.unwrap_or(libc::EINTR))),
            }
            let listeners = self
                .ports
                .iter()
                .map(|port| listen(&parent_socket, *port))
                .collect::<io::Result<_>>()?;
            self.opened.send(listeners).map_err(|_| io::Error::other("the proxy has stopped"))
        }
    }

    fn send_socket(channel: &UnixStream) -> rustix::io::Result<()> {
        let new = |family| net::socket(family, SocketType::STREAM, None);
        let socket = new(AddressFamily::INET6).or_else(|_| new(AddressFamily::INET))?;
        descriptors::send(channel, socket)
    }

    fn listen(channel: &UnixStream, port: u16) -> io::Result<TcpListener> {
        let socket = descriptors::receive(channel)?.ok_or(io::ErrorKind::UnexpectedEof)?;
        // Bind the wildcard address, because loopback may not be up yet. The namespace has no other
        // interface.
        let is_dual = net::sockopt::set_ipv6_v6only(&socket, false).is_ok();
        let address =
            if is_dual { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
        // An earlier command in this namespace may have used the port moments ago.
        net::sockopt::set_socket_reuseaddr(&socket, true)?;
        net::bind(&socket, &SocketAddr::new(address, port))?;
        net::listen(&socket, 128)?;
        Ok(socket.into())
    }
}
