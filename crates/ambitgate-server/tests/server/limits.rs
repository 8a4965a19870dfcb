//! Oversized, malformed and slow requests, and overload.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use ambitgate::api::Role;
use ambitgate_server::Limits;
use ambitgate_testkit::eventually;
use ambitgate_testkit::release::candidate;
use serde_json::json;

use crate::{Fixture, asking_for};

const MIB: usize = 1 << 20;

/// A request that passes, padded to `size`.
fn padded(size: usize) -> String {
    let request = asking_for("fresh.md").to_string();
    " ".repeat(size - request.len()) + &request
}

/// So that a stalled test machine does not look like a slow client.
fn patient() -> Limits {
    Limits { wait_limit: Duration::from_secs(300), ..Limits::default() }
}

#[test]
fn a_body_is_refused_before_any_of_it_is_sent() {
    let fixture = Fixture::limited(patient());
    let [retriever, holder, auditor, admin] =
        [Role::Retriever, Role::Holder, Role::Auditor, Role::Admin].map(|role| fixture.token(role));
    let declaring = |token: Option<&str>, size: usize| {
        fixture.connect().begin("gate", token, &format!("content-length: {size}\r\n")).reply()
    };
    declaring(None, 10).is(401);
    declaring(Some(&auditor), 10).is(403);
    let refusal = declaring(Some(&retriever), 64 * MIB + 1).is(413);
    assert_eq!(refusal["reason"], "the retriever role may send at most 64 MiB");
    declaring(Some(&holder), 8 * MIB + 1).is(413);
    declaring(Some(&admin), 2048 * MIB + 1).is(413);
    fixture.connect().announce("release/activate", &admin, 1024 * MIB);
}

#[test]
fn a_body_of_unstated_length_is_cut_off_at_the_limit() {
    let fixture = Fixture::limited(patient());
    let (token, mut connection) = (fixture.token(Role::Holder), fixture.connect());
    let chunk = |text: &str| format!("{:x}\r\n{text}\r\n", text.len());
    let chunked = "transfer-encoding: chunked\r\n";
    connection.begin("gate", Some(&token), chunked).send(chunk(&padded(8 * MIB)));
    connection.send(chunk("")).reply().is(200);
    connection.begin("gate", Some(&token), chunked).send(chunk(&padded(8 * MIB + 1)));
    assert_eq!(connection.reply().is(413)["code"], "request_too_large");
}

#[test]
fn malformed_http_is_refused_and_service_goes_on() {
    let fixture = Fixture::new();
    let token = fixture.token(Role::Retriever);
    let status = |headers: &str, body| {
        fixture.connect().begin("gate", Some(&token), headers).send(body).reply().status()
    };
    assert_eq!(fixture.connect().send(b"\x16\x03\x01 no request\r\n\r\n").reply().status(), 400);
    assert_eq!(status("content-length: 1\r\ncontent-length: 2\r\n", "{}"), 400);
    assert_eq!(status("transfer-encoding: chunked\r\n", "zz\r\n"), 400);
    fixture.connect().call("gate", Some(&token), asking_for("fresh.md")).is(200);
}

#[test]
fn a_head_is_refused_just_past_its_limits() {
    let fixture = Fixture::limited(patient());
    let status = |head: String| fixture.connect().send(head).reply().status();
    let head = |fields: String| format!("GET /healthz HTTP/1.1\r\n{fields}\r\n");
    let bare = head("p: \r\n".into()).len();
    let of_bytes = |size: usize| head(format!("p: {}\r\n", "x".repeat(size - bare)));
    assert_eq!([64 << 10, (64 << 10) + 1].map(of_bytes).map(status), [200, 431]);
    assert_eq!([100, 101].map(|fields| head("p: x\r\n".repeat(fields))).map(status), [200, 431]);
}

#[test]
fn slow_and_silent_clients_are_let_go() {
    let second = Duration::from_secs(1);
    let fixture =
        Fixture::limited(Limits { wait_limit: second, idle: second, ..Limits::default() });
    let token = fixture.token(Role::Retriever);
    // On a stalled machine the server may give up before the first byte, with nobody to tell.
    let refusal = |begin: &dyn Fn(&mut crate::Connection)| {
        eventually("a refusal", || {
            let mut connection = fixture.connect();
            begin(&mut connection);
            connection.receive().map(|reply| (reply.is(408), connection.receive().is_none()))
        })
    };
    let mut silent = fixture.connect();
    let (head, closed) = refusal(&|it| _ = it.send("POST /v1/gate HTTP/1.1\r\nhost:"));
    assert!(head["code"] == "request_timeout" && closed);
    let length = "content-length: 9\r\n";
    let (body, closed) = refusal(&|it| _ = it.begin("gate", Some(&token), length).send("{"));
    assert!(body["code"] == "request_timeout" && closed);
    assert!(silent.receive().is_none());
}

#[test]
fn large_bodies_share_one_allowance_that_small_ones_do_not_need() {
    let fixture = Fixture::limited(Limits { body_memory: MIB, ..patient() });
    let (token, admin) = (fixture.token(Role::Retriever), fixture.token(Role::Admin));
    let gate = |token, size| fixture.connect().call("gate", Some(token), padded(size));
    let hog = eventually("the allowance to run out", || {
        let mut hog = fixture.connect();
        hog.announce("gate", &token, 2 * MIB).send(" ".repeat(MIB));
        thread::sleep(Duration::from_millis(50));
        (gate(&token, MIB / 2).status() == 503).then_some(hog)
    });
    gate(&token, 60_000).is(200);
    gate(&admin, 2 * MIB).is(200);
    drop(hog);
    eventually("the allowance to return", || (gate(&token, MIB).status() == 200).then_some(()));
}

#[test]
fn a_role_that_leaves_large_answers_unread_gets_no_more_until_it_reads() {
    let idle = Duration::from_secs(300);
    let fixture = Fixture::limited(Limits { body_memory: MIB, idle, ..patient() });
    let (admin, retriever) = (fixture.token(Role::Admin), fixture.token(Role::Retriever));
    // The answer repeats the ids, and is more than the sockets hold.
    let long = |n: usize| {
        let mut chunk = candidate("r1", "fresh.md");
        chunk["chunk_id"] = json!(format!("{n:04000}"));
        chunk
    };
    let body = json!(Vec::from_iter((0..3000).map(long))).to_string();
    let mut unread = fixture.connect();
    unread.announce("gate", &admin, body.len()).send(body);

    let status = |token| fixture.connect().call("release/show", Some(token), "").status();
    eventually("a refusal", || (status(&admin) == 503).then_some(()));
    assert_eq!(status(&retriever), 200);
    unread.reply().is(200);
    eventually("service to return", || (status(&admin) == 200).then_some(()));
}

#[test]
fn overload_of_one_role_is_refused_and_leaves_the_others_working() {
    let fixture =
        Fixture::limited(Limits { calls: 1, queue: Duration::from_millis(50), ..patient() });
    let (retriever, admin) = (fixture.token(Role::Retriever), fixture.token(Role::Admin));
    let before = fixture.records();
    thread::scope(|scope| {
        let ((stalled, is_stalled), (resume, resumed)) = (mpsc::channel(), mpsc::channel::<()>());
        scope.spawn(|| {
            fixture.engine.raw_journal().write(move |_| {
                stalled.send(()).unwrap();
                Ok::<_, ambitgate::Error>(resumed.recv())
            })
        });
        is_stalled.recv().unwrap();
        let (answered, answers) = mpsc::channel();
        for answered in [answered.clone(), answered.clone(), answered] {
            let call = || fixture.connect().call("gate", Some(&retriever), asking_for("fresh.md"));
            scope.spawn(move || answered.send(call()).unwrap());
        }
        for refused in answers.iter().take(2) {
            assert_eq!(refused.is(503)["code"], "overloaded");
            assert_eq!(refused.headers["retry-after"], "1");
        }
        fixture.connect().call("token/list", Some(&admin), "").is(200);
        fixture.connect().get("/readyz").is(200);
        drop(resume);
        answers.recv().unwrap().is(200);
    });
    assert_eq!(fixture.records(), before + 1);
}

#[test]
fn at_the_connection_limit_strangers_make_way_and_newcomers_are_told() {
    let idle = Duration::from_secs(300);
    let fixture = Fixture::limited(Limits { connections: 2, idle, ..patient() });
    let token = fixture.token(Role::Retriever);
    let gate = |it: &mut crate::Connection| it.call("gate", Some(&token), asking_for("fresh.md"));
    let (mut first, mut stranger) = (fixture.connect(), fixture.connect());
    gate(&mut first).is(200);
    stranger.get("/healthz").is(200);

    let mut second = fixture.connect();
    gate(&mut second).is(200);
    assert_eq!(stranger.reply().is(503)["code"], "overloaded");
    assert_eq!(gate(&mut fixture.connect()).is(503)["code"], "overloaded");
    gate(&mut first).is(200);

    drop(second);
    eventually("a free place", || (gate(&mut fixture.connect()).status() == 200).then_some(()));
}
