//! Signatures, keys, and what replay makes of a dishonest writer.

use std::fs;

use ambitgate::evidence::Replay;
use ambitgate::lease::{LeaseKey, Revoke, Spend, Status, Verify};
use ambitgate_core::lease::hash;
use ambitgate_journal::Event;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Site;

fn signature_vectors() -> Option<Value> {
    let path = ambitgate_testkit::shared("conformance/lease/signatures.json")?;
    Some(fs::read_to_string(path).unwrap().parse().unwrap())
}

impl Site {
    /// The paths at which a lease fails to verify.
    fn faults(&self, lease: &Value) -> Vec<String> {
        let verified = self.engine.call(Verify { lease: lease.clone(), live: false }).unwrap();
        assert_eq!(verified.valid, verified.errors.is_empty());
        verified.errors.into_iter().map(|finding| finding.path).collect()
    }
}

#[test]
fn the_3_signature_vectors_verify_until_they_are_changed() {
    let Some(file) = signature_vectors() else { return };
    let key: LeaseKey = file["key_hex"].as_str().unwrap().parse().unwrap();
    assert_eq!(file["vectors"].as_array().unwrap().len(), 3);
    for vector in file["vectors"].as_array().unwrap() {
        let lease = &vector["lease"];
        assert_eq!(json!(hash(&vector["declared"])), lease["declared_hash"]);
        assert_eq!(key.fingerprint(), lease["key_fingerprint"]);
        assert_eq!(json!(key.sign(lease)), lease["signature"]);
        assert!(key.verifies(lease));
        for (place, value) in
            [("/signature", "0".repeat(64)), ("/manifest/intent/purpose", "x".into())]
        {
            let mut changed = lease.clone();
            *changed.pointer_mut(place).unwrap() = value.into();
            assert!(!key.verifies(&changed));
        }
    }
}

#[test]
fn the_public_test_key_is_refused_as_a_home_key() {
    let Some(file) = signature_vectors() else { return };
    let site = Site::new();
    let text = format!("# a comment\r\n{}\r\n", file["key_hex"].as_str().unwrap().to_uppercase());
    fs::write(site.engine.home().key_file("lease.key"), text).unwrap();
    let error = site.engine.call(site.request(None, json!({}))).unwrap_err();
    assert!(error.reason.contains("public test key"), "{error}");
    assert_eq!(site.faults(&file["vectors"][0]["lease"]), ["/key_fingerprint"]);
}

#[test]
fn a_lease_verifies_only_unchanged_and_only_where_it_was_signed() {
    let site = Site::new();
    let lease = site.lease(None, json!({"intent": {"later": [1.0, null]}}));
    assert_eq!(site.faults(&lease.to_json()), [""; 0]);
    assert_eq!(Site::new().faults(&lease.to_json()), ["/key_fingerprint"]);
    let mut changed = lease.to_json();
    changed["added"] = true.into();
    assert_eq!(site.faults(&changed), ["/signature"]);
    changed["key_fingerprint"] = "sha256:../../../etc/pas".into();
    assert_eq!(site.faults(&changed), ["/key_fingerprint"]);

    site.engine.call(Revoke { lease_id: lease.lease_id, reason: "no".into(), by: None }).unwrap();
    let verified = site.engine.call(Verify { lease: lease.to_json(), live: true }).unwrap();
    assert_eq!((verified.valid, verified.status), (false, Some(Status::Revoked)));
}

#[test]
fn rotation_loses_no_old_lease() {
    let site = Site::new();
    let mut leases = vec![site.lease(None, json!({}))];
    for _ in 0..2 {
        let fingerprint = ambitgate::lease::rotate_lease_key(&site.engine).unwrap();
        ambitgate::maintenance::rotate_log_key(&site.engine).unwrap();
        assert_ne!(fingerprint, leases.last().unwrap().key_fingerprint);
        leases.push(site.lease(Some(leases[0].lease_id), json!({})));
        assert_eq!(fingerprint, leases.last().unwrap().key_fingerprint);
    }
    for lease in leases {
        assert_eq!(
            (site.faults(&lease.to_json()).len(), site.use_tool(lease.lease_id)),
            (0, "allow".into())
        );
    }
    assert_eq!(site.audit(), 6);
}

const KINDS: [&str; 5] =
    ["lease.granted", "lease.refused", "lease.check", "lease.spend", "lease.ended"];

#[derive(Serialize, Deserialize)]
struct Forged<const KIND: usize>(Value);

impl<const KIND: usize> Event for Forged<KIND> {
    const KIND: &'static str = KINDS[KIND];
}

/// Appends an edited copy of the last record of a kind, and returns what replay says of it.
fn forge<const KIND: usize>(
    site: &Site,
    honest: &[Value],
    edit: impl FnOnce(&mut Value),
) -> String {
    let mut body = honest.iter().rfind(|it| it["kind"] == KINDS[KIND]).unwrap().clone();
    edit(&mut body);
    let id = site.engine.raw_journal().write(move |tx| tx.append(&Forged::<KIND>(body))).unwrap();
    let report =
        site.auditor().call(Replay { evidence_id: Some(id), ..Replay::default() }).unwrap();
    report.problems.into_iter().filter(|it| it.id == Some(id)).map(|it| it.reason).collect()
}

#[test]
fn replay_catches_a_writer_who_bends_the_rules() {
    let site = Site::new();
    let lease_id = site.root(json!({"budget": {"steps": 1}}));
    let stranger = site.root(json!({}));
    site.engine
        .call(Revoke { lease_id: site.child(lease_id), reason: "no".into(), by: None })
        .unwrap();
    site.refusal(None, json!({"allow": {"tools": []}}));
    site.engine.call(Spend { lease_id, steps: 0, tokens: 1, cost_usd: 0.0 }).unwrap();
    site.use_tool(lease_id);
    let honest = site.export(false);

    let caught = [
        (
            forge::<0>(&site, &honest, |it| {
                it["lease"]["manifest"]["allow"]["hosts"] = json!(["*"])
            }),
            "grant",
        ),
        (forge::<1>(&site, &honest, |it| it["reasons"] = json!(["R5"])), "do not refuse"),
        (forge::<2>(&site, &honest, |_| {}), "steps_exhausted"),
        (
            forge::<2>(&site, &honest, |it| it["action"] = json!({"host": "a.test"})),
            "host_not_granted",
        ),
        (forge::<3>(&site, &honest, |it| it["amount"]["steps"] = 1.into()), "steps_exhausted"),
        (
            forge::<4>(&site, &honest, |it| {
                (it["lease_id"], it["by"]) = (json!(lease_id), json!(stranger));
            }),
            "could not be revoked",
        ),
    ];
    for (problem, expected) in caught {
        assert!(problem.contains(expected), "{problem:?} lacks {expected:?}");
    }
}
