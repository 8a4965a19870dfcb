//! `mcp tools`.

use serde_json::json;

use crate::fixture::{Fixture, MOCK};

#[test]
fn every_page_is_listed_as_entries_over_either_transport() {
    let fixture = Fixture::new();
    let server = fixture.mock_over_http();
    for target in [&MOCK[..], &["--url", &server.url]] {
        let listed = fixture.run(&[&["mcp", "tools", "--name", "m"], target].concat()).exits(0);
        let listed = listed.says("left out `twin`").says("left out `not spelled`");
        assert_eq!(
            listed.json(),
            json!(["m/echo", "m/secret", "m/danger", "m/ask", "m/prompts:get"])
        );
    }
    assert_eq!(fixture.calls_received(), [0; 0]);
    assert!(!fixture.home().join("journal").exists());
}

#[test]
fn a_server_that_refuses_the_handshake_is_asked_in_the_stateless_way() {
    let fixture = Fixture::new();
    let tools = |discovered| {
        let answers = [
            json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32022, "message": "too old"}}),
            json!({"jsonrpc": "2.0", "id": 2, "result": discovered}),
            json!({"jsonrpc": "2.0", "id": 3, "result": {"tools": [{"name": "new"}]}}),
        ];
        let script =
            answers.map(|it| format!("head -n 1 >> received.jsonl; echo '{it}'\n")).concat();
        fixture.run(&["mcp", "tools", "--name", "m", "--", "sh", "-c", &script])
    };
    assert_eq!(tools(json!({"capabilities": {"tools": {}}})).exits(0).json(), json!(["m/new"]));
    let meta = &fixture.received()[2]["params"]["_meta"];
    assert_eq!(meta["io.modelcontextprotocol/protocolVersion"], "2026-07-28");
    tools(json!({})).exits(2).says("too old");
}

#[test]
fn a_server_that_fails_is_reported() {
    let fixture = Fixture::new();
    let tools =
        |rest: &[&str]| fixture.run(&[&["mcp", "tools", "--name", "m"], rest].concat()).exits(2);
    tools(&["--", "false"]).says("exited with status 1");
    tools(&["--timeout", "100ms", "--", "sh", "-c", "cat > /dev/null"]).says("did not answer");
    tools(&["--url", "wiki.example.com"]).says("not an http:// or https:// URL");
    tools(&[]).says("COMMAND");
}
