//! A stand-in for the vendors' own hosts: a company's proxy on loopback, which answers every `CONNECT` itself, over
//! TLS. No base URL is set, so each program behaves as it does against the real service.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use serde_json::{Value, json};
use tungstenite::protocol::{Role, WebSocket};

use crate::server::{read_request, write_reply};

const HOSTS: [&str; 4] = [
    "api.anthropic.com",
    "api.openai.com",
    "generativelanguage.googleapis.com",
    "docs.example.com",
];
pub const KEY: &str = "sk-real-0123456789abcdef0123456789";

type Answer = dyn Fn(&str) -> (u16, String) + Send + Sync;

pub struct Hosted {
    port: u16,
    certificate: PathBuf,
    answer: Box<Answer>,
    requests: Mutex<Vec<String>>,
    /// Each billed reply counts as 100 tokens in and 10 out.
    billed_replies: AtomicU64,
}

impl Hosted {
    /// Its certificate is self-signed, as `openssl req -x509` makes one, and is written in `folder`.
    pub fn start(
        folder: &Path,
        answer: impl Fn(&str) -> (u16, String) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (key, mut params) = (
            KeyPair::generate().unwrap(),
            CertificateParams::new(HOSTS.map(str::to_owned)).unwrap(),
        );
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let (own, certificate) = (params.self_signed(&key).unwrap(), folder.join("hosted.pem"));
        std::fs::write(&certificate, own.pem()).unwrap();
        #[expect(deprecated, reason = "it is the provider that testbay uses")]
        let config = rustls::ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![own.into()], key.into());
        let (config, listener) =
            (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
        let port = listener.local_addr().unwrap().port();
        let hosted = Arc::new(Self {
            port,
            certificate,
            answer: Box::new(answer),
            requests: Mutex::default(),
            billed_replies: 0.into(),
        });
        let shared = Arc::clone(&hosted);
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let (hosted, tls) = (
                    Arc::clone(&shared),
                    rustls::ServerConnection::new(Arc::clone(&config)).unwrap(),
                );
                std::thread::spawn(move || {
                    client.set_nodelay(true)?;
                    let request = read_request(&mut client)?;
                    if !request.starts_with("CONNECT") {
                        return hosted.reply(client, request);
                    }
                    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                    let mut client = rustls::StreamOwned::new(tls, client);
                    let request = read_request(&mut client)?;
                    hosted.reply(&mut client, request)?;
                    client.conn.send_close_notify();
                    client.flush()
                });
            }
        });
        hosted
    }

    fn reply(&self, mut client: impl Read + Write, request: String) -> std::io::Result<()> {
        let key = request.lines().find_map(|line| {
            line.split_once(": ").filter(|(name, _)| name.eq_ignore_ascii_case("sec-websocket-key"))
        });
        let Some((_, key)) = key else {
            let (status, body) = self.bill(request);
            return write_reply(client, "", status, &body);
        };
        let accept = tungstenite::handshake::derive_accept_key(key.as_bytes());
        write!(
            client,
            "HTTP/1.1 101 -\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: {accept}\r\n\r\n"
        )?;
        client.flush()?;
        let (mut socket, mut history) =
            (WebSocket::from_raw_socket(client, Role::Server, None), Vec::new());
        while let Ok(message) = socket.read() {
            let Ok(mut body) = message.to_string().parse::<Value>() else { continue };
            // A message holds only what is new since the reply that it names.
            if body["previous_response_id"].is_null() {
                history.clear();
            }
            history.extend(body["input"].as_array().into_iter().flatten().cloned());
            body["input"] = json!(history);
            let events = match body["generate"].as_bool() {
                Some(false) => format!(
                    "data: {}",
                    json!({ "type": "response.completed", "response": { "id": "r" } })
                ),
                _ => match self.bill(format!("{}{body}", request.replacen("GET", "POST", 1))) {
                    (200, events) => events,
                    (status, error) => format!(
                        "data: {}",
                        json!({ "type": "error", "status": status, "error": { "message": error } })
                    ),
                },
            };
            for event in events.lines().filter_map(|line| line.strip_prefix("data: ")) {
                socket.send(event.into()).map_err(std::io::Error::other)?;
            }
        }
        Ok(())
    }

    fn bill(&self, request: String) -> (u16, String) {
        let (status, body) = (self.answer)(&request);
        self.billed_replies.fetch_add(body.contains("\"usage").into(), Ordering::Relaxed);
        self.requests.lock().unwrap().push(request);
        (status, body)
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    /// The tokens that it has been sent, and has sent.
    pub fn tokens(&self) -> [u64; 2] {
        [100, 10].map(|each| each * self.billed_replies.load(Ordering::Relaxed))
    }

    /// Gives the command this proxy, its certificate, and every vendor's key.
    pub fn connect<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for name in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] {
            command.env(name, format!("http://127.0.0.1:{}", self.port));
        }
        command.envs(
            ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"].map(|name| (name, KEY)),
        );
        command
            .env("NODE_EXTRA_CA_CERTS", &self.certificate)
            .env_remove("NO_PROXY")
            .env_remove("no_proxy")
    }
}
