//! The root policy's rules on a call's arguments.

use serde_json::json;

use crate::fixture::Fixture;
use crate::session::*;

const RULES: &str = r#"rule = [
    { tool = "s/echo", when = { "/amount" = { maximum = 100 } } },
    { tool = "s/echo", when = { "/amount" = { maximum = 1000 } }, needs = "s/large" },
    { tool = "s/echo", when = { "/amount" = { minimum = 0 } }, needs = "s/huge" },
    { tool = "s/resources:read", when = { "/uri" = { pattern = "^skill://" } } },
]"#;

#[test]
fn a_call_is_allowed_denied_or_asked_about_by_its_arguments() {
    let fixture =
        Fixture::granting(&["echo", "large", "resources:read"], &["large"]).with_policy(RULES);
    let mut session = fixture.mock();
    let refund = |id, amount| call(id, "echo", json!({"amount": amount}));
    assert_eq!(text(&session.ask(refund(1, json!(100)))), "done");
    assert_denied(&session.ask(refund(2, json!(5000))), "`s/huge` in allow.tools");
    assert_denied(&session.ask(refund(3, json!("5"))), "none matches");
    session.send(refund(4, json!(500)));
    let waiting = fixture.queue_of(1).remove(0);
    assert_eq!(
        (&waiting["arguments"], fixture.calls_received()),
        (&json!({"amount": 500}), vec![1])
    );
    fixture.answer("approve", &waiting);
    assert_eq!(text(&session.next()), "done");

    let read = |uri| request(5, "resources/read", json!({"uri": uri}));
    assert_eq!(session.ask(read("skill://a/SKILL.md"))["result"]["served"], "resources/read");
    assert_error(&session.ask(read("file:///a")), 403, "none matches");
    assert_eq!(fixture.calls_received(), [1, 4]);
    fixture.run(&["journal", "replay"]).exits(0);
}
