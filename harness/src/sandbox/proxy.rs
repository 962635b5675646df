//! An HTTP proxy that connects only to allowed hosts. It is the only route out of a network
//! namespace.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::HostPattern;
use crate::process::NetnsListeners;

/// Above the ephemeral port range, and unlikely to be chosen by a test server.
const PORT: u16 = 61080;
/// So that one agent cannot use up the descriptors that other trials need.
const MAX_CONNECTIONS: usize = 64;
const MAX_REFUSALS: usize = 100;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

type Reply = Response<Either<Incoming, Full<Bytes>>>;

struct HostFilter {
    allowed: Vec<HostPattern>,
    refused: Mutex<Vec<(String, u16)>>,
}

/// Serves one command, until this is dropped.
pub(crate) struct Proxy {
    filter: Arc<HostFilter>,
    server: Option<ServerThread>,
}

struct ServerThread {
    listeners: NetnsListeners,
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Proxy {
    /// Also gives the listeners that the command must be started with.
    pub fn start(allowed: &[HostPattern]) -> io::Result<(Self, NetnsListeners)> {
        // Clients do not use a proxy for loopback, so such a server appears on its own port.
        let mut local: Vec<(String, u16)> = allowed
            .iter()
            .filter_map(|host| host.local_server())
            .map(|(host, port)| (host.to_owned(), port))
            .collect();
        local.sort_by_key(|(_, port)| *port);
        local.dedup_by_key(|(_, port)| *port);
        let ports = [PORT].into_iter().chain(local.iter().map(|(_, port)| *port)).collect();
        let filter = Arc::new(HostFilter { allowed: allowed.to_vec(), refused: Mutex::default() });
        let ((opened, listeners), (stop, stopped)) =
            (mpsc::channel::<Vec<std::net::TcpListener>>(), oneshot::channel());
        let (runtime, own) = (
            tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            Arc::clone(&filter),
        );
        let thread = std::thread::Builder::new().spawn(move || {
            let connection_limit = Arc::new(Semaphore::new(MAX_CONNECTIONS));
            let targets = [None].into_iter().chain(local.into_iter().map(Some));
            for (listener, target) in listeners.recv().unwrap_or_default().into_iter().zip(targets)
            {
                runtime.spawn(accept(
                    listener,
                    target,
                    Arc::clone(&own),
                    Arc::clone(&connection_limit),
                ));
            }
            let _ = runtime.block_on(stopped);
            // A name lookup cannot be cancelled, and need not be waited for.
            runtime.shutdown_background();
        })?;
        let listeners = NetnsListeners { ports, opened };
        let server = ServerThread { listeners: listeners.clone(), stop, thread };
        Ok((Self { filter, server: Some(server) }, listeners))
    }

    /// The environment variables that point a command at the proxy.
    pub fn variables() -> impl Iterator<Item = (String, String)> {
        let url = format!("http://127.0.0.1:{PORT}");
        let pairs = [
            ("http_proxy", url.clone()),
            ("https_proxy", url),
            ("no_proxy", "localhost,127.0.0.1,::1".to_owned()),
        ];
        let both_cases = pairs.into_iter().flat_map(|(name, value)| {
            [(name.to_owned(), value.clone()), (name.to_uppercase(), value)]
        });
        both_cases.chain([("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned())])
    }

    /// Each host and port that was refused, once.
    pub fn refused(&self) -> Vec<(String, u16)> {
        self.filter.refused.lock().map(|refused| refused.clone()).unwrap_or_default()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some(ServerThread { listeners, stop, thread }) = self.server.take() {
            // In case the command never started, and the thread still waits for its listeners.
            let _ = (listeners.opened.send(Vec::new()), stop.send(()), thread.join());
        }
    }
}

async fn accept(
    listener: std::net::TcpListener,
    target: Option<(String, u16)>,
    filter: Arc<HostFilter>,
    connection_limit: Arc<Semaphore>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    loop {
        let permit = Arc::new(
            Arc::clone(&connection_limit).acquire_owned().await.map_err(io::Error::other)?,
        );
        let Ok((mut client, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let (target, filter, _) = (target.clone(), Arc::clone(&filter), client.set_nodelay(true));
        tokio::spawn(async move {
            if let Some((host, port)) = target {
                return tokio::io::copy_bidirectional(
                    &mut client,
                    &mut connect(&host, port).await?,
                )
                .await
                .map(drop);
            }
            let service = hyper::service::service_fn(|request| {
                answer(request, Arc::clone(&filter), Arc::clone(&permit))
            });
            let mut server = hyper::server::conn::http1::Builder::new();
            let connection =
                server.half_close(true).serve_connection(TokioIo::new(client), service);
            connection.with_upgrades().await.map_err(io::Error::other)
        });
    }
}

async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    let server = tokio::time::timeout(
        CONNECT_TIMEOUT,
        TcpStream::connect((host.trim_matches(['[', ']']), port)),
    )
    .await??;
    server.set_nodelay(true)?;
    Ok(server)
}

async fn answer(
    request: Request<Incoming>,
    filter: Arc<HostFilter>,
    permit: Arc<OwnedSemaphorePermit>,
) -> Result<Reply, Infallible> {
    let (uri, is_tunnel) = (request.uri(), request.method() == Method::CONNECT);
    let port = uri.port_u16().or((uri.scheme_str() == Some("http")).then_some(80));
    let Some((host, port)) = uri
        .host()
        .map(str::to_owned)
        .zip(port)
        .filter(|_| is_tunnel || uri.scheme_str() == Some("http"))
    else {
        return Ok(reply(
            StatusCode::BAD_REQUEST,
            "this is a proxy; use CONNECT, or a whole http:// URL".to_owned(),
        ));
    };
    if !filter.allowed.iter().any(|pattern| pattern.allows(&host, port)) {
        let entry = (format!("{host:.253}"), port);
        if let Ok(mut refused) = filter.refused.lock()
            && refused.len() < MAX_REFUSALS
            && !refused.contains(&entry)
        {
            refused.push(entry);
        }
        return Ok(reply(
            StatusCode::FORBIDDEN,
            format!("{host}:{port} is not in this attempt's `network`"),
        ));
    }
    let relayed = async {
        let mut server = connect(&host, port).await?;
        if !is_tunnel {
            return forward(request, server).await.map_err(io::Error::other);
        }
        tokio::spawn(async move {
            let (_permit, client) =
                (permit, hyper::upgrade::on(request).await.map_err(io::Error::other)?);
            tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut server).await
        });
        Ok(reply(StatusCode::OK, String::new()))
    };
    Ok(relayed.await.unwrap_or_else(|error: io::Error| {
        reply(StatusCode::BAD_GATEWAY, format!("cannot reach {host}:{port}: {error}"))
    }))
}

async fn forward(mut request: Request<Incoming>, server: TcpStream) -> hyper::Result<Reply> {
    // Overwrite the Host header: another value could select a different virtual host at the same
    // address.
    let host = request.uri().authority().and_then(|authority| {
        authority.as_str().rsplit('@').next()?.parse::<header::HeaderValue>().ok()
    });
    request.headers_mut().remove(header::HOST);
    request.headers_mut().extend(host.map(|host| (header::HOST, host)));
    for name in ["proxy-connection", "proxy-authorization"] {
        request.headers_mut().remove(name);
    }
    *request.uri_mut() =
        request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default();
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(server)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?.map(Either::Left))
}

fn reply(status: StatusCode, text: String) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(text)));
    *reply.status_mut() = status;
    reply
}
