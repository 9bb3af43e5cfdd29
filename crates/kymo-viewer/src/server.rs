//! The page over HTTP, for whoever has its address.
//!
//! A login node is shared, so loopback alone keeps nobody out: every path starts with a random token. A request must also
//! name this machine as its host, which a page elsewhere cannot do by pointing its own name at loopback.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use crate::{Filter, Viewer, assets};

const TOKEN_BYTES: usize = 16;
/// Cookies of other programs on `localhost` come too.
const MOST_REQUEST_BYTES: usize = 64 << 10;
const MOST_HEADERS: usize = 100;
/// For a connection that sends or takes nothing.
const PATIENCE: Duration = Duration::from_secs(30);
const TEXT: &str = "text/plain";

pub struct Server {
    listener: TcpListener,
    port: u16,
    token: String,
}

struct Response {
    status: &'static str,
    content_type: &'static str,
    body: Vec<u8>,
}

fn refusal(status: &'static str, reason: impl Into<String>) -> Response {
    Response { status, content_type: TEXT, body: reason.into().into_bytes() }
}

impl Server {
    /// Port 0 is any free one.
    pub fn bind(port: u16) -> io::Result<Self> {
        let (listener, mut secret) = (TcpListener::bind((Ipv4Addr::LOCALHOST, port))?, [0; TOKEN_BYTES]);
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self {
            port: listener.local_addr()?.port(),
            listener,
            token: format!("{:032x}", u128::from_le_bytes(secret)),
        })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Of the page, opened on a part of the job.
    pub fn address(&self, filter: &Filter) -> String {
        let query = filter.query();
        format!("http://127.0.0.1:{}/{}/{}{query}", self.port, self.token, if query.is_empty() { "" } else { "#" })
    }

    pub fn serve(&self, viewer: &Viewer) -> ! {
        std::thread::scope(|scope| {
            loop {
                let spawn =
                    |(stream, _)| std::thread::Builder::new().spawn_scoped(scope, || self.converse(viewer, stream));
                if self.listener.accept().and_then(spawn).is_err() {
                    // Out of descriptors or threads, until some connection ends.
                    std::thread::sleep(Duration::from_millis(50));
                }
            }
        })
    }

    /// One request a connection.
    fn converse(&self, viewer: &Viewer, mut stream: TcpStream) -> io::Result<()> {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let (mut buffer, mut length) = (vec![0; MOST_REQUEST_BYTES], 0);
        let Response { status, content_type, body } = loop {
            match stream.read(&mut buffer[length..])? {
                0 => return Ok(()),
                more => length += more,
            }
            let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
            let mut request = httparse::Request::new(&mut headers);
            match request.parse(&buffer[..length]) {
                Ok(httparse::Status::Complete(_)) => break self.respond(viewer, &request),
                Ok(httparse::Status::Partial) if length < buffer.len() => {}
                Ok(_) => break refusal("431 Request Header Fields Too Large", "The request is too long."),
                Err(error) => break refusal("400 Bad Request", format!("That is not HTTP: {error}.")),
            }
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}; charset=utf-8\r\nContent-Length: {}\r\nConnection: close\r\n\
             Cache-Control: no-store\r\nReferrer-Policy: no-referrer\r\nX-Content-Type-Options: nosniff\r\n\
             Cross-Origin-Resource-Policy: same-origin\r\n\
             Content-Security-Policy: default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'\r\n\r\n",
            body.len()
        );
        stream.write_all(&[head.as_bytes(), &body].concat())
    }

    fn respond(&self, viewer: &Viewer, request: &httparse::Request) -> Response {
        let hosts: Vec<_> = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("host")).collect();
        if !matches!(hosts[..], [host] if is_loopback(host.value)) {
            return refusal(
                "403 Forbidden",
                "This server answers only as localhost or 127.0.0.1. From afar, use ssh -L.",
            );
        }
        let target = request.path.and_then(|path| path.strip_prefix('/')?.split_once('/'));
        let Some((_, path)) = target.filter(|(token, _)| self.is_token(token)) else {
            return refusal("403 Forbidden", "Open the whole address that `kymo view` printed, with its last slash.");
        };
        if request.method != Some("GET") {
            return refusal("405 Method Not Allowed", "This server only reads.");
        }
        let (content_type, body) = match path.strip_prefix("api/").map(|question| viewer.answer(question)) {
            Some(Ok(answer)) => ("application/json", answer),
            Some(Err(reason)) => return refusal("400 Bad Request", reason),
            None => match assets::find(path.split('?').next().unwrap_or_default()) {
                Some((content_type, text)) => (content_type, text.into()),
                None => return refusal("404 Not Found", "There is no such file."),
            },
        };
        Response { status: "200 OK", content_type, body }
    }

    /// Compares in constant time.
    fn is_token(&self, text: &str) -> bool {
        let difference =
            text.bytes().zip(self.token.bytes()).fold(0, |bits, (a, b)| std::hint::black_box(bits | a ^ b));
        text.len() == self.token.len() && difference == 0
    }
}

/// With any port, since a tunnel's near end may have another.
fn is_loopback(host: &[u8]) -> bool {
    let host = String::from_utf8_lossy(host).to_ascii_lowercase();
    let name =
        host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(&host[..], |(name, _)| name);
    matches!(name, "localhost" | "127.0.0.1" | "[::1]")
}
