//! Passing a command's requests on to a model's host, and the replies back as they come.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Channel, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::SendRequest;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::sync::{Mutex, oneshot};

use super::gateway::{Call, Gateway};
use super::server::{Reply, Routes, reply};
use super::upstream::{Connection, Peer};
use super::websocket;
use crate::allow_list::bracketed;

/// How long a reply is still read after its client has gone, as its last event says what the call cost.
pub(super) const GRACE: Duration = Duration::from_secs(5);
/// Twice what the model services accept.
const MAX_REQUEST_BYTES: usize = 64 << 20;

/// Relays the requests of one of the command's connections, over one connection to the service.
pub(super) struct Relay {
    pub gateway: Arc<Gateway>,
    pub routes: Arc<Routes>,
    pub host: String,
    port: u16,
    scheme: Scheme,
    server: Mutex<Option<Server>>,
}

/// The service is reached in the way that the command reached the gateway.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scheme {
    Http,
    Https,
}

struct Server {
    sender: SendRequest<Full<Bytes>>,
    peer: Peer,
}

impl Relay {
    pub fn new(
        gateway: Arc<Gateway>,
        routes: Arc<Routes>,
        (host, port): (String, u16),
        scheme: Scheme,
    ) -> Self {
        Self { gateway, routes, host, port, scheme, server: Mutex::default() }
    }

    pub async fn answer(
        self: Arc<Self>,
        mut request: Request<Incoming>,
    ) -> Result<Reply, Infallible> {
        let upgrade = hyper::upgrade::on(&mut request);
        let (head, body) = request.into_parts();
        let Ok(body) = Limited::new(body, MAX_REQUEST_BYTES).collect().await else {
            return Ok(reply(StatusCode::PAYLOAD_TOO_LARGE, "request too large".to_owned()));
        };
        let (body, path) = (body.to_bytes(), head.uri.path().to_owned());
        let posted: &[u8] = if head.method == Method::POST { &body } else { &[] };
        let in_flight = Arc::clone(&self.routes.in_flight).read_owned().await;
        let Some(mut call) = Arc::clone(&self.gateway.meter).begin(&self.host, &path, posted)
        else {
            return Ok(reply(StatusCode::FORBIDDEN, "testbay has stopped this agent".to_owned()));
        };
        // The exchange is a task of its own, so that it outlasts a client that hangs up.
        let ((replied, reply_comes), (client_is_there, client_has_gone)) =
            (oneshot::channel(), oneshot::channel::<Infallible>());
        tokio::spawn(async move {
            let exchange = async {
                match self.send(head, body).await {
                    Ok(mut response) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                        let server = hyper::upgrade::on(&mut response);
                        tokio::spawn(websocket::relay(Arc::clone(&self), path, upgrade, server));
                        let _ = replied.send(response.map(BodyExt::boxed));
                    }
                    Ok(response) => self.pass_back(response, &mut *call, replied).await,
                    Err(error) => {
                        call.fail(&error);
                        let message = format!("cannot reach {}:{}: {error}", self.host, self.port);
                        let _ = replied.send(reply(StatusCode::BAD_GATEWAY, message));
                    }
                }
            };
            tokio::select! {
                () = exchange => {}
                () = async { drop(client_has_gone.await); tokio::time::sleep(GRACE).await } => {}
            }
            drop((call, in_flight));
        });
        let response =
            reply_comes.await.unwrap_or_else(|_| reply(StatusCode::BAD_GATEWAY, String::new()));
        // The body holds the sender, so the task learns when hyper drops the body.
        let hold = move |error| {
            let _ = &client_is_there;
            error
        };
        Ok(response.map(|body| body.map_err(hold).boxed()))
    }

    async fn pass_back(
        &self,
        response: Response<Incoming>,
        call: &mut dyn Call,
        replied: oneshot::Sender<Reply>,
    ) {
        let ((mut head, mut body), mut mask) = (response.into_parts(), self.gateway.keys.mask());
        mask.headers(&mut head.headers);
        call.status(head.status.as_u16(), &head.headers);
        let (mut client, passed) = Channel::new(1);
        let _ = replied.send(Response::from_parts(head, passed.boxed()));
        while let Some(frame) = body.frame().await {
            let bytes = match frame {
                Ok(frame) => mask.pass(&frame.into_data().unwrap_or_default()),
                Err(error) => return client.abort(error),
            };
            call.data(&bytes);
            let _ = client.send_data(bytes.into()).await;
        }
        call.end();
        let _ = client.send_data(mask.finish().into()).await;
    }

    async fn send(&self, mut head: Parts, body: Bytes) -> io::Result<Response<Incoming>> {
        let mut kept = self.server.lock().await;
        let is_open = match kept.as_mut() {
            Some(server) => server.sender.ready().await.is_ok(),
            None => false,
        };
        let server = match kept.as_mut() {
            Some(server) if is_open => server,
            _ => kept.insert(self.connect().await?),
        };
        self.rewrite(&mut head)?;
        if let Peer::Proxy(credentials) = &server.peer {
            head.uri = format!("http://{}{}", self.authority(), head.uri)
                .parse()
                .map_err(io::Error::other)?;
            head.headers
                .extend(credentials.clone().map(|value| (header::PROXY_AUTHORIZATION, value)));
        }
        let request = Request::from_parts(head, Full::new(body));
        server.sender.send_request(request).await.map_err(io::Error::other)
    }

    /// Changes no more than it must, so that the service sees what the program would send without testbay.
    fn rewrite(&self, head: &mut Parts) -> io::Result<()> {
        head.uri = head.uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
        // Another value could select a different site at the same address, and have the key sent there.
        head.headers.insert(header::HOST, self.authority().parse().map_err(io::Error::other)?);
        for name in ["proxy-connection", "proxy-authorization", "sec-websocket-extensions"] {
            head.headers.remove(name);
        }
        // The meter cannot read a compressed reply. Amazon's signature may cover this header.
        let is_signed = head.headers.get(header::AUTHORIZATION).is_some_and(|value| {
            value.to_str().is_ok_and(|text| {
                text.contains("SignedHeaders=") && text.contains("accept-encoding")
            })
        });
        if !is_signed && let Some(encodings) = head.headers.get_mut(header::ACCEPT_ENCODING) {
            *encodings = HeaderValue::from_static("identity");
        }
        if self.scheme == Scheme::Https || self.gateway.allows_key_in_clear(self.port) {
            self.gateway.keys.put_into(head);
        }
        Ok(())
    }

    fn authority(&self) -> String {
        let (host, usual_port) =
            (bracketed(&self.host), if self.scheme == Scheme::Https { 443 } else { 80 });
        if self.port == usual_port { host } else { format!("{host}:{}", self.port) }
    }

    async fn connect(&self) -> io::Result<Server> {
        let (upstream, host) = (&self.routes.upstream, &bracketed(&self.host));
        let (stream, peer): (Box<dyn Connection>, _) = if self.scheme == Scheme::Https {
            let tunnel = upstream.tunnel(host, self.port).await?;
            (self.gateway.tls.connect(&self.host, tunnel).await?, Peer::Server)
        } else {
            let (stream, peer) = upstream.route_http(host, self.port).await?;
            (Box::new(stream), peer)
        };
        let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
        let (sender, connection) = handshake.await.map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        Ok(Server { sender, peer })
    }
}
