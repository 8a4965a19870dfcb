//! Either end of a connection, spoken by hand.

use std::io::{self, BufRead as _, BufReader, ErrorKind, Read as _, Write as _};
use std::net::{Shutdown, TcpListener, TcpStream};

use crate::rig::TIMEOUT;

pub struct Wire(pub BufReader<TcpStream>);

impl Wire {
    pub fn new(stream: TcpStream) -> Self {
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn accept(listener: &TcpListener) -> Self {
        Self::new(listener.accept().unwrap().0)
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    pub fn stop_sending(&mut self) -> &mut Self {
        self.0.get_ref().shutdown(Shutdown::Write).unwrap();
        self
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    /// All that comes until the other end closes, which it must.
    pub fn rest(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut bytes) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
        bytes
    }

    /// An HTTP message with the body that its `Content-Length` gives. Empty at the end.
    pub fn message(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && self.0.read_line(&mut head).is_ok_and(|n| n > 0) {}
        let lower = head.to_lowercase();
        let length = lower.lines().find_map(|line| line.strip_prefix("content-length: "));
        let body = self.bytes(length.map_or(0, |length| length.parse().unwrap()));
        head + str::from_utf8(&body).unwrap()
    }

    /// Asserts that the next message is an answer with this status.
    #[track_caller]
    pub fn answered(&mut self, status: u16) -> String {
        let message = self.message();
        assert!(message.starts_with(&format!("HTTP/1.1 {status} ")), "{message}");
        message
    }

    pub fn connect(&mut self, target: &str) -> &mut Self {
        self.connect_with(target, "")
    }

    pub fn connect_with(&mut self, target: &str, fields: &str) -> &mut Self {
        self.send(format!("CONNECT {target} HTTP/1.1\r\n{fields}\r\n"))
    }

    pub fn get(&mut self, url: &str, host: &str) -> &mut Self {
        self.send(format!("GET {url} HTTP/1.1\r\nHost: {host}\r\n\r\n"))
    }

    /// A SOCKS5 CONNECT by name with no password, and the reply's code.
    pub fn socks(&mut self, name: &str, port: u16) -> u8 {
        assert_eq!(self.send([5, 1, 0]).bytes(2), [5, 0]);
        self.socks_request(name, port)
    }

    pub fn socks_request(&mut self, name: &str, port: u16) -> u8 {
        let request = [&[5, 1, 0, 3, name.len() as u8], name.as_bytes(), &port.to_be_bytes()];
        self.send(request.concat()).bytes(10)[1]
    }

    #[track_caller]
    pub fn echoes(&mut self) {
        assert_eq!(self.send("ping").bytes(4), b"ping");
    }
}

pub fn echo(mut wire: Wire) {
    let mut back = wire.0.get_ref().try_clone().unwrap();
    let _ = io::copy(&mut wire.0, &mut back);
}

/// A web server whose answer's body is the request, as it arrived.
pub fn mirror(mut wire: Wire) {
    loop {
        let request = wire.message();
        if request.is_empty() {
            return;
        }
        wire.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{request}", request.len()));
    }
}
