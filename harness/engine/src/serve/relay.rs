//! Carrying connections from the machine's loopback to the server in the sandbox.

use std::io;
use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;
use std::time::Duration;

use testbay_base::process::descriptors;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

/// Dropping it closes the port and every connection.
pub(super) struct Relay(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Relay {
    /// The server gets one end of a socket pair over `control` for each connection.
    pub fn start(listener: std::net::TcpListener, control: UnixStream) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
        runtime.spawn(async move {
            loop {
                if relay_next(&listener, &control).await.is_err() {
                    // Descriptors have run out, most likely, and trying again at once would spin.
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            }
        });
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().spawn(move || drop(runtime.block_on(stopped)))?;
        Ok(Self(Some((stop, thread))))
    }
}

async fn relay_next(listener: &TcpListener, control: &UnixStream) -> io::Result<()> {
    let (mut client, _) = listener.accept().await?;
    client.set_nodelay(true)?;
    let (mut server, inside) = tokio::net::UnixStream::pair()?;
    descriptors::send(control, inside)?;
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
    Ok(())
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            let _ = (stop.send(()), thread.join());
        }
    }
}
