//! Grants, refusals, and who may ask.

use ambitgate::ErrorKind;
use ambitgate::api::Caller;
use ambitgate::check::Check;
use ambitgate::lease::{
    ActionKind, Complete, FindLease, GetStatus, Issue, LeaseId, ListLeases, Revoke, Show, Spend,
    Status, Stop,
};
use ambitgate_core::lease::hash;
use ambitgate_testkit::lease::manifest;
use serde_json::{Value, json};

use crate::{Site, outlive};

#[test]
fn each_refusal_is_answered_recorded_and_replayed() {
    let site = Site::new();
    let last = site.root(json!({"budget": {"depth": 0}}));
    let full = site.root(json!({"budget": {"fan_out": 1}}));
    let only_child = site.child(full);
    let ended = site.root(json!({}));
    site.engine.call(Complete { lease_id: ended }).unwrap();
    let cases = [
        (None, json!({"intent": {"purpose": " \t"}}), "R1"),
        (None, json!({"intent": {"purpose": ""}}), "R1"),
        (None, json!({"allow": {"tools": ["NotInThePolicy"]}}), "R2"),
        (None, json!({"allow": {"read_paths": ["../x"]}}), "R3"),
        (None, json!({"agent": {"kind": "native"}, "allow": {"tools": []}}), "R2 R4"),
        (Some(last), json!({}), "R5"),
        (Some(full), json!({}), "R6"),
        (
            None,
            json!({"allow": {"hosts": ["https://u:hunter2@a.test"]}}),
            "runtime_error:invalid_manifest",
        ),
        (Some(LeaseId([7; 16])), json!({}), "runtime_error:parent_unknown"),
        (Some(ended), json!({}), "runtime_error:parent_ended"),
        (Some(full), json!({"parent_lease_id": last}), "vendor:ambitgate:parent_mismatch"),
        (None, json!({"deny": {"hosts": ["2130706433"]}}), "vendor:ambitgate:ambiguous_host"),
        (None, json!({"schema_version": "2.0"}), "vendor:ambitgate:unsupported_version"),
        (None, json!({"budget": {"wall_clock_ms": 0}}), "vendor:ambitgate:no_lifetime"),
    ];
    for (parent, changes, expected) in cases {
        assert_eq!(site.refusal(parent, changes.clone()), expected);
        let record = site.export(true).pop().unwrap();
        assert_eq!(record["event"], "refused");
        assert_eq!(record["declared_hash"], json!(hash(&manifest(changes))));
    }
    assert!(!json!(site.export(false)).to_string().contains("hunter2"));
    site.engine.call(Complete { lease_id: only_child }).unwrap();
    assert_eq!(site.refusal(Some(full), json!({})), "granted");
    assert_eq!(site.audit(), 16);
}

#[test]
fn a_manifest_too_deep_to_read_back_is_not_recorded() {
    let site = Site::new();
    let nested = |levels| (0..levels).fold(json!(0), |inner, _| json!([inner]));
    let error =
        site.engine.call(site.request(None, json!({"agent": {"x": nested(63)}}))).unwrap_err();
    assert_eq!(error.code, "too_large");
    let id = site.root(json!({"agent": {"x": nested(62)}}));
    assert_eq!(site.show(id).lease.manifest.agent.other["x"], nested(62));
    site.audit();
}

#[test]
fn a_child_inherits_the_workspace_and_never_outlives_its_parent() {
    let site = Site::new();
    site.set_policy("lifetime = '2h'");
    let parent = site.lease(None, json!({"budget": {"wall_clock_ms": 9_000_000}}));
    assert_eq!(parent.expires_at.saturating_since(parent.issued_at).as_millis(), 7_200_000);
    let request = site.request(None, json!({"parent_lease_id": parent.lease_id}));
    let elsewhere = Issue { workspace: Some("/".into()), ..request };
    let child = site.engine.call(elsewhere).unwrap().into_lease().unwrap();
    assert_eq!(
        (child.parent_lease_id, child.expires_at),
        (Some(parent.lease_id), parent.expires_at)
    );
    assert_eq!(site.show(child.lease_id).place, site.show(parent.lease_id).place);
}

#[test]
fn a_key_keeps_its_lease_and_only_an_expired_one_is_renewed() {
    let site = Site::new();
    let issue = |key: &str, renew, changes: Value| {
        let request = Issue { key: Some(key.into()), renew, ..site.request(None, changes) };
        site.engine.call(request).unwrap().into_lease().unwrap()
    };
    let first = issue("one", true, json!({}));
    site.engine.call(Revoke { lease_id: first.lease_id, reason: "no".into(), by: None }).unwrap();
    assert_eq!(issue("one", true, json!({"allow": {"tools": ["Bash"]}})), first);
    let found = site.engine.call(FindLease { key: "one".into(), parent: None }).unwrap();
    assert_eq!(found.unwrap().status, Status::Revoked);

    let brief = issue("two", false, json!({"budget": {"wall_clock_ms": 1}}));
    outlive(&brief);
    assert_eq!(issue("two", false, json!({})), brief);
    assert_ne!(issue("two", true, json!({})).lease_id, brief.lease_id);
}

#[test]
fn a_holder_reaches_only_its_lease_and_its_descendants() {
    let site = Site::new();
    let root = site.root(json!({}));
    let (own, sibling) = (site.child(root), site.child(root));
    let (engine, holder) = (&site.engine, &Caller::Holder { lease_id: own.to_string() });
    let child =
        engine.call_as(holder, site.request(None, json!({}))).unwrap().into_lease().unwrap();
    assert_eq!(child.parent_lease_id, Some(own));

    let size = site.export(false).len();
    for lease_id in [root, sibling, LeaseId([7; 16])] {
        let errors = [
            engine.call_as(holder, site.request(Some(lease_id), json!({}))).err(),
            engine.call_as(holder, site.request(None, json!({"parent_lease_id": lease_id}))).err(),
            engine.call_as(holder, Check::new(lease_id, ActionKind::Tool, "Read")).err(),
            engine.call_as(holder, Spend { lease_id, steps: 1, tokens: 0, cost_usd: 0.0 }).err(),
            engine.call_as(holder, Complete { lease_id }).err(),
            engine.call_as(holder, Revoke { lease_id, reason: "".into(), by: None }).err(),
            engine
                .call_as(holder, Revoke { lease_id: own, reason: "".into(), by: Some(lease_id) })
                .err(),
            engine.call_as(holder, Stop { lease_id: own, reason: None }).err(),
            engine.call_as(holder, Show { lease_id }).err(),
            engine.call_as(holder, GetStatus { lease_id }).err(),
            engine
                .call_as(holder, ListLeases { parent: Some(lease_id), ..Default::default() })
                .err(),
        ];
        assert_eq!(errors.map(|error| error.map(|it| it.kind)), [Some(ErrorKind::Forbidden); 11]);
    }
    assert_eq!(site.export(false).len(), size);
    let roots = engine.call_as(holder, ListLeases::default()).unwrap().leases;
    assert_eq!(Vec::from_iter(roots.iter().map(|it| it.lease_id)), [own]);
    engine
        .call_as(holder, Revoke { lease_id: child.lease_id, reason: "done".into(), by: None })
        .unwrap();
    assert_eq!(site.show(child.lease_id).summary.ending.unwrap().by, Some(own));
}
