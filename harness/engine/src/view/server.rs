//! Serving the page on loopback, to whoever has its token.

use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue, LOCATION, ORIGIN};
use hyper::{Method, Request, Response, StatusCode};
use serde_json::json;
use testbay_base::error::{Error, Kind};
use testbay_base::fs::random_hex;
use testbay_base::progress::Monitor;
use testbay_base::sync::locked;
use testbay_base::tree::Checksum;

use super::{Runs, embed, encode};

const MAX_REQUEST_BYTES: usize = 1 << 20;
/// How often the server checks for Ctrl-C.
const TICK: Duration = Duration::from_millis(100);

pub struct Server {
    listener: TcpListener,
    origin: String,
    site: Arc<Site>,
}

struct Site {
    runs: Runs,
    token: String,
    /// A one-time secret that redirects to the token. The browser is started with it, because other users can read a
    /// program's arguments.
    ticket: Mutex<Option<String>>,
}

impl Server {
    /// With port 0, any free one is taken.
    pub fn bind(runs: Runs, port: u16) -> Result<Self, Error> {
        let bind = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            listener.set_nonblocking(true)?;
            Ok((listener.local_addr()?, listener))
        };
        let (address, listener) = bind().map_err(|error: std::io::Error| {
            Error::usage(format!("cannot listen on port {port}: {error}; choose another --port"))
        })?;
        let site = Site { runs, token: random_hex(32), ticket: Mutex::default() };
        Ok(Self { listener, origin: format!("http://{address}"), site: Arc::new(site) })
    }

    pub fn url(&self) -> String {
        format!("{}/{}/", self.origin, self.site.token)
    }

    /// An address that works once.
    pub fn ticket(&self) -> String {
        format!("{}/{}/", self.origin, locked(&self.site.ticket).insert(random_hex(32)))
    }

    /// Serves until the monitor is cancelled.
    pub fn run(self, monitor: &Monitor) -> Result<(), Error> {
        let serve = async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            while monitor.check().is_ok() {
                let Ok(Ok((client, _))) = tokio::time::timeout(TICK, listener.accept()).await
                else {
                    continue;
                };
                let site = Arc::clone(&self.site);
                let service =
                    hyper::service::service_fn(move |request| Arc::clone(&site).answer(request));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(hyper_util::rt::TokioIo::new(client), service),
                );
            }
            Ok(())
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.and_then(|runtime| runtime.block_on(serve)).map_err(|error: std::io::Error| {
            Error::new(Kind::Io, format!("cannot serve the page: {error}"))
        })
    }
}

impl Site {
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<String>, Infallible> {
        let header =
            |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        // Any port is allowed, for ssh's forwarding. Other host names are refused, against DNS rebinding.
        let host = header(HOST)
            .filter(|host| matches!(host.split(':').next(), Some("127.0.0.1" | "localhost")));
        let is_own = host.is_some_and(|host| {
            header(ORIGIN).is_none_or(|origin| origin == format!("http://{host}"))
        });
        let (given, page) =
            request.uri().path().trim_start_matches('/').split_once('/').unwrap_or_default();
        // Checksums are compared, so that timing does not show how much of a guess was right.
        let is_given = |secret: &str| {
            is_own && Checksum::of(secret.as_bytes()) == Checksum::of(given.as_bytes())
        };
        if locked(&self.ticket).take_if(|ticket| is_given(ticket)).is_some() {
            let mut response = respond(StatusCode::SEE_OTHER, "text/plain", String::new());
            let location = HeaderValue::from_str(&format!("/{}/", self.token));
            response.headers_mut().extend(location.ok().map(|location| (LOCATION, location)));
            return Ok(response);
        }
        if !is_given(&self.token) {
            let advice = "Open the address that `testbay view` printed.\n".to_owned();
            return Ok(respond(StatusCode::FORBIDDEN, "text/plain", advice));
        }
        Ok(match (request.method(), page) {
            (&Method::GET, "") => {
                let first = embed("first", &encode(self.runs.first().into()));
                respond(StatusCode::OK, "text/html; charset=utf-8", super::page(&first, ""))
            }
            (&Method::POST, "api") if header(CONTENT_TYPE) == Some("application/json") => {
                let (status, document) = match self.call_api(request.into_body()).await {
                    Ok(document) => (StatusCode::OK, document),
                    Err(message) => (StatusCode::BAD_REQUEST, encode(json!({ "error": message }))),
                };
                respond(status, "application/json", document)
            }
            _ => respond(StatusCode::NOT_FOUND, "text/plain", String::new()),
        })
    }

    async fn call_api(self: Arc<Self>, body: Incoming) -> Result<String, String> {
        let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await;
        let body = body.map_err(|_| "the request is over 1 MiB")?.to_bytes();
        let request = serde_json::from_slice(&body).map_err(|error| error.to_string())?;
        let work = move || self.runs.answer(request).map(encode).map_err(|error| error.to_string());
        tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
    }
}

fn respond(status: StatusCode, media_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    for (name, value) in [
        ("content-type", media_type),
        ("cache-control", "no-store"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("x-dns-prefetch-control", "off"),
        ("x-frame-options", "DENY"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
