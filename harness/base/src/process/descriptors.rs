//! Passing an open descriptor to another process over a Unix socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

/// It allocates nothing, so a child may call it between `fork` and `exec`.
pub fn send(channel: &UnixStream, descriptor: impl AsFd) -> rustix::io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let descriptors = [descriptor.as_fd()];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    net::sendmsg(channel, &[IoSlice::new(&[0])], &mut control, SendFlags::DONTWAIT).map(drop)
}

/// Waits for a descriptor. `None` once the other end is closed.
pub fn receive(channel: &UnixStream) -> io::Result<Option<OwnedFd>> {
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let message = rustix::io::retry_on_intr(|| {
        net::recvmsg(channel, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)
    })?;
    if message.bytes == 0 {
        return Ok(None);
    }
    let descriptor = control.drain().find_map(|message| {
        if let RecvAncillaryMessage::ScmRights(mut all) = message { all.next() } else { None }
    });
    // The kernel drops a descriptor that the receiver has no room for.
    let descriptor = descriptor.ok_or(rustix::io::Errno::MFILE)?;
    #[cfg(not(target_os = "linux"))]
    rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::CLOEXEC)?;
    Ok(Some(descriptor))
}
