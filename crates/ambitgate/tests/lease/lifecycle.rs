//! A lease from its grant to its end.

use std::collections::BTreeSet;

use ambitgate::lease::{
    Attach, Attachment, Complete, Containment, Heartbeat, LeaseId, ListLeases, Origin, Revoke,
    Shape, Spend, Status, Stop,
};
use ambitgate_core::lease::Validator;
use serde_json::json;

use crate::{Site, outlive};

#[test]
fn all_nine_events_are_exported_as_valid_records() {
    let site = Site::new();
    let (engine, lease_id) = (&site.engine, site.root(json!({})));
    site.refusal(None, json!({"allow": {"tools": []}}));
    site.refusal(None, json!({"allow": 7}));
    let attachment = Attachment::here(Containment::Enforced);
    engine.call(Attach { lease_id, attachment, origin: Origin::Sandbox }).unwrap();
    engine.call(Heartbeat { lease_id }).unwrap();
    engine.call(Spend { lease_id, steps: 0, tokens: 12, cost_usd: 0.0 }).unwrap();
    engine.call(Stop { lease_id: site.child(lease_id), reason: None }).unwrap();
    let reason = "é".repeat(500);
    engine.call(Revoke { lease_id: site.child(lease_id), reason, by: Some(lease_id) }).unwrap();
    outlive(&site.lease(Some(lease_id), json!({"budget": {"wall_clock_ms": 1}})));
    site.child(site.child(lease_id));
    engine.call(Complete { lease_id }).unwrap();

    let (records, mut validator) = (site.export(true), Validator::new(Some(Shape::Record), None));
    for record in &records {
        assert_eq!(validator.validate(&record.to_string()).findings, [], "{record}");
    }
    assert_eq!(validator.unchecked_revocations(), 0);
    let events: BTreeSet<_> = records.iter().map(|it| it["event"].as_str().unwrap()).collect();
    assert_eq!(events.len(), 9, "{events:?}");
    assert_eq!(records[0]["at"], records[0]["lease"]["issued_at"]);
    let completed = records.iter().find(|it| it["event"] == "completed").unwrap();
    assert_eq!(completed["usage"], json!({"tokens": 12}));
    site.audit();
}

#[test]
fn every_way_of_ending_reaches_every_descendant_and_no_one_else() {
    let site = Site::new();
    let engine = &site.engine;
    let endings: [(&str, &dyn Fn(LeaseId) -> u64); 3] = [
        ("lease_completed", &|lease_id| engine.call(Complete { lease_id }).unwrap().descendants),
        ("lease_stopped", &|lease_id| {
            engine.call(Stop { lease_id, reason: None }).unwrap().descendants
        }),
        ("lease_revoked", &|lease_id| {
            engine.call(Revoke { lease_id, reason: "no".into(), by: None }).unwrap().descendants
        }),
    ];
    for (code, end) in endings {
        let root = site.root(json!({}));
        let (middle, sibling) = (site.child(root), site.child(root));
        let child = site.child(middle);
        let descendants = [child, site.child(child), site.child(middle)];
        assert_eq!(end(middle), 3);
        assert_eq!(site.use_tool(middle), code);
        assert_eq!(descendants.map(|id| site.use_tool(id)), ["lease_revoked"; 3]);
        assert_eq!([root, sibling].map(|id| site.use_tool(id)), ["allow"; 2]);
        assert_eq!(engine.call(Heartbeat { lease_id: middle }).unwrap_err().code, code);

        // The first ending stands.
        let records = site.export(true).len();
        assert_eq!((end(child), site.export(true).len()), (0, records));
    }
    site.audit();
}

#[test]
fn only_the_issuer_or_an_ancestor_revokes() {
    let site = Site::new();
    let root = site.root(json!({}));
    let (lease_id, sibling) = (site.child(root), site.child(root));
    let revoke = |by| site.engine.call(Revoke { lease_id, reason: "no".into(), by: Some(by) });
    for by in [lease_id, sibling, site.child(lease_id), LeaseId([7; 16])] {
        assert_eq!(revoke(by).unwrap_err().code, "not_an_ancestor");
    }
    assert_eq!(revoke(root).unwrap().status, Status::Revoked);
}

#[test]
fn expiry_needs_no_record_to_hold_and_is_recorded_once() {
    let site = Site::new();
    let lease = site.lease(None, json!({"budget": {"wall_clock_ms": 1}}));
    let lease_id = lease.lease_id;
    outlive(&lease);
    let listed = site.auditor().call(ListLeases::default()).unwrap().leases;
    assert_eq!((listed[0].status, &listed[0].ending), (Status::Expired, &None));
    assert_eq!(site.engine.call(Heartbeat { lease_id }).unwrap_err().code, "lease_expired");
    assert_eq!(site.use_tool(lease_id), "lease_expired");
    assert_eq!(site.engine.call(Complete { lease_id }).unwrap().status, Status::Expired);
    assert_eq!(ambitgate::lease::expire_leases(&site.engine).unwrap(), 0);
    assert_eq!(site.export(true).iter().filter(|it| it["event"] == "expired").count(), 1);
    site.audit();
}

#[test]
fn a_listing_pages_through_one_level_newest_first() {
    let site = Site::new();
    let mut roots: Vec<_> = (0..7).map(|_| site.root(json!({}))).collect();
    roots.reverse();
    let child = site.child(roots[0]);
    site.engine.call(Complete { lease_id: roots[3] }).unwrap();
    let all = |mut request: ListLeases| {
        let mut ids = Vec::new();
        loop {
            let page = site.engine.call(ListLeases { limit: Some(3), ..request.clone() }).unwrap();
            ids.extend(page.leases.iter().map(|lease| lease.lease_id));
            let Some(next) = page.next else { return ids };
            request.after = Some(next);
        }
    };
    assert_eq!(all(ListLeases::default()), roots);
    assert_eq!(all(ListLeases { parent: Some(roots[0]), ..ListLeases::default() }), [child]);
    roots.remove(3);
    assert_eq!(all(ListLeases { live: true, ..ListLeases::default() }), roots);
}
