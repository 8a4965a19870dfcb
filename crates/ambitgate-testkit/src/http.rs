//! HTTP byte by byte, for tests that must control or see exactly what is on the wire.

use std::collections::HashMap;
use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

/// Either end of a connection.
pub struct Connection(BufReader<TcpStream>);

/// A request or a response.
#[derive(Debug)]
pub struct Message {
    pub first_line: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Connection {
    /// `url` is `http://HOST:PORT`.
    pub fn open(url: &str) -> Self {
        TcpStream::connect(url.trim_start_matches("http://")).unwrap().into()
    }

    /// A peer that has closed shows in [`Self::receive`].
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let _ = self.0.get_mut().write_all(bytes.as_ref());
        self
    }

    /// Sends the head of a call. `headers` are whole lines, and say how long the body is.
    pub fn begin(&mut self, operation: &str, token: Option<&str>, headers: &str) -> &mut Self {
        let token = token.map(|token| format!("authorization: Bearer {token}\r\n"));
        let token = token.unwrap_or_default();
        self.send(format!("POST /v1/{operation} HTTP/1.1\r\nhost: test\r\n{token}{headers}\r\n"))
    }

    /// Sends the head of a call, and waits until the server asks for its body.
    #[track_caller]
    pub fn announce(&mut self, operation: &str, token: &str, length: usize) -> &mut Self {
        let headers = format!("content-length: {length}\r\nexpect: 100-continue\r\n");
        assert_eq!(self.begin(operation, Some(token), &headers).reply().status(), 100);
        self
    }

    #[track_caller]
    pub fn call(&mut self, operation: &str, token: Option<&str>, body: impl ToString) -> Message {
        let body = body.to_string();
        let length = format!("content-length: {}\r\n", body.len());
        self.begin(operation, token, &length).send(body).reply()
    }

    #[track_caller]
    pub fn get(&mut self, path: &str) -> Message {
        self.send(format!("GET {path} HTTP/1.1\r\nhost: test\r\n\r\n")).reply()
    }

    #[track_caller]
    pub fn reply(&mut self) -> Message {
        self.receive().expect("the connection was closed with no answer")
    }

    /// `None` if the peer has closed the connection.
    pub fn receive(&mut self) -> Option<Message> {
        let mut lines = (&mut self.0).lines().map(Result::unwrap);
        let first_line = lines.next()?;
        let header = |line: String| {
            let (name, value) = line.split_once(':').unwrap();
            (name.to_lowercase(), value.trim().to_owned())
        };
        let headers: HashMap<_, _> = lines.take_while(|it| !it.is_empty()).map(header).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
        self.0.read_exact(&mut body).unwrap();
        Some(Message { first_line, headers, body })
    }
}

impl From<TcpStream> for Connection {
    fn from(stream: TcpStream) -> Self {
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }
}

impl Message {
    pub fn status(&self) -> u16 {
        self.first_line.split(' ').nth(1).unwrap().parse().unwrap()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// Asserts the status, and returns the body.
    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.status(), status, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }
}
