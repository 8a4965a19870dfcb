//! Tokens, and the end of a lease.

use ambitgate::api::Role;
use ambitgate::lease::{LeaseId, Revoke};
use ambitgate::token::{CreateLeaseToken, CreateToken, NewToken, RevokeToken};
use ambitgate_proxy::Proxy;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use crate::rig::{PUBLIC, Rig};
use crate::wire::{Wire, echo, mirror};

fn rig() -> Rig {
    let rig = Rig::with(|engine, _| Proxy::for_tokens(engine));
    rig.server(&format!("{PUBLIC}:443"), echo);
    rig.server(&format!("{PUBLIC}:80"), mirror);
    rig
}

fn token(rig: &Rig, lease_id: LeaseId) -> NewToken {
    rig.engine.call(CreateLeaseToken { lease_id: lease_id.to_string() }).unwrap()
}

fn bearer(token: &NewToken) -> String {
    format!("Proxy-Authorization: Bearer {}\r\n", token.token)
}

fn tunnel(rig: &Rig, token: &NewToken) -> Wire {
    let mut client = rig.client();
    client.connect_with("ok.test:443", &bearer(token)).answered(200);
    client.echoes();
    client
}

fn get(client: &mut Wire, token: &NewToken) -> String {
    client.send(format!("GET http://ok.test/ HTTP/1.1\r\n{}\r\n", bearer(token))).message()
}

fn revoke(rig: &Rig, lease_id: LeaseId) {
    rig.engine.call(Revoke { lease_id, reason: "test".into(), by: None }).unwrap();
}

#[test]
fn a_leases_token_is_the_password_in_every_protocol() {
    let rig = rig();
    let secret = token(&rig, rig.lease_id).token;
    for pair in [format!("agent:{secret}"), format!("{secret}:")] {
        let field = format!("proxy-authorization: basic {}\r\n", BASE64_STANDARD.encode(pair));
        rig.client().connect_with("ok.test:443", &field).answered(200);
    }
    for (password, status) in [(secret.as_str(), 0), ("wrong", 1)] {
        let mut client = rig.client();
        assert_eq!(client.send([5, 2, 0, 2]).bytes(2), [5, 2]);
        let pair = [&[1, 1, b'a', password.len() as u8], password.as_bytes()].concat();
        assert_eq!(client.send(pair).bytes(2), [1, status]);
        if status == 0 {
            assert_eq!(client.socks_request("ok.test", 443), 0);
            client.echoes();
        }
    }
}

#[test]
fn nothing_but_a_leases_token_gets_in() {
    let rig = rig();
    let admin = rig.engine.call(CreateToken { role: Role::Admin, name: None }).unwrap();
    let id = format!("Proxy-Authorization: Bearer {}\r\n", rig.lease_id);
    for field in ["", &id, &bearer(&admin), "Proxy-Authorization: Basic !\r\n"] {
        let answer = rig.client().connect_with("ok.test:443", field).answered(407);
        assert!(answer.contains("Proxy-Authenticate: Basic"));
    }
    rig.client().get("http://ok.test/", "ok.test").answered(407);
    assert_eq!(rig.client().send([5, 1, 0]).rest(), [5, 0xff]);
    assert!(rig.network.queries().is_empty());
}

#[test]
fn a_connection_opened_for_one_lease_is_not_lent_to_another() {
    let rig = rig();
    let (wide, narrow) =
        (token(&rig, rig.lease_id), token(&rig, rig.issue("other.test", json!({}))));
    let mut client = rig.client();
    let answer = get(&mut client, &wide);
    assert!(answer.starts_with("HTTP/1.1 200") && !answer.contains(&wide.token));
    assert!(get(&mut client, &narrow).contains("host_not_granted"));
}

#[test]
fn revocation_closes_that_leases_connections_and_no_others() {
    let rig = rig();
    let (doomed, spared) = (token(&rig, rig.lease_id), token(&rig, rig.issue("*", json!({}))));
    let (mut open, mut kept_alive, mut other) =
        (tunnel(&rig, &doomed), rig.client(), tunnel(&rig, &spared));
    get(&mut kept_alive, &doomed);
    revoke(&rig, rig.lease_id);
    assert_eq!((open.rest(), kept_alive.rest()), (vec![], vec![]));
    other.echoes();
    let queries = rig.network.queries();
    let answer = rig.client().connect_with("ok.test:443", &bearer(&doomed)).answered(403);
    assert!(answer.contains("lease_revoked"));
    assert_eq!(rig.network.queries(), queries);
}

#[test]
fn a_new_connection_does_not_wait_for_the_next_poll_to_be_refused() {
    let rig = rig();
    let (first, second) = (token(&rig, rig.lease_id), token(&rig, rig.lease_id));
    let (mut of_first, _of_second) = (tunnel(&rig, &first), tunnel(&rig, &second));
    rig.engine.call(RevokeToken { id: first.id.clone() }).unwrap();
    rig.client().connect_with("ok.test:443", &bearer(&first)).answered(407);
    revoke(&rig, rig.lease_id);
    rig.client().connect_with("ok.test:443", &bearer(&second)).answered(403);
    assert_eq!(of_first.rest(), b"");
    assert_eq!(rig.network.dials().len(), 2);
}

#[test]
fn expiry_closes_a_tunnel() {
    let rig = rig();
    // On a busy machine a short lease can expire before its tunnel opens; then try a longer one.
    let opened = (0..7).find_map(|doubling| {
        let lease_id = rig.issue("*", json!({"wall_clock_ms": 500 << doubling})).to_string();
        let token = rig.engine.call(CreateLeaseToken { lease_id }).ok()?;
        let mut client = rig.client();
        let answer = client.connect_with("ok.test:443", &bearer(&token)).message();
        answer.starts_with("HTTP/1.1 200").then_some((client, token))
    });
    let (mut client, token) = opened.unwrap();
    assert_eq!(client.rest(), b"");
    let answer = rig.client().connect_with("ok.test:443", &bearer(&token)).answered(403);
    assert!(answer.contains("lease_expired"));
}

#[test]
fn stopping_the_proxy_closes_its_tunnels() {
    let mut rig = rig();
    let mut client = tunnel(&rig, &token(&rig, rig.lease_id));
    rig.stop();
    assert_eq!(client.rest(), b"");
}

#[test]
fn nothing_is_looked_up_or_dialled_if_the_record_cannot_be_written() {
    let rig = Rig::with(|engine, lease_id| {
        let read_only = ambitgate::Engine::open_read_only(engine.home().clone(), None);
        Proxy::for_lease(read_only.unwrap(), lease_id)
    });
    rig.client().connect("ok.test:443").answered(503);
    rig.client().get("http://ok.test/", "ok.test").answered(503);
    assert_eq!(rig.client().socks("ok.test", 443), 1);
    assert!(rig.network.queries().is_empty() && rig.network.dials().is_empty());
}
