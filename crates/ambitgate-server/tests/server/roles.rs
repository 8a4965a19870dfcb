//! Who may call what.

use std::collections::BTreeMap;

use ambitgate::Digest;
use ambitgate::api::Role::{self, Admin, Approver, Auditor, Holder, Retriever};
use ambitgate::token::RevokeToken;
use serde_json::{Value, json};

use crate::{Fixture, asking_for, example};

const ROLES: [Role; 5] = [Retriever, Approver, Auditor, Holder, Admin];

/// Written out apart from the operations, so that widening one of these takes two changes.
const GUARDED: &[(&str, &[Role])] = &[
    ("gate", &[Retriever, Holder, Admin]),
    ("assemble", &[Retriever, Holder, Admin]),
    ("model-call", &[Retriever, Holder, Admin]),
    ("screen", &[Retriever, Holder, Admin]),
    ("release/manifest", &[Retriever, Auditor, Admin]),
    ("release/activate", &[Admin]),
    ("token/create", &[Admin]),
    ("token/revoke", &[Admin]),
    ("token/list", &[Auditor, Admin]),
    ("policy/allow", &[Admin]),
    ("lease/issue", &[Holder, Admin]),
    ("lease/check", &[Holder, Admin]),
    ("lease/token", &[Holder, Admin]),
    ("approvals/approve", &[Approver, Admin]),
    ("approvals/reject", &[Approver, Admin]),
    ("token/whoami", &ROLES),
    ("journal/log", &[Auditor, Admin]),
    ("journal/uses", &[Auditor, Admin]),
    ("journal/bundle", &[Auditor, Admin]),
    ("journal/export", &[Auditor, Admin]),
    ("journal/replay", &[Auditor, Admin]),
];

#[test]
fn every_route_admits_exactly_the_roles_that_it_documents() {
    let fixture = Fixture::new();
    let document = fixture.connect().get("/openapi.json").is(200);
    let tokens = ROLES.map(|role| (role, fixture.token(role)));
    let revoked = fixture.token(Admin);
    fixture.engine.call(RevokeToken { id: format!("{:.16}", Digest::of(&revoked)) }).unwrap();

    let mut admitted = BTreeMap::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        let Some(operation) = path.strip_prefix("/v1/") else { continue };
        // No operation takes this, so a role that gets in is told that instead.
        let call = |token| fixture.connect().call(operation, token, "7");
        let before = fixture.records();
        for token in [None, Some(""), Some("ambit_0000"), Some(&*revoked)] {
            let reply = call(token);
            assert_eq!(reply.is(401)["kind"], "unauthenticated", "{operation}");
            assert_eq!(reply.headers["www-authenticate"], "Bearer");
        }
        let documented = item["post"]["x-roles"].as_array().unwrap();
        let (inside, outside): (Vec<_>, Vec<_>) =
            tokens.iter().partition(|(role, _)| documented.contains(&json!(role)));
        for (role, token) in outside {
            assert_eq!(call(Some(token)).status(), 403, "{role} at {operation}");
        }
        assert_eq!(fixture.records(), before, "a refused call at {operation} was recorded");
        for (role, token) in &inside {
            let status = call(Some(token)).status();
            assert!([400, 422].contains(&status), "{role} at {operation} got {status}");
        }
        admitted.insert(operation, Vec::from_iter(inside.iter().map(|(role, _)| *role)));
    }
    for (operation, roles) in GUARDED {
        assert_eq!(admitted[operation], *roles, "{operation}");
    }
}

#[test]
fn one_connection_can_carry_calls_of_different_roles() {
    let fixture = Fixture::new();
    let (admin, retriever) = (fixture.token(Admin), fixture.token(Retriever));
    let mut connection = fixture.connect();
    connection.call("token/list", Some(&admin), "").is(200);
    connection.call("token/list", Some(&retriever), "").is(403);
    connection.call("token/list", Some(&admin), "").is(200);
    connection.call("token/list", None, "").is(401);
}

#[test]
fn a_revocation_holds_on_open_connections_and_for_a_body_under_way() {
    let fixture = Fixture::new();
    let (token, body) = (fixture.token(Retriever), asking_for("fresh.md").to_string());
    let (mut used, mut sending) = (fixture.connect(), fixture.connect());
    used.call("gate", Some(&token), &body).is(200);
    sending.announce("gate", &token, body.len());

    fixture.engine.call(RevokeToken { id: format!("{:.16}", Digest::of(&token)) }).unwrap();
    assert_eq!(used.call("gate", Some(&token), &body).is(401)["code"], "token_invalid");
    assert_eq!(sending.send(&body).reply().is(401)["code"], "token_invalid");
}

#[test]
fn a_retriever_reaches_only_its_own_evidence_and_cannot_choose_the_time() {
    let fixture = Fixture::new();
    let (own, other) = (fixture.token(Retriever), fixture.token(Retriever));
    let call =
        |operation, token, body: &Value| fixture.connect().call(operation, Some(token), body);
    let id = call("gate", &own, &asking_for("fresh.md")).is(200)["evidence"]["id"].clone();
    for (operation, body) in [
        ("explain", json!({"evidence_id": id})),
        ("journal/prove", json!({"evidence_id": id})),
        ("assemble", json!({"evidence_id": id, "chunk_ids": [], "context_sha256": Digest::of("")})),
        ("abandon", json!({"evidence_id": id, "reason": "unused"})),
    ] {
        let refused = call(operation, &other, &body);
        assert!(refused.status() >= 400 && !refused.text().contains("fresh.md"), "{operation}");
        call(operation, &own, &body).is(200);
    }
    for member in ["now", "at", "decided_at"] {
        let mut request = asking_for("stale.md");
        request[member] = json!("2000-01-01T00:00:00Z");
        assert_eq!(call("gate", &own, &request).is(422)["status"], "ERROR");
    }
}

#[test]
fn a_leases_token_reaches_that_lease_and_its_descendants() {
    let fixture = Fixture::new();
    let ((parent, parents), (stranger, _)) = (fixture.lease(), fixture.lease());
    let call = |operation, token: &str, body| fixture.connect().call(operation, Some(token), body);
    let child = call("lease/issue", &parents, json!({"manifest": example("worker.json")})).is(200);
    assert_eq!(child["parent_lease_id"], parent, "a holder cannot issue a root lease");
    let child = child["lease_id"].as_str().unwrap();
    let childs = call("lease/token", &parents, json!({"lease_id": child})).is(200);
    let childs = childs["token"].as_str().unwrap();

    let reaches = |token, lease: &str| {
        let statuses = [
            ("lease/check", json!({"lease_id": lease, "tool": "Read"})),
            ("lease/spend", json!({"lease_id": lease, "tokens": 1})),
            ("lease/show", json!({"lease_id": lease})),
            ("lease/token", json!({"lease_id": lease})),
            (
                "gate",
                json!({"lease_id": lease, "candidates": asking_for("fresh.md")["candidates"]}),
            ),
        ];
        statuses.map(|(operation, body)| call(operation, token, body).status() == 200)
    };
    assert_eq!([reaches(&parents, &parent), reaches(&parents, child)], [[true; 5]; 2]);
    assert_eq!(reaches(childs, child), [true; 5]);
    assert_eq!([reaches(childs, &parent), reaches(&parents, &stranger)], [[false; 5]; 2]);
}
