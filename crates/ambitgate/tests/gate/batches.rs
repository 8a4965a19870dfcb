//! Several requests in one call.

use ambitgate::ErrorKind;
use ambitgate::api::{Caller, Role};
use ambitgate::gate::{Decision, GateRequest, decide_each};
use serde_json::json;

use crate::{Site, chunks, request};

#[test]
fn each_request_gets_the_answer_that_it_would_get_alone() {
    let site = Site::new();
    site.activate("release", Some("other"), false).unwrap();
    let good = || request(chunks("r1", &["a.md", "b.md"]));
    let kinds = [
        good(),
        request(chunks("r1", &["a.md", "old.md"])),
        request(json!([])),
        GateRequest::parse(b"{"),
        GateRequest { corpus: Some("other".into()), ..good() },
        GateRequest { corpus: Some("absent".into()), ..good() },
        GateRequest { lease_id: Some("none".into()), ..good() },
    ];
    let named = |number: usize| {
        // Every kind comes to stand beside every other.
        let (first, second) = (number / 2 / kinds.len(), number / 2 % kinds.len());
        let kind = kinds[[first, second][number % 2]].clone();
        GateRequest { request_id: Some(format!("q{number}")), ..kind }
    };
    let requests = Vec::from_iter((0..2 * kinds.len().pow(2)).map(named));
    let together = decide_each(&site.engine, &Caller::Operator, requests.clone()).unwrap();

    let without_evidence = |decision: &Decision| {
        let mut answer = json!(decision);
        answer["evidence"].take();
        answer
    };
    assert_eq!(together.len(), requests.len());
    for (decision, request) in together.iter().zip(requests) {
        let alone = site.engine.call(request).unwrap();
        assert_eq!(without_evidence(decision), without_evidence(&alone));
        let findings = |it: &Decision| site.findings(it.evidence().unwrap().id);
        assert_eq!(findings(decision), findings(&alone));
    }
    assert!(together.iter().map(|it| it.evidence().unwrap().id.index()).is_sorted_by(|a, b| a < b));
}

#[test]
fn a_role_that_may_not_ask_the_gate_is_refused() {
    let auditor = Caller::Token { id: "0".into(), name: None, role: Role::Auditor };
    let refusal = decide_each(&Site::new().engine, &auditor, vec![request(json!([]))]).unwrap_err();
    assert_eq!(refusal.kind, ErrorKind::Forbidden);
}
