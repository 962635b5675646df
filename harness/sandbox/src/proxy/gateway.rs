//! The part of the proxy that serves a model's hosts: it ends the command's TLS, so that it can add the key to each
//! request and show each reply to a meter.

use std::io;
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::sync::Arc;

use hyper::HeaderMap;
use hyper_util::rt::TokioIo;
use regex::Regex;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::keys::Keys;
use super::relay::{Relay, Scheme};
use super::server::Routes;
use super::tls::Tls;
use super::upstream::Connection;
use crate::{HostPattern, is_loopback};

const TLS_HANDSHAKE: u8 = 0x16;

/// The gateway tells this of each request that passes through it.
pub trait Meter: Send + Sync {
    /// `body` is that of a `POST` or a WebSocket message. `None` means that the request must not be sent.
    fn begin(self: Arc<Self>, host: &str, path: &str, body: &[u8]) -> Option<Box<dyn Call>>;

    /// The command broke a handshake off because it does not trust the gateway's certificate.
    fn distrusted(&self, host: &str);
}

/// One request and its reply. If it is dropped before [`Call::end`], the reply was cut short.
pub trait Call: Send {
    /// The request did not reach the service.
    fn fail(&mut self, error: &io::Error);

    fn status(&mut self, status: u16, headers: &HeaderMap);

    /// More of the reply's body.
    fn data(&mut self, bytes: &[u8]);

    /// One message of a WebSocket. Returns whether that was the reply's last.
    fn message(&mut self, text: &str) -> bool;

    fn end(&mut self);
}

pub struct Gateway {
    pub hosts: Vec<HostPattern>,
    pub keys: Keys,
    /// Whether the service's URL starts with `https`, whatever its port.
    pub is_tls_only: bool,
    pub tls: Arc<Tls>,
    pub meter: Arc<dyn Meter>,
    pub fronts: Vec<Front>,
}

/// A port that stands in for a model server on loopback. Clients use no proxy for loopback, so a command that
/// shares the machine's network would otherwise bypass the gateway.
pub struct Front {
    pub(super) listener: TcpListener,
    pub(super) server: (String, u16),
    pub(super) port: u16,
    urls: Regex,
}

impl Front {
    pub fn open(host: &str, port: u16) -> io::Result<Self> {
        let listener =
            TcpListener::bind((host.parse().unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST)), 0))?;
        let may_be_implied = if matches!(port, 80 | 443) { "?" } else { "" };
        let names = format!(r"localhost|127\.0\.0\.1|\[?{}\]?", regex::escape(host));
        let urls =
            format!(r"(?i)(?<host>[/@](?:{names}))(?::{port}){may_be_implied}(?<end>[^\w.:-]|$)");
        Ok(Self {
            port: listener.local_addr()?.port(),
            listener,
            server: (host.to_owned(), port),
            urls: Regex::new(&urls).map_err(io::Error::other)?,
        })
    }

    fn redirect(&self, text: &str) -> String {
        self.urls.replace_all(text, format!("${{host}}:{}${{end}}", self.port)).into_owned()
    }
}

impl Gateway {
    /// The host to relay to, if this one is among the model's. All names of loopback count as one.
    pub(super) fn model_host(&self, host: &str, port: u16) -> Option<String> {
        self.hosts.iter().find_map(|pattern| match pattern.local_server() {
            Some((own, own_port)) => {
                Some(own.to_owned()).filter(|_| own_port == port && is_loopback(host))
            }
            None => Some(host.trim_matches(['[', ']']).to_owned())
                .filter(|_| pattern.allows(host, port)),
        })
    }

    /// Whether the user has said that this port is reached without TLS. A command could otherwise have the key sent
    /// over the network in the clear.
    pub(super) fn allows_key_in_clear(&self, port: u16) -> bool {
        !self.is_tls_only && port != 443 && self.hosts.iter().any(|host| host.port() == Some(port))
    }

    /// The text, with each URL of a model server on loopback pointed at its front.
    pub fn redirect(&self, text: &str) -> String {
        self.fronts.iter().fold(text.to_owned(), |text, front| front.redirect(&text))
    }

    /// Serves one connection that the command made to a model's host.
    pub(super) async fn serve(
        self: Arc<Self>,
        client: impl Connection + 'static,
        (host, port): (String, u16),
        routes: Arc<Routes>,
    ) -> io::Result<()> {
        let mut client = BufReader::new(client);
        let (client, scheme): (Box<dyn Connection>, _) = match client.fill_buf().await?.first() {
            Some(&TLS_HANDSHAKE) => (self.accept_tls(client, &host).await?, Scheme::Https),
            _ => (Box::new(client), Scheme::Http),
        };
        let relay = Arc::new(Relay::new(self, routes, (host, port), scheme));
        let service = hyper::service::service_fn(|request| Arc::clone(&relay).answer(request));
        let server = hyper::server::conn::http1::Builder::new();
        let connection = server.serve_connection(TokioIo::new(client), service);
        connection.with_upgrades().await.map_err(io::Error::other)
    }

    async fn accept_tls(
        &self,
        client: impl Connection + 'static,
        host: &str,
    ) -> io::Result<Box<dyn Connection>> {
        let mut names = vec![host.to_owned()];
        if is_loopback(host) {
            names.extend(["localhost", "127.0.0.1"].map(str::to_owned));
        }
        let accepted = self.tls.acceptor(names)?.accept(client).await.inspect_err(|error| {
            let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
            if matches!(cause, Some(rustls::Error::AlertReceived(_))) {
                self.meter.distrusted(host);
            }
        });
        Ok(Box::new(accepted?))
    }
}

#[test]
fn a_front_takes_only_the_urls_of_its_server() {
    let (usual, implied) =
        (Front::open("localhost", 8080).unwrap(), Front::open("localhost", 80).unwrap());
    for (front, text, expected) in [
        (&usual, r#"url="http://localhost:8080/v1""#, r#"url="http://localhost:PORT/v1""#),
        (&usual, "http://me:word@127.0.0.1:8080", "http://me:word@127.0.0.1:PORT"),
        (
            &usual,
            "http://localhost:80801 http://localhost/",
            "http://localhost:80801 http://localhost/",
        ),
        (
            &implied,
            "http://localhost/v1 http://localhost:3000",
            "http://localhost:PORT/v1 http://localhost:3000",
        ),
    ] {
        assert_eq!(front.redirect(text), expected.replace("PORT", &front.port.to_string()));
    }
}
