//! A client's bytes, sent to a real proxy whose only way out leads to a server of our own.

use std::io::{self, Read as _, Write as _};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use ambitgate::lease::Issue;
use ambitgate::{Engine, Home};
use ambitgate_proxy::{Network, Pending, Proxy, Running};
use ambitgate_testkit::lease::manifest;
use serde_json::json;
use tempfile::TempDir;

use crate::{Target, seeds};

/// The one host of the lease, and the address that the policy gives it. That is never dialled.
pub const HOST: &str = "wiki.test";
const ADDRESS: &str = "10.0.0.7";
const CONNECT: &[u8] = b"CONNECT wiki.test:443 HTTP/1.1\r\n\r\n";

pub const HEAD: Target = Target {
    name: "proxy-head",
    seeds: || {
        seeds([
            "CONNECT wiki.test:443 HTTP/1.1\r\nProxy-Authorization: Basic YTpi\r\n\r\n",
            "POST http://wiki.test/a HTTP/1.1\r\nHost: wiki.test\r\nConnection: a, close\r\n\
             Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n",
        ])
    },
    run: send,
};

/// All that follows the version byte.
pub const SOCKS: Target = Target {
    name: "proxy-socks",
    seeds: || {
        seeds([
            &b"\x01\x00\x05\x01\x00\x03\x09wiki.test\x01\xbb\x00"[..],
            b"\x01\x00\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x50",
            b"\x01\x02\x01\x01a\x01b",
        ])
    },
    run: |bytes| send(&[b"\x05", bytes].concat()),
};

/// The first bytes in a tunnel, in which the proxy looks for a host.
pub const TUNNEL: Target = Target {
    name: "proxy-tunnel",
    seeds: || seeds([&hello()[..], b"GET / HTTP/1.1\r\nHost: wiki.test\r\n\r\n", b"SSH-2.0-a\r\n"]),
    run: |bytes| send(&[CONNECT, bytes].concat()),
};

/// The proxy comes to an end with each client that has finished.
fn send(bytes: &[u8]) {
    thread_local! {
        static RIG: Rig = Rig::new();
    }
    let mut client = TcpStream::connect(RIG.with(|rig| rig.address)).unwrap();
    client.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    // The proxy may hang up before it has read everything.
    let _ = client.write_all(bytes).and_then(|()| client.shutdown(Shutdown::Write));
    if let Err(error) = io::copy(&mut client, &mut io::sink()) {
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
    }
}

/// A small TLS ClientHello that names [`HOST`].
pub fn hello() -> Vec<u8> {
    let counted = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let name = counted(&counted(&[&[0], &*counted(HOST.as_bytes())].concat()));
    let extensions = counted(&[&[0, 0], &*name, &[0, 13, 0, 4, 0, 2, 4, 3]].concat());
    let body = [&[3, 3], &[7; 32][..], &[0, 0, 2, 0xc0, 0x2b, 1, 0], &extensions].concat();
    [&[22, 3, 1], &*counted(&[&[1, 0], &*counted(&body)].concat())].concat()
}

struct Rig {
    address: SocketAddr,
    _running: Running,
    _folder: TempDir,
}

impl Rig {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let engine = Engine::open(Home::locate(Some(&folder.path().join("home"))).unwrap());
        let engine = engine.unwrap();
        let policy = format!(
            "providers = []\nallow.hosts = ['*']\negress.resolve = {{ '{HOST}' = '{ADDRESS}' }}"
        );
        fs::write(engine.home().policy_file(), policy).unwrap();
        let issue = Issue::new(manifest(json!({"allow": {"hosts": [HOST]}})));
        let issued = engine.call(issue.in_workspace(folder.path()).unwrap()).unwrap();
        let proxy = Proxy::for_lease(engine, issued.into_lease().unwrap().lease_id);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let running = proxy.network(Arc::new(Stub::new())).start(listener).unwrap();

        // If the lease let nothing through, no target would get past the first refusal.
        let (mut client, mut answer) = (TcpStream::connect(address).unwrap(), [0; 51]);
        client.write_all(&[CONNECT, &hello()].concat()).unwrap();
        client.read_exact(&mut answer).unwrap();
        assert!(answer.ends_with(b"HTTP/1.1 204"), "{}", answer.escape_ascii());
        Self { address, _running: running, _folder: folder }
    }
}

/// Leads to a loopback server, and fails if it is asked for anything that the lease does not grant.
struct Stub(SocketAddr);

impl Stub {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let answer = b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n";
                thread::spawn(move || {
                    stream.read(&mut [0; 8192]).and_then(|_| stream.write(answer))
                });
            }
        });
        Self(address)
    }
}

impl Network for Stub {
    fn resolve<'a>(&'a self, name: &'a str) -> Pending<'a, Vec<IpAddr>> {
        unreachable!("the proxy looked up {name:?}")
    }

    fn connect(&self, address: SocketAddr) -> Pending<'_, tokio::net::TcpStream> {
        assert_eq!(address.ip().to_string(), ADDRESS);
        Box::pin(tokio::net::TcpStream::connect(self.0))
    }
}
