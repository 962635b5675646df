//! The ssh server in the sandbox: who may log in, and which requests are granted.
//!
//! Passwords and every kind of forwarding are refused, which is russh's default.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session, VerifiedPublicKey};
use russh::{Channel, ChannelId, MethodKind, Pty};
use testbay_base::process::descriptors;

use super::keys::ServerKeys;
use super::sftp::SymlinkOrder;
use super::{USER, channel};

/// The part of [`serve`](super::serve) that runs in the sandbox. Its keys and its connections arrive on
/// standard input, and it returns when that is closed.
pub fn run_inside() -> io::Result<()> {
    // Commands run under the same uid, and could otherwise read the host key from this process.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    let mut control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut keys = ServerKeys::default();
    control.read_exact(keys.as_flattened_mut())?;
    let [host_seed, client_key] = keys;
    let mut config = Config::default();
    config.methods = [MethodKind::PublicKey].as_slice().into();
    config.keys = vec![Ed25519Keypair::from_seed(&host_seed).into()];
    // A client first tries no key and those of its agent. A delay would protect nothing, as no key can be guessed.
    config.auth_rejection_time = Duration::ZERO;
    config.inactivity_timeout = None;
    let config = Arc::new(config);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let tasks = runtime.handle().clone();
    std::thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    writeln!(io::stdout(), "ready")?;
    loop {
        let socket = match descriptors::receive(&control) {
            Ok(Some(socket)) => socket,
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => continue,
            ended => return ended.map(drop),
        };
        let config = Arc::clone(&config);
        tasks.spawn(async move {
            let stream = tokio::net::UnixStream::from_std(socket.into())?;
            russh::server::run_stream(config, stream, Connection { client_key }).await?.await
        });
    }
}

struct Connection {
    client_key: [u8; 32],
}

/// These methods only answer each request. [`channel::serve`] gets the requests too, and does the work.
impl Handler for Connection {
    type Error = russh::Error;

    async fn auth_publickey_offered(
        &mut self,
        user: &str,
        offer: russh::server::PublicKeyOffer<'_>,
    ) -> Result<Auth, Self::Error> {
        Ok(self.admits(user, offer.public_key))
    }

    async fn auth_publickey(
        &mut self,
        user: &str,
        key: VerifiedPublicKey<'_>,
    ) -> Result<Auth, Self::Error> {
        Ok(self.admits(user, key.public_key))
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        tokio::spawn(channel::serve(
            channel,
            session.handle(),
            SymlinkOrder::of_client(session.remote_sshid()),
        ));
        reply.accept().await;
        Ok(())
    }

    async fn pty_request(
        &mut self,
        id: ChannelId,
        _: &str,
        _: u32,
        _: u32,
        _: u32,
        _: u32,
        _: &[(Pty, u32)],
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(id)
    }

    async fn shell_request(
        &mut self,
        id: ChannelId,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(id)
    }

    async fn exec_request(
        &mut self,
        id: ChannelId,
        _: &[u8],
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(id)
    }

    async fn subsystem_request(
        &mut self,
        id: ChannelId,
        name: &str,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        if name == channel::SFTP {
            session.channel_success(id)
        } else {
            session.channel_failure(id)
        }
    }

    async fn env_request(
        &mut self,
        id: ChannelId,
        _: &str,
        _: &str,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(id)
    }

    async fn x11_request(
        &mut self,
        id: ChannelId,
        _: bool,
        _: &str,
        _: &str,
        _: u32,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_failure(id)
    }
}

impl Connection {
    fn admits(&self, user: &str, key: &russh::keys::PublicKey) -> Auth {
        let is_ours = key.key_data().ed25519().is_some_and(|key| key.0 == self.client_key);
        if user == USER && is_ours { Auth::Accept } else { Auth::reject() }
    }
}
