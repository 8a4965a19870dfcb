//! What flows through a tunnel once it is open.

use std::io::Write as _;
use std::net::TcpListener;
use std::thread;

use crate::hello::client_hello;
use crate::rig::{PUBLIC, Rig};
use crate::wire::{Wire, echo, mirror};

/// Both ends of a new tunnel to `ok.test:443`.
fn tunnel(rig: &Rig, listener: &TcpListener) -> (Wire, Wire) {
    let mut client = rig.client();
    client.connect("ok.test:443").answered(200);
    (client, Wire::accept(listener))
}

fn rig() -> (Rig, TcpListener) {
    let rig = Rig::new();
    let listener = rig.listener(&format!("{PUBLIC}:443"));
    (rig, listener)
}

/// The same handshake message, in records of 100 bytes.
fn fragmented(hello: &[u8]) -> Vec<u8> {
    let record = |part: &[u8]| [&[22, 3, 1, 0, part.len() as u8], part].concat();
    hello[5..].chunks(100).flat_map(record).collect()
}

#[test]
fn a_client_hello_for_the_target_or_for_no_name_passes_unchanged() {
    let (rig, listener) = rig();
    for hello in
        [client_hello("OK.test"), client_hello(PUBLIC), fragmented(&client_hello("ok.test"))]
    {
        let (mut client, mut server) = tunnel(&rig, &listener);
        hello.chunks(7).for_each(|part| _ = client.send(part));
        assert_eq!(server.bytes(hello.len()), hello);
    }
}

#[test]
fn a_client_hello_for_another_name_never_reaches_the_server() {
    let (rig, listener) = rig();
    for hello in [client_hello("other.test"), fragmented(&client_hello("other.test"))] {
        let (mut client, mut server) = tunnel(&rig, &listener);
        server.send("a greeting does not end the watch");
        client.bytes(33);
        assert_eq!(client.send(hello).rest(), [21, 3, 3, 0, 2, 2, 49]);
        assert_eq!(server.rest(), b"");
        assert_eq!(rig.records().pop().unwrap(), "deny host other.test (host_mismatch)");
    }
}

#[test]
fn tls_that_cannot_be_read_is_closed() {
    let (rig, listener) = rig();
    let warning_first = [&[21, 3, 1, 0, 2, 1, 90][..], &client_hello("other.test")].concat();
    for bytes in [warning_first, vec![22, 3, 1, 0, 5, 1, 0, 0, 1, 0]] {
        let (mut client, mut server) = tunnel(&rig, &listener);
        assert_eq!(client.send(bytes).rest()[0], 21);
        assert_eq!(server.rest(), b"");
    }
}

#[test]
fn bytes_sent_with_the_request_are_checked_like_any_others() {
    let (rig, listener) = rig();
    let socks = [&[5, 1, 0, 5, 1, 0, 3, 7][..], b"ok.test", &[1, 187]].concat();
    for request in [&b"CONNECT ok.test:443 HTTP/1.1\r\n\r\n"[..], &socks] {
        for (name, passes) in [("ok.test", true), ("other.test", false)] {
            let (mut client, hello) = (rig.client(), client_hello(name));
            client.send([request, &hello].concat()).stop_sending();
            assert_eq!(Wire::accept(&listener).rest(), if passes { hello } else { Vec::new() });
        }
    }
}

#[test]
fn every_plain_request_in_a_tunnel_must_name_its_target() {
    let rig = Rig::new();
    rig.server(&format!("{PUBLIC}:80"), mirror);
    for (url, host) in [("/", "other.test"), ("http://other.test/", "ok.test")] {
        let mut client = rig.client();
        assert_eq!(client.socks("ok.test", 80), 0);
        assert!(client.get("/one", "ok.test").answered(200).contains("GET /one HTTP/1.1"));
        assert!(client.get("/two", "OK.test:80").answered(200).contains("GET /two HTTP/1.1"));
        assert!(client.get(url, host).answered(403).contains("host_mismatch"));
        assert_eq!(client.rest(), b"");
    }
    assert_eq!(rig.network.dials().len(), 2);
}

#[test]
fn a_request_cannot_slip_through_by_arriving_in_pieces_or_in_a_loose_spelling() {
    let (rig, listener) = rig();
    let (mut client, mut server) = tunnel(&rig, &listener);
    client.send("GE");
    assert_eq!(server.bytes(2), b"GE");
    client.send("T / HTTP/1.1\r\nHost: other.test\r\n\r\n").answered(400);
    assert_eq!(server.rest(), b"");

    for line in ["\r\nGET  /  HTTP/1.1", "GET / http/1.1", "PRI * HTTP/2.0"] {
        let (mut client, mut server) = tunnel(&rig, &listener);
        client.send(format!("{line}\r\nHost: other.test\r\n\r\n")).rest();
        assert_eq!(server.rest(), b"", "{line}");
    }
}

#[test]
fn a_tunnel_of_plain_requests_ends_with_the_servers_connection() {
    let (rig, listener) = rig();
    let (mut client, mut server) = tunnel(&rig, &listener);
    client.get("/", "ok.test");
    server.message();
    server.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi");
    drop(server);
    assert!(client.answered(200).ends_with("hi"));
    assert_eq!(client.rest(), b"");
}

#[test]
fn other_protocols_pass_whoever_speaks_first_and_each_end_can_close_alone() {
    let (rig, listener) = rig();
    let (mut client, mut server) = tunnel(&rig, &listener);
    server.send("220 ready\r\n");
    assert_eq!(client.bytes(11), b"220 ready\r\n");
    client.send("two words");
    assert_eq!(server.bytes(9), b"two words");
    client.send(" and the rest\n").stop_sending();
    assert_eq!(server.rest(), b" and the rest\n");
    server.send("bye").stop_sending();
    assert_eq!(client.rest(), b"bye");
}

#[test]
fn bulk_streams_arrive_whole_and_unmixed_in_both_directions() {
    let rig = Rig::new();
    rig.server(&format!("{PUBLIC}:443"), echo);
    let stream = |seed| {
        let mut client = rig.client();
        client.connect("ok.test:443").answered(200);
        let mut bytes = vec![0; 4 << 20];
        fastrand::Rng::with_seed(seed).fill(&mut bytes[1..]);
        let (mut writer, sent) = (client.0.get_ref().try_clone().unwrap(), &bytes);
        thread::scope(|scope| {
            scope.spawn(move || writer.write_all(sent).unwrap());
            assert!(client.bytes(bytes.len()) == bytes);
        });
        assert_eq!(client.stop_sending().rest(), b"");
    };
    thread::scope(|scope| (0..4).for_each(|seed| drop(scope.spawn(move || stream(seed)))));
}

#[test]
fn socks_refuses_what_it_does_not_serve() {
    let rig = Rig::new();
    assert_eq!(rig.client().send([5, 1, 1]).rest(), [5, 0xff]);
    for (request, reply) in [([5, 2, 0, 1], 7), ([5, 3, 0, 1], 7), ([5, 1, 0, 9], 8)] {
        let mut client = rig.client();
        client.send([5, 1, 0]).bytes(2);
        assert_eq!(client.send(request).send([0; 6]).rest()[1], reply);
    }
    assert!(rig.network.dials().is_empty());
}
