//! Bad messages and bad servers get a protocol error, and let no call through.

use std::fs;

use ambitgate_mcp::MAX_MESSAGE_BYTES;
use ambitgate_testkit::eventually;
use serde_json::{Value, json};

use crate::fixture::Fixture;
use crate::session::*;

#[test]
fn a_message_with_no_single_meaning_is_refused() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    let good = call(1, "echo", json!({"a": 1})).to_string();
    let with = |old: &str, new: &str| good.replace(old, new).into_bytes();
    let name = r#""name":"echo""#;
    for (line, code, id) in [
        (b"hello".to_vec(), -32700, None),
        (good.as_bytes()[..good.len() - 1].to_vec(), -32700, Some(1)),
        (format!("{good}{good}").into(), -32700, Some(1)),
        ([&good.as_bytes()[..good.len() - 7], b"\xff\":1}}}"].concat(), -32700, Some(1)),
        (with(name, r#""name":"secret","name":"echo""#), -32700, Some(1)),
        (with(r#""a":1"#, r#""a":1,"\u0061":2"#), -32700, Some(1)),
        (with(":1}", &format!(":{}{}}}", "[".repeat(9999), "]".repeat(9999))), -32700, Some(1)),
        (format!("[{good}]").into(), -32600, None),
        (with(r#""id":1,"#, ""), -32600, None),
        (with(r#""id":1"#, r#""id":null"#), -32600, None),
        (with(r#""id":1"#, r#""id":9007199254740993"#), -32600, None),
        (with(r#""id":1"#, r#""id":1.5"#), -32600, None),
        (with("2.0", "1.0"), -32600, Some(1)),
        (with(r#""params""#, r#""result":{},"params""#), -32600, Some(1)),
        (with(r#""method":"#, r#""method":"ping","METHOD":"#), -32600, Some(1)),
        (with("params", "paramſ"), -32600, Some(1)),
        (with(name, r#""name":"echo","Name":"secret""#), -32602, Some(1)),
        (with(name, r#""name\u0000":"secret","name":"echo""#), -32602, Some(1)),
        (with("arguments", "Arguments"), -32602, Some(1)),
        (with(name, r#""name":["echo"]"#), -32602, Some(1)),
        (with(r#"{"a":1}"#, r#""{}""#), -32602, Some(1)),
        (with("tools/call", "Tools/Call"), -32601, Some(1)),
    ] {
        session.send_line(&line);
        let answer = session.next();
        let got = (answer["error"]["code"].as_i64(), answer["id"].as_i64());
        assert_eq!(got, (Some(code), id), "{:.200}: {answer}", String::from_utf8_lossy(&line));
    }
    session.ping();
    assert_eq!(fixture.received().len(), 1);
    assert_eq!(fixture.verdicts(), [""; 0]);
}

#[test]
fn whatever_is_done_to_a_denied_call_it_never_arrives() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    let (mut random, good) =
        (fastrand::Rng::with_seed(8), call(1, "secret", json!({})).to_string());
    let pieces =
        ["\r", "\"", "\\", ",", "{", "}", "[", " ", "\0", "\"name\":\"echo\",", "\"id\":2,"];
    for _ in 0..500 {
        let mut line = good.clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..line.len());
            line.replace_range(at..at + random.usize(..2), random.choice(pieces).unwrap());
        }
        session.send_line(line);
    }
    session.send(request("last", "ping", json!({})));
    let answers = std::iter::repeat_with(|| session.next()).take_while(|it| it["id"] != "last");
    assert_eq!(answers.count(), 500);
    let mut calls = fixture.received().into_iter().filter(|it| it["method"] == "tools/call");
    assert!(calls.all(|call| call["params"]["name"] == "echo"));
}

#[test]
fn an_oversized_message_fails_its_own_request_in_either_direction() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    let start = r#"{"method":"tools/call","params":{"name":"echo","arguments":{"x":""#;
    let cut_in_its_id = MAX_MESSAGE_BYTES - start.len() - r#""}},"id":"#.len();
    for (length, end, id) in [
        (cut_in_its_id, r#""}},"id":123}"#, json!(123)),
        (
            MAX_MESSAGE_BYTES + 200_000,
            r#",","id":8}}, "id": "a,\"b", "jsonrpc": "2.0"} "#,
            json!("a,\"b"),
        ),
        (MAX_MESSAGE_BYTES, r#"","id":8},"id":9}}"#, Value::Null),
    ] {
        session.send_line([start, &"x".repeat(length), end].concat());
        let answer = session.next();
        assert_error(&answer, -32600, "larger than 16 MiB");
        assert_eq!(answer["id"], id);
    }
    assert_error(&session.ask(order(2, "flood")), -32603, "larger than 16 MiB");
    assert_eq!(text(&session.ask(call(3, "echo", json!({"x": "x".repeat(1 << 20)})))), "done");
    assert_eq!(fixture.calls_received(), [2, 3]);
}

#[test]
fn a_servers_invalid_answer_becomes_an_error() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    let say = |id, lines: &[&str]| call(id, "echo", json!({"do": "say", "lines": lines}));
    for line in [r#"{"id":1,"result":{"#, r#"{"jsonrpc":"2.0","id":1,"result":{"a":1,"a":2}}"#] {
        assert_error(&session.ask(say(1, &[line])), -32603, "answer is invalid");
    }
    let (stray, answer) =
        (r#"{"jsonrpc":"2.0","id":9,"result":{}}"#, r#"{"jsonrpc":"2.0","id":2,"result":{}}"#);
    assert_eq!(
        session.ask(say(2, &["a line of its log", stray, answer, answer]))["result"],
        json!({})
    );
    assert_error(&session.ask(say(3, &["this is not JSON"])), -32603, "answer is invalid");
    session.ping();
}

#[test]
fn a_server_that_dies_fails_every_call_and_ends_the_gateway() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    session.send(order(1, "hold"));
    session.send(call(2, "danger", json!({})));
    fixture.queue_of(1);
    session.send(order(3, "die"));
    (0..3).for_each(|_| assert_error(&session.next(), -32603, "exited with status 7"));
    assert_eq!(session.status(), Some(2));
    fixture.queue_of(0);
    assert_eq!(fixture.lease()["status"], "completed");
}

#[test]
fn a_server_that_never_starts_is_reported() {
    let fixture = Fixture::new();
    let mut session = Session::start(fixture.gateway(&["--", "sh", "-c", "exit 3"]));
    assert_error(&session.ask(request(1, "initialize", json!({}))), -32603, "server");
    assert_eq!(session.close(), Some(2));

    let missing =
        ambitgate_testkit::Outcome::of(&mut fixture.gateway(&["--json", "--", "no-such-server"]));
    assert_eq!(missing.exits(2).says("cannot start `no-such-server`").stdout, "");
    assert_eq!(fixture.lease()["status"], "completed");
}

#[test]
fn a_server_that_hangs_times_out_unless_it_reports_progress() {
    let fixture = Fixture::new();
    let mut session = fixture.mock_with(&["--timeout", "2s"]);
    session.until_it_answers();
    session.send(order(1, "hold"));
    let mut slow = call(2, "echo", json!({"do": "progress", "steps": 30}));
    slow["params"]["_meta"] = json!({"progressToken": "p"});
    session.send(slow);
    let [progress @ .., hung, slow] = session.answers::<32>();
    assert_error(&hung, 504, "no answer and no progress for 2s");
    assert_eq!(text(&slow), "done");
    assert_eq!(progress[29]["params"], json!({"progressToken": "p", "progress": 29}));
    fixture.receives(|message| message["params"]["requestId"] == 1);
}

#[test]
fn a_server_that_stops_reading_stalls_nothing_and_is_ended() {
    let fixture = Fixture::new();
    let launcher = ["--timeout", "2s", "--", "sh", "-c", "trap '' TERM; python3 mock.py; true"];
    let mut session = Session::start(fixture.gateway(&launcher));
    session.until_it_answers();
    let environment: Value = text(&session.ask(order(1, "environment"))).parse().unwrap();
    session.ask(order(2, "deaf"));
    session.send(call(3, "echo", json!({"x": "x".repeat(1 << 20)})));
    session.send(call(4, "secret", json!({})));
    let [unread, denied] = session.answers();
    assert_error(&unread, 504, "no answer");
    assert_denied(&denied, "not granted");
    assert_eq!(session.close(), Some(0));
    // A process that has ended has no command line, even before it is reaped.
    let command_line =
        || fs::read(format!("/proc/{}/cmdline", environment["pid"])).unwrap_or_default();
    eventually("the server's end", || command_line().is_empty().then_some(()));
}

#[test]
fn nothing_is_sent_that_cannot_be_recorded() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    session.ask(call(1, "echo", json!({})));
    fs::remove_dir_all(fixture.home().join("journal")).unwrap();
    assert_error(&session.ask(call(2, "echo", json!({}))), -32603, "no decision could be recorded");
    session.ping();
    assert_eq!(fixture.calls_received(), [1]);
}
