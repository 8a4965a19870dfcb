//! What may be assembled from a decision, and by whom.

use std::fs;

use ambitgate::api::{Caller, Role};
use ambitgate::evidence::{Explain, Log};
use ambitgate::gate::{Abandon, Assemble};
use ambitgate::lease::Revoke;
use ambitgate::{Digest, Engine, ErrorKind, EvidenceId};
use ambitgate_testkit::release::{FRESH, STALE, manifest};
use serde_json::json;

use crate::{Site, chunks, request};

fn assemble(evidence_id: EvidenceId, chunk_id: &str) -> Assemble {
    Assemble::new(evidence_id, vec![chunk_id.into()], Digest::of("prompt"))
}

#[test]
fn each_model_call_gets_its_own_record() {
    let site = Site::new();
    let admitted = site.admit("r1", &["a.md", "b.md"]);
    let first = admitted.record_assembly(["b.md#0", "a.md#0"], "one").unwrap();
    admitted.record_assembly(["a.md#0"], "two").unwrap();
    assert_eq!(first.context_sha256, Digest::of("one"));
    let explained =
        site.engine.call(Explain { evidence_id: admitted.decision().evidence.id }).unwrap();
    let orders: Vec<_> =
        explained.followed_by.iter().map(|entry| &entry.body["chunk_ids"]).collect();
    assert_eq!(json!(orders), json!([["b.md#0", "a.md#0"], ["a.md#0"]]));
}

#[test]
fn one_denied_chunk_keeps_every_chunk_out() {
    let site = Site::new();
    let denied = site.engine.gate(request(chunks("r1", &["a.md", "old.md"]))).unwrap_err();
    assert_eq!(json!(denied.0)["admitted_chunk_ids"], json!(["a.md#0"]));
    let id = denied.0.evidence().unwrap().id;
    let refused = site.engine.call(assemble(id, "a.md#0")).unwrap();
    assert_eq!(refused.refusal.unwrap().code, "decision_not_pass");
    let recorded =
        site.engine.call(Log { kind: Some("assembly".into()), ..Log::default() }).unwrap();
    assert_eq!(recorded[0].id, refused.evidence.id);
}

#[test]
fn a_chunk_that_the_gate_never_saw_is_refused() {
    let site = Site::new();
    let error = site.admit("r1", &["a.md"]).record_assembly(["a.md#0", "b.md#0"], "").unwrap_err();
    assert_eq!(error.code, "chunk_not_admitted");
}

#[test]
fn the_release_at_assembly_is_what_counts() {
    let site = Site::new();
    site.publish(manifest(
        "r1",
        &[("edited", FRESH), ("kept", FRESH), ("overdue", FRESH), ("removed", FRESH)],
    ));
    let id = site.admit("r1", &["edited", "kept", "overdue", "removed"]).decision().evidence.id;
    let mut next = manifest("r2", &[("edited", FRESH), ("kept", FRESH), ("overdue", STALE)]);
    next["source_states"][0]["content_sha256"] = json!(Digest::of("new text"));
    site.publish(next);

    // As `ambitgate assemble` does: another process, with no settings of its own.
    let other = Engine::open(site.engine.home().clone()).unwrap();
    let refusal =
        |chunk_id| other.call(assemble(id, chunk_id)).unwrap().refusal.map(|it| it.reason);
    assert_eq!(refusal("kept#0"), None);
    assert!(refusal("edited#0").unwrap().ends_with("source_digest_mismatch"));
    assert!(refusal("overdue#0").unwrap().ends_with("source_state_expired"));
    assert!(refusal("removed#0").unwrap().ends_with("source_not_in_signed_release"));
    fs::remove_file(site.path("release/manifest.json")).unwrap();
    assert!(refusal("kept#0").unwrap().ends_with("no such file"));
}

#[test]
fn an_assembly_past_a_limit_is_refused() {
    let site = Site::new();
    let admitted = site.admit("r1", &["a.md"]);
    for (count, bytes, limit) in [(100_001, 1, "100000"), (1, 4097, "4096")] {
        let error = admitted.record_assembly(vec!["c".repeat(bytes); count], "").unwrap_err();
        assert!(error.code == "request_invalid" && error.reason.contains(limit), "{error}");
    }
}

#[test]
fn an_abandoned_pass_is_closed() {
    let site = Site::new();
    let admitted = site.admit("r1", &["a.md"]);
    let id = admitted.decision().evidence.id;
    let abandoned = admitted.abandon("the user left").unwrap();
    assert_eq!(
        site.engine.call(assemble(id, "a.md#0")).unwrap().refusal.unwrap().code,
        "decision_abandoned"
    );
    assert_eq!(
        site.engine.call(Abandon { evidence_id: id, reason: "again".into() }).unwrap(),
        abandoned
    );
}

#[test]
fn only_a_pass_can_be_abandoned_and_a_refusal_is_recorded() {
    let site = Site::new();
    let evidence_id = site.decide(chunks("r1", &["old.md"])).evidence().unwrap().id;
    let refusal = site.engine.call(Abandon { evidence_id, reason: "unused".into() }).unwrap_err();
    assert_eq!(refusal.code, "decision_not_pass");
    let [recorded] = &site.engine.call(Explain { evidence_id }).unwrap().followed_by[..] else {
        panic!()
    };
    assert_eq!((&*recorded.kind, &recorded.body["refusal"]), ("abandon.refused", &json!(refusal)));
}

#[test]
fn a_pass_ends_with_its_lease_and_can_still_be_abandoned() {
    let site = Site::new();
    let (lease_id, admitted) = site.admit_under_a_lease();
    site.engine.call(Revoke { lease_id, reason: "off its task".into(), by: None }).unwrap();
    let refused = site.engine.call(assemble(admitted.decision().evidence.id, "a.md#0")).unwrap();
    assert_eq!(refused.refusal.unwrap().code, "lease_revoked");
    let timeline = site.engine.call(Log { lease_id: Some(lease_id.to_string()), ..Log::default() });
    assert_eq!(timeline.unwrap().last().unwrap().id, refused.evidence.id);
    admitted.abandon("revoked").unwrap();
}

#[test]
fn a_retriever_reaches_only_its_own_evidence() {
    let site = Site::new();
    let [own, other] =
        ["1", "2"].map(|id| Caller::Token { id: id.into(), name: None, role: Role::Retriever });
    let decision = site.engine.call_as(&own, request(chunks("r1", &["a.md"]))).unwrap();
    let evidence_id = decision.evidence().unwrap().id;

    assert_eq!(
        site.engine.call_as(&other, Explain { evidence_id }).unwrap_err().kind,
        ErrorKind::NotFound
    );
    assert_eq!(site.engine.call_as(&other, Log::default()).unwrap_err().kind, ErrorKind::Forbidden);
    assert!(site.engine.call_as(&other, Abandon { evidence_id, reason: "x".into() }).is_err());
    let refusal = site.engine.call_as(&other, assemble(evidence_id, "a.md#0")).unwrap().refusal;
    let refusal = refusal.unwrap();
    assert_eq!(refusal.code, "decision_unknown");
    assert!(refusal.help.unwrap().contains("the same token"));

    assert_eq!(site.engine.call_as(&own, assemble(evidence_id, "a.md#0")).unwrap().refusal, None);
    let explained = site.engine.call_as(&own, Explain { evidence_id }).unwrap();
    assert_eq!(explained.followed_by.len(), 1, "the other's attempt is not this caller's to see");
}
