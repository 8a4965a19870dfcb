//! Plain HTTP requests that name a whole URL.

use crate::rig::{PUBLIC, Rig};
use crate::wire::{Wire, mirror};

fn rig() -> Rig {
    let rig = Rig::new();
    rig.server(&format!("{PUBLIC}:80"), mirror);
    rig
}

#[test]
fn the_server_gets_the_request_without_what_was_meant_for_the_proxy() {
    let rig = rig();
    let request = "POST http://OK.test/secret?q=1 HTTP/1.1\r\nHost: ok.test\r\nx-KEPT: 1\r\n\
        Proxy-Authorization: Bearer t\r\nProxy-Connection: keep-alive\r\nUpgrade: h2c\r\n\
        Connection: Upgrade, X-Hop, Content-Length\r\nX-Hop: 1\r\nContent-Length: 4\r\n\r\nbody";
    let answer = rig.client().send(request).answered(200);
    let mut arrived: Vec<_> = answer.split_once("\r\n\r\n").unwrap().1.lines().collect();
    arrived.sort_unstable();
    let first = "POST /secret?q=1 HTTP/1.1";
    assert_eq!(arrived, ["", "Content-Length: 4", "Host: ok.test", first, "body", "x-KEPT: 1"]);
    assert_eq!(
        rig.records(),
        ["allow host ok.test:80".into(), format!("allow host ok.test:80 at {PUBLIC}")]
    );
}

#[test]
fn a_kept_alive_connection_is_reused_for_one_host_and_judged_again_for_another() {
    let rig = rig();
    let mut client = rig.client();
    for host in ["ok.test", "ok.test", "other.test"] {
        assert!(client.get(&format!("http://{host}"), host).answered(200).contains("GET / "));
    }
    client.get("http://bad.test/", "bad.test").answered(403);
    assert_eq!(client.rest(), b"");
    assert_eq!(rig.network.queries(), ["ok.test", "other.test"]);
    assert_eq!(rig.records().len(), 5, "two lookups, two dials and a denial");
}

#[test]
fn a_host_field_that_differs_is_refused_on_any_request() {
    let rig = rig();
    for host in ["other.test", "ok.test:81", "ok.test\r\nHost: other.test", "ok.test@other.test"] {
        let dials = rig.network.dials().len();
        rig.client().get("http://ok.test/", host).answered(403);
        assert_eq!(rig.network.dials().len(), dials);
        let mut client = rig.client();
        client.get("http://ok.test/", "ok.test").answered(200);
        assert!(client.get("http://ok.test/", host).answered(403).contains("host_mismatch"));
        assert_eq!(client.rest(), b"");
        assert!(rig.records().pop().unwrap().ends_with("(host_mismatch)"));
    }
}

#[test]
fn a_body_with_two_lengths_hides_no_second_request() {
    let rig = Rig::new();
    let listener = rig.listener(&format!("{PUBLIC}:80"));
    let mut client = rig.client();
    let hidden = "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n";
    client.send(format!(
        "POST http://ok.test/ HTTP/1.1\r\nContent-Length: {}\r\nTransfer-Encoding: chunked\r\n\r\n\
         1\r\nx\r\n0\r\n\r\n{hidden}",
        11 + hidden.len()
    ));
    let mut server = Wire::accept(&listener);
    let head = server.message().to_lowercase();
    assert!(head.contains("transfer-encoding: chunked") && !head.contains("content-length"));
    assert_eq!(server.bytes(11), b"1\r\nx\r\n0\r\n\r\n");
    server.send("HTTP/1.1 204 No Content\r\n\r\n");
    client.answered(204);
    assert_eq!(server.rest(), b"");
}

#[test]
fn an_answer_streams_and_a_server_that_closed_is_dialled_again() {
    let rig = Rig::new();
    let listener = rig.listener(&format!("{PUBLIC}:80"));
    let mut client = rig.client();
    for _ in 0..2 {
        client.get("http://ok.test/", "ok.test");
        let mut server = Wire::accept(&listener);
        server.message();
        server.send("HTTP/1.0 200 OK\r\n\r\nfirst");
        assert!(client.answered(200).contains("Transfer-Encoding: chunked"));
        assert_eq!(client.bytes(10), b"5\r\nfirst\r\n");
        drop(server);
        assert_eq!(client.bytes(5), b"0\r\n\r\n");
    }
    assert_eq!(rig.records().len(), 4, "two lookups and two dials");
}

#[test]
fn a_websocket_works_with_and_without_a_tunnel() {
    let rig = Rig::new();
    rig.server(&format!("{PUBLIC}:80"), |mut wire| {
        assert!(wire.message().contains("Upgrade: websocket"));
        wire.send("HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
        crate::wire::echo(wire);
    });
    let mut tunnelled = rig.client();
    tunnelled.connect("ok.test:80").answered(200);
    for (mut client, url) in [(rig.client(), "http://ok.test/"), (tunnelled, "/")] {
        let answer = client.get(url, "ok.test\r\nConnection: Upgrade\r\nUpgrade: websocket");
        assert!(answer.answered(101).contains("Connection: Upgrade"));
        client.echoes();
    }
}

#[test]
fn a_request_that_is_not_for_a_proxy_says_so() {
    let rig = rig();
    assert!(rig.client().get("/", "ok.test").answered(400).contains("this is a proxy"));
    assert!(rig.client().get("https://ok.test/", "ok.test").answered(400).contains("CONNECT"));
    assert!(rig.network.queries().is_empty());
}

#[test]
fn a_denial_says_if_the_root_policy_lacks_the_host_too() {
    let rig = Rig::under("allow.hosts = ['ok.test']", ambitgate_proxy::Proxy::for_lease);
    let denial = |host: &str| rig.client().get(&format!("http://{host}/"), host).answered(403);
    assert!(denial("ok.test:81").ends_with("it needs `ok.test` in allow.hosts\n"));
    assert!(denial("other.test").ends_with("hosts, and the root policy must allow it first\n"));
}
