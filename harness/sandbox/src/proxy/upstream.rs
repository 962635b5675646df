//! Reaching a host directly, or through the caller's own proxy, as on a company's network.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{self, HeaderValue};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::{Host, SandboxError, is_loopback};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

/// The proxy that the caller's `HTTPS_PROXY`, `HTTP_PROXY` or `ALL_PROXY` names, if any. Its password stays in this process.
#[derive(Clone, Default)]
pub struct UpstreamProxy {
    matcher: Option<Arc<Matcher>>,
    /// The variable that names a kind of proxy which we cannot use.
    unsupported: Option<String>,
}

/// What is at the other end of a connection for HTTP requests.
pub(super) enum Peer {
    Server,
    /// The caller's proxy, with the value of its `Proxy-Authorization` header.
    Proxy(Option<HeaderValue>),
}

impl UpstreamProxy {
    pub fn of(host: &Host) -> Self {
        let variable = |name: &str| {
            [name.to_owned(), name.to_uppercase()]
                .into_iter()
                .find_map(|name| Some((host.text_variable(&name)?.trim(), name)))
        };
        let [https, http] = ["https_proxy", "http_proxy"]
            .map(|name| variable(name).or_else(|| variable("all_proxy")));
        if https.is_none() && http.is_none() {
            return Self::default();
        }
        let is_usable = |url: &str| {
            url.parse::<Uri>().is_ok_and(|url| {
                url.host().is_some() && matches!(url.scheme_str(), None | Some("http"))
            })
        };
        let unsupported = [&https, &http].into_iter().flatten().find(|(url, _)| !is_usable(url));
        let unsupported = unsupported.map(|(_, name)| name.clone());
        let [https, http, exempt] =
            [https, http, variable("no_proxy")].map(|found| found.map_or("", |(value, _)| value));
        let matcher = Matcher::builder().https(https).http(http).no(exempt).build();
        Self { matcher: Some(Arc::new(matcher)), unsupported }
    }

    /// Whether the caller has a proxy that we can use.
    pub fn is_usable(&self) -> bool {
        self.matcher.is_some() && self.unsupported.is_none()
    }

    /// Fails if this host would have to be reached through a kind of proxy that we cannot use.
    pub fn require_route(&self, host: &str) -> Result<(), SandboxError> {
        let is_direct = is_loopback(host)
            || self.route("https", host).or_else(|| self.route("http", host)).is_none();
        match &self.unsupported {
            // The value is not shown, because it may hold a password.
            Some(name) if !is_direct => Err(SandboxError::Policy(format!(
                "{name} must be an http:// proxy, such as http://proxy.example:8080, for a `network` list to use it; correct or unset it, or add {host} to NO_PROXY"
            ))),
            _ => Ok(()),
        }
    }

    fn route(&self, scheme: &str, host: &str) -> Option<Intercept> {
        let matcher = self.matcher.as_ref().filter(|_| !is_loopback(host))?;
        matcher.intercept(&format!("{scheme}://{host}").parse().ok()?)
    }

    /// A connection that carries any bytes to the host.
    pub(super) async fn tunnel(&self, host: &str, port: u16) -> io::Result<Box<dyn Connection>> {
        let Some(proxy) = self.route("https", host) else {
            return Ok(Box::new(connect(host, port).await?));
        };
        let server = TokioIo::new(connect_to_proxy(&proxy).await?);
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(server).await.map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        let target = format!("{host}:{port}");
        let mut request = Request::connect(&target).header(header::HOST, &target);
        if let Some(credentials) = proxy.basic_auth() {
            request = request.header(header::PROXY_AUTHORIZATION, credentials);
        }
        let request = request.body(String::new()).map_err(io::Error::other)?;
        let response = tokio::time::timeout(CONNECT_TIMEOUT, sender.send_request(request))
            .await?
            .map_err(io::Error::other)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("your proxy answered {}", response.status())));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(io::Error::other)?)))
    }

    pub(super) async fn route_http(&self, host: &str, port: u16) -> io::Result<(TcpStream, Peer)> {
        Ok(match self.route("http", host) {
            Some(proxy) => {
                (connect_to_proxy(&proxy).await?, Peer::Proxy(proxy.basic_auth().cloned()))
            }
            None => (connect(host, port).await?, Peer::Server),
        })
    }
}

async fn connect_to_proxy(proxy: &Intercept) -> io::Result<TcpStream> {
    let (host, port) =
        (proxy.uri().host().unwrap_or_default(), proxy.uri().port_u16().unwrap_or(80));
    connect(host, port)
        .await
        .map_err(|error| io::Error::other(format!("your proxy at {host}:{port} failed: {error}")))
}

async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    let connecting = TcpStream::connect((host.trim_matches(['[', ']']), port));
    let server = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await??;
    server.set_nodelay(true)?;
    Ok(server)
}
