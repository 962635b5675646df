//! An HTTP server on loopback, for as long as the test binary lives.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

pub struct Server {
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets a whole request, and gives the status and the body.
    pub fn start(answer: impl Fn(&str) -> (u16, String) + Send + Sync + 'static) -> Self {
        Self::with_headers(String::new(), answer)
    }

    /// Every reply also has these headers, each of which ends in `\r\n`.
    pub fn with_headers(
        headers: String,
        answer: impl Fn(&str) -> (u16, String) + Send + Sync + 'static,
    ) -> Self {
        let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = Arc::clone(&server.requests);
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let (requests, answer) = (Arc::clone(&requests), Arc::clone(&answer));
                let headers = headers.clone();
                std::thread::spawn(move || {
                    let request = read_request(&mut client)?;
                    let (status, body) = answer(&request);
                    requests.lock().unwrap().push(request);
                    write_reply(client, &headers, status, &body)
                });
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

pub fn write_reply(
    mut client: impl Write,
    headers: &str,
    status: u16,
    body: &str,
) -> std::io::Result<()> {
    let kind = if body.contains("data: ") { "text/event-stream" } else { "application/json" };
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status} -\r\n{headers}Content-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close"
    );
    client.write_all(format!("{head}\r\n\r\n{body}").as_bytes())
}

pub fn read_request(client: impl Read) -> std::io::Result<String> {
    let (mut reader, mut head, mut body) = (BufReader::new(client), String::new(), Vec::new());
    while reader.read_line(&mut head)? > 2 {}
    let length = head
        .to_lowercase()
        .lines()
        .find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
    reader.take(length.unwrap_or(0)).read_to_end(&mut body)?;
    Ok(head + &String::from_utf8_lossy(&body))
}
