//! Calls that wait for a person, and the stateless era's retry.

use serde_json::{Value, json};

use crate::fixture::Fixture;
use crate::session::*;

#[test]
fn a_call_waits_for_its_own_approval_while_others_pass() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    session.send(call(1, "danger", json!({"table": "staging"})));
    fixture.queue_of(1);
    session.send(call(2, "danger", json!({"table": "prod"})));
    let queue = fixture.queue_of(2);
    assert_eq!([&queue[0]["action"], &queue[0]["purpose"]], ["s/danger", "Try the gateway."]);
    assert_eq!(queue[0]["arguments"], json!({"table": "staging"}));
    assert_eq!(text(&session.ask(call(3, "echo", json!({})))), "done");

    fixture.answer("approve", &queue[0]);
    assert_eq!(session.next()["id"], 1);
    let id = queue[1]["id"].as_str().unwrap();
    fixture.run(&["approvals", "reject", id, "--reason", "never prod"]).exits(0);
    assert_denied(&session.next(), "a person rejected the action: never prod");
    assert_eq!(fixture.calls_received(), [3, 1]);
    fixture.run(&["journal", "replay"]).exits(0);
}

#[test]
fn one_approval_lets_one_of_two_identical_calls_through() {
    let fixture = Fixture::new();
    let mut session = fixture.mock();
    session.send(call(1, "danger", json!({})));
    session.send(call(2, "danger", json!({})));
    fixture.answer("approve", &fixture.queue_of(1)[0]);
    assert_eq!(text(&session.next()), "done");
    fixture.answer("reject", &fixture.queue_of(1)[0]);
    assert_denied(&session.next(), "rejected");
    assert_eq!(fixture.calls_received().len(), 1);
}

#[test]
fn silence_denies_the_call_and_the_client_is_told_why_it_waits() {
    let fixture = Fixture::new().with_policy("approval_timeout = '500ms'");
    let mut session = fixture.mock();
    let mut request = call(1, "danger", json!({}));
    request["params"]["_meta"] = json!({"progressToken": 5});
    session.send(request);
    let waiting = session.next()["params"].take();
    assert!(waiting["progressToken"] == 5 && waiting["progress"].as_i64() < Some(0), "{waiting}");
    assert_denied(&session.next(), "nobody approved the action in time");
    assert_eq!(fixture.calls_received(), [0; 0]);
}

#[test]
fn a_request_is_withdrawn_when_its_call_or_its_client_goes() {
    let fixture = Fixture::new();
    let lease = fixture.run(&["lease", "issue", "agent.json", "-q"]).exits(0).stdout;
    let endings: [fn(&mut Session); 3] =
        [|it| it.cancel(1), |it| assert_eq!(it.close(), Some(0)), Session::terminate];
    for end in endings {
        let args = ["mcp", "--lease", lease.trim(), "--name", "s", "--", "python3", "mock.py"];
        let mut session = Session::start(fixture.command(&args));
        session.send(call(1, "danger", json!({})));
        fixture.queue_of(1);
        end(&mut session);
        fixture.queue_of(0);
    }
    assert_eq!(fixture.received(), [(); 0].map(|()| Value::Null));
    assert_eq!(fixture.lease()["status"], "live");
}

fn retry(id: i64, tool: &str, arguments: &Value, state: &str) -> Value {
    let mut request = stateless(call(id, tool, arguments.clone()));
    request["params"]["requestState"] = state.into();
    request["params"]["inputResponses"] = json!({"sure": {"action": "accept"}});
    request
}

#[test]
fn a_retry_is_neither_charged_nor_approved_twice() {
    let fixture = Fixture::new().with_budget(json!({"steps": 1}));
    let (mut session, arguments) = (fixture.mock(), json!({"do": "ask"}));
    session.send(stateless(call(1, "danger", arguments.clone())));
    fixture.answer("approve", &fixture.queue_of(1)[0]);
    assert_eq!(session.next()["result"]["resultType"], "input_required");

    // With the one step spent, whatever is not the retry is denied.
    for other in [
        retry(2, "danger", &json!({"do": "ask", "more": 1}), "round 1"),
        retry(2, "echo", &arguments, "round 1"),
        retry(2, "danger", &arguments, "made up"),
        stateless(call(2, "danger", arguments.clone())),
    ] {
        assert_denied(&session.ask(other), "steps is used up");
    }
    assert_eq!(text(&session.ask(retry(3, "danger", &arguments, "round 1"))), "done");
    assert_denied(&session.ask(retry(4, "danger", &arguments, "round 1")), "steps is used up");
    assert_eq!(fixture.calls_received(), [1, 3]);
}

#[test]
fn a_retry_does_not_outlive_the_lease() {
    let fixture = Fixture::new();
    let (mut session, arguments) = (fixture.mock(), json!({"do": "ask"}));
    session.ask(stateless(call(1, "ask", arguments.clone())));
    fixture.run(&["lease", "revoke", &fixture.lease_id(), "--reason", "enough"]).exits(0);
    assert_denied(&session.ask(retry(2, "ask", &arguments, "round 1")), "revoked");
}
