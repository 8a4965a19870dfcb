//! A server on streamable HTTP.

use std::process::Command;

use ambitgate_testkit::{Outcome, tool};
use serde_json::{Value, json};

use crate::fixture::{Fixture, Listening};
use crate::session::*;

fn connect(fixture: &Fixture, server: &Listening, options: &[&str]) -> Session {
    let mut command = fixture.gateway(&[&["--url", &server.url], options].concat());
    command.env("WIKI_TOKEN", "sesame\n").env("SSL_CERT_FILE", fixture.write("none.pem", ""));
    Session::start(command)
}

fn greet(session: &mut Session) {
    assert!(session.ask(request(0, "initialize", json!({})))["result"].is_object());
    session.send(notification("notifications/initialized", json!({})));
}

#[test]
fn a_session_is_carried_resumed_and_ended() {
    let fixture = Fixture::new();
    let server = fixture.mock_over_http();
    let mut session =
        connect(&fixture, &server, &["--bearer-env", "WIKI_TOKEN", "--header", "X-Team: a"]);
    greet(&mut session);
    assert_eq!(text(&session.ask(order(1, "cut"))), "resumed");
    assert_denied(&session.ask(call(2, "secret", json!({}))), "not granted");
    session.send(order(3, "hold"));
    fixture.receives(|message| message["id"] == 3);
    session.cancel(3);
    fixture.receives(|message| message["params"]["requestId"] == 3);
    assert_eq!(session.close(), Some(0));

    let received: Vec<_> =
        fixture.received().into_iter().filter(|it| it["verb"].is_string()).collect();
    assert_eq!(received[0]["headers"]["mcp-session-id"], Value::Null);
    assert_eq!(received[1]["method"], "notifications/initialized");
    assert_eq!(received.last().unwrap()["verb"], "DELETE");
    for later in &received[1..] {
        let names = ["mcp-session-id", "mcp-protocol-version", "authorization", "x-team"];
        let values = names.map(|name| &later["headers"][name]);
        assert_eq!(values, ["session-1", "2025-06-18", "Bearer sesame", "a"]);
    }
    assert_eq!(fixture.calls_received(), [1, 3]);
}

#[test]
fn stateless_headers_match_the_body_and_closing_the_stream_cancels() {
    let fixture = Fixture::granting(&["echo", "resources:read"], &[]);
    let server = fixture.mock_over_http();
    let mut session = connect(&fixture, &server, &[]);
    session.ask(stateless(request(1, "resources/read", json!({"uri": "é\r\nX: y"}))));
    session.send(stateless(order(2, "hold")));
    fixture.receives(|message| message["id"] == 2);
    session.cancel(2);
    fixture.receives(|message| message["disconnected"] == 2);
    assert_eq!(session.close(), Some(0));

    let headers = |message: &Value| {
        ["mcp-protocol-version", "mcp-method", "mcp-name"]
            .map(|name| message["headers"][name].clone())
    };
    let [read, call, _disconnected] = &fixture.received()[..] else { unreachable!() };
    assert_eq!(headers(read), ["2026-07-28", "resources/read", "=?base64?w6kNClg6IHk=?="]);
    assert_eq!(headers(call), ["2026-07-28", "tools/call", "echo"]);
    let forged = ["--url", &server.url, "--header", "Mcp-Name: secret"];
    Outcome::of(&mut fixture.gateway(&forged)).exits(2).says("set by the gateway");
}

#[test]
fn a_marked_argument_is_repeated_in_a_header_and_a_tool_with_a_bad_mark_is_hidden() {
    let fixture = Fixture::new();
    let server = fixture.mock_over_http();
    let mut session = connect(&fixture, &server, &[]);
    let tool = |name: &str, mark: &str| {
        let properties = json!({"region": {"type": "string", "x-mcp-header": mark}});
        json!({"name": name, "inputSchema": {"properties": properties}})
    };
    let tools = json!({"tools": [tool("echo", "Region"), tool("ask", "two words")]});
    let listing = session.ask(stateless(request(1, "tools/list", tools)));
    assert_eq!(listing["result"]["tools"], json!([tool("echo", "Region")]));
    session.ask(stateless(call(2, "echo", json!({"region": "north"}))));
    assert_eq!(fixture.received()[1]["headers"]["mcp-param-region"], "north");
}

#[test]
fn over_https_nothing_is_sent_to_a_server_whose_certificate_does_not_hold() {
    let Some(openssl) = tool("postgres/bin/openssl") else { return };
    let fixture = Fixture::new();
    let certify = |name: &str, more: &str| {
        let line = format!(
            "req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
             -subj /CN={name} -keyout {name}.key -out {name}.pem -addext {more}"
        );
        Outcome::of(Command::new(&openssl).args(line.split(' ')).current_dir(fixture.path("")))
            .exits(0);
    };
    for authority in ["ca", "other"] {
        certify(authority, "basicConstraints=critical,CA:true");
    }
    let greeting = |subject: &str, trusted: &str| {
        certify("server", &format!("subjectAltName={subject} -CA ca.pem -CAkey ca.key"));
        let server = fixture.mock_over("https");
        let mut command = fixture.gateway(&["--url", &server.url, "--header", "X-Key: sesame"]);
        command.env("SSL_CERT_FILE", trusted);
        Session::start(command).ask(request(0, "initialize", json!({})))
    };
    assert_error(&greeting("IP:127.0.0.1", "other.pem"), -32603, "with SSL_CERT_FILE naming");
    assert_error(&greeting("DNS:wiki.test", "ca.pem"), -32603, "not valid for name");
    assert_eq!(fixture.received().len(), 0);
    assert_eq!(greeting("IP:127.0.0.1", "ca.pem")["result"]["protocolVersion"], "2025-06-18");
    assert_eq!(fixture.received()[0]["headers"]["x-key"], "sesame");
}

#[test]
fn every_http_failure_is_a_protocol_error() {
    let (fixture, other) = (Fixture::new(), Fixture::new());
    let (server, elsewhere) = (fixture.mock_over_http(), other.mock_over_http());
    let mut session = connect(&fixture, &server, &[]);
    greet(&mut session);
    let refusal =
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32020,"message":"its own words"}}"#;
    for (arguments, code, words) in [
        (json!({"status": 401}), -32603, "401 Unauthorized"),
        (json!({"status": 202}), -32603, "202 Accepted"),
        (json!({"status": 200, "body": "<html>"}), -32603, "answer is invalid"),
        (json!({"status": 400, "body": refusal}), -32020, "its own words"),
        (json!({"status": 307, "headers": {"location": elsewhere.url}}), -32603, "307"),
        (json!({"do": "say", "lines": []}), -32603, "closed the stream"),
        (json!({"do": "say", "lines": ["{"]}), -32603, "answer is invalid"),
        (json!({"do": "flood"}), -32603, "larger than 16 MiB"),
        (json!({"do": "die"}), -32603, "closed the stream"),
    ] {
        let answer = session.ask(call(1, "echo", arguments));
        assert_error(&answer, code, words);
    }
    assert_eq!(other.received().len(), 0);
}

#[test]
fn a_session_that_the_server_has_forgotten_ends_the_gateway() {
    let fixture = Fixture::new();
    let server = fixture.mock_over_http();
    let mut session = connect(&fixture, &server, &[]);
    greet(&mut session);
    assert_error(
        &session.ask(call(1, "echo", json!({"status": 404}))),
        -32603,
        "ended the session",
    );
    assert_eq!(session.status(), Some(2));
}

#[test]
fn a_404_outside_a_session_points_to_the_path() {
    let fixture = Fixture::new();
    let server = fixture.mock_over_http();
    let answer = connect(&fixture, &server, &[]).ask(call(1, "echo", json!({"status": 404})));
    assert_error(&answer, -32603, "404 Not Found; --url needs the path");
}
