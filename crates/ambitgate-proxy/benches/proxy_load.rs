//! Load for bench/proxy.py: a server on loopback, and clients that reach it through a proxy.
//!
//!     proxy_load (connects | stream) SERVER_PORT (PROXY_PORT | direct) TOKEN

#![expect(clippy::unwrap_used, reason = "a benchmark stops at the first surprise")]

#[path = "../tests/proxy/hello.rs"]
mod hello;

use std::io::{Read as _, Write as _};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{env, thread};

const CLIENTS: usize = 16;
const DURATION: Duration = Duration::from_secs(1);
const CHUNK: usize = 1 << 20;

struct Route {
    server: u16,
    proxy: Option<u16>,
    request: String,
    /// A real one, so that reading it is part of what is measured.
    hello: Vec<u8>,
}

fn main() {
    let [_, mode, server, proxy, token] = &env::args().collect::<Vec<_>>()[..] else {
        return eprintln!("run bench/proxy.py");
    };
    let target = format!("127.0.0.1:{server}");
    let route = Route {
        server: server.parse().unwrap(),
        proxy: proxy.parse().ok(),
        request: format!(
            "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\nProxy-Authorization: Bearer {token}\r\n\r\n"
        ),
        hello: hello::client_hello("127.0.0.1"),
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, route.server)).unwrap();
    let streaming = mode == "stream";
    for _ in 0..CLIENTS {
        let (listener, hello) = (listener.try_clone().unwrap(), route.hello.len());
        thread::spawn(move || serve(&listener, hello, streaming));
    }
    println!("{}", if streaming { bytes_a_second(&route) } else { connects_a_second(&route) });
}

/// Answers each ClientHello with one byte, or with bytes for as long as they are taken.
fn serve(listener: &TcpListener, hello: usize, streaming: bool) {
    let answer = vec![1; if streaming { CHUNK } else { 1 }];
    for stream in listener.incoming() {
        let mut stream = stream.unwrap();
        stream.read_exact(&mut vec![0; hello]).unwrap();
        while stream.write_all(&answer).is_ok() && streaming {}
    }
}

fn connects_a_second(route: &Route) -> f64 {
    let start = Instant::now();
    let client = || {
        let rounds = (0..).take_while(|_| start.elapsed() < DURATION);
        rounds.map(|_| route.open().read_exact(&mut [0]).unwrap()).count()
    };
    let count: usize = thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(client)).collect();
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    });
    count as f64 / start.elapsed().as_secs_f64()
}

fn bytes_a_second(route: &Route) -> f64 {
    let (mut stream, mut chunk) = (route.open(), vec![0; CHUNK]);
    let start = Instant::now();
    let rounds = (0..).take_while(|_| start.elapsed() < DURATION);
    let count = rounds.map(|_| stream.read_exact(&mut chunk).unwrap()).count();
    (count * CHUNK) as f64 / start.elapsed().as_secs_f64()
}

impl Route {
    fn open(&self) -> TcpStream {
        let port = self.proxy.unwrap_or(self.server);
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stream.set_nodelay(true).unwrap();
        if self.proxy.is_some() {
            stream.write_all(self.request.as_bytes()).unwrap();
            let mut answer = [0; 512];
            let length = stream.read(&mut answer).unwrap();
            let answer = String::from_utf8_lossy(&answer[..length]);
            assert!(answer.starts_with("HTTP/1.1 200") && answer.ends_with("\r\n\r\n"), "{answer}");
        }
        stream.write_all(&self.hello).unwrap();
        stream
    }
}
