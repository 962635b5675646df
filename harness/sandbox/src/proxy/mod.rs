//! An HTTP proxy that connects only to allowed hosts. It is the only route out of a sandbox
//! whose network is a list of hosts, and the only route to a preset's model.

mod gateway;
mod keys;
mod relay;
mod tls;
mod upstream;
mod websocket;

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use testbay_base::process::NetnsListeners;
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, RwLock, Semaphore, oneshot};

use super::{Attempt, HostPattern, Job};
use relay::{Relay, Scheme};
use upstream::HttpRoute;

pub use gateway::{Call, Front, Gateway, Meter};
pub use keys::{Key, Keys};
pub use tls::{Tls, crypto_provider};
pub use upstream::{UpstreamProxy, is_loopback};

/// Above the ephemeral port range, and unlikely to be chosen by a test server.
const NAMESPACE_PORT: u16 = 61080;
/// So that one agent cannot use up the descriptors that other trials need.
const MAX_CONNECTIONS: usize = 64;
const MAX_REFUSALS: usize = 100;

type Reply = Response<BoxBody<Bytes, hyper::Error>>;

struct Routes {
    /// `None` allows every host.
    allowed: Option<Vec<HostPattern>>,
    upstream: UpstreamProxy,
    refused: Mutex<Vec<(String, u16)>>,
    gateway: Option<Arc<Gateway>>,
    /// Each call to a model holds a read lock, so the write lock waits for them all.
    in_flight: Arc<RwLock<()>>,
}

impl Routes {
    /// The gateway, and the server that it should relay to, if this host is a model's.
    fn gateway_for(&self, host: &str, port: u16) -> Option<(Arc<Gateway>, (String, u16))> {
        let gateway = self.gateway.as_ref()?;
        Some((Arc::clone(gateway), (gateway.model_host(host, port)?, port)))
    }
}

/// Serves one command, until this is dropped.
pub struct Proxy {
    routes: Arc<Routes>,
    /// Its own port, and then that of each allowed server on loopback.
    ports: Vec<u16>,
    is_in_namespace: bool,
    server: Option<ServerThread>,
}

struct ServerThread {
    listeners: NetnsListeners,
    /// Says how long to wait for the calls that are in flight.
    stop: oneshot::Sender<Duration>,
    thread: JoinHandle<()>,
}

impl Proxy {
    /// With `is_in_namespace`, it listens in the command's network namespace once that exists. Otherwise it
    /// listens on a free port of the machine's loopback.
    pub fn start(
        allowed: Option<&[HostPattern]>,
        upstream: &UpstreamProxy,
        gateway: Option<Arc<Gateway>>,
        is_in_namespace: bool,
    ) -> io::Result<Self> {
        // Clients do not use a proxy for loopback, so such a server appears on its own port.
        let mut local: Vec<(String, u16)> = allowed
            .or(gateway.as_ref().map(|gateway| &gateway.hosts[..]))
            .into_iter()
            .flatten()
            .filter_map(|host| host.local_server())
            .map(|(host, port)| (host.to_owned(), port))
            .collect();
        local.sort_by_key(|(_, port)| *port);
        local.dedup_by_key(|(_, port)| *port);
        let routes = Arc::new(Routes {
            allowed: allowed.map(<[_]>::to_vec),
            upstream: upstream.clone(),
            refused: Mutex::default(),
            gateway,
            in_flight: Arc::default(),
        });
        let ((opened, listeners), (stop, stopped)) =
            (mpsc::channel::<Vec<std::net::TcpListener>>(), oneshot::channel());
        let local_ports = local.iter().map(|(_, port)| *port);
        let mut ports: Vec<u16> = [NAMESPACE_PORT].into_iter().chain(local_ports).collect();
        if !is_in_namespace {
            // Servers on loopback are reached directly then, except for a model's.
            let mut own = vec![std::net::TcpListener::bind((std::net::Ipv4Addr::LOCALHOST, 0))?];
            ports[0] = own[0].local_addr()?.port();
            local.clear();
            for front in routes.gateway.iter().flat_map(|gateway| &gateway.fronts) {
                own.push(front.listener.try_clone()?);
                local.push(front.server.clone());
                ports.push(front.port);
            }
            let _ = opened.send(own);
        }
        let (runtime, own) = (
            tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            Arc::clone(&routes),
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
            runtime.block_on(async {
                let grace = stopped.await.unwrap_or_default();
                drop(tokio::time::timeout(grace, own.in_flight.write()).await);
            });
            // A name lookup cannot be cancelled, and need not be waited for.
            runtime.shutdown_background();
        })?;
        let listeners = NetnsListeners { ports: ports.clone(), opened };
        Ok(Self {
            routes,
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
        // With the whole network, the command's own choice of proxy stands. With a list or a gateway, no other would work.
        let is_optional = self.routes.allowed.is_none() && self.routes.gateway.is_none();
        let position = if is_optional { 0 } else { attempt.variables.len() };
        attempt.variables.splice(position..position, variables);
        if let Some(gateway) = &self.routes.gateway {
            let values = attempt.variables.iter_mut().map(|(_, value)| value);
            for word in values.chain(&mut job.command) {
                if let Some(redirected) = word.to_str().map(|text| gateway.redirect(text)) {
                    *word = redirected.into();
                }
            }
        }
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
        self.routes.refused.lock().map(|refused| refused.clone()).unwrap_or_default()
    }

    /// Waits a little for the end of each reply that the command did not wait for.
    pub fn finish(mut self) {
        self.stop(relay::GRACE);
    }

    fn stop(&mut self, grace: Duration) {
        if let Some(ServerThread { listeners, stop, thread }) = self.server.take() {
            // In case the command never started, and the thread still waits for its listeners.
            let _ = (listeners.opened.send(Vec::new()), stop.send(grace), thread.join());
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stop(Duration::ZERO);
    }
}

async fn accept(
    listener: std::net::TcpListener,
    target: Option<(String, u16)>,
    routes: Arc<Routes>,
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
        let (target, routes, _) = (target.clone(), Arc::clone(&routes), client.set_nodelay(true));
        tokio::spawn(async move {
            if let Some((host, port)) = target {
                if let Some((gateway, server)) = routes.gateway_for(&host, port) {
                    return gateway.serve(client, server, routes).await;
                }
                return tokio::io::copy_bidirectional(
                    &mut client,
                    &mut routes.upstream.tunnel(&host, port).await?,
                )
                .await
                .map(drop);
            }
            let service = hyper::service::service_fn(|request| {
                answer(request, Arc::clone(&routes), Arc::clone(&permit))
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
    routes: Arc<Routes>,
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
    if routes
        .allowed
        .as_ref()
        .is_some_and(|allowed| !allowed.iter().any(|pattern| pattern.allows(&host, port)))
    {
        let entry = (format!("{host:.253}"), port);
        if let Ok(mut refused) = routes.refused.lock()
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
    if let Some((gateway, server)) = routes.gateway_for(&host, port) {
        if !is_tunnel {
            return Arc::new(Relay::new(gateway, routes, server, Scheme::Http))
                .answer(request)
                .await;
        }
        tokio::spawn(async move {
            let (_permit, client) =
                (permit, hyper::upgrade::on(request).await.map_err(io::Error::other)?);
            gateway.serve(TokioIo::new(client), server, routes).await
        });
        return Ok(reply(StatusCode::OK, String::new()));
    }
    let relayed = async {
        if !is_tunnel {
            let route = routes.upstream.route_http(&host, port).await?;
            return forward(request, route).await.map_err(io::Error::other);
        }
        let mut server = routes.upstream.tunnel(&host, port).await?;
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
    Ok(sender.send_request(request).await?.map(BodyExt::boxed))
}

fn reply(status: StatusCode, text: String) -> Reply {
    let mut reply = Response::new(Full::from(text).map_err(|never| match never {}).boxed());
    *reply.status_mut() = status;
    reply
}
