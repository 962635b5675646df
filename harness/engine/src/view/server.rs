//! Serving the page on loopback, to whoever has its token.

use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HOST, ORIGIN};
use hyper::{Method, Request, Response, StatusCode};
use serde_json::json;
use testbay_base::error::{Error, Kind};
use testbay_base::fs::random_hex;
use testbay_base::progress::Monitor;
use testbay_base::tree::Checksum;

use super::Runs;

const MAX_REQUEST_BYTES: usize = 1 << 20;
/// How soon it notices Ctrl-C.
const TICK: Duration = Duration::from_millis(100);

pub struct Server {
    listener: TcpListener,
    origin: String,
    site: Arc<Site>,
}

struct Site {
    runs: Runs,
    token: String,
    /// Leads to the token once. Other users can read a browser's arguments, so the browser is given this.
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
        format!(
            "{}/{}/",
            self.origin,
            testbay_base::sync::locked(&self.site.ticket).insert(random_hex(32))
        )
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
        // Any port is allowed, for ssh's forwarding. Another name may be a site that has pointed itself at loopback.
        let host = header(HOST)
            .filter(|host| matches!(host.split(':').next(), Some("127.0.0.1" | "localhost")));
        let is_own = host.is_some_and(|host| {
            header(ORIGIN).is_none_or(|origin| origin == format!("http://{host}"))
        });
        let (given, page) =
            request.uri().path().trim_start_matches('/').split_once('/').unwrap_or_default();
        // Comparing checksums takes no longer for a guess that is partly right.
        let is_given = |secret: &str| {
            is_own && Checksum::of(secret.as_bytes()) == Checksum::of(given.as_bytes())
        };
        if testbay_base::sync::locked(&self.ticket).take_if(|ticket| is_given(ticket)).is_some() {
            let mut response = respond(StatusCode::SEE_OTHER, "text/plain", String::new());
            response.headers_mut().extend(
                format!("/{}/", self.token)
                    .parse()
                    .ok()
                    .map(|place| (hyper::header::LOCATION, place)),
            );
            return Ok(response);
        }
        if !is_given(&self.token) {
            return Ok(respond(
                StatusCode::FORBIDDEN,
                "text/plain",
                "Open the address that `testbay view` printed.\n".to_owned(),
            ));
        }
        Ok(match (request.method(), page) {
            (&Method::GET, "") => {
                let first = format!(
                    "<script type=\"application/json\" id=\"first\">{}</script>\n",
                    super::encode(self.runs.first().into())
                );
                respond(StatusCode::OK, "text/html; charset=utf-8", super::page(&first, ""))
            }
            (&Method::POST, "api") if header(CONTENT_TYPE) == Some("application/json") => {
                let body = Limited::new(request.into_body(), MAX_REQUEST_BYTES)
                    .collect()
                    .await
                    .map(|body| body.to_bytes());
                let work = move || {
                    let body = body.map_err(|_| "the request is over 1 MiB".to_owned())?;
                    let request =
                        serde_json::from_slice(&body).map_err(|error| error.to_string())?;
                    self.runs.answer(request).map(super::encode).map_err(|error| error.to_string())
                };
                match tokio::task::spawn_blocking(work)
                    .await
                    .unwrap_or_else(|error| Err(error.to_string()))
                {
                    Ok(document) => respond(StatusCode::OK, "application/json", document),
                    Err(message) => respond(
                        StatusCode::BAD_REQUEST,
                        "application/json",
                        super::encode(json!({ "error": message })),
                    ),
                }
            }
            _ => respond(StatusCode::NOT_FOUND, "text/plain", String::new()),
        })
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
        response.headers_mut().insert(name, hyper::header::HeaderValue::from_static(value));
    }
    response
}
