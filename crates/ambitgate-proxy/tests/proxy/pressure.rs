//! Bad requests, slow clients and floods, with honest traffic beside them.

use std::time::Duration;

use ambitgate_proxy::{Limits, Proxy};

use crate::rig::{PUBLIC, Rig, TIMEOUT, decisions, eventually};
use crate::wire::{Wire, echo};

const ROOMY: Limits = Limits { handshake: TIMEOUT, waiting: 100, connections: 100 };

/// A proxy, and a tunnel through it that must keep working.
fn rig(limits: Limits) -> (Rig, Wire) {
    let rig = Rig::with(|engine, lease_id| Proxy::for_lease(engine, lease_id).limits(limits));
    rig.server(&format!("{PUBLIC}:443"), echo);
    let mut bystander = rig.client();
    bystander.connect("ok.test:443").answered(200);
    (rig, bystander)
}

#[test]
fn a_malformed_or_huge_request_is_told_so() {
    let (rig, mut bystander) = rig(ROOMY);
    for request in [&b"\x16\x03\x01\x02\x00"[..], b"\x04\x01\0P", b"GET /\r\n\r\n", b"\r\n\r\n"] {
        rig.client().send(request).answered(400);
    }
    rig.client().send("CONNECT ok.test:443 HTTP/1.1\r\n").stop_sending().answered(400);
    rig.client().connect_with("ok.test:443", &"A: b\r\n".repeat(101)).answered(431);
    rig.client().connect(&"a".repeat(200_000)).answered(431);
    assert_eq!(rig.records()[2..], ["deny host (malformed) (malformed_request)"; 7]);
    bystander.echoes();
}

#[test]
fn damaged_requests_always_get_an_end_and_reach_no_denied_host() {
    let (rig, mut bystander) = rig(ROOMY);
    let socks = [&[5, 1, 0, 5, 1, 0, 3, 8][..], b"bad.test", &[1, 187]].concat();
    let plain = b"GET http://bad.test/ HTTP/1.1\r\nHost: bad.test\r\n\r\n";
    let requests = [&socks[..], plain, b"CONNECT bad.test:443 HTTP/1.1\r\n\r\n"];
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..150 {
        let mut request = requests[random.usize(..3)].to_vec();
        let at = random.usize(..request.len());
        match random.u8(..3) {
            0 => request[at] = random.u8(..),
            1 => request.insert(at, random.u8(..)),
            _ => request.truncate(at),
        }
        rig.client().send(request).stop_sending().rest();
    }
    assert!(!rig.network.queries().contains(&"bad.test".into()));
    assert_eq!(rig.network.dials().len(), 1);
    bystander.echoes();
}

#[test]
fn a_slow_client_runs_out_of_time() {
    let limits = Limits { handshake: Duration::from_millis(100), ..ROOMY };
    let rig = Rig::with(|engine, lease_id| Proxy::for_lease(engine, lease_id).limits(limits));
    rig.client().answered(408);
    rig.client().send("CONNECT ok.te").answered(408);
    assert_ne!(rig.client().send([5, 2, 0]).rest(), b"");
}

#[test]
fn only_the_oldest_idle_client_gives_way_to_a_newcomer() {
    let (rig, mut bystander) = rig(Limits { waiting: 8, ..ROOMY });
    let mut idle: Vec<_> = (0..9).map(|_| rig.client()).collect();
    idle[0].answered(408);
    for client in &mut idle[1..] {
        client.connect("ok.test:443").answered(200);
    }
    bystander.echoes();
}

#[test]
fn a_lease_has_a_limited_number_of_connections() {
    let (rig, bystander) = rig(Limits { connections: 1, ..ROOMY });
    assert!(rig.client().connect("ok.test:443").answered(503).contains("too_many_connections"));
    drop(bystander);
    eventually(|| rig.client().connect("ok.test:443").message().starts_with("HTTP/1.1 200"));
}

#[test]
fn a_flood_of_denials_is_counted_in_full_and_hides_no_new_denial() {
    let (mut rig, mut bystander) = rig(ROOMY);
    let counted = |rig: &Rig| -> u64 {
        let entries = decisions(&rig.engine);
        entries.iter().filter_map(|entry| entry.body.get("unrecorded")?.as_u64()).sum()
    };
    let mut sent = 0;
    eventually(|| {
        let mut clients: Vec<_> = (0..50).map(|_| rig.client()).collect();
        clients.iter_mut().for_each(|client| _ = client.connect("bad.test:443"));
        clients.iter_mut().for_each(|client| drop(client.answered(403)));
        sent += 50;
        counted(&rig) > 0
    });
    rig.client().connect("ok.test:22").answered(403);
    rig.client().connect("ok.test:443").answered(200);
    bystander.echoes();
    rig.stop();
    let records = rig.records();
    let itemised = records.iter().filter(|record| record.contains("bad.test")).count() as u64;
    assert_eq!(itemised + counted(&rig), sent);
    assert!(records.contains(&"deny host ok.test:22 (port_not_allowed)".into()));
    assert_eq!(rig.denials.lock().len() as u64, sent + 1);
}
