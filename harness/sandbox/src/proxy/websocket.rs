//! Relaying a WebSocket byte for byte, while the meter reads its messages. Codex talks to its model this way.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::sync::Arc;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tungstenite::protocol::{Role, WebSocket};

use super::relay::{GRACE, Relay};

const BUFFER_BYTES: usize = 16 << 10;

/// Each message from the client begins a call, and the server's messages are its reply.
pub(super) async fn relay(
    relay: Arc<Relay>,
    path: String,
    client: OnUpgrade,
    server: OnUpgrade,
) -> io::Result<()> {
    let (client, server) = tokio::try_join!(client, server).map_err(io::Error::other)?;
    let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
    let (mut requests, mut replies) =
        (Messages::read_by(Role::Server), Messages::read_by(Role::Client));
    let (mut sent, mut received) = (vec![0; BUFFER_BYTES], vec![0; BUFFER_BYTES]);
    let (mut mask, mut open, mut deadline) = (relay.gateway.keys.mask(), None, None);
    while deadline.is_none() || open.is_some() {
        tokio::select! {
            count = client.read(&mut sent), if deadline.is_none() => {
                let bytes = &sent[..count.unwrap_or(0)];
                if bytes.is_empty() {
                    deadline = Some(tokio::time::Instant::now() + GRACE);
                }
                for text in requests.feed(bytes)? {
                    let in_flight = Arc::clone(&relay.routes.in_flight).try_read_owned().ok();
                    let meter = Arc::clone(&relay.gateway.meter);
                    let Some(call) = meter.begin(&relay.host, &path, text.as_bytes()) else { return Ok(()) };
                    open = Some((call, in_flight));
                }
                server.write_all(bytes).await?;
                server.flush().await?;
            }
            count = server.read(&mut received) => {
                let count @ 1.. = count? else { break };
                let bytes = mask.pass(&received[..count]);
                for text in replies.feed(&bytes)? {
                    open.take_if(|(call, _)| call.message(&text));
                }
                let _ = (client.write_all(&bytes).await, client.flush().await);
            }
            () = tokio::time::sleep_until(deadline.unwrap_or_else(tokio::time::Instant::now)), if deadline.is_some() => break,
        }
    }
    Ok(())
}

/// Decodes one direction.
struct Messages(WebSocket<Tap>);

impl Messages {
    fn read_by(role: Role) -> Self {
        Self(WebSocket::from_raw_socket(Tap::default(), role, None))
    }

    /// The text messages that these bytes complete.
    fn feed(&mut self, bytes: &[u8]) -> io::Result<Vec<String>> {
        self.0.get_mut().0.extend(bytes);
        let mut texts = Vec::new();
        while self.0.can_read() {
            match self.0.read() {
                Ok(tungstenite::Message::Text(text)) => texts.push(text.to_string()),
                Ok(_) => {}
                Err(tungstenite::Error::Io(_)) => break,
                Err(error) => return Err(io::Error::other(error)),
            }
        }
        Ok(texts)
    }
}

/// A stream that yields the bytes that it was fed, and discards the decoder's own answers to pings.
#[derive(Default)]
struct Tap(VecDeque<u8>);

impl Read for Tap {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.is_empty() { Err(io::ErrorKind::WouldBlock.into()) } else { self.0.read(buffer) }
    }
}

impl Write for Tap {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
