//! Load for bench/proxy.py: clients that send one request again and again.
//!
//!     credential_load (kept | reopened | first_byte) PORT CONNECT CA_FILE REQUEST
//!
//! `kept` and `reopened` print requests a second, on connections that are kept or opened for each.
//! An empty CONNECT opens no tunnel, and an empty CA_FILE means no TLS.

#![expect(clippy::unwrap_used, reason = "a benchmark stops at the first surprise")]

use std::env;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject as _;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

const CLIENTS: usize = 32;
const DURATION: Duration = Duration::from_secs(2);
const STREAMS: usize = 201;

trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let [_, mode, port, connect, ca_file, request] = &env::args().collect::<Vec<_>>()[..] else {
        return eprintln!("run bench/proxy.py");
    };
    let open = || open(port.parse().unwrap(), connect, ca_file);
    if mode == "first_byte" {
        let (mut stream, mut times) = (open().await, Vec::new());
        for _ in 0..STREAMS {
            times.push(exchange(&mut stream, request).await);
        }
        times.sort();
        return println!("{}", times[STREAMS / 2].as_secs_f64());
    }
    let mut streams = join_all((0..CLIENTS).map(|_| open())).await;
    join_all(streams.iter_mut().map(|stream| exchange(stream, request))).await;
    let start = Instant::now();
    let counts = streams.iter_mut().map(async |stream| {
        let mut count = 0;
        while start.elapsed() < DURATION {
            if mode == "reopened" {
                *stream = open().await;
            }
            exchange(stream, request).await;
            count += 1;
        }
        count
    });
    let count: u32 = join_all(counts).await.into_iter().sum();
    println!("{}", f64::from(count) / start.elapsed().as_secs_f64());
}

async fn open(port: u16, connect: &str, ca_file: &str) -> Box<dyn Stream> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.unwrap();
    stream.set_nodelay(true).unwrap();
    if !connect.is_empty() {
        let mut answer = Vec::with_capacity(512);
        stream.write_all(connect.as_bytes()).await.unwrap();
        stream.read_buf(&mut answer).await.unwrap();
        assert!(answer.starts_with(b"HTTP/1.1 200"), "{}", answer.escape_ascii());
    }
    if ca_file.is_empty() {
        return Box::new(stream);
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_file_iter(ca_file).unwrap().flatten());
    let config = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let name = IpAddr::from(Ipv4Addr::LOCALHOST).into();
    Box::new(TlsConnector::from(Arc::new(config)).connect(name, stream).await.unwrap())
}

/// Reads the whole answer, and returns the time to the first byte of its body.
async fn exchange(stream: &mut Box<dyn Stream>, request: &str) -> Duration {
    let (start, mut answer, mut first_byte) = (Instant::now(), Vec::with_capacity(2048), None);
    stream.write_all(request.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
    loop {
        assert!(stream.read_buf(&mut answer).await.unwrap() > 0, "{}", answer.escape_ascii());
        let mut fields = [httparse::EMPTY_HEADER; 16];
        let mut head = httparse::Response::new(&mut fields);
        let httparse::Status::Complete(end) = head.parse(&answer).unwrap() else { continue };
        assert_eq!(head.code, Some(200), "{}", answer.escape_ascii());
        if answer.len() == end {
            continue;
        }
        let first_byte = *first_byte.get_or_insert_with(|| start.elapsed());
        let length = head.headers.iter().find(|it| it.name.eq_ignore_ascii_case("content-length"));
        let length = length.map(|it| str::from_utf8(it.value).unwrap().parse::<usize>().unwrap());
        if length.map_or(answer.ends_with(b"\r\n0\r\n\r\n"), |length| answer.len() == end + length)
        {
            return first_byte;
        }
    }
}
