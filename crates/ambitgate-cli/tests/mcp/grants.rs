//! What passes, what does not, and what is recorded.

use std::fs;

use ambitgate::Digest;
use serde_json::json;

use crate::fixture::Fixture;
use crate::session::*;

#[test]
fn a_listing_has_only_granted_tools_on_every_page_and_is_private() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}, "x": 1});
    let first = session.ask(request(1, "tools/list", json!({})));
    assert_eq!(first["result"], json!({"tools": [tool("echo")], "nextCursor": "2"}));
    let second = session.ask(stateless(request(2, "tools/list", json!({"cursor": "2"}))));
    let expected =
        json!({"tools": [tool("danger"), tool("ask")], "cacheScope": "private", "ttlMs": 5});
    assert_eq!(second["result"], expected);
}

#[test]
fn a_call_is_checked_without_a_listing_and_recorded_by_digest() {
    let fixture = Fixture::new().with_budget(json!({"steps": 2}));
    let mut session = fixture.mock();
    assert_eq!(text(&session.ask(call(1, "echo", json!({"word": "swordfish", "a": 1})))), "done");
    let lacking = "`s/secret` in allow.tools, and the root policy must allow it first";
    assert_denied(&session.ask(call(2, "secret", json!({}))), lacking);
    let other_case = session.ask(stateless(call(3, "Echo", json!({}))));
    assert_denied(&other_case, "not granted");
    assert_eq!(other_case["result"]["resultType"], "complete");
    assert_denied(&session.ask(call(4, "echo\n", json!({}))), "well-formed");
    assert_eq!(text(&session.ask(request(5, "tools/call", json!({"name": "echo"})))), "done");
    assert_denied(&session.ask(call(6, "echo", json!({}))), "steps is used up");
    let as_task = request(7, "tools/call", json!({"name": "secret", "task": {}}));
    assert_error(&session.ask(as_task), 403, "not granted");
    assert_eq!(session.close(), Some(0));

    assert_eq!(fixture.calls_received(), [1, 5]);
    let denied = "tool_not_granted";
    let expected =
        ["allow", denied, denied, "malformed_request", "allow", "steps_exhausted", denied];
    assert_eq!(fixture.verdicts(), expected);
    let digest = Digest::of(r#"{"a":1,"word":"swordfish"}"#);
    assert_eq!(fixture.records("lease.check")[0]["arguments_sha256"], json!(digest));
    assert!(!fixture.run(&["journal", "export"]).exits(0).stdout.contains("swordfish"));
    fixture.run(&["journal", "replay"]).exits(0);
}

#[test]
fn messages_pass_unchanged_but_stay_on_one_line() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    let reply =
        r#"{"jsonrpc":"2.0","id":1,"later":[1.10],"result":{"n":123456789012345678901234567890}}"#;
    let arguments =
        format!(r#"{{"do":"say","n":98765432109876543210,"lines":[{}]}}"#, json!(reply));
    let line = format!(
        "{{\"id\":1,\"new\":\r{{}},\"jsonrpc\":\"2.0\",\"method\":\"tools/call\",\
         \"params\":{{\"name\":\"echo\",\"arguments\":{arguments}}}}}"
    );
    session.send_line(format!("\n{line}\r"));
    assert_eq!(session.next_line(), reply);
    let received = fs::read_to_string(fixture.path("received.jsonl")).unwrap();
    assert_eq!(received, line.replace('\r', " ") + "\n");
}

#[test]
fn resources_and_prompts_need_their_own_grants() {
    let listen = |uris| json!({"notifications": {"resourceSubscriptions": uris}});
    let uses = [
        ("resources/read", json!({"uri": "file:///a"})),
        ("resources/subscribe", json!({"uri": "file:///a"})),
        ("subscriptions/listen", listen(json!(["file:///a"]))),
        ("skills/get", json!({"uri": "skill://a/SKILL.md"})),
        ("resources/directory/read", json!({"uri": "skill://a"})),
        ("prompts/get", json!({"name": "p"})),
    ];
    let views = [
        ("resources/list", json!({}), "/resources"),
        ("resources/templates/list", json!({}), "/resourceTemplates"),
        ("completion/complete", json!({"ref": {"type": "ref/resource"}}), "/completion/values"),
        ("skills/list", json!({}), "/skills"),
        ("prompts/list", json!({}), "/prompts"),
        ("completion/complete", json!({"ref": {"type": "ref/prompt"}}), "/completion/values"),
    ];
    for (grant, of_resources) in [("resources:read", true), ("prompts:get", false)] {
        let fixture = Fixture::granting(&[grant], &[]);
        let mut session = fixture.mock();
        for (place, (method, params)) in uses.iter().enumerate() {
            let answer = session.ask(request(1, method, params.clone()));
            match (place < 5) == of_resources {
                true => assert_eq!(answer["result"]["served"], *method),
                false => assert_error(&answer, 403, "not granted"),
            }
        }
        for (place, (method, params, list)) in views.iter().enumerate() {
            let answer = session.ask(request(1, method, params.clone()));
            match (place < 4) == of_resources {
                true => assert_eq!(answer["result"]["served"], *method),
                false => assert_eq!(answer["result"].pointer(list), Some(&json!([]))),
            }
        }
        assert!(
            session.ask(request(1, "subscriptions/listen", listen(json!([]))))["error"].is_null()
        );
        assert_error(&session.ask(request(1, "files/erase", json!({}))), -32601, "no lease can");
        assert_eq!(fixture.verdicts().len(), uses.len());
    }
}

#[test]
fn a_name_that_stands_for_two_things_is_hidden_and_denied() {
    let fixture = Fixture::granting(&["twin", "resources:read"], &[]);
    let mut session = fixture.mock();
    let listing = session.ask(request(1, "tools/list", json!({"cursor": "2"})));
    assert_eq!(listing["result"]["tools"], json!([]));
    assert_denied(&session.ask(call(2, "twin", json!({}))), "well-formed");
    assert_denied(&session.ask(call(3, "resources:read", json!({}))), "well-formed");
    assert_eq!(fixture.calls_received(), [0; 0]);
    let slashed = ["mcp", "--manifest", "agent.json", "--name", "s/a", "--", "true"];
    fixture.run(&slashed).exits(2).says("is no name");
}

#[test]
fn calls_run_side_by_side_and_are_answered_in_any_order() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    (0..50).for_each(|id| session.send(order(id, "hold")));
    session.send(order(50, "release"));
    let answered: Vec<_> = (0..=50).map(|_| session.next()["id"].as_i64().unwrap()).collect();
    assert_eq!(answered, (0..50).rev().chain([50]).collect::<Vec<_>>());
    assert_eq!(fixture.lease()["spent"]["steps"], 51);
}

#[test]
fn a_cancellation_reaches_the_server_and_a_late_answer_passes_for_no_other() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    session.send(order(1, "hold"));
    session.send(call(1, "echo", json!({})));
    let duplicate = session.next();
    assert_error(&duplicate, -32600, "another request has this id");
    assert_eq!(duplicate.get("id"), None);

    session.cancel(1);
    assert_error(&session.ask(call(1, "echo", json!({}))), -32600, "another request has this id");
    assert_eq!(text(&session.ask(order(2, "release"))), "done");
    assert_eq!(fixture.received()[1]["params"]["requestId"], 1);
    assert_eq!(fixture.calls_received(), [1, 2]);
}

#[test]
fn the_servers_own_requests_pass_and_stop_the_clock() {
    let fixture = Fixture::new();
    let mut session = fixture.mock_with(&["--timeout", "2s"]);
    session.until_it_answers();
    let question = request(1, "elicitation/create", json!({"message": "Sure?"}));
    session.send(call(1, "echo", json!({"do": "say", "lines": [question.to_string()]})));
    assert_eq!(session.next(), question);
    std::thread::sleep(std::time::Duration::from_millis(2300));
    session.ping();
    let consent = json!({"jsonrpc": "2.0", "id": 1, "result": {"action": "accept"}});
    session.send(consent.clone());
    fixture.receives(|message| *message == consent);
    assert_error(&session.next(), 504, "no answer");
}
