//! An HTTP proxy that connects only to allowed hosts. It is the only route out of a sandbox
//! whose network is a list of hosts, and the only route to a preset's model.

mod gateway;
mod keys;
mod relay;
mod server;
mod tls;
mod upstream;
mod websocket;

use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use testbay_base::process::NetnsListeners;
use testbay_base::sync::locked;
use tokio::sync::{Semaphore, oneshot};

use super::{Attempt, HostPattern, Job};
use server::{Routes, accept};

pub use gateway::{Call, Front, Gateway, Meter};
pub use keys::{Key, Keys};
pub use tls::{Tls, crypto_provider};
pub use upstream::UpstreamProxy;

/// Above the ephemeral port range, and unlikely to be chosen by a test server.
const NAMESPACE_PORT: u16 = 61080;
const NOT_PROXIED: &str = "localhost,127.0.0.1,::1";
/// So that one agent cannot use up the descriptors that other trials need.
const MAX_CONNECTIONS: usize = 64;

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
            connection_limit: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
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
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let own = Arc::clone(&routes);
        let thread = std::thread::Builder::new().spawn(move || {
            let targets = [None].into_iter().chain(local.into_iter().map(Some));
            for (listener, target) in listeners.recv().unwrap_or_default().into_iter().zip(targets)
            {
                runtime.spawn(accept(listener, target, Arc::clone(&own)));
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
        let url = format!("http://127.0.0.1:{}", self.ports[0]);
        let variables = [
            ("http_proxy", url.as_str()),
            ("HTTP_PROXY", &url),
            ("https_proxy", &url),
            ("HTTPS_PROXY", &url),
            ("no_proxy", NOT_PROXIED),
            ("NO_PROXY", NOT_PROXIED),
            ("NODE_USE_ENV_PROXY", "1"),
        ];
        let variables = variables.map(|(name, value)| (name.into(), value.into()));
        // Later variables win. The command may choose another proxy only if it has the whole network and no gateway.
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

    /// Each host and port that was refused, once.
    pub fn refused(&self) -> Vec<(String, u16)> {
        locked(&self.routes.refused).clone()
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
