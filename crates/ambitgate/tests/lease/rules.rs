//! Checks under a policy with rules.

use ambitgate::approval::Arguments;
use ambitgate::check::{Check, CheckAll};
use ambitgate::evidence::{KeptInput, Replay};
use ambitgate::lease::{ActionKind, LeaseId};
use serde_json::{Value, json};

use super::{Site, outcome};

const POLICY: &str = r#"
[allow]
tools = ["billing/refund", "billing:large-refund", "git:push"]
hosts = ["api.test"]

[[rule]]
tool = "billing/refund"
when = { "/amount" = { maximum = 100 } }

[[rule]]
tool = "billing/refund"
needs = "billing:large-refund"

[[rule]]
command = "git"
arguments = ["push"]
needs = "git:push"

[[rule]]
command = "git"

[[rule]]
host = "api.test"
methods = ["GET"]
"#;

fn holding(tools: &[&str]) -> Value {
    json!({"allow": {"tools": tools, "commands": ["git"], "hosts": ["api.test"]}})
}

fn site(tools: &[&str]) -> (Site, LeaseId) {
    let site = Site::new();
    site.set_policy(POLICY);
    let id = site.root(holding(tools));
    (site, id)
}

fn call(id: LeaseId, kind: ActionKind, name: &str, input: &Value) -> Check {
    Check { arguments: Some(input.try_into().unwrap()), ..Check::new(id, kind, name) }
}

fn refund(id: LeaseId, amount: u64) -> Check {
    call(id, ActionKind::Tool, "billing/refund", &json!({"amount": amount, "to": "hush-hush"}))
}

#[test]
fn a_record_names_the_rule_and_holds_no_input_and_replays() {
    let (site, id) = site(&["billing/refund"]);
    let git = |word| call(id, ActionKind::Command, "git", &json!({"argv": ["git", word, "hush"]}));
    let http = |method| {
        call(id, ActionKind::Host, "api.test", &json!({"method": method, "path": "/hush"}))
    };
    let unseen = Check {
        arguments_sha256: Some(Arguments::default().sha256()),
        arguments: None,
        ..refund(id, 1)
    };
    for (check, expected, rules) in [
        (refund(id, 100), "allow", json!([1])),
        (refund(id, 101), "rule_needs_tool", json!([2])),
        (unseen, "rule_needs_tool", json!([1, 2])),
        (git("log"), "allow", json!([4])),
        (git("push"), "rule_needs_tool", json!([3])),
        (Check::new(id, ActionKind::Command, "/usr/bin/git"), "rule_needs_tool", json!([3, 4])),
        (http("GET"), "allow", json!([5])),
        (http("PUT"), "no_rule_matches", json!([])),
        (Check::new(id, ActionKind::Host, "api.test"), "allow", Value::Null),
    ] {
        let decision = site.engine.call(check).unwrap();
        assert_eq!((outcome(&decision).as_str(), json!(decision.rules)), (expected, rules));
    }
    let all = site.engine.call(CheckAll { checks: vec![git("log"), git("push")] }).unwrap();
    assert_eq!(all.iter().map(outcome).collect::<Vec<_>>(), ["rule_needs_tool"]);

    let exported = json!(site.export(false)).to_string();
    assert!(exported.contains(r#""rules":[2]"#) && !exported.contains("hush"), "{exported}");
    // A tree of leases keeps its rules, whatever the file says later.
    site.set_policy("");
    assert_eq!(outcome(&site.engine.call(refund(id, 101)).unwrap()), "rule_needs_tool");
    assert_eq!(site.audit(), 12);
}

#[test]
fn a_child_that_lacks_the_tool_loses_the_rule() {
    let (site, id) = site(&["billing/refund", "billing:large-refund"]);
    let child = site.lease(Some(id), holding(&["billing/refund"])).lease_id;
    assert_eq!(outcome(&site.engine.call(refund(id, 5000)).unwrap()), "allow");
    assert_eq!(outcome(&site.engine.call(refund(child, 5000)).unwrap()), "rule_needs_tool");
}

#[test]
fn replay_matches_a_kept_input_again() {
    let (site, id) = site(&["billing/refund"]);
    let evidence_id = site.engine.call(refund(id, 7)).unwrap().evidence.id;
    for (amount, mismatched) in [(7, 0), (7000, 1)] {
        let inputs = vec![KeptInput { evidence_id, input: refund(id, amount).arguments.unwrap() }];
        let report = site.auditor().call(Replay { inputs, ..Replay::default() }).unwrap();
        assert_eq!(report.mismatched, mismatched, "{report:?}");
    }
}
