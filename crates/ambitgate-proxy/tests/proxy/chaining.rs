//! Through a company's proxy.

use std::io::Write as _;
use std::net::TcpListener;

use ambitgate_proxy::{Proxy, Upstream};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject as _;
use serde_json::json;

use crate::credentials::Site;
use crate::hello::client_hello;
use crate::rig::{PUBLIC, Rig};
use crate::wire::Wire;

/// Base64 of `me:p@ss`.
const CREDENTIAL: &str = "Proxy-Authorization: Basic bWU6cEBzcw==\r\n";

fn rig() -> (Rig, TcpListener) {
    let upstream = Upstream::new("http://me:p%40ss@proxy.test:3128", "other.test").unwrap();
    let rig = Rig::with(|engine, lease| Proxy::for_lease(engine, lease).upstream(Some(upstream)));
    rig.network.name("proxy.test", &["192.0.2.1"]);
    let listener = rig.listener("192.0.2.1:3128");
    (rig, listener)
}

#[test]
fn a_tunnel_is_recorded_then_asked_for_by_name_and_still_watched() {
    let (rig, listener) = rig();
    let mut client = rig.client();
    client.connect("Outside.test.:443");
    let mut upstream = Wire::accept(&listener);
    let asked =
        format!("CONNECT outside.test:443 HTTP/1.1\r\nHost: outside.test:443\r\n{CREDENTIAL}\r\n");
    assert_eq!(upstream.message(), asked);
    assert_eq!(rig.network.state.lock().recorded_before, ["allow host outside.test:443"]);
    upstream.send("HTTP/1.1 200 OK\r\n\r\nearly");
    client.answered(200);
    assert_eq!(client.bytes(5), b"early");
    client.send(client_hello("bad.test"));
    assert_eq!(upstream.rest(), b"");
}

#[test]
fn a_plain_request_keeps_its_whole_url_and_gets_the_upstreams_password() {
    let (rig, listener) = rig();
    let mut client = rig.client();
    client.get("http://ok.test/a?b", "ok.test\r\nProxy-Authorization: Bearer ours");
    let mut upstream = Wire::accept(&listener);
    let asked = format!("GET http://ok.test/a?b HTTP/1.1\r\nHost: ok.test\r\n{CREDENTIAL}\r\n");
    assert_eq!(upstream.message(), asked);
    upstream.send("HTTP/1.1 204 No Content\r\n\r\n");
    client.answered(204);
}

#[test]
fn the_upstreams_refusal_is_reported_as_its_own() {
    let (rig, listener) = rig();
    let mut client = rig.client();
    client.connect("ok.test:443");
    let mut upstream = Wire::accept(&listener);
    upstream.message();
    upstream.send("HTTP/1.1 407 Who are you\r\n\r\n");
    assert!(client.answered(502).ends_with("the upstream proxy: it answered 407\n"));
}

#[test]
fn what_is_denied_or_local_never_reaches_the_upstream() {
    let upstream = Upstream::new("proxy.test:3128", "other.test").unwrap();
    let rig = Rig::with(|engine, lease| Proxy::for_lease(engine, lease).upstream(Some(upstream)));
    rig.network.name("inner.test", &[PUBLIC, "10.1.2.3"]);
    rig.client().connect("bad.test:443").answered(403);
    assert!(rig.client().connect("inner.test:443").answered(403).contains("address_not_public"));
    rig.client().connect("wiki.test:443").answered(502);
    rig.client().connect("other.test:443").answered(502);
    assert_eq!(rig.network.dials(), ["10.0.0.7:443".into(), format!("{PUBLIC}:443")]);
    assert_eq!(rig.network.queries(), ["inner.test", "other.test"]);
}

#[test]
fn a_request_that_is_read_goes_through_the_upstream_too() {
    let site = Site::through(Some(Upstream::new("http://me:p%40ss@proxy.test:3128", "").unwrap()));
    site.network.name("proxy.test", &["192.0.2.1"]);
    let (listener, agent) = (site.listener("192.0.2.1:3128"), site.agent(None, json!({})));
    let _client = agent.send("GET http://ok.test/a", "", "");
    let asked = Wire::accept(&listener).message();
    assert!(asked.starts_with("GET http://ok.test/a ") && asked.contains(CREDENTIAL), "{asked}");

    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(site.bundle.as_bytes()).unwrap()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let tls = rustls::ClientConnection::new(config.into(), "ok.test".try_into().unwrap()).unwrap();
    let mut client = rustls::StreamOwned::new(tls, agent.tunnel("ok.test:443").0.into_inner());
    client.write_all(b"GET / HTTP/1.1\r\nHost: ok.test\r\n\r\n").and(client.flush()).unwrap();
    let mut upstream = Wire::accept(&listener);
    assert!(upstream.message().starts_with("CONNECT ok.test:443 "));
    assert_eq!(upstream.send("HTTP/1.1 200 OK\r\n\r\n").bytes(2), [22, 3], "TLS comes first");
}
