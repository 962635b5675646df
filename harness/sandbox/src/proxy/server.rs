//! The proxy's side of a command's connections: each is refused, tunnelled, forwarded, or given to the gateway.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use testbay_base::sync::locked;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, RwLock, Semaphore};

use super::gateway::Gateway;
use super::relay::{Relay, Scheme};
use super::upstream::{Peer, UpstreamProxy};
use crate::HostPattern;

const MAX_REFUSALS: usize = 100;

pub(super) type Reply = Response<BoxBody<Bytes, hyper::Error>>;

pub(super) struct Routes {
    /// `None` allows every host.
    pub allowed: Option<Vec<HostPattern>>,
    pub upstream: UpstreamProxy,
    pub refused: Mutex<Vec<(String, u16)>>,
    pub gateway: Option<Arc<Gateway>>,
    /// Each call to a model holds a read lock, so the write lock waits for them all.
    pub in_flight: Arc<RwLock<()>>,
    pub connection_limit: Arc<Semaphore>,
}

impl Routes {
    /// The gateway, and the server that it should relay to, if this host is a model's.
    fn gateway_for(&self, host: &str, port: u16) -> Option<(Arc<Gateway>, (String, u16))> {
        let gateway = self.gateway.as_ref()?;
        Some((Arc::clone(gateway), (gateway.model_host(host, port)?, port)))
    }

    /// Whether the allow-list has this host. A refusal is recorded.
    fn admit(&self, host: &str, port: u16) -> bool {
        let Some(allowed) = &self.allowed else { return true };
        if allowed.iter().any(|pattern| pattern.allows(host, port)) {
            return true;
        }
        let (entry, mut refused) = ((format!("{host:.253}"), port), locked(&self.refused));
        if refused.len() < MAX_REFUSALS && !refused.contains(&entry) {
            refused.push(entry);
        }
        false
    }
}

/// With a `target`, the listener stands in for that server on loopback. Without one, it is the HTTP proxy.
pub(super) async fn accept(
    listener: std::net::TcpListener,
    target: Option<(String, u16)>,
    routes: Arc<Routes>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    loop {
        let permit = Arc::clone(&routes.connection_limit).acquire_owned().await;
        let permit = Arc::new(permit.map_err(io::Error::other)?);
        let Ok((mut client, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = client.set_nodelay(true);
        let (target, routes) = (target.clone(), Arc::clone(&routes));
        tokio::spawn(async move {
            if let Some((host, port)) = target {
                if let Some((gateway, server)) = routes.gateway_for(&host, port) {
                    return gateway.serve(client, server, routes).await;
                }
                let mut server = routes.upstream.tunnel(&host, port).await?;
                return copy_bidirectional(&mut client, &mut server).await.map(drop);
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
    let is_http = uri.scheme_str() == Some("http");
    let target = uri.host().map(str::to_owned).zip(uri.port_u16().or(is_http.then_some(80)));
    let Some((host, port)) = target.filter(|_| is_tunnel || is_http) else {
        let message = "this is a proxy; use CONNECT, or a whole http:// URL";
        return Ok(reply(StatusCode::BAD_REQUEST, message.to_owned()));
    };
    if !routes.admit(&host, port) {
        let message = format!("{host}:{port} is not in this attempt's `network`");
        return Ok(reply(StatusCode::FORBIDDEN, message));
    }
    if let Some((gateway, server)) = routes.gateway_for(&host, port) {
        if !is_tunnel {
            let relay = Arc::new(Relay::new(gateway, routes, server, Scheme::Http));
            return relay.answer(request).await;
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
            let (stream, peer) = routes.upstream.route_http(&host, port).await?;
            return forward(request, stream, peer).await.map_err(io::Error::other);
        }
        let mut server = routes.upstream.tunnel(&host, port).await?;
        tokio::spawn(async move {
            let (_permit, client) =
                (permit, hyper::upgrade::on(request).await.map_err(io::Error::other)?);
            copy_bidirectional(&mut TokioIo::new(client), &mut server).await
        });
        Ok(reply(StatusCode::OK, String::new()))
    };
    Ok(relayed.await.unwrap_or_else(|error: io::Error| {
        reply(StatusCode::BAD_GATEWAY, format!("cannot reach {host}:{port}: {error}"))
    }))
}

async fn forward(
    mut request: Request<Incoming>,
    stream: TcpStream,
    peer: Peer,
) -> hyper::Result<Reply> {
    // Overwrite the Host header: another value could select a different virtual host at the same
    // address.
    let host = request.uri().authority().and_then(|authority| {
        authority.as_str().rsplit('@').next()?.parse::<header::HeaderValue>().ok()
    });
    let headers = request.headers_mut();
    headers.remove(header::HOST);
    headers.extend(host.map(|host| (header::HOST, host)));
    headers.remove("proxy-connection");
    headers.remove(header::PROXY_AUTHORIZATION);
    match peer {
        Peer::Proxy(credentials) => {
            headers.extend(credentials.map(|value| (header::PROXY_AUTHORIZATION, value)));
        }
        Peer::Server => {
            *request.uri_mut() =
                request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default();
        }
    }
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?.map(BodyExt::boxed))
}

pub(super) fn reply(status: StatusCode, text: String) -> Reply {
    let mut reply = Response::new(Full::from(text).map_err(|never| match never {}).boxed());
    *reply.status_mut() = status;
    reply
}
