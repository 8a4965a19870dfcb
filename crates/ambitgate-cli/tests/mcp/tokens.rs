//! An HTTP server that wants a token, which expires.

use ambitgate_testkit::Outcome;
use serde_json::json;

use crate::fixture::Fixture;
use crate::session::*;

#[test]
fn a_refusal_says_what_the_server_asks_for_and_what_to_do() {
    let fixture = Fixture::new();
    let server = fixture.mock_over_http();
    fixture.write("accepted", "fresh");
    let listed = fixture.run(&["mcp", "tools", "--name", "s", "--url", &server.url]).exits(2);
    listed.says("401 Unauthorized").says("resource_metadata=").says("--bearer-command");

    let mut gateway = fixture.gateway(&["--url", &server.url, "--bearer-env", "TOKEN"]);
    gateway.env("TOKEN", "stale-secret");
    let answer = Session::start(gateway).ask(request(0, "initialize", json!({})));
    assert_error(&answer, -32603, r#"scope="files:read""#);
    assert_error(&answer, -32603, "the variable `TOKEN`");
    assert!(!answer.to_string().contains("stale-secret"), "{answer}");

    for (flag, value, why) in [
        ("--bearer-file", "missing", "missing"),
        ("--bearer-command", "exit 3", "ended with exit status: 3"),
        ("--bearer-command", "echo a; echo b", "a token on one line"),
    ] {
        Outcome::of(&mut fixture.gateway(&["--url", &server.url, flag, value])).exits(2).says(why);
    }
}

#[test]
fn a_token_that_expires_is_renewed_and_the_call_is_decided_once() {
    for source in [["--bearer-file", "token"], ["--bearer-command", "cat token"]] {
        let fixture = Fixture::new();
        let server = fixture.mock_over_http();
        let rotate = |token: &str| {
            fixture.write("accepted", token);
            fixture.write("token", format!("\u{feff}{token}\r\n"));
        };
        rotate("first");
        let mut session =
            Session::start(fixture.gateway(&[["--url", &server.url], source].concat()));
        assert_eq!(text(&session.ask(call(1, "echo", json!({})))), "done");
        rotate("second");
        fixture.write("token", "Bearer second");
        assert_eq!(text(&session.ask(call(2, "echo", json!({})))), "done");
        fixture.write("accepted", "third");
        assert_error(&session.ask(call(3, "echo", json!({}))), -32603, "a token that it accepts");
        assert_eq!((fixture.calls_received(), fixture.verdicts().len()), (vec![1, 2, 2, 3], 3));
    }
}
