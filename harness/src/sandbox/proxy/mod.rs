//! An HTTP proxy that connects only to allowed hosts. It is the only route out of a sandbox
//! whose network is a list of hosts.

mod upstream;

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use upstream::HttpRoute;
pub(crate) use upstream::UpstreamProxy;

use super::{Attempt, HostPattern, Job};
use crate::process::NetnsListeners;

/// Above the ephemeral port range, and unlikely to be chosen by a test server.
const NAMESPACE_PORT: u16 = 61080;
/// So that one agent cannot use up the descriptors that other trials need.
const MAX_CONNECTIONS: usize = 64;
const MAX_REFUSALS: usize = 100;

type Reply = Response<Either<Incoming, Full<Bytes>>>;

struct HostFilter {
    /// `None` allows every host.
    allowed: Option<Vec<HostPattern>>,
    upstream: UpstreamProxy,
    refused: Mutex<Vec<(String, u16)>>,
}

/// Serves one command, until this is dropped.
pub(crate) struct Proxy {
    filter: Arc<HostFilter>,
    /// Its own port, and then that of each allowed server on loopback.
    ports: Vec<u16>,
    is_in_namespace: bool,
    server: Option<ServerThread>,
}

struct ServerThread {
    listeners: NetnsListeners,
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Proxy {
    /// With `is_in_namespace`, it listens in the command's network namespace once that exists. Otherwise it
    /// listens on a free port of the machine's loopback.
    pub fn start(
        allowed: Option<&[HostPattern]>,
        upstream: &UpstreamProxy,
        is_in_namespace: bool,
    ) -> io::Result<Self> {
        // Clients do not use a proxy for loopback, so such a server appears on its own port.
        let mut local: Vec<(String, u16)> = allowed
            .into_iter()
            .flatten()
            .filter_map(|host| host.local_server())
            .map(|(host, port)| (host.to_owned(), port))
            .collect();
        local.sort_by_key(|(_, port)| *port);
        local.dedup_by_key(|(_, port)| *port);
        let filter = Arc::new(HostFilter {
            allowed: allowed.map(<[_]>::to_vec),
            upstream: upstream.clone(),
            refused: Mutex::default(),
        });
        let ((opened, listeners), (stop, stopped)) =
            (mpsc::channel::<Vec<std::net::TcpListener>>(), oneshot::channel());
        let mut port = NAMESPACE_PORT;
        if !is_in_namespace {
            // Servers on loopback are reached directly then, so one listener is enough.
            let listener = std::net::TcpListener::bind((std::net::Ipv4Addr::LOCALHOST, 0))?;
            port = listener.local_addr()?.port();
            let _ = opened.send(vec![listener]);
        }
        let ports: Vec<u16> =
            [port].into_iter().chain(local.iter().map(|(_, port)| *port)).collect();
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
        let listeners = NetnsListeners { ports: ports.clone(), opened };
        Ok(Self {
            filter,
            ports,
            is_in_namespace,
            server: Some(ServerThread { listeners, stop, thread }),
        })
    }

    /// Points a command at the proxy, and lets it connect there.
    pub fn attach(&self, attempt: &mut Attempt, job: &mut Job) {
        if self.is_in_namespace {
            job.listeners = self.server.as_ref().map(|server| server.listeners.clone());
        } else {
            attempt.loopback_ports.clone_from(&self.ports);
        }
        let variables = self.variables().map(|(name, value)| (name.into(), value.into()));
        // With the whole network, the command's own choice of proxy stands. With a list, no other would work.
        let position = if self.filter.allowed.is_none() { 0 } else { attempt.variables.len() };
        attempt.variables.splice(position..position, variables);
    }

    fn variables(&self) -> impl Iterator<Item = (String, String)> + use<> {
        let url = format!("http://127.0.0.1:{}", self.ports[0]);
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
                    &mut filter.upstream.tunnel(&host, port).await?,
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
    if filter
        .allowed
        .as_ref()
        .is_some_and(|allowed| !allowed.iter().any(|pattern| pattern.allows(&host, port)))
    {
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
        if !is_tunnel {
            let route = filter.upstream.route_http(&host, port).await?;
            return forward(request, route).await.map_err(io::Error::other);
        }
        let mut server = filter.upstream.tunnel(&host, port).await?;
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

async fn forward(mut request: Request<Incoming>, route: HttpRoute) -> hyper::Result<Reply> {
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
    let server = match route {
        HttpRoute::Direct(server) => {
            *request.uri_mut() =
                request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default();
            server
        }
        HttpRoute::Proxy(proxy, credentials) => {
            request
                .headers_mut()
                .extend(credentials.map(|value| (header::PROXY_AUTHORIZATION, value)));
            proxy
        }
    };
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
